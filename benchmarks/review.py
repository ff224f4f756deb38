"""`diff`, `access`, `diff --replay`, `suggest` and `pin` as whole processes, beside `lint`.

python -m benchmarks.review [--rounds 3] [--records 1000000]
"""

import argparse
import os
import random
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import msgspec

from benchmarks.workload import SIZES, Workload, write_files
from pinfold_compiler.compile import load_policy
from pinfold_runtime.core.callers import caller_named
from pinfold_runtime.core.decision import Evaluator, Situation, Target
from pinfold_runtime.core.policy import encode_policy
from pinfold_runtime.core.values import sha256
from pinfold_runtime.host.journal.records import Record
from tests.support.cli import PINFOLD, Pinfold
from tests.support.fake_server import FakeServer


def measure(pinfold, rounds, *args):
    """The median seconds on the clock and on a processor, and the peak memory in MiB."""
    seconds, busy = [], []
    for _ in range(rounds):
        start = time.perf_counter()
        process = subprocess.Popen(
            [PINFOLD, *args], cwd=pinfold.cwd, env=pinfold.env, stdout=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds.append(time.perf_counter() - start)
        busy.append(usage.ru_utime + usage.ru_stime)
        assert status == 0, args
    return statistics.median(seconds), statistics.median(busy), usage.ru_maxrss / 1024


def write_export(path, workload, policy, count):
    """Granted calls, each with arguments of its own, and as many outcomes."""
    choose, evaluator = random.Random(0), Evaluator(policy)
    tests = [test for part in workload.sections.values() for test in part["tests"].values()]
    members = {
        audience: [name for name, agent in policy.agents.items() if audience in agent.audiences]
        for audience in policy.audiences
    }
    bundle = sha256(encode_policy(policy))
    with path.open("wb") as file:
        for number in range(0, count, 2):
            test = choose.choice(tests)
            caller = caller_named(policy, choose.choice(members[test["as"]]))
            args = test["args"] | {"query": test["args"]["query"] or f"search {number}"}
            permit = evaluator.permit(caller, Target(test["server"], test["tool"]))
            decision = evaluator.decide(permit, args, Situation())
            shared = {"call": f"c{number}", "caller": caller.name, "audiences": caller.audiences}
            shared |= {"server": test["server"], "method": "tools/call", "name": test["tool"]}
            shared |= {"time": 1.8e9 + number, "bundle": bundle, "hash": "0" * 64}
            detail = {"cause": decision.cause} if decision.mode == "deny" else None
            records = [
                Record(
                    kind="decision",
                    arguments=args,
                    decision=decision.mode,
                    rule=decision.rule,
                    detail=detail,
                    **shared,
                ),
                Record(kind="outcome", decision="ok", duration_ms=1.5, **shared),
            ]
            file.write(msgspec.json.Encoder().encode_lines(records))


def run(size, folder, rounds, records):
    pinfold, workload = Pinfold(folder), Workload(SIZES[size])
    policies = write_files(pinfold.cwd / "policies", workload.files())
    export = folder / "journal.jsonl"
    write_export(export, workload, load_policy(policies), records)
    _, lint, _ = measure(pinfold, rounds, "lint")

    def show(label, *args, rounds=rounds):
        seconds, busy, memory = measure(pinfold, rounds, *args)
        costs = f"{seconds:6.2f} s {busy:6.2f} s CPU {busy / lint:5.1f} x lint {memory:5.0f} MiB"
        print(f"{size:6} {label:36} {costs}", flush=True)

    pinfold.git("init", "-q")
    show("diff, no base policy", "diff")
    show("access", "access")
    pinfold.git("add", "-A")
    pinfold.git("commit", "-qm", "base")
    grants = [grant for part in workload.sections.values() for grant in part["grants"].values()]
    other = {"allow": "confirm", "confirm": "approve", "approve": "allow"}

    def change_modes(chosen):
        for grant in chosen:
            grant["mode"] = other[grant["mode"]]
        write_files(policies, workload.files())

    change_modes(grants[:1])
    show("diff, one grant", "diff")
    show(f"replay {records:,}, one grant", "diff", "--replay", export, rounds=1)
    show(f"suggest {records:,}", "suggest", export, rounds=1)
    change_modes(grants[1:])
    show("diff, every grant", "diff")
    show(f"replay {records:,}, every grant", "diff", "--replay", export, rounds=1)
    pinfold.git("commit", "-qam", "modes")  # the worst case: every call is evaluated anew
    show(f"replay {records:,}, an older bundle", "diff", "--replay", export, rounds=1)
    for grant in grants[:3]:
        grant["when"] += " && size(args.query) < 100"
    write_files(policies, workload.files())
    show("diff, three conditions", "diff")

    live = {
        name: FakeServer(folder / name, tools=list(tools.values())).entry
        for name, tools in workload.tools.items()
    }
    pinfold.write("live/servers.yaml", {"servers": live})
    show("pin, all new", "pin", "--policies", "live", rounds=1)
    show("pin --check", "pin", "--check", "--policies", "live", rounds=1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--records", type=int, default=1_000_000)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=["usual", "large"])
    options = parser.parse_args()
    for size in options.sizes:
        with tempfile.TemporaryDirectory() as folder:
            run(size, Path(folder), options.rounds, options.records)
