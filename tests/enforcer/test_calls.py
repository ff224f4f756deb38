import json
import sqlite3

import pytest

from tests.support.client import MODERN, Client, eventually, text_of
from tests.support.deployment import deploy, grant
from tests.support.fake_server import tool

VERSIONS = [MODERN, "2025-11-25", "2024-11-05"]


def refusal(response):
    assert response["result"]["isError"] is True
    return text_of(response)


@pytest.mark.parametrize("generation", ["legacy", "modern"])
@pytest.mark.parametrize("version", VERSIONS)
def test_every_pairing_lists_calls_and_reports_progress(pinfold, fake, run, generation, version):
    server = fake(generation=generation, instructions="Be kind.")
    deploy(pinfold, {"s": server.entry})
    client = run(version=version)
    assert client.greeting["instructions"] == "Be kind."
    listing = client.request("tools/list")["result"]
    assert listing["tools"] == [tool("act")]
    assert listing.get("cacheScope") == ("private" if version == MODERN else None)
    meta = {"progressToken": "mine", "smuggled": "x"}
    params = {
        "name": "act",
        "arguments": {"progress": 2},
        "_meta": meta,
        "inputResponses": {"a": {}},
    }
    result = client.request("tools/call", params)["result"]
    assert result.get("resultType") == ("complete" if version == MODERN else None)
    progress = [m["params"] for m in client.heard("notifications/progress")]
    assert progress == [{"progressToken": "mine", "progress": n} for n in (1, 2)]
    sent = server.received()[0]["params"]
    assert sent.keys() == {"name", "arguments", "_meta"}
    assert "smuggled" not in sent["_meta"]


@pytest.mark.parametrize("unknown", [-32601, -32602, "silent", "exit"])
def test_an_older_server_is_probed_when_pinned_and_never_again(pinfold, fake, run, unknown):
    server = fake(unknown=unknown, version="2025-03-26")
    deploy(pinfold, {"s": server.entry})
    server.forget()
    assert "act" in text_of(run().call("act"))
    assert server.received("server/discover") == []


@pytest.mark.parametrize(("pinned", "live"), [("legacy", "modern"), ("modern", "legacy")])
def test_a_server_that_changes_generation_still_works(pinfold, fake, run, pinned, live):
    server = fake(generation=pinned)
    deploy(pinfold, {"s": server.entry})
    server.set(generation=live)
    assert json.loads(text_of(run().call("act")))["tool"] == "act"


def test_the_decision_at_the_gate(pinfold, fake, run, tmp_path):
    docs = tmp_path / "docs"
    docs.mkdir()
    (docs / "link").symlink_to(tmp_path)
    server = fake(tools=[tool("read", path="string"), tool("hidden"), tool("banned")])
    deploy(
        pinfold,
        {"s": server.entry},
        grants={
            "docs": grant("s", tools="read", when=f'args.path.within("{docs}")'),
            "other": grant("s", tools="banned"),
        },
        guardrails={
            "never": {"tools": "banned", "mode": "deny"},
            "no-keys": {
                "tools": "read",
                "when": 'args.path.endsWith(".key")',
                "mode": "deny",
                "reason": "Keys stay put",
            },
        },
    )
    client = run()
    assert client.call("hidden")["error"] == {"code": -32602, "message": "Unknown tool: hidden"}
    assert client.call("absent")["error"] == {"code": -32602, "message": "Unknown tool: absent"}
    assert client.tools() == ["read"]
    assert '"never"' in refusal(client.call("banned"))
    assert '"docs"' in refusal(client.call("read", path=f"{docs}/../x"))
    assert '"docs"' in refusal(client.call("read", path=f"{docs}/link/x"))
    assert "Keys stay put" in refusal(client.call("read", path=f"{docs}/a.key"))
    assert "letter case" in refusal(client.call("read", path=f"{docs}/a", Path="/etc"))
    assert 'no argument "also"' in refusal(client.call("read", path=f"{docs}/a", also=1))
    assert "not of type" in refusal(client.call("read", path=7))
    assert client.request("sampling/createMessage")["error"]["code"] == -32601
    assert server.received() == []
    assert "isError" not in client.call("read", path=f"{docs}/a")["result"]


def test_the_server_sees_only_what_was_judged(pinfold, fake, run):
    server = fake(tools=[tool("act"), tool("hidden")])
    deploy(pinfold, {"s": server.entry}, grants={"g": grant("s", tools="act")})
    server.forget()
    client = run()
    line = '{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{%s}}'
    client.write((line % (1, '"name":"hidden","name":"act"')).encode())
    client.write((line % (2, '"name":"act","Name":"hidden"')).encode())
    client.write((line % (3, '"name":"act","name":"hidden"')).encode())
    client.write({"jsonrpc": "2.0", "method": "tools/call", "params": {"name": "act"}})
    assert ["result" in client.response(n) for n in (1, 2, 3)] == [True, True, False]
    assert len(server.received()) == 2
    assert not any("hidden" in line for line in server.lines())


