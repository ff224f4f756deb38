"""Who may call `pinfold serve`, and how each generation's messages travel."""

import asyncio
import json
import ssl

import httpx
import httpx2
import pytest
import trustme
from mcp import Client as SdkClient
from mcp.client.streamable_http import streamable_http_client

from tests.support.cli import Pinfold
from tests.support.client import META, MODERN, eventually, text_of
from tests.support.deployment import deploy, grant
from tests.support.fake_server import FakeServer, tool
from tests.support.serving import LEGACY, Agent, Serve, agent, messages_in

BOTH = pytest.mark.parametrize("version", [LEGACY, MODERN])
AGENTS = {
    "bot": agent("key", "spare"),
    "other": agent("other-key"),
    "idle": agent("idle-key", audiences=()),
}


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """One `serve`, for the tests that change nothing."""
    folder = tmp_path_factory.mktemp("shared")
    pinfold = Pinfold(folder)
    routed = tool("routed", region="string")
    routed["inputSchema"]["properties"]["region"]["x-mcp-header"] = "Region"
    fake = FakeServer(folder / "s", tools=[tool("act"), tool("erase", "destructive"), routed])
    servers = {
        "s": {**fake.entry, "client_features": ["elicitation"]},
        "t": FakeServer(folder / "t").entry,
    }
    deploy(pinfold, servers, agents=AGENTS, workflows={"job": {"agent": "bot", "servers": ["t"]}})
    with Serve(
        pinfold, "--behind-proxy", "https://mcp.example.com", "--max-message", "1MB"
    ) as serve:
        serve.fake, serve.pinfold = fake, pinfold
        yield serve


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_the_official_client(shared, mode):
    async def converse():
        async with httpx2.AsyncClient(headers={"authorization": "Bearer key"}) as http:
            transport = streamable_http_client(f"{shared.url}/mcp", http_client=http)
            async with SdkClient(transport, mode=mode) as client:
                names = [each.name for each in (await client.list_tools()).tools]
                result = await client.call_tool("s__routed", {"region": "Zürich"})
                return client.protocol_version, names, json.loads(result.content[0].text)

    version, names, echoed = asyncio.run(converse())
    assert version == (LEGACY if mode == "legacy" else MODERN)
    assert names == ["s__act", "s__erase", "s__routed", "t__act"]
    assert echoed["arguments"] == {"region": "Zürich"}


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"authorization": None}, 401),
        ({"authorization": "Bearer wrong"}, 401),
        ({"authorization": "Basic key"}, 401),
        ({"authorization": f"Bearer {AGENTS['bot']['keys'][0]}"}, 401),
        ({"authorization": "bearer spare"}, 200),
        ({"host": "rebound.example"}, 403),
        ({"host": "localhost.example:80"}, 403),
        ({"origin": "https://elsewhere.example"}, 403),
        ({"origin": "http://127.0.0.1:1"}, 403),
        ({"origin": "null"}, 403),
        ({"host": "localhost:1", "origin": "http://localhost:1"}, 200),
        ({"host": "mcp.example.com", "origin": "https://mcp.example.com"}, 200),
        ({"host": "mcp.example.com", "origin": "http://mcp.example.com"}, 403),
        ({"connection": "Upgrade, HTTP2-Settings", "upgrade": "h2c", "http2-settings": "AA"}, 200),
        ({"content-type": "text/plain"}, 415),
        ({"mcp-method": "tools/call"}, 400),
    ],
)
def test_who_is_let_in(shared, headers, status):
    response = shared.agent("key", greet=False).initialize(**headers)
    assert response.status_code == status
    assert ("www-authenticate" in response.headers) == (status == 401)


@pytest.mark.parametrize(
    "headers",
    [
        {"mcp-method": None},
        {"mcp-method": "tools/list"},
        {"mcp-name": None},
        {"mcp-name": "act"},
        {"mcp-name": "=?base64?!?="},
        {"mcp-protocol-version": None},
        {"mcp-protocol-version": LEGACY},
        {"mcp-param-region": None},
        {"mcp-param-region": "us"},
    ],
)
def test_headers_that_disagree_with_the_body_are_refused(shared, headers):
    bot, calls = shared.agent("key", version=MODERN), len(shared.fake.received())
    response = bot.post(bot.calling("routed", region="eu"), {"mcp-param-region": "eu", **headers})
    assert (response.status_code, response.json()["error"]["code"]) == (400, -32020)
    assert len(shared.fake.received()) == calls


