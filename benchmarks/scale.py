"""The enforcer under a small, a usual and a ten times larger bundle, and over a million calls.

python -m benchmarks.scale [--rounds 7] [--calls 1000000]
"""

import argparse
import statistics
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psutil

from benchmarks import mcpbench
from benchmarks.stdio import CONDITION
from benchmarks.workload import SIZES, Workload
from pinfold_compiler.compile import load_policy
from pinfold_compiler.release import apply_policy
from pinfold_runtime.host.home import Host
from tests.support.cli import PINFOLD, Pinfold
from tests.support.deployment import deploy, entry, grant
from tests.support.policies import write_files


def host_with(size, folder):
    """The generated policy, and beside it one real server that "team" may call."""
    pinfold = Pinfold(folder)
    echo = {"echo": entry(mcpbench.ECHO_COMMAND)}
    deploy(pinfold, echo, grants={"calls": grant("echo", when=CONDITION)})
    files = Workload(SIZES[size]).files()
    del files["pinfold.yaml"]
    write_files(pinfold.cwd / "policies", files)
    apply_policy(Host(pinfold.state), load_policy(pinfold.cwd / "policies"))
    return pinfold


@contextmanager
def connected(pinfold):
    argv, pipe = [PINFOLD, "run", "--as", "team", "--server", "echo"], subprocess.PIPE
    with subprocess.Popen(argv, stdin=pipe, stdout=pipe, env=pinfold.env) as process:
        client = mcpbench.Client(mcpbench.StdioTransport(process))
        client.handshake()
        yield client, psutil.Process(process.pid)
        process.stdin.close()
        process.wait()


def sample(pinfold):
    began = time.perf_counter()
    with connected(pinfold) as (client, process):
        start = (time.perf_counter() - began) * 1e3
        client.calls(500, 1)
        return start, statistics.median(client.calls(2000, 2)), process.memory_info().rss / 2**20


def soak(pinfold, calls):
    print("\n| Calls | MiB | Open files |\n|---|---|---|")
    with connected(pinfold) as (client, process):
        for step in range(1, 6):
            client.calls(calls // 5, 600, window=mcpbench.IN_FLIGHT)
            memory = process.memory_info().rss / 2**20
            print(f"| {step * calls // 5:,} | {memory:.1f} | {process.num_fds()} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--calls", type=int, default=1_000_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        hosts = {size: host_with(size, Path(scratch) / size) for size in SIZES}
        rounds = [
            {size: sample(host) for size, host in hosts.items()} for _ in range(options.rounds)
        ]
        print("| Bundle | To the first tool list, ms | A call, ms | MiB |\n|---|---|---|---|")
        for size in hosts:
            columns = zip(*(each[size] for each in rounds), strict=True)
            print(
                "| {} | {:.0f} | {:.3f} | {:.0f} |".format(size, *map(statistics.median, columns))
            )
        if options.calls:
            soak(hosts["usual"], options.calls)


if __name__ == "__main__":
    main()
