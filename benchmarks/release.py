"""The release and deployment commands on three sizes of policy, with cosign beside `verify`.

python -m benchmarks.release [--rounds N] [--cpu]
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

from benchmarks.workload import SIZES, write_policy
from pinfold_runtime.core.statement import PREDICATE_TYPE
from tests.release.loopback import Publisher
from tests.release.registry import running_registry
from tests.support.cli import PINFOLD
from tests.support.tools import conda_prefix

# Each prints the seconds that its last lines took, in a new process.
PRELUDE = """
import hashlib, sqlite3, sys, time
clock = time.process_time if sys.argv.pop() == "cpu" else time.perf_counter
import pinfold_runtime.core.policy
from pinfold_runtime.host.home import Host
host = Host()
host.state
"""
FIRST_LOAD = """
start = clock()
from pinfold_runtime.host.activation import load_active
load_active(host)
print(clock() - start)
"""
IDLE_POLL = """
from pinfold_runtime.host.channels.address import open_channel
from pinfold_runtime.host.sync import Follower
follower = Follower(host, open_channel(host, sys.argv[1]), 30)
follower.poll()
start = clock()
follower.poll()
print(clock() - start)
"""


def cpu_of_children():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


class Bench:
    def __init__(self, folder, cpu):
        self.cpu = cpu
        self.folder = folder
        self.env = {**os.environ, "HOME": str(folder), "PINFOLD_HOME": str(folder / "host")}
        self.samples = {}

    def run(self, *command, **env):
        done = subprocess.run(command, cwd=self.folder, env=self.env | env, capture_output=True)
        if done.returncode:
            sys.exit(done.stderr.decode())
        return done.stdout

    def command(self, label, *command, **env):
        clock = cpu_of_children if self.cpu else time.perf_counter
        start = clock()
        self.run(*command, **env)
        self.samples.setdefault(label, []).append(clock() - start)

    def script(self, label, script, *arguments):
        clock = "cpu" if self.cpu else "wall"
        seconds = float(self.run(sys.executable, "-c", PRELUDE + script, *arguments, clock))
        self.samples.setdefault(label, []).append(seconds)


def measure(size, folder, options, addresses):
    bench, file = Bench(folder, options.cpu), "bundle.pinfold"
    write_policy(folder / "policies", size)
    bench.run(PINFOLD, "keygen", "key")
    name = json.loads(bench.run(PINFOLD, "build", "-o", file, "--json"))["policy"]
    bench.run(PINFOLD, "trust", "add", "--policy", name, "--key", "key.pub")
    empty_root = {"mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1"}
    (folder / "root.json").write_text(json.dumps(empty_root))
    cosign = [conda_prefix("cosign=3") / "bin" / "cosign", "verify-blob-attestation"]
    cosign += ["--trusted-root", "root.json", "--insecure-ignore-tlog", "--key", "key.pub"]
    cosign += ["--type", PREDICATE_TYPE, "--bundle", "signature-1.sigstore.json", "policy.json"]
    for _ in range(options.rounds):
        bench.command("pinfold --version", PINFOLD, "--version")
        bench.command("build", PINFOLD, "build", "-o", file)
        bench.command("apply", PINFOLD, "apply", PINFOLD_HOME=str(folder / "laptop"))
        bench.command("sign", PINFOLD, "sign", file, "--key", "key.key")
        bench.command("verify", PINFOLD, "verify", file)
        with zipfile.ZipFile(folder / file) as archive:
            archive.extractall(folder)
        bench.command("cosign verify, unzipped", *cosign)
        bench.command("deploy --dry-run", PINFOLD, "deploy", file, "--dry-run")
        bench.command("deploy", PINFOLD, "deploy", file)
        bench.command("status", PINFOLD, "status")
        bench.script("an enforcer's first load", FIRST_LOAD)
        for kind, address in addresses.items():
            bench.command(f"publish, {kind}", PINFOLD, "publish", file, address)
            bench.command(f"sync --once, {kind}", PINFOLD, "sync", "--once", address)
            bench.script(f"idle poll, {kind}", IDLE_POLL, address)
    figures = {label: 1000 * statistics.median(each) for label, each in bench.samples.items()}
    sizes = {f"{name}, kB": (folder / name).stat().st_size / 1000 for name in ("policy.json", file)}
    return figures | sizes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--cpu", action="store_true", help="CPU time, for a busy machine")
    options, columns = parser.parse_args(), {}
    for size in SIZES:
        with (
            tempfile.TemporaryDirectory() as folder,
            Publisher() as web,
            running_registry(Path(folder)) as registry,
        ):
            addresses = {"web": web.url, "registry": f"oci://{registry}/policy"}
            columns[size] = measure(size, Path(folder), options, addresses)
    print(f"{'median ms':28}" + "".join(f"{size:>9}" for size in columns) + "  large/usual")
    for label, usual in columns["usual"].items():
        cells = "".join(f"{column[label]:9.1f}" for column in columns.values())
        print(f"{label:28}{cells}{columns['large'][label] / usual:13.1f}")


if __name__ == "__main__":
    main()
