"""`lint`, `build` and `test` as whole processes, beside OPA and FastMCP's start-up.

    python -m benchmarks.compiler [--rounds 5]

OPA runs the same rules and tests in Rego. It has no pins to read and no schemas to check.
"""

import argparse
import compileall
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks import mcpbench
from benchmarks.stdio import fastmcp_peer
from benchmarks.workload import SIZES, Size, Workload, write_files
from tests.support.cli import PINFOLD, Pinfold
from tests.support.tools import ROOT, conda_prefix

TEN_SERVERS = Size(servers=10, tools=250, rules=200, agents=100)


def commands(folder, size, opa):
    """By job, Pinfold's command and OPA's."""
    workload = Workload(size)
    ours = ["--policies", write_files(folder / "policies", workload.files())]
    rego = write_files(folder / "rego", workload.rego_files())
    rules = [rego / "policy.rego", rego / "data.json"]
    return {
        "lint": ([PINFOLD, "lint", "--strict", *ours], [opa, "check", rules[0]]),
        "build": (
            [PINFOLD, "build", "-o", folder / "bundle.zip", *ours],
            [opa, "build", "-o", folder / "bundle.tar.gz", *rules],
        ),
        "test": ([PINFOLD, "test", *ours], [opa, "test", "--timeout", "10m", rego]),
    }


def milliseconds(command, pinfold):
    start = time.perf_counter()
    subprocess.run(command, cwd=pinfold.cwd, env=pinfold.env, check=True, capture_output=True)
    return (time.perf_counter() - start) * 1000


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    for source in ("cli", "compiler", "runtime"):  # as an installed copy has
        compileall.compile_dir(ROOT / source, quiet=1)
    opa, peer = conda_prefix("opa") / "bin" / "opa", fastmcp_peer()
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile() as log:
        pinfold = Pinfold(Path(scratch))
        jobs = {
            (size, job): pair
            for size in (TEN_SERVERS, SIZES["usual"], SIZES["large"])
            for job, pair in commands(pinfold.cwd / str(size.servers), size, opa).items()
        }
        starts, samples = [], {key: [] for key in jobs}
        for _ in range(rounds):
            starts.append(mcpbench.measure(peer, 0.1, log)["start_ms"])
            for key, pair in jobs.items():
                samples[key].append([milliseconds(command, pinfold) for command in pair])
    medians = {
        key: list(map(statistics.median, zip(*s, strict=True))) for key, s in samples.items()
    }
    print("| Servers | Rules and tests | Job | Pinfold, ms | OPA, ms | OPA / Pinfold |")
    print("|---|---|---|---|---|---|")
    for (size, job), (ours, theirs) in medians.items():
        row = (
            size.servers,
            size.rules,
            job,
            f"{ours:.0f}",
            f"{theirs:.0f}",
            f"{theirs / ours:.2f}",
        )
        print("|", " | ".join(map(str, row)), "|")
    start, lint = statistics.median(starts), medians[TEN_SERVERS, "lint"][0]
    print(
        f"\nFastMCP starts in {start:.0f} ms; linting 10 servers takes {lint / start:.2f} of that."
    )


if __name__ == "__main__":
    main()
