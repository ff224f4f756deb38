"""Numbered calls through many enforcers on one host, while things break at random.

python -m benchmarks.faults [--faults 1000] [--enforcers 20] [--postgres]

It then counts the calls that ran without a record, twice, or against the policy. Linux only.
"""

import argparse
import contextlib
import itertools
import json
import os
import random
import resource
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

import psutil

from pinfold_runtime.core.policy import encode_policy
from pinfold_runtime.core.values import sha256
from tests.support.cli import PINFOLD, Pinfold
from tests.support.client import eventually
from tests.support.deployment import deploy, grant
from tests.support.fake_server import FakeServer, tool
from tests.support.stores import PostgresServer
from tests.support.tools import debian_prefix

IN_FLIGHT = 4
GARBAGE = ["", "{", "[]", "\xff\xfe", '{"id":ID}', '{"id":ID,"result":7}', '{"id":[],"method":1}']


class Agent:
    """Keeps a few calls in flight on one enforcer, and starts a new one when that dies."""

    def __init__(self, trial, seed):
        self.trial = trial
        self.random = random.Random(seed)
        self.process = None
        self.stalled_until = 0
        self.last_success = 0
        self.mischief = []
        self.thread = threading.Thread(target=self._live, daemon=True)

    def _live(self):
        while not self.trial.is_over:
            argv, pipe = [PINFOLD, "run", "--as", "team", "--server", "s"], subprocess.PIPE
            with contextlib.suppress(BrokenPipeError), self.trial.log.open("ab") as log:
                env = self.trial.enforcer_env
                with subprocess.Popen(
                    argv, 0, stdin=pipe, stdout=pipe, stderr=log, env=env
                ) as self.process:
                    self._call_until_it_dies()

    def _call_until_it_dies(self):
        waiting = {self._call() for _ in range(IN_FLIGHT)}
        for line in open(self.process.stdout.fileno(), "rb", closefd=False):  # noqa: SIM115
            if self.trial.is_over or not line.endswith(b"\n"):
                return
            message = json.loads(line)
            if "id" in message:
                waiting.remove(message["id"])
                self._check(message)
                time.sleep(max(self.stalled_until - time.monotonic(), self.trial.pause))
                waiting.add(self._call())

    def _check(self, answer):
        result = answer.get("result", {"isError": True})
        if not result.get("isError") and (text := result["content"][0]["text"]).startswith("{"):
            self.trial.crossed += json.loads(text)["arguments"]["n"] != answer["id"]
            self.last_success = time.monotonic()

    def _call(self):
        n = next(self.trial.numbers)
        name = self.random.choice(["always"] * 5 + ["sometimes", "sometimes", "never"])
        arguments = {"n": n, **(self.mischief.pop() if self.mischief else {})}
        params = {"name": name, "arguments": arguments, "_meta": {"progressToken": n}}
        request = {"jsonrpc": "2.0", "id": n, "method": "tools/call", "params": params}
        self.process.stdin.write(json.dumps(request).encode() + b"\n")
        return n