def test_statuses_of_the_modern_generation(shared):
    bot = shared.agent("key", version=MODERN)
    future = bot.message("tools/list", {"_meta": {META + "protocolVersion": "2099-01-01"}})
    bare = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    responses = [
        bot.post(bot.message("no/such")),
        bot.post(future, {"mcp-protocol-version": "2099-01-01"}),
        bot.post(bare),
        bot.post(bot.calling("unknown")),
        bot.http.get(bot.url, headers=bot.headers),
        bot.http.post(
            bot.url, headers={**bot.headers, "content-type": "application/json"}, content="{"
        ),
    ]
    assert [(r.status_code, r.json()["error"]["code"]) for r in responses] == [
        (404, -32601),
        (400, -32022),
        (400, -32602),
        (200, -32602),
        (405, -32600),
        (400, -32700),
    ]


def test_a_session_belongs_to_one_agent_and_one_address(shared):
    bot, other = shared.agent("key"), shared.agent("other-key")
    session, ping = bot.headers["mcp-session-id"], bot.message("ping")
    assert bot.post(ping, {"authorization": "Bearer spare"}).status_code == 200
    assert other.post(ping, {"mcp-session-id": session}).status_code == 404
    assert shared.agent("key", "/mcp").post(ping, {"mcp-session-id": session}).status_code == 404
    assert bot.post(ping, {"mcp-session-id": "made-up"}).status_code == 404
    assert bot.post(ping, {"mcp-session-id": None}).status_code == 400
    assert bot.post(ping, {"mcp-protocol-version": "1999-01-01"}).status_code == 400
    stream = bot.listen()
    assert bot.http.delete(bot.url, headers=bot.headers).status_code == 200
    stream.wait_for_end()
    assert bot.post(ping).status_code == 404


@BOTH
def test_a_server_that_is_not_granted_looks_like_none(shared, version):
    hello = "initialize" if version == LEGACY else "server/discover"
    for path in ("/mcp/s", "/mcp/none"):
        idle = shared.agent("idle-key", path, version=version, greet=False)
        assert idle.post(idle.message(hello)).status_code == 404
    assert shared.agent("idle-key", "/mcp", version=version).tools() == []


@BOTH
def test_clients_with_one_request_id_never_get_each_others_results(shared, version):
    clients = [shared.agent(key, "/mcp/t", version=version) for key in ("key", "key", "other-key")]
    calls = [
        c.start(c.calling("act", id=1, sleep=0.3 - n / 10, n=n)) for n, c in enumerate(clients)
    ]
    results = [json.loads(text_of(call.wait_for_end().messages[0])) for call in calls]
    assert [result["arguments"]["n"] for result in results] == [0, 1, 2]


@BOTH
def test_progress_comes_on_the_calls_own_stream(shared, version):
    bot = shared.agent("key", version=version)
    call = bot.calling("act", progress=2)
    call["params"].setdefault("_meta", {})["progressToken"] = "mine"
    *notices, answer = messages_in(bot.post(call))
    assert [n["params"] for n in notices] == [
        {"progressToken": "mine", "progress": n} for n in (1, 2)
    ]
    assert answer["id"] == call["id"]
    assert bot.post(call, {"accept": "application/json"}).json()["id"] == call["id"]


def test_a_question_reaches_the_legacy_client_whose_call_caused_it(shared):
    bot = shared.agent("key", capabilities={"elicitation": {}})
    call = bot.start(bot.calling("act", ask="elicitation/create", params={"message": "Sure?"}))
    question = call.wait_for("elicitation/create")
    for client, action in [(shared.agent("key"), "accept"), (bot, "decline")]:
        client.post({"jsonrpc": "2.0", "id": question["id"], "result": {"action": action}})
    assert "decline" in text_of(call.wait_for_end().messages[-1])


@BOTH
def test_cancelling_reaches_the_server(shared, version):
    bot, cancelled = (
        shared.agent("key", version=version),
        len(shared.fake.received("notifications/cancelled")),
    )
    call = bot.calling("act", sleep=100, progress=1)
    call["params"].setdefault("_meta", {})["progressToken"] = 1
    bot.post(call, stream=True).close()
    if version == LEGACY:
        assert bot.request("ping")["result"] == {}
        assert len(shared.fake.received("notifications/cancelled")) == cancelled
        bot.notify("notifications/cancelled", requestId=call["id"])
    eventually(lambda: len(shared.fake.received("notifications/cancelled")) > cancelled)


def test_each_member_of_a_batch_is_judged(shared):
    bot = shared.agent("key", version="2025-03-26")
    answers = bot.post([bot.calling("act", id="a"), bot.calling("unknown", id="b")]).json()
    assert {a["id"]: "result" in a for a in answers} == {"a": True, "b": False}
    assert [bot.post(empty).status_code for empty in ([], {})] == [400, 400]


