import asyncio
import json
import re
import socket
import subprocess
from contextlib import closing

import httpx
import pytest
from mcp.client.oauth import issuer_hash

from pinfold_runtime.core.callers import Caller
from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.policy import Launch, OAuth
from pinfold_runtime.host.home import Host
from pinfold_runtime.host.secrets import known_values, set_secret
from pinfold_runtime.host.sign_ins import list_sign_ins
from pinfold_runtime.upstream.listing import snapshot
from pinfold_runtime.upstream.sign_in import offers_sign_in, sign_in
from pinfold_runtime.upstream.transport import Endpoint, NeedsSignIn, UpstreamError
from tests.remote.issuer import Client, Issuer
from tests.support.cli import PINFOLD
from tests.support.client import PATIENCE, eventually, text_of
from tests.support.deployment import deploy
from tests.support.stores import free_port

CLIENT_SECRET = "the-clients-own-secret"


@pytest.fixture
def issuer(stack, monkeypatch):
    monkeypatch.setenv("AUTHLIB_INSECURE_TRANSPORT", "1")
    return stack.enter_context(closing(Issuer()))


@pytest.fixture
def protected(scripted, issuer):
    """The scripted server, taking only live tokens that were issued for it."""
    scripted.issuer, scripted.needs = issuer, set()

    def script(http, seen):
        holder = scripted.issuer.holder(seen.headers.get("authorization", "")[7:])
        if seen.path.startswith("/.well-known/oauth-protected-resource"):
            named = {"authorization_servers": [scripted.issuer.url], "scopes_supported": ["read"]}
            http.reply(200, {"resource": scripted.url, **named})
        elif not holder or holder.resource != scripted.url:
            http.reply(401, www_authenticate="Bearer")
        elif lacking := scripted.needs - set(holder.scope.split()):
            challenge = f'Bearer error="insufficient_scope", scope="{lacking.pop()}"'
            http.reply(403, www_authenticate=challenge)

    scripted.script = script
    return scripted


class Browser:
    """Follows the redirect back to the callback, from a thread as the loop must answer."""

    def visit(self, url, server_origin, callback):
        asyncio.get_running_loop().run_in_executor(
            None, lambda: httpx.get(url, follow_redirects=True)
        )


def endpoint(host, server, agent=None, **oauth):
    launch = Launch(url=server.url, oauth=OAuth(**oauth))
    return Endpoint("s", launch, host, Caller(agent, ()) if agent else None)


def signed_in(where):
    return asyncio.run(sign_in(where, Browser()))


def user_behind(server, where):
    asyncio.run(snapshot(where))
    return server.issuer.holder(server.got("tools/list")[-1].headers["authorization"][7:]).user


def start_auth(pinfold, stack, *options):
    """The running command, what it has said, and the address to open."""
    process = subprocess.Popen(
        [PINFOLD, "auth", "s", "--no-browser", *options],
        cwd=pinfold.cwd,
        env=pinfold.env,
        text=True,
        **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE),
    )
    stack.enter_context(process)
    stack.callback(process.kill)
    said = ""
    while "Paste" not in said:
        line = process.stderr.readline()
        assert line, said
        said += line
    return process, said, re.search(r"http\S+authorization\?\S+", said)[0]


def test_sign_in_pin_call_and_sign_out(pinfold, protected, issuer, stack, run):
    servers = {"s": {"url": protected.url}}
    pinfold.write("policies/pinfold.yaml", {"version": 1, "name": "test", "servers": servers})
    assert "pinfold auth s" in pinfold("pin", exits=1).output
    process, said, url = start_auth(pinfold, stack)
    process.stdin.close()
    assert f"at {issuer.url[7:]}" in said
    assert f"differs from the server's host, {protected.origin[7:]}" in said
    assert "close this tab" in httpx.get(url, follow_redirects=True).text
    assert process.wait(PATIENCE) == 0
    assert "with the scopes read" in process.stdout.read()

    deploy(pinfold, servers)
    assert json.loads(text_of(run().call("act")))["authorization"] == "Bearer [secret]"
    [tokens] = issuer.tokens
    stored = b"".join(path.read_bytes() for path in pinfold.state.rglob("*") if path.is_file())
    assert tokens.access_token.encode() not in stored
    assert tokens.refresh_token.encode() not in stored
    assert [(s["server"], s["state"]) for s in pinfold.json("auth")] == [("s", "signed in")]

    assert pinfold.json("auth", "s", "--sign-out")["revoked"]
    assert (issuer.tokens, pinfold.json("auth")) == ([], [])


def test_a_headless_host_takes_the_pasted_address(pinfold, protected, issuer, stack):
    port = free_port()
    callback = f"http://127.0.0.1:{port}/{issuer_hash(issuer.url)}/callback"
    issuer.registers = False
    issuer.clients["ours"] = Client("ours", CLIENT_SECRET, [callback])
    pinfold("secret", "set", "client", input=CLIENT_SECRET)
    oauth = {"client_id": "ours", "client_secret": "${secret:client}", "callback_port": port}
    servers = {"s": {"url": protected.url, "oauth": {**oauth, "scopes": ["read", "write"]}}}
    pinfold.write("policies/pinfold.yaml", {"version": 1, "name": "test", "servers": servers})
    process, _, url = start_auth(pinfold, stack, "--json")
    assert httpx.get(f"{callback}?code=x&state=another").status_code == 404
    redirect = httpx.get(url).headers["location"]
    output, said = process.communicate(f"half an addr\n {redirect}\r\n", PATIENCE)
    assert "not the address" in said
    assert json.loads(output)["scopes"] == ["read", "write"]