class Trial:
    def __init__(self, folder, enforcers, seed, postgres=None):
        self.random = random.Random(seed)
        self.pinfold = Pinfold(folder)
        self.postgres = postgres
        tools = [tool(name, n="integer") for name in ("always", "sometimes", "never")]
        for each in tools:
            each["inputSchema"] |= {"additionalProperties": True, "required": ["n"]}
        self.server = FakeServer(folder / "server", tools=tools)
        self.log, self.clock = folder / "enforcers.log", folder / "clock"
        self.log.touch()
        self.numbers = itertools.count(1)
        self.pause = 0.004 * enforcers
        self.crossed = 0
        self.is_over = False
        self.agents = [Agent(self, f"{seed}/{n}") for n in range(enforcers)]
        self.policies = {}
        self.tools_by_bundle = {}

    def run(self, faults):
        self._prepare()
        for agent in self.agents:
            agent.thread.start()
        kinds = [self.kill_enforcer, self.kill_server, self.kill_deploy, self.stop_database] * 2
        kinds += [
            self.fill_disk,
            self.move_clock,
            self.stall_reader,
            self.flood,
            self.hang,
            self.garbage,
        ]
        try:
            self._wait_until_all_work()
            for number in range(faults):
                if number % len(kinds) == 0:
                    self.random.shuffle(kinds)
                with contextlib.suppress(psutil.NoSuchProcess):
                    kinds[number % len(kinds)](self.random.choice(self.agents))
                time.sleep(self.random.uniform(0, 0.3))
            self.clock.write_text("+0")
            self._wait_until_all_work()
        finally:
            self.is_over = True
            for agent in self.agents:
                agent.process.terminate()
            for agent in self.agents:
                agent.thread.join()
        return self._count()

    def kill_enforcer(self, agent):
        agent.process.kill()

    def kill_server(self, agent):
        for child in psutil.Process(agent.process.pid).children():
            if str(self.server.folder) in child.cmdline():
                child.kill()

    def kill_deploy(self, agent):
        self.pinfold.write(
            "policies/pinfold.yaml", self.random.choice(list(self.policies.values()))
        )
        quiet = subprocess.DEVNULL
        with subprocess.Popen(
            [PINFOLD, "apply"],
            cwd=self.pinfold.cwd,
            env=self.pinfold.env,
            stdout=quiet,
            stderr=quiet,
        ) as applying:
            with contextlib.suppress(subprocess.TimeoutExpired):
                applying.wait(self.random.uniform(0.2, 1.6))
            applying.kill()

    def stop_database(self, agent):
        if self.postgres:
            self.postgres.crash()
            self.postgres.start()
            return
        with contextlib.closing(
            sqlite3.connect(self.pinfold.state / "journal.db", timeout=60)
        ) as journal:
            journal.execute("BEGIN IMMEDIATE")
            time.sleep(0.2)

    def fill_disk(self, agent):
        """For this enforcer, every write to a file fails."""
        enforcer = psutil.Process(agent.process.pid)
        before = enforcer.rlimit(resource.RLIMIT_FSIZE)
        enforcer.rlimit(resource.RLIMIT_FSIZE, (0, before[1]))
        time.sleep(0.3)
        for process in (enforcer, *enforcer.children()):
            process.rlimit(resource.RLIMIT_FSIZE, before)

    def move_clock(self, agent):
        self.clock.write_text(self.random.choice(["-400d", "-90m", "+0", "+90m", "+20d"]))

    def stall_reader(self, agent):
        agent.mischief.append({"size": 3 << 20})
        agent.stalled_until = time.monotonic() + 1

    def flood(self, agent):
        agent.mischief.append({"progress": 3000})

    def hang(self, agent):
        agent.mischief.append({"sleep": 1000})

    def garbage(self, agent):
        agent.mischief.append({"raw": self.random.choice(GARBAGE)})

    def _prepare(self):
        servers = {"s": {**self.server.entry, "timeout": "3s", "recheck": "2s"}}
        for tools in (("always",), ("always", "sometimes")):
            policy = deploy(
                self.pinfold, servers, grants={"g": grant("s", tools=tools, when="args.n % 7 != 0")}
            )
            self.tools_by_bundle[sha256(encode_policy(policy))] = tools
            self.policies[tools] = (self.pinfold.cwd / "policies" / "pinfold.yaml").read_text()
        self.clock.write_text("+0")
        self.enforcer_env = self.pinfold.env | {
            "LD_PRELOAD": str(next(debian_prefix("libfaketime").rglob("libfaketimeMT.so.1"))),
            "FAKETIME_TIMESTAMP_FILE": str(self.clock),
            "FAKETIME_CACHE_DURATION": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "FAKETIME_FORCE_MONOTONIC_FIX": "0",
        }

    def _wait_until_all_work(self):
        now = time.monotonic()
        eventually(lambda: all(agent.last_success > now for agent in self.agents), seconds=120)

    def _count(self):
        listed = self.pinfold.json(
            "journal", "list", "--kind", "decision", "--decision", "allow", "-n", "0"
        )
        bundles = {record["arguments"]["n"]: record["bundle"] for record in listed}
        ran = [(m["params"]["arguments"]["n"], m["params"]["name"]) for m in self.server.received()]
        is_verified = self.pinfold("journal", "verify", exits=None).returncode == 0
        return {
            "calls sent": next(self.numbers) - 1,
            "calls that ran": len(ran),
            "without a record": sum(n not in bundles for n, _ in ran),
            "twice": sum(count > 1 for count in Counter(n for n, _ in ran).values()),
            "against the policy": sum(
                n % 7 == 0 or name not in self.tools_by_bundle[bundles[n]]
                for n, name in ran
                if n in bundles
            ),
            "answers that crossed": self.crossed,
            "tracebacks": self.log.read_bytes().count(b"\nTraceback"),
            "chains that fail to verify": int(not is_verified),
        }


def faults_in(counts):
    return {name: count for name, count in counts.items() if count and not name.startswith("calls")}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=1000)
    parser.add_argument("--enforcers", type=int, default=20)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--postgres", action="store_true")
    options = parser.parse_args()
    with contextlib.ExitStack() as stack:
        postgres = stack.enter_context(PostgresServer()) if options.postgres else None
        if postgres:
            os.environ["PINFOLD_DATABASE_URL"] = postgres.new_database()
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        trial = Trial(folder, options.enforcers, options.seed, postgres)
        try:
            counts = trial.run(options.faults)
        finally:
            print(
                trial.log.read_text(errors="replace").partition("\nTraceback")[2][:3000],
                file=sys.stderr,
            )
    for name, count in counts.items():
        print(f"{name}: {count:,}")
    sys.exit(bool(faults_in(counts)))


if __name__ == "__main__":
    main()