@BOTH
def test_the_query_narrows_to_a_workflow_or_a_dry_run(shared, version):
    assert shared.agent("key", "/mcp?workflow=job", version=version).tools() == ["t__act"]
    rehearsal = shared.agent("key", "/mcp/s?dry-run=true", version=version)
    assert "dry run" in text_of(rehearsal.call("erase"))
    assert "isError" not in rehearsal.call("act")["result"]
    for key, query, status in [
        ("key", "dryrun=1", 400),
        ("key", "dry-run=yes!", 400),
        ("other-key", "workflow=job", 404),
    ]:
        assert shared.agent(key, f"/mcp?{query}", greet=False).initialize().status_code == status


@pytest.mark.parametrize("is_chunked", [False, True])
def test_a_body_over_the_limit_is_refused(shared, is_chunked):
    bot = shared.agent("key", "/mcp/t")
    for size, status in [(1_100_000, 413), (900_000, 200)]:
        body = json.dumps(bot.calling("act", text="x" * size)).encode()
        headers = {**bot.headers, "content-type": "application/json"}
        response = bot.http.post(
            bot.url, headers=headers, content=iter([body]) if is_chunked else body
        )
        assert response.status_code == status


def test_endless_headers_are_refused(shared):
    try:
        status = shared.get("/healthz", **{f"x{n}": "x" * 5000 for n in range(200)}).status_code
    except httpx.TransportError:  # refused before all of it was sent
        status = 400
    assert status == 400


def test_an_agents_key_is_never_passed_on_but_its_trace_is(pinfold, scripted, serve):
    deploy(pinfold, {"s": {"url": scripted.url}}, agents={"bot": agent("the-agents-key")})
    bot, trace = serve().agent("the-agents-key"), f"00-{'a' * 32}-{'b' * 16}-01"
    bot.post(bot.calling("act"), {"traceparent": trace, "cookie": "a=b"})
    assert scripted.got()[0].headers["traceparent"] == trace
    assert "the-agents-key" not in repr(scripted.seen)
    assert "a=b" not in repr(scripted.seen)


def test_confirm_waits_for_an_approver_and_ends_when_its_client_leaves(pinfold, fake, serve):
    server = fake()
    deploy(pinfold, {"s": server.entry}, agents=AGENTS, grants={"g": grant("s", "confirm")})
    bot = serve().agent("key", capabilities={"elicitation": {}})
    leaving = bot.calling("act", n=1)
    leaving["params"]["_meta"] = {"progressToken": 1}
    waiting = bot.post(leaving, stream=True)
    assert len(pinfold.json("approvals", "list")) == 1
    waiting.close()
    eventually(lambda: not pinfold.json("approvals", "list"))

    call = bot.start(bot.calling("act", n=2))
    [held] = eventually(lambda: pinfold.json("approvals", "list"))
    pinfold("approvals", "approve", held["id"])
    assert [m.get("method") for m in call.wait_for_end().messages] == [None]
    assert [m["params"]["arguments"] for m in server.received()] == [{"n": 2}]


def test_another_address_needs_tls_or_a_proxy(pinfold, shared):
    for options, said in [
        (["--listen", "0.0.0.0:0"], "unencrypted"),
        (["--listen", "0.0.0.0:0", "--behind-proxy", "http://mcp.example.com"], "https URL"),
        (["--listen", "8787x"], "HOST:PORT"),
        (["--tls-cert", "cert.pem"], "--tls-key"),
    ]:
        assert said in pinfold("serve", *options, exits=2).stderr
    assert "already in use" in pinfold("serve", "--listen", shared.address, exits=1).stderr
    assert (
        "none.pem" in pinfold("serve", "--tls-cert", "none.pem", "--tls-key", "k", exits=1).stderr
    )


def test_tls_answers_to_the_names_of_its_certificate(pinfold, fake, serve):
    deploy(pinfold, {"s": fake().entry}, agents=AGENTS)
    authority, trust = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(trust)
    pem = pinfold.cwd / "both.pem"
    authority.issue_cert("127.0.0.1", "*.example.com").private_key_and_cert_chain_pem.write_to_path(
        pem
    )
    server = serve("--tls-cert", pem, "--tls-key", pem)
    bot = Agent(f"{server.url}/mcp/s", "key", verify=trust)
    assert len(text_of(bot.call("act", size=3_000_000))) == 3_000_000
    hosts = ["mcp.example.com", "a.b.example.com", "example.org"]
    assert [bot.initialize(host=host).status_code for host in hosts] == [200, 403, 403]
    bot.http.close()
