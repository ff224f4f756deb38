import json
import subprocess
import tomllib

import pytest

from pinfold_compiler.clients.files import ConfigText
from pinfold_runtime.host.activation import load_active
from tests.onboarding.conftest import TOKEN, everything_in
from tests.support.cli import PINFOLD
from tests.support.client import Client
from tests.support.deployment import deploy


@pytest.fixture
def clients(pinfold, home, fake):
    """Each client has a server; "notes" stands for two different ones."""
    notes, other = fake("notes").entry, fake("other").entry
    secret = notes | {"env": {"API_TOKEN": TOKEN}}
    pinfold.write(".vscode/mcp.json", f'// mine\n{{"servers": {{"notes": {json.dumps(other)},}}}}')
    codex = "\n".join(f"{key} = {json.dumps(value)}" for key, value in other.items())
    project = {str(pinfold.cwd): {"mcpServers": {"broken": {"command": "no-such-thing"}}}}
    return [
        home(".claude.json", {"mcpServers": {"notes": secret}, "projects": project}),
        home(".config/Claude/claude_desktop_config.json", {"mcpServers": {"My Notes": secret}}),
        home(".cursor/mcp.json", "\ufeff" + json.dumps({"mcpServers": {"notes": secret}})),
        home(".codex/config.toml", f"[mcp_servers.other]\n{codex}\nenv_vars = ['LANGUAGE']\n"),
        home(".gemini/settings.json", {"mcpServers": {"off": other | {"disabled": True}}}),
        pinfold.cwd / ".vscode/mcp.json",
    ]


def contents(paths):
    return [path.read_bytes() for path in paths]


def test_adopt_from_plan_to_undo(pinfold, clients, host, fake):
    pinfold.env["LANGUAGE"] = "en"
    originals = contents(clients)
    plan = pinfold("adopt").stdout
    assert "to adopt as notes-repo" in plan and TOKEN not in plan
    assert contents(clients) == originals and not (pinfold.state / "personal").exists()
    assert not fake("notes").lines()

    report = pinfold.json("adopt", "--apply", exits=1)
    assert [(e["name"], e["state"], e["server"]) for e in report["entries"]] == [
        ("notes", "adopted", "notes"),
        ("broken", "failed", "broken"),
        ("My Notes", "adopted", "notes"),
        ("notes", "adopted", "notes"),
        ("other", "adopted", "other"),
        ("off", "skipped", None),
        ("notes", "adopted", "notes-repo"),
    ]
    assert TOKEN.encode() not in everything_in(pinfold.user_home) + everything_in(pinfold.state)
    assert load_active(host).commit
    assert tomllib.loads(clients[3].read_text())["mcp_servers"]["other"]["env_vars"] == ["LANGUAGE"]
    entry = ConfigText.read(clients[1]).at(("mcpServers", "My Notes"))
    assert entry["command"] == PINFOLD and entry["env"] == {"PINFOLD_HOME": str(pinfold.state)}
    with Client(pinfold, *entry["args"][1:]) as client:
        assert "result" in client.call("look")

    wired, policy = contents(clients), everything_in(pinfold.state / "personal")
    pinfold("adopt", "--apply", exits=1)
    assert (contents(clients), everything_in(pinfold.state / "personal")) == (wired, policy)

    pinfold("adopt", "--undo")
    assert contents(clients) == originals
    pinfold("adopt", "--apply", "--client", "cursor")
    assert sorted(load_active(host).policy.servers) == ["notes", "notes-repo", "other"]


def test_a_tracked_file_needs_consent_and_a_broken_one_stops_no_other(pinfold, home, fake, folder):
    tracked = pinfold.write(".mcp.json", {"mcpServers": {"notes": fake().entry}})
    home(".cursor/mcp.json", '{"mcpServers": ')
    pinfold.git("init", "-q")
    pinfold.git("add", ".")
    said = pinfold("adopt", "--apply", exits=1).output
    assert "git tracks this file" in said and "not valid JSON" in said
    assert not pinfold.git("diff")
    pinfold("adopt", "--apply", "--yes", exits=1)
    assert "--server" in tracked.read_text() and str(pinfold.state) not in tracked.read_text()
    assert (folder / "pins" / "notes.json").exists()


