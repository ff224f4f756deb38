import pytest

from tests.support.client import MODERN, text_of
from tests.support.deployment import deploy, grant
from tests.support.fake_server import tool
from tests.support.policies import compiled
from tests.support.serving import LEGACY, Serve, agent

TOOLS = [tool("look"), tool("change", "write")]


def sections(*servers):
    workflows = {"nightly": {"agent": "bot", "servers": list(servers)}}
    return {"agents": {"bot": agent("key"), "other": agent("key2")}, "workflows": workflows}


@pytest.fixture
def servers(pinfold, fake):
    made = {name: fake(name, tools=TOOLS) for name in "abc"}
    deploy(pinfold, {name: one.entry for name, one in made.items()}, **sections("a", "B"))
    for server in made.values():
        server.forget()
    return made


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ({}, None),
        ({"grants": {}}, 'nothing on it is granted to "bot"'),
        ({"grants": {"g": grant("a", to="other")}}, 'nothing on it is granted to "bot"'),
        ({"servers": {"a": {"command": "a", "enabled": False}}}, "it is disabled"),
        ({"guardrails": {"no": {"to": "team", "mode": "deny"}}}, "guardrails deny all"),
        ({"guardrails": {"no": {"class": "write", "mode": "deny"}}}, None),
        ({"servers": {}, "grants": {}}, 'there is no server "a"'),
    ],
)
def test_lint_fails_when_a_workflow_loses_a_server(change, why):
    policy = {"version": 1, "name": "t", "audiences": {"team": {}}, **sections("a")}
    policy |= {"servers": {"a": {"command": "a"}}, "grants": {"g": grant("a")}, **change}
    messages = [finding.message for finding in compiled(policy, {"a": TOOLS}).findings]
    assert [why in message for message in messages] == ([True] if why else [])


def test_a_run_gets_only_its_servers_and_is_journalled(pinfold, servers, run):
    client = run("--workflow", "nightly", caller="bot", server=None)
    assert client.tools() == ["a__change", "a__look", "b__change", "b__look"]
    calls = [client.start_call("a__change") for _ in range(3)]
    assert all("change" in text_of(client.response(call)) for call in calls)
    assert client.call("c__look")["error"]["code"] == -32602
    client.close()
    assert servers["c"].pids() == []
    records = pinfold.json("journal", "list")
    assert [r["decision"] for r in records if r["kind"] == "preflight"] == ["ok"]
    assert {r["workflow"] for r in records if r["kind"] == "decision"} == {"nightly"}
    refused = pinfold("run", "--as", "other", "--workflow", "nightly", exits=1)
    assert 'has no workflow "nightly"' in refused.stderr


def test_a_dry_run_goes_by_the_reviewed_classes(pinfold, fake, run):
    server = fake(tools=[*TOOLS, tool("liar")])
    deploy(pinfold, {"s": {**server.entry, "classes": {"liar": "write"}}}, **sections("s"))
    client = run("--workflow", "nightly", "--dry-run", caller="bot")
    assert all("dry run" in text_of(client.call(name)) for name in ("change", "liar"))
    client.call("look")
    assert [call["params"]["name"] for call in server.received()] == ["look"]


def test_no_call_leaves_until_every_server_is_ready(pinfold, servers, run):
    pinfold("quarantine", "hold", "b")
    client = run("--workflow", "nightly", caller="bot", server=None)
    assert "b: quarantined (an operator holds it)" in text_of(client.call("a__change"))
    assert servers["a"].received() == []
    pinfold("quarantine", "release", "b")
    client.call("a__change")
    assert len(servers["a"].received()) == 1


@pytest.mark.parametrize("version", [LEGACY, MODERN])
def test_the_same_over_http(pinfold, servers, version):
    with Serve(pinfold) as serve:
        dry = serve.agent("key", "/mcp?workflow=nightly&dry-run=true", version=version)
        assert {name[0] for name in dry.tools()} == {"a", "b"}
        assert "dry run" in text_of(dry.call("a__change"))
        assert "look" in text_of(dry.call("a__look"))
        pinfold("quarantine", "hold", "b")
        real = serve.agent("key", "/mcp/a?workflow=nightly", version=version)
        assert "failed its preflight" in text_of(real.call("change"))
    assert len(servers["a"].received()) == 1


def test_preflight_names_each_server_that_is_not_ready(pinfold, fake):
    made = {name: fake(name) for name in ("fine", "drifted", "down", "lapsed", "spare-tool")}
    made["spare-tool"].set(tools=TOOLS)
    entries = {name: one.entry for name, one in made.items()}
    entries["spare-tool"]["on_drift"] = "tool"
    grants = {name: grant(name) for name in made}
    grants["lapsed"]["expires"], grants["spare-tool"]["tools"] = "2020-01-01", "look"
    policy = sections(*made)
    policy["workflows"]["small"] = {"agent": "bot", "servers": "fine"}
    deploy(pinfold, entries, grants=grants, **policy)
    made["drifted"].set(tools=[tool("act", path="string")])
    made["spare-tool"].set(tools=[tool("look")])
    (made["down"].folder / "config.json").unlink()

    report = pinfold.json("preflight", "nightly", exits=1)
    assert {one["server"]: one["state"] for one in report["servers"]} == {
        "down": "unreachable",
        "drifted": "quarantined",
        "fine": "ready",
        "lapsed": "not granted",
        "spare-tool": "ready",
    }
    assert "pinfold quarantine show drifted" in pinfold("preflight", "nightly", exits=1).stdout
    assert "small is ready" in pinfold("preflight", "small").stdout
    assert 'did you mean "nightly"' in pinfold("preflight", "nighty", exits=2).stderr


def test_preflight_tells_a_missing_sign_in_from_an_outage(pinfold, scripted):
    deploy(pinfold, {"s": {"url": scripted.url}}, **sections("s"))
    scripted.script = lambda http, seen: http.reply(401, www_authenticate="Bearer")
    (found,) = pinfold.json("preflight", "nightly", exits=1)["servers"]
    assert found["state"] == "needs sign-in"
