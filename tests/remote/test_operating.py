"""`pinfold serve` over time: new bundles, limits, idleness, restarts and what it reports."""

import json
import subprocess

import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.cli import PINFOLD
from tests.support.client import MODERN, PATIENCE, eventually, text_of
from tests.support.deployment import deploy, grant
from tests.support.fake_server import tool
from tests.support.serving import LEGACY, agent

AGENTS = {"bot": agent("key", "spare"), "other": agent("other-key")}


@pytest.fixture
def server(pinfold, fake):
    server = fake(tools=[tool("act"), tool("more")])
    deploy(pinfold, {"s": server.entry}, agents=AGENTS)
    server.forget()
    return server


def test_agents_share_no_process_and_idle_ones_are_stopped(server, serve):
    serving = serve("--idle", "1s")
    agents = [serving.agent(key) for key in ("key", "other-key")]
    for each in agents:
        each.call("act")
    pids = server.pids()
    assert len(pids) == 2
    eventually(lambda: not any(map(psutil.pid_exists, pids)))
    assert "isError" not in agents[0].call("act")["result"]


@pytest.mark.parametrize("version", [LEGACY, MODERN])
def test_a_revoked_key_stops_at_once_on_open_connections(pinfold, server, serve, version):
    serving = serve()
    revoked, kept = (serving.agent(key, version=version) for key in ("key", "spare"))
    assert kept.tools() == ["act", "more"]
    streams = [revoked.listen(), kept.listen()]
    call = revoked.start(revoked.calling("act", sleep=100))
    eventually(server.received)
    grants = {"fewer": grant("s", tools="act")}
    deploy(pinfold, {"s": server.entry}, agents={"bot": agent("spare")}, grants=grants)
    assert revoked.post(revoked.calling("act")).status_code == 401
    [answer] = call.wait_for_end().messages
    assert answer["id"]
    assert "revoked" in answer["error"]["message"]
    streams[0].wait_for_end()
    eventually(lambda: server.received("notifications/cancelled"))
    streams[1].wait_for("notifications/tools/list_changed")
    assert kept.tools() == ["act"]
    assert not streams[1].has_ended


def test_calls_and_connections_are_bounded_for_each_agent(server, serve):
    serving = serve("--max-calls", 2, "--max-connections", 4)
    bot = serving.agent("key")
    for number in (1, 2):
        bot.start(bot.calling("act", id=f"slow-{number}", sleep=100))
    eventually(lambda: len(server.received()) == 2)
    assert bot.post(bot.calling("act")).status_code == 429
    assert "result" in serving.agent("other-key").call("act")
    assert bot.notify("notifications/cancelled", requestId="slow-1").status_code == 202
    assert bot.post([bot.calling("act"), bot.calling("act")]).status_code == 429
    assert bot.post(bot.calling("act")).status_code == 200
    bot.notify("notifications/cancelled", requestId="slow-2")
    statuses = [serving.agent("other-key", greet=False).initialize().status_code for _ in range(4)]
    assert statuses == [200, 200, 200, 429]


def test_any_replica_takes_up_a_session(server, serve):
    bot = serve().agent("key", capabilities={"elicitation": {}})
    bot.url = serve().url + "/mcp/s"
    assert json.loads(text_of(bot.call("act")))["tool"] == "act"
    bot.listen().wait_for("notifications/tools/list_changed")


def test_stopping_lets_calls_end_and_leaves_no_process(server, serve):
    serving = serve()
    bot = serving.agent("key")
    stream, call = bot.listen(), bot.start(bot.calling("act", sleep=1))
    eventually(server.received)
    serving.process.terminate()
    assert "isError" not in call.wait_for_end().messages[0]["result"]
    stream.wait_for_end()
    assert serving.process.wait(PATIENCE) == 0
    assert not any(map(psutil.pid_exists, server.pids()))


def test_health_readiness_metrics_and_json_logs(pinfold, fake, serve):
    serving = serve("--log-format", "json")
    assert serving.get("/healthz", host="10.0.0.7:8787").status_code == 200
    assert serving.get("/readyz").status_code == 503
    assert serving.agent("key", greet=False).initialize().status_code == 503
    deploy(pinfold, {"s": fake().entry}, agents=AGENTS)
    assert serving.get("/readyz").json() == {"status": "ready"}

    bot = serving.agent("key")
    for name, arguments in [("act", {}), ("act", {"fail": "no"}), ("hidden", {})]:
        bot.call(name, **arguments)
    assert bot.initialize(authorization="Bearer not-to-be-logged").status_code == 401
    assert serving.get("/metrics", host="rebound.example").status_code == 403

    def readings():
        families = text_string_to_metric_families(serving.get("/metrics", host="10.0.0.7").text)
        return {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}

    expected = {
        ("pinfold_decisions_total", "allow"): 2,
        ("pinfold_decisions_total", "deny"): 1,
        ("pinfold_calls_total", "ok"): 1,
        ("pinfold_calls_total", "error"): 1,
        ("pinfold_call_duration_seconds_count",): 2,
        ("pinfold_http_requests_total", "401"): 1,
        ("pinfold_server_connections",): 1,
        ("pinfold_ready",): 1,
    }
    eventually(lambda: readings().items() >= expected.items())

    eventually(lambda: '"status": 401' in serving.log)
    lines = [json.loads(line) for line in serving.log.splitlines()]
    assert [line["level"] for line in lines if line.get("status") == 401] == ["warning"]
    assert "not-to-be-logged" not in serving.log


def test_a_log_that_nobody_reads_holds_up_neither_calls_nor_the_exit(pinfold, server):
    arguments = {"stderr": ("x" * 1000 + "\n") * 500}
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call"}
    line = json.dumps({**call, "params": {"name": "act", "arguments": arguments}}) + "\n"
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [PINFOLD, "run", "--as", "team", "--server", "s"]
    with subprocess.Popen(command, env=pinfold.env, text=True, **pipes) as process:
        print(line, end="", file=process.stdin, flush=True)
        assert "isError" not in json.loads(process.stdout.readline())["result"]
        process.terminate()
        assert process.wait(PATIENCE) == 0
