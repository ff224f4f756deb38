"""`pinfold run` beside FastMCP's proxy, with a condition on every call and the journal on.

python -m benchmarks.stdio [--rounds 5]
"""

import argparse
import compileall
import json
import shlex
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks import mcpbench
from tests.support.cli import PINFOLD, Pinfold
from tests.support.deployment import deploy, entry, grant
from tests.support.tools import ROOT, python_program

CONDITION = 'has(args.text) ? args.text.startsWith("hello") : args.size <= 1000000'


def fastmcp_peer():
    python = python_program("python", "fastmcp==4.2.12")
    command = shlex.join([python, str(Path(__file__).with_name("fastmcp_peer.py"))]) + " {echo}"
    quiet = {"FASTMCP_CHECK_FOR_UPDATES": "off", "FASTMCP_TELEMETRY_MODE": "off"}
    return mcpbench.Target("fastmcp", command, env=quiet)


def pinfold_target(folder):
    pinfold = Pinfold(folder)
    pinfold("secret", "set", "token", input="a-secret-to-look-for-in-every-result")
    echo = entry(mcpbench.ECHO_COMMAND, env={"TOKEN": "${secret:token}"})
    deploy(pinfold, {"echo": echo}, grants={"calls": grant("echo", when=CONDITION)})
    command = shlex.join([PINFOLD, "run", "--as", "team", "--server", "echo"])
    return mcpbench.Target("pinfold", command, env={"PINFOLD_HOME": str(pinfold.state)})


def print_ratios(samples):
    def median(target, key):
        return statistics.median(sample[key] for sample in samples[target])

    def added(key):
        return [median(name, key) - median("direct-stdio", key) for name in ("fastmcp", "pinfold")]

    def plain(key):
        return [median(name, key) for name in ("fastmcp", "pinfold")]

    print("\n| | FastMCP | Pinfold | Times better |\n|---|---|---|---|")
    for label, (peer, ours) in {
        "Added median latency, ms": added("small_p50_ms"),
        "Calls per second, 32 in flight": plain("burst_per_s"),
        "Added time on a 1 MB result, ms": added("large_p50_ms"),
        "Start to the first tool list, ms": plain("start_ms"),
        "Memory, MiB": plain("rss_mib"),
    }.items():
        ratio = ours / peer if label.startswith("Calls") else peer / ours
        print(f"| {label} | {peer:.4g} | {ours:.5g} | {ratio:.1f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=1.5)
    options = parser.parse_args()
    for source in ("cli", "runtime"):  # as an installed copy has, and the peer's does
        compileall.compile_dir(ROOT / source, quiet=1)
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch) / "out"
        targets = [fastmcp_peer(), pinfold_target(Path(scratch))]
        if mcpbench.run(targets, options.rounds, options.seconds, out):
            sys.exit("\n".join(log.read_text() for log in out.glob("*.log")))
        print_ratios(json.loads((out / "samples.json").read_text()))


if __name__ == "__main__":
    main()