def test_a_projects_server_that_the_person_declined_is_not_started(pinfold, fake):
    pinfold.write(".mcp.json", {"mcpServers": {"notes": fake().entry}})
    pinfold.write(".claude/settings.local.json", {"disabledMcpjsonServers": ["notes"]})
    assert "switched off" in pinfold("adopt", "--apply").stdout
    assert not fake().lines()


def test_adopt_and_wrap_never_replace_another_policy(pinfold, home, fake, tmp_path):
    deploy(pinfold, {"one": fake().entry})
    home(".cursor/mcp.json", {"mcpServers": {"two": fake("two").entry}})
    pinfold.cwd = tmp_path / "two"
    for command in (("adopt", "--apply"), ("wrap", "--", *fake("two").command)):
        assert 'enforces the policy "test"' in pinfold(*command, exits=1).stderr


def test_managed_files(pinfold):
    gemini = json.loads(pinfold("adopt", "--managed", "gemini", "--as", "team").stdout)
    assert gemini == {
        "mcpServers": {"pinfold": {"command": PINFOLD, "args": ["run", "--as", "team"]}},
        "mcp": {"allowed": ["pinfold"]},
    }
    codex = tomllib.loads(pinfold("adopt", "--managed", "codex").stdout)
    assert codex == {"mcp_servers": {"pinfold": {"identity": {"command": PINFOLD}}}}
    assert "has no file" in pinfold("adopt", "--managed", "cursor", exits=2).stderr


def wrapped_tools(pinfold, *commands):
    """Starts them all at once, as a client does."""
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}}
    requests = [("initialize", hello), ("tools/list", {})]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    running = [
        subprocess.Popen([PINFOLD, "wrap", *words], env=pinfold.env, cwd=pinfold.cwd, **pipes)
        for words in commands
    ]
    for process in running:
        with process:
            for id, (method, params) in enumerate(requests):
                message = {"jsonrpc": "2.0", "id": id, "method": method, "params": params}
                print(json.dumps(message), file=process.stdin, flush=True)
                while "id" not in (answer := json.loads(process.stdout.readline())):
                    pass
        yield [tool["name"] for tool in answer["result"]["tools"]]


def test_wrap_pins_on_first_use_and_never_again(pinfold, fake, host, folder):
    one, two = fake(), fake("two")
    commands = (["--name", "one", "--", *one.command], ["--", *two.command])
    assert list(wrapped_tools(pinfold, *commands)) == [["look", "wipe"]] * 2
    first = load_active(host)
    assert sorted(first.policy.servers) == ["fake", "one"]
    assert not (folder / "pins" / "one.json").exists()

    one.set(tools=[])
    assert list(wrapped_tools(pinfold, commands[0])) == [[]]
    assert load_active(host).digest == first.digest
    assert "another command" in pinfold("wrap", "--name", "one", "--", "true", exits=1).stderr


def test_a_new_token_under_wrap_undoes_no_revoke(pinfold, fake, tmp_path):
    pinfold.cwd, command = tmp_path, fake().command
    old, new, newer = (["--env", f"A_TOKEN=sesame-{n}", "--", *command] for n in range(3))
    assert list(wrapped_tools(pinfold, old, new)) == [["look", "wipe"]] * 2
    pinfold("revoke", "fake-2", "wipe", "--to", "personal")
    assert 'limits "fake-2"' in pinfold("wrap", *newer, exits=1).stderr
    assert list(wrapped_tools(pinfold, ["--name", "other", *newer])) == [["look", "wipe"]]