def test_an_issuer_that_registers_nobody_names_the_redirect_to_register(host, protected, issuer):
    issuer.registers = False
    with pytest.raises(UpstreamError, match="does not register") as raised:
        signed_in(endpoint(host, protected))
    assert f"/{issuer_hash(issuer.url)}/callback" in raised.value.help


def test_a_server_that_offers_sign_in_is_told_from_one_that_wants_a_key(host, protected):
    assert asyncio.run(offers_sign_in(endpoint(host, protected)))
    protected.script = lambda http, seen: http.reply(401)
    assert not asyncio.run(offers_sign_in(endpoint(host, protected)))


def test_a_busy_callback_port_is_named(host, protected):
    with socket.create_server(("127.0.0.1", 0)) as busy, pytest.raises(PinfoldError, match="port"):
        signed_in(endpoint(host, protected, callback_port=busy.getsockname()[1]))


def test_declining_keeps_the_earlier_sign_in_and_its_client(host, protected, issuer):
    where = endpoint(host, protected, callback_port=free_port())
    signed_in(where)
    issuer.user = None
    with pytest.raises(NeedsSignIn, match="sign-in failed"):
        signed_in(where)
    assert user_behind(protected, where) == "first-user"
    assert len(issuer.clients) == 1


def test_an_agent_uses_its_own_sign_in(host, protected, issuer):
    signed_in(endpoint(host, protected))
    issuer.user = "the-bot"
    signed_in(endpoint(host, protected, "bot"))
    for tokens in issuer.tokens:
        tokens.expires_at = 0
    users = [user_behind(protected, endpoint(host, protected, a)) for a in ("bot", "other", None)]
    assert users == ["the-bot", "first-user", "first-user"]
    assert issuer.grants.count("refresh_token") == 2


def test_a_token_is_renewed_before_it_expires(store, tmp_path, protected, issuer):
    where = endpoint(Host(tmp_path / "host"), protected)
    issuer.lifetime = 1
    signed_in(where)
    issuer.lifetime = 3600
    protected.seen.clear()
    eventually(lambda: asyncio.run(snapshot(where)) and "refresh_token" in issuer.grants)
    assert all(seen.headers.get("authorization") for seen in protected.seen)
    assert known_values(where.host).count(issuer.tokens[-1].refresh_token) == 1


def test_two_enforcers_with_one_rotating_token_refresh_exactly_once(
    pinfold, host, protected, issuer, run
):
    signed_in(endpoint(host, protected))
    deploy(pinfold, {"s": {"url": protected.url}})
    clients = [run(), run()]
    assert [client.tools() for client in clients] == [["act"]] * 2
    for client in clients:
        client.call("act")
    sessions = len(protected.sessions)
    issuer.tokens[0].expires_at, issuer.slowness = 0, 1
    calls = [(client, client.start_call("act")) for client in clients for _ in range(3)]
    for client, call in calls:
        assert json.loads(text_of(client.response(call)))["authorization"] == "Bearer [secret]"
    assert issuer.grants.count("refresh_token") == 1
    assert len(protected.sessions) == sessions


def test_an_expired_sign_in_is_no_drift_and_signing_in_mends_it(
    pinfold, host, protected, issuer, run
):
    where = endpoint(host, protected)
    signed_in(where)
    deploy(pinfold, {"s": {"url": protected.url}})
    client = run()
    client.call("act")
    issuer.tokens.clear()
    refusal = text_of(client.call("act"))
    assert "needs sign-in" in refusal
    assert "pinfold auth s" in refusal
    assert [each.state for each in list_sign_ins(host)] == ["needs sign-in"]
    assert not pinfold.json("quarantine", "list")
    signed_in(where)
    assert "authorization" in text_of(client.call("act"))


def test_a_token_does_not_follow_its_server_to_another_url(host, protected):
    signed_in(endpoint(host, protected))
    protected.seen.clear()
    moved = Launch(url=protected.url.replace("127.0.0.1", "localhost"))
    with pytest.raises(NeedsSignIn, match="URL has changed"):
        asyncio.run(snapshot(Endpoint("s", moved, host)))
    assert [seen.headers.get("authorization") for seen in protected.seen] == [None]


def test_a_missing_scope_is_named(host, protected):
    signed_in(endpoint(host, protected))
    protected.needs = {"write"}
    with pytest.raises(NeedsSignIn, match=r"`oauth\.scopes`: write"):
        user_behind(protected, endpoint(host, protected))


def test_client_credentials_need_no_person_and_stay_with_their_issuer(
    host, protected, issuer, stack
):
    issuer.clients["machine"] = Client("machine", CLIENT_SECRET)
    machine = {
        "grant": "client_credentials",
        "client_id": "machine",
        "client_secret": "${secret:c}",
    }
    set_secret(host, "c", "a wrong one")
    with pytest.raises(NeedsSignIn, match="invalid_client"):
        user_behind(protected, endpoint(host, protected, **machine))
    set_secret(host, "c", CLIENT_SECRET)
    for agent in ("bot", "other"):
        user_behind(protected, endpoint(host, protected, agent, **machine))
    assert [t.access_token in known_values(host) for t in issuer.tokens] == [True]
    signed_in(endpoint(host, protected, **machine))

    protected.issuer = stack.enter_context(closing(Issuer()))
    with pytest.raises(PinfoldError, match=f"bound to {issuer.url}"):
        signed_in(endpoint(host, protected, **machine))
    assert protected.issuer.grants == []
