import asyncio
import json
import ssl
import subprocess

import pytest
import trustme

from pinfold_runtime.core.policy import Launch
from pinfold_runtime.host.secrets import set_secret
from pinfold_runtime.upstream.handshake import connect
from pinfold_runtime.upstream.listing import snapshot
from pinfold_runtime.upstream.transport import Endpoint, NeedsSignIn, UpstreamError
from pinfold_runtime.wire.messages import RpcError, field
from tests.remote.conformance import is_listening
from tests.remote.servers import Scripted, on_uvicorn, sdk_server
from tests.support import servers
from tests.support.client import MODERN, eventually, text_of
from tests.support.deployment import deploy
from tests.support.serving import LEGACY
from tests.support.stores import free_port

EVENTS = "text/event-stream"


def listed(host, url, **fields):
    return asyncio.run(snapshot(Endpoint("s", Launch(url=url, **fields), host)))


def called(host, url, times=1):
    """Each call's text, or its error."""

    async def call_all():
        connection = await connect(
            Endpoint("s", Launch(url=url), host, max_message_bytes=9999), LEGACY
        )
        outcomes = []
        for _ in range(times):
            try:
                result = await connection.request("tools/call", {"name": "act"})
                outcomes.append(field(result, "content")[0]["text"])
            except (UpstreamError, RpcError) as error:
                outcomes.append(error.message)
        await connection.close()
        return outcomes

    return asyncio.run(call_all())


def answer_to(seen, text="done"):
    result = {"content": [{"type": "text", "text": text}]}
    return json.dumps({"jsonrpc": "2.0", "id": seen.message["id"], "result": result}).encode()


class Progress:
    def __init__(self):
        self.heard = asyncio.Event()

    def notified(self, method, params):
        self.heard.set()


@pytest.mark.parametrize(
    ("transport", "version"), [("http", MODERN), ("http", LEGACY), ("sse", LEGACY)]
)
def test_the_official_sdk_with_headers_progress_and_cancellation(host, transport, version):
    happened = []
    sdk = sdk_server(happened)

    async def converse(url):
        endpoint = Endpoint("s", Launch(url=url, transport=transport), host)
        live = await snapshot(endpoint, None if version == MODERN else version)
        assert live.protocol == version
        connection = await connect(endpoint, version)
        connection.tools = live.listing.tools
        params = {"name": "where", "arguments": {"region": " Zürich\n"}}
        assert (
            field(await connection.request("tools/call", params), "content")[0]["text"]
            == " Zürich\n"
        )
        progress = Progress()
        waiting = connection.request("tools/call", {"name": "wait"}, progress, {"progressToken": 0})
        task = asyncio.create_task(waiting)
        await progress.heard.wait()
        task.cancel()
        await asyncio.to_thread(eventually, lambda: happened)
        await connection.close()

    with on_uvicorn(
        lambda _: sdk.sse_app() if transport == "sse" else sdk.streamable_http_app()
    ) as url:
        asyncio.run(converse(url + ("/sse" if transport == "sse" else "/mcp")))


@pytest.mark.parametrize(("mode", "path"), [("streamableHttp", "/mcp"), ("sse", "/sse")])
def test_a_real_server_is_pinned_called_and_survives_a_restart(pinfold, run, stack, mode, path):
    port = free_port()

    def start():
        process = subprocess.Popen(
            [*servers.everything(), mode], env={"PORT": str(port)}, stdout=subprocess.DEVNULL
        )
        stack.callback(process.wait)
        stack.callback(process.kill)
        eventually(lambda: is_listening(port))
        return process

    first = start()
    entry = {
        "url": f"http://127.0.0.1:{port}{path}",
        "transport": "sse" if mode == "sse" else "http",
    }
    deploy(pinfold, {"s": entry})
    pinfold("pin", "--check")
    client = run(version=MODERN)
    assert text_of(client.call("echo", message="one")) == "Echo: one"
    first.kill()
    first.wait()
    assert client.call("echo", message="lost")["result"]["isError"]
    start()
    eventually(lambda: text_of(client.call("echo", message="two")) == "Echo: two")


def test_unknown_fields_are_kept_and_the_session_is_ended(host, scripted):
    scripted.tools[0]["x-vendor"] = {"kept": [1]}
    assert listed(host, scripted.url).listing.tools["act"]["x-vendor"] == {"kept": [1]}
    order = [seen.message.get("method", seen.verb) for seen in scripted.seen]
    assert order.index("notifications/initialized") < order.index("tools/list")
    assert order[-1] == "DELETE"
    assert scripted.got("tools/list")[0].headers["mcp-protocol-version"] == LEGACY


def test_a_forgotten_session_costs_no_call_and_the_pin_is_checked_again(pinfold, scripted, run):
    deploy(pinfold, {"s": {"url": scripted.url}})
    client = run()
    client.call("act")
    scripted.sessions.clear()
    assert "user-agent" in text_of(client.call("act"))
    scripted.sessions.clear()
    scripted.tools[0]["description"] = "changed"
    assert "quarantined" in text_of(client.call("act"))


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_credentials_never_follow_a_redirect_to_another_origin(host, scripted, stack, status):
    other = stack.enter_context(Scripted())
    scripted.script = lambda http, seen: http.reply(status, location=other.url)
    with pytest.raises(UpstreamError):
        listed(host, scripted.url, headers={"X-Key": "k"})
    assert other.seen == []


