"""The console's pages at two sizes, and what waiting calls cost the allowed ones beside them.

python -m benchmarks.console
"""

import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.workload import SIZES, Workload
from pinfold_compiler.compile import compile_files
from pinfold_compiler.release import apply_policy
from pinfold_runtime.console.fleet.keys import issue_key
from pinfold_runtime.host.home import Host
from pinfold_runtime.host.journal import Entry, Journal
from tests.console.scene import Scene
from tests.console.web import WebConsole
from tests.support.cli import Pinfold
from tests.support.client import Client
from tests.support.deployment import grant
from tests.support.fake_server import FakeServer, tool

SCALE = {"usual": 1, "large": 10}
RECORDS, HOSTS = 20_000, 200  # at the usual size


def median_ms(action, rounds):
    times = []
    for _ in range(rounds):
        began = time.perf_counter()
        action()
        times.append(time.perf_counter() - began)
    return statistics.median(times) * 1000


def page_times(folder, size):
    pinfold = Pinfold(folder)
    host = Host(pinfold.state)
    policy = compile_files(Workload(SIZES[size]).files(), "policies").valid_policy()
    apply_policy(host, policy)
    servers, journal = list(policy.servers), Journal(host)
    calls = [Entry(kind="decision", decision="allow", server=name, name="t") for name in servers]
    for _ in range(RECORDS * SCALE[size] // len(calls)):
        journal.append(calls)
    journal.close()
    with WebConsole(pinfold) as console:
        api = console.stranger(headers={"authorization": f"Bearer {issue_key(host, 'fleet')}"})
        numbers = iter(range(HOSTS * SCALE[size]))

        def report():
            number = next(numbers)
            body = {"version": 1, "token": f"{number:032}", "standing": {"name": f"h{number}"}}
            api.post("api/report", json=body).raise_for_status()

        times = {"one host's report": median_ms(report, HOSTS * SCALE[size])}
        visitor = console.visitor()
        for path in (
            "",
            "servers",
            f"servers/{servers[0]}",
            "journal",
            "access",
            "hosts",
            "bundle",
        ):
            label = "one server" if "/" in path else path or "calls"
            times[label] = median_ms(lambda path=path: visitor.get(path).raise_for_status(), 7)
    return times


def beside_waiting_calls(folder):
    pinfold, server = Pinfold(folder), FakeServer(folder / "s", tools=[tool("act"), tool("look")])
    scene = Scene(pinfold, server, None)
    grants = {"ask": grant("s", "approve", tools="act"), "free": grant("s", tools="look")}
    scene.deploy(grants=grants)
    options = (pinfold, "--as", "team", "--server", "s")
    with Client(*options) as idle, Client(*options) as busy:
        calls = [busy.start_call("act", n=number) for number in range(100)]
        waiting = scene.waiting(100)

        def look(client):
            client.call("look")
            client.messages.clear()

        rounds = [[median_ms(lambda c=c: look(c), 200) for c in (idle, busy)] for _ in range(15)]
        alone, beside = map(statistics.median, zip(*rounds, strict=True))
        print(f"An allowed call: {alone:.3f} ms alone, {beside:.3f} ms beside 100 waiting calls")

        def approve_one():
            approval = waiting.pop()
            scene.vote(approval.id)
            busy.response(calls[approval.arguments["n"]])

        print(f"From an approval to its answer: {median_ms(approve_one, 15):.0f} ms")


def main():
    with tempfile.TemporaryDirectory() as folder:
        beside_waiting_calls(Path(folder) / "calls")
        usual, large = (page_times(Path(folder) / size, size) for size in SCALE)
    print("\n| | Usual, ms | Ten times that, ms | Ratio |\n|---|---|---|---|")
    for label, small in usual.items():
        print(f"| {label} | {small:.1f} | {large[label]:.1f} | {large[label] / small:.1f} |")


if __name__ == "__main__":
    main()