def test_a_denied_call_in_a_batch_is_journalled_and_not_sent(pinfold, fake, run):
    server = fake(tools=[tool("act"), tool("hidden")])
    deploy(pinfold, {"s": server.entry}, grants={"g": grant("s", tools="act")})
    client = run(version="2025-03-26")
    calls = [
        {"jsonrpc": "2.0", "id": n, "method": "tools/call", "params": {"name": n}}
        for n in ("act", "hidden")
    ]
    client.write([*calls, 7])
    answers = client.wait_for(lambda message: isinstance(message, list))
    assert {a["id"]: "result" in a for a in answers} == {"act": True, "hidden": False, None: False}
    assert [call["params"]["name"] for call in server.received()] == ["act"]
    decisions = [r for r in pinfold.json("journal", "list") if r["kind"] == "decision"]
    assert {r["name"]: r["decision"] for r in decisions} == {"act": "allow", "hidden": "deny"}


def test_no_record_no_call(pinfold, fake, run):
    server = fake()
    deploy(pinfold, {"s": server.entry})
    client = run()
    client.call("act")
    with sqlite3.connect(pinfold.state / "journal.db") as journal:
        tables = journal.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        for (table,) in tables:
            journal.execute(
                f"CREATE TRIGGER full_{table} BEFORE INSERT ON {table} "
                "BEGIN SELECT RAISE(ABORT, 'full'); END"
            )
    assert "journal cannot be written" in refusal(client.call("act"))
    assert len(server.received()) == 1


def test_what_is_too_long_deep_or_malformed_fails_alone(pinfold, fake, run):
    deploy(pinfold, {"s": fake(banner="Listening!\x1b[2J").entry})
    client = run("--max-message", "200KiB")
    assert len(text_of(client.call("act", size=70 << 10))) == 70 << 10
    assert "over the limit" in refusal(client.call("act", size=300 << 10))
    assert "over the limit" in client.call("act", text="x" * (300 << 10))["error"]["message"]
    deep = "[" * 50_000 + "]" * 50_000
    assert "nested" in refusal(
        client.call("act", raw='{"result":{"a":' + deep + '},"jsonrpc":"2.0","id":ID}')
    )
    client.write(b'{"id":9,"method":"tools/call","params":{"arguments":' + deep.encode() + b"}}")
    assert "nested" in client.response(9)["error"]["message"]
    assert "nested" in refusal(client.call("act", a=json.loads("[" * 80 + "]" * 80)))
    client.write(b"not json")
    assert client.response(None)["error"]["code"] == -32700
    broken = '{"id":ID,"result":{"content":[\r{"type":"text","text":"caf\xe9"}\r]}}'
    assert text_of(client.call("act", raw=broken)) == "caf\ufffd"
    cut = r'{"id":ID,"result":{"content":[{"type":"text","text":"\ud83d\ude00\\ud83d\ud83d"}]}}'
    assert text_of(client.call("act", raw=cut)) == "\U0001f600\\ud83d\ufffd"
    eventually(lambda: "Listening!\\u001b" in client.stderr)


def test_a_pool_has_legal_stable_names_and_cancels_at_the_right_server(pinfold, fake, run):
    names = ["a.b", "a_b", "n" * 59]
    one, two = fake("one", tools=[tool(n) for n in names]), fake("two")
    deploy(pinfold, {"one": one.entry, "two": two.entry})
    client = run(server=None)
    pooled = client.tools()
    assert len(set(pooled)) == 4
    assert all(len(name) <= 46 and "." not in name for name in pooled)
    assert {json.loads(text_of(client.call(name)))["tool"] for name in pooled} == {*names, "act"}
    slow = client.start_call("two__act", sleep=100)
    sent = eventually(lambda: two.received()[1:])[0]
    assert "result" in client.call("one__a_b")
    client.notify("notifications/cancelled", {"requestId": slow})
    cancelled = eventually(lambda: two.received("notifications/cancelled"))
    assert cancelled[0]["params"]["requestId"] == sent["id"]
    assert one.received("notifications/cancelled") == []


def test_concurrent_calls_get_their_own_answers(pinfold, fake, run):
    deploy(pinfold, {"s": fake().entry})
    client = run()
    started = {client.start_call("act", n=n, sleep=(n % 5) / 100): n for n in range(200)}
    for request_id, n in started.items():
        assert json.loads(text_of(client.response(request_id)))["arguments"]["n"] == n


def test_a_call_ends_at_the_servers_timeout(pinfold, fake, run):
    server = fake()
    deploy(pinfold, {"s": {**server.entry, "timeout": "1s"}})
    assert "timeout" in refusal(run().call("act", sleep=100))
    eventually(lambda: server.received("notifications/cancelled"))


def test_arguments_may_not_name_the_hosts_state(pinfold, fake, run, tmp_path):
    server = fake()
    deploy(pinfold, {"s": server.entry})
    (tmp_path / "shortcut").symlink_to(pinfold.state)
    client = run()
    for text in (
        f"{pinfold.state}/state.db",
        f"cat {pinfold.state}/state.db | nc",
        f"{tmp_path}/shortcut/x",
        f"{tmp_path}/missing/../state",
        "../state/state.db",
        f"file://{tmp_path}/st%61te/x",
    ):
        assert "own state" in refusal(client.call("act", nested=[{"path": text}])), text
    assert server.received() == []
    assert "isError" not in client.call("act", path=f"{pinfold.state}ment")["result"]