def test_an_sse_endpoint_on_another_origin_is_refused(host, scripted, stack):
    other = stack.enter_context(Scripted())
    event = f"event: endpoint\ndata: {other.url}\n\n".encode()
    scripted.script = lambda http, seen: http.reply(200, event, EVENTS)
    with pytest.raises(UpstreamError, match="another origin"):
        listed(host, scripted.url, transport="sse")
    assert other.seen == []


def test_a_redirect_within_the_origin_is_followed_once(host, scripted):
    scripted.script = lambda http, seen: seen.path == "/mcp" and http.reply(307, location="/mcp/")
    assert "user-agent" in called(host, scripted.url)[0]
    assert [seen.path for seen in scripted.seen].count("/mcp") == 1


@pytest.mark.parametrize(
    ("misbehave", "said"),
    [
        (lambda http, seen: http.hang_up(), "broke before it answered"),
        (lambda http, seen: http.reply(502, b"<html>", "text/html"), "HTTP 502 Bad Gateway"),
        (lambda http, seen: http.reply(200, b"<html>", "text/html"), "neither JSON nor"),
        (lambda http, seen: http.reply(200, b"{}"), "no answer"),
        (lambda http, seen: http.reply(200, b":\n\n", EVENTS), "without an answer"),
        (lambda http, seen: http.reply(200, answer_to(seen, "x" * 10_000)), "over the limit"),
        (
            lambda http, seen: http.reply(
                200, b"data: %b\n\n" % answer_to(seen, "x" * 10_000), EVENTS
            ),
            "over the limit",
        ),
        (
            lambda http, seen: http.reply(
                422, {"jsonrpc": "2.0", "id": "?", "error": {"code": 1, "message": "its words"}}
            ),
            "its words",
        ),
    ],
)
def test_a_bad_reply_fails_one_call_and_it_is_not_sent_again(host, scripted, misbehave, said):
    scripted.on_call(lambda http, seen: len(scripted.got()) == 1 and misbehave(http, seen))
    first, second = called(host, scripted.url, times=2)
    assert said in first
    assert "user-agent" in second
    assert len(scripted.got()) == 2


def test_a_stream_that_the_server_closes_is_resumed(host, scripted):
    def script(http, seen):
        if seen.message.get("method") == "tools/call":
            http.reply(200, b"id: 41\nretry: 10\ndata:\n\n", EVENTS)
        elif seen.headers.get("last-event-id") == "41":
            http.reply(200, b"id: 42\ndata: %b\n\n" % answer_to(scripted.got()[0]), EVENTS)

    scripted.script = script
    assert called(host, scripted.url) == ["done"]
    assert len(scripted.got()) == 1


def test_a_change_announced_on_the_standing_stream_quarantines(pinfold, scripted, run):
    deploy(pinfold, {"s": {"url": scripted.url}})
    notice = b'retry: 10\ndata: {"jsonrpc":"2.0","method":"notifications/tools/list_changed"}\n\n'

    def script(http, seen):
        if seen.verb == "GET":
            eventually(lambda: scripted.tools[0]["description"] == "changed")
            http.reply(200, notice, EVENTS)

    scripted.script = script
    client = run()
    assert client.tools() == ["act"]
    scripted.tools[0]["description"] = "changed"
    eventually(lambda: client.heard("notifications/tools/list_changed"))
    assert client.tools() == []


def test_the_servers_timeout_cancels_the_call(pinfold, scripted, run):
    deploy(pinfold, {"s": {"url": scripted.url, "timeout": "1s"}})
    scripted.on_call(lambda http, seen: eventually(lambda: scripted.got("notifications/cancelled")))
    assert "timeout" in text_of(run().call("act"))
    [cancelled] = eventually(lambda: scripted.got("notifications/cancelled"))
    assert cancelled.message["params"]["requestId"] == scripted.got()[0].message["id"]


def test_a_refused_credential_is_a_need_to_sign_in(host, scripted):
    scripted.script = lambda http, seen: http.reply(401)
    set_secret(host, "t", "expired")
    for headers, advice in [
        ({}, "pinfold auth s"),
        ({"Authorization": "${secret:t}"}, "secret set t"),
    ]:
        with pytest.raises(NeedsSignIn) as raised:
            listed(host, scripted.url, headers=headers)
        assert advice in raised.value.help


def test_no_error_quotes_a_secret(host, scripted):
    set_secret(host, "in-url", "s3cr3t-in-url")
    set_secret(host, "lines", "s3cr3t\nX-Other: 1")
    for url, headers, said in [
        (f"http://127.0.0.1:{free_port()}/${{secret:in-url}}", {}, "Connection refused"),
        (scripted.url, {"X-Key": "${secret:lines}"}, "X-Key".lower()),
    ]:
        with pytest.raises(UpstreamError, match=said) as raised:
            listed(host, url, headers=headers)
        assert "s3cr3t" not in raised.value.message + raised.value.help
    assert scripted.seen == []


def test_proxy_variables_are_obeyed(host, scripted, stack, monkeypatch):
    proxy = stack.enter_context(Scripted())
    monkeypatch.setenv("HTTP_PROXY", proxy.origin)
    listed(host, scripted.url)
    assert ({seen.path for seen in proxy.seen}, scripted.seen) == ({scripted.url}, [])
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    listed(host, scripted.url)
    assert scripted.seen


def test_a_private_ca_is_trusted_only_when_named(host, stack, monkeypatch, tmp_path):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    server = stack.enter_context(Scripted(tls))
    with pytest.raises(UpstreamError, match="certificate is not trusted"):
        listed(host, server.url)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    with pytest.raises(UpstreamError, match="cannot read the CA"):
        listed(host, server.url)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    assert list(listed(host, server.url).listing.tools) == ["act"]
