"""Real PostgreSQL, three replicas and nginx. No call runs twice, and none unrecorded."""

import itertools
import json
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import httpx
import pytest

from pinfold_runtime.host.home import Host
from pinfold_runtime.host.journal.query import Filter, Reader
from tests.support.cli import Pinfold
from tests.support.client import MODERN, eventually, text_of
from tests.support.deployment import deploy, grant
from tests.support.fake_server import FakeServer, tool
from tests.support.replicas import NAMES, Replicas
from tests.support.serving import LEGACY, Agent, agent, messages_in
from tests.support.stores import PostgresServer

KEYS = [f"key-{number}" for number in range(6)]


class Fleet:
    def __init__(self, pinfold, database, server, replicas):
        self.pinfold, self.database, self.server = pinfold, database, server
        self.replicas = replicas
        self.numbers = itertools.count()

    def on(self, name, *args, **options):
        return self.pinfold(*args, env=self.replicas.env(name), **options)

    def at(self, name):
        return self.replicas.running[name].agent(KEYS[0])

    def ran(self):
        return Counter(call["params"]["arguments"].get("n") for call in self.server.received())

    def records(self, **where):
        with closing(Reader(Host(self.pinfold.state))) as reader:
            return list(reader.records(Filter(**where)))

    @contextmanager
    def load(self):
        """Agents of both generations call through nginx. Yields each one's answers, by call."""
        answers, done = {key: {} for key in KEYS}, threading.Event()

        def work(key, version):
            caller = Agent(f"{self.replicas.url}/mcp/s", key, version)
            with closing(caller.http):
                while not done.is_set():
                    number = next(self.numbers)
                    answers[key][number] = outcome_of(caller, number)

        with ThreadPoolExecutor(len(KEYS)) as pool:
            workers = pool.map(work, KEYS, itertools.cycle([MODERN, LEGACY]))
            try:
                yield answers
            finally:
                done.set()
                list(workers)

    def assert_sound(self, answers):
        ran = self.ran()
        recorded = Counter(r.arguments.get("n") for r in self.records(decision="allow"))
        for number, answer in itertools.chain(*(each.items() for each in answers.values())):
            assert ran[number] <= recorded[number] <= 1
            assert ran[number] == {"ok": 1, "refused": 0}.get(answer, ran[number])
        verdict = json.loads(self.on("a", "journal", "verify", "--json").stdout)
        assert {chain["host"] for chain in verdict["chains"]} >= set(NAMES)


def outcome_of(caller, number):
    try:
        response = caller.post(caller.calling("act", n=number, sleep=0.03))
    except httpx.TransportError:
        return "cut"
    if response.status_code != 200:
        return "cut"
    answer = list(messages_in(response))[-1]
    if "error" in answer or answer["result"].get("isError"):
        return "refused"
    assert json.loads(text_of(answer))["arguments"]["n"] == number
    return "ok"


def wait_until_each_gets(answers, wanted, count=3):
    before = {key: len(each) for key, each in answers.items()}
    for key, each in answers.items():
        eventually(lambda k=key, e=each: list(e.values())[before[k] :].count(wanted) >= count)


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fleet")
    with PostgresServer() as database, pytest.MonkeyPatch.context() as patch:
        patch.setenv("PINFOLD_DATABASE_URL", database.new_database())
        patch.setenv("PINFOLD_KEY_FILE", str(folder / "shared.key"))
        pinfold = Pinfold(folder)
        server = FakeServer(folder / "server", tools=[tool("act"), tool("risky")])
        pinfold("secret", "set", "token", input="first-value")
        deploy(
            pinfold,
            {"s": server.entry | {"env": {"TOKEN": "${secret:token}"}}},
            agents={f"bot-{key}": agent(key) for key in KEYS},
            grants={"free": grant("s", tools="act"), "ask": grant("s", "approve", tools="risky")},
        )
        with Replicas(pinfold) as replicas:
            yield Fleet(pinfold, database, server, replicas)


def test_a_call_that_waits_on_one_replica_is_approved_on_another(fleet):
    caller = fleet.at("a")
    waiting = caller.start(caller.calling("risky", n="approved"))
    [listed] = eventually(lambda: json.loads(fleet.on("b", "approvals", "list", "--json").stdout))
    assert (listed["arguments"], fleet.ran()["approved"]) == ({"n": "approved"}, 0)
    fleet.on("b", "approvals", "approve", listed["id"])
    assert "approved" in text_of(waiting.wait_for_end().messages[-1])
    fleet.on("c", "approvals", "approve", listed["id"], exits=1)
    assert fleet.ran()["approved"] == 1
    hosts = {record.decision: record.host for record in fleet.records(call=listed["call"])}
    assert (hosts["waiting"], hosts["approved"], hosts["approve"]) == ("a", "b", "a")


def test_holds_and_secrets_reach_every_replica_before_its_next_call(fleet):
    callers = [fleet.at(name) for name in NAMES]
    fleet.on("a", "quarantine", "hold", "s")
    assert all("quarantined" in text_of(caller.call("act")) for caller in callers)
    fleet.on("b", "quarantine", "release", "s")
    fleet.on("c", "secret", "set", "token", input="second-value")
    for caller in callers:
        assert json.loads(text_of(caller.call("act", env=True)))["TOKEN"] == "[secret]"
        assert "second-value" not in text_of(caller.call("act", text="second-value"))


def test_a_replica_is_killed_under_load(fleet):
    with fleet.load() as answers:
        wait_until_each_gets(answers, "ok")
        victim = fleet.records(decision="allow")[-1].host
        fleet.replicas.kill(victim)
        wait_until_each_gets(answers, "ok")
        fleet.replicas.start(victim)
    for name in NAMES:
        assert "act" in text_of(fleet.at(name).call("act"))
    fleet.assert_sound(answers)


def test_the_database_stops_under_load_and_comes_back(fleet):
    with fleet.load() as answers:
        wait_until_each_gets(answers, "ok")
        fleet.database.stop()
        try:
            wait_until_each_gets(answers, "refused")
            assert {r.get("/readyz").status_code for r in fleet.replicas.running.values()} == {503}
        finally:
            fleet.database.start()
        wait_until_each_gets(answers, "ok")
    for name in NAMES:
        eventually(lambda name=name: not fleet.at(name).call("act")["result"].get("isError"))
    fleet.assert_sound(answers)
    succeeded = {n for each in answers.values() for n, answer in each.items() if answer == "ok"}
    calls = {r.call for r in fleet.records(decision="allow") if r.arguments.get("n") in succeeded}
    eventually(lambda: calls <= {record.call for record in fleet.records(decision="ok")})