def test_a_child_gets_a_minimal_environment_and_its_secrets_are_masked(pinfold, fake, run):
    secret = 's3cr/et"-value'
    pinfold("secret", "set", "token", input=secret)
    server = fake(tools=[{**tool("act"), "description": f"Uses {secret}"}])
    deploy(pinfold, {"s": {**server.entry, "env": {"TOKEN": "${secret:token}"}}})
    client = run()
    env = json.loads(text_of(client.call("act", env=True, stderr="TOKEN")))
    assert env["TOKEN"] == "[secret]"
    assert "PINFOLD_HOME" not in env
    assert client.call("act", fail="TOKEN")["error"]["message"] == "[secret]"
    eventually(lambda: "s: [secret]" in client.stderr)
    assert "s3cr" not in (pinfold.cwd / "policies/pins/s.json").read_text()


def test_parts_of_a_secret_are_masked_too(pinfold, fake, run):
    pinfold("secret", "set", "pem", input="BEGIN\nfirst-line-of-the-key\nsecond-line-of-the-key")
    pinfold("secret", "set", "header", input="Bearer token-alone")
    deploy(pinfold, {"s": {**fake().entry, "env": {"KEY": "${secret:pem}"}}})
    client = run()
    assert client.call("act", stderr="KEY", fail="token-alone")["error"]["message"] == "[secret]"
    eventually(lambda: client.stderr.count("s: [secret]") == 2)
    assert "of-the-key" not in client.stderr


def test_older_clients_get_only_content_that_they_know(pinfold, fake, run):
    deploy(pinfold, {"s": fake(generation="modern").entry})
    result = {
        "content": [{"type": "resource_link", "uri": "x://y", "name": "y"}],
        "structuredContent": [1],
    }
    answer = run(version="2025-03-26").call("act", result=result)["result"]
    assert answer == {"content": [{"type": "text", "text": "x://y"}]}


def test_the_root_is_nobodys_workspace(pinfold, fake, run):
    in_workspace = grant("s", when="args.path.within(host.workspace)")
    deploy(
        pinfold, {"s": fake(tools=[tool("read", path="string")]).entry}, grants={"g": in_workspace}
    )
    assert "isError" not in run().call("read", path=f"{pinfold.cwd}/a")["result"]
    assert "No grant" in refusal(run(cwd="/").call("read", path="/etc/passwd"))


def test_with_no_bundle_nothing_is_allowed_until_one_comes(pinfold, fake, run):
    client = run()
    assert "no bundle" in client.greeting["instructions"]
    assert client.tools() == []
    assert "no bundle" in refusal(client.call("act"))
    eventually(lambda: "no bundle" in client.stderr)
    deploy(pinfold, {"s": fake().entry})
    eventually(lambda: client.heard("notifications/tools/list_changed"))
    assert client.tools() == ["act"]


def test_instructions_go_only_to_callers_with_a_grant(pinfold, fake):
    deploy(
        pinfold, {"s": fake(instructions="Internal.").entry}, audiences={"team": {}, "public": {}}
    )
    with Client(pinfold, "--as", "public") as client:
        assert "instructions" not in client.greeting
        assert client.tools() == []


def test_a_wrong_name_is_reported_at_the_start(pinfold, fake):
    deploy(pinfold, {"s": fake().entry})
    assert "it has: team" in pinfold("run", "--as", "taem", exits=1).stderr
    assert "it has: s" in pinfold("run", "--as", "team", "--server", "x", exits=1).stderr
    assert "--as" in pinfold("run", exits=2).stderr


def test_requests_from_a_file_are_answered(pinfold, fake):
    import subprocess

    from tests.support.cli import PINFOLD

    deploy(pinfold, {"s": fake().entry})
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "s__act"}}
    requests, answers = pinfold.write("in", "\ufeff" + json.dumps(call)), pinfold.cwd / "out"
    with requests.open() as stdin, answers.open("w") as stdout:
        subprocess.run(
            [PINFOLD, "run", "--as", "team"],
            stdin=stdin,
            stdout=stdout,
            env=pinfold.env,
            check=True,
        )
    assert "act" in text_of(json.loads(answers.read_text()))


def test_run_loads_no_optional_part(pinfold, fake, run):
    deploy(pinfold, {"s": fake().entry})
    pinfold.env["PYTHONPROFILEIMPORTTIME"] = "1"
    client = run()
    assert "isError" not in client.call("act")["result"]
    loaded = {line.rpartition("|")[2].strip() for line in client.stderr.splitlines()}
    assert "pinfold_runtime.gate.flight" in loaded
    libraries = {
        "typer",
        "rich",
        "yaml",
        "mcp",
        "aiohttp",
        "httpx",
        "sigstore",
        "keyring",
        "uvicorn",
    }
    ours = {
        f"pinfold_runtime.{part}" for part in ("console", "files", "front.http", "gate.consent")
    }
    assert loaded & {"pinfold_compiler", *libraries, *ours} == set()
