import json
import os
import re
import select
import subprocess
import termios
from pathlib import Path

import httpx
import pytest

from pinfold_compiler.compile import compile_folder, load_policy
from pinfold_compiler.importing.catalogue import CATALOGUE
from pinfold_compiler.importing.given import target_candidates
from pinfold_compiler.importing.versions import fixed_args, is_fixed_form_of
from pinfold_runtime.core.policy import Launch
from pinfold_runtime.core.values import sha256
from pinfold_runtime.host import credentials
from pinfold_runtime.host.secrets import known_values, list_secrets, set_secret
from tests.editing.conftest import POLICY, write_policy
from tests.onboarding.conftest import TOKEN, everything_in
from tests.remote.servers import on_uvicorn, sdk_server
from tests.remote.test_oauth import issuer, protected  # noqa: F401
from tests.support.cli import PINFOLD
from tests.support.tools import node


def test_add_pins_grants_to_personal_and_keeps_secrets_out_of_git(pinfold, folder, fake, host):
    server = fake()
    done = pinfold("server", "add", "Notes", "-e", f"API_TOKEN={TOKEN}", "--", *server.command)
    policy = load_policy(folder)
    assert policy.servers["notes"].launch.env == {"API_TOKEN": "${secret:notes.api_token}"}
    assert {name: (rule.to, rule.mode) for name, rule in policy.grants.items()} == {
        "personal-notes": (("personal",), "allow")
    }
    assert known_values(host) == [TOKEN]
    assert TOKEN not in done.output and TOKEN.encode() not in everything_in(pinfold.cwd)
    kept = iter((folder / "pinfold.yaml").read_text().splitlines())
    assert all(line in kept for line in POLICY.splitlines())

    moved = fake("two")
    again = json.loads(pinfold("server", "add", "NOTES", "--json", "--", *moved.command).stdout)
    assert again["servers"][0]["changed"] == ["args", "env"]
    assert load_policy(folder).grants == policy.grants


def test_a_failed_update_keeps_the_entry_and_its_secret(pinfold, fake, host, refused):
    pinfold("server", "add", "notes", "-e", f"API_TOKEN={TOKEN}", "--", *fake().command)
    said = refused("server", "add", "notes", "-e", "API_TOKEN=wrong-value", "--", "no-such-thing")
    assert "was not found" in said
    assert known_values(host) == [TOKEN]


def test_a_snippet_adds_every_server_that_works(pinfold, folder, fake, scripted):
    bridge = ["-y", "mcp-remote", scripted.url, "--header", "Authorization:${AUTH}"]
    servers = {
        "My Notes": fake().entry,
        "far": {"command": "npx", "args": bridge, "env": {"AUTH": f"Bearer {TOKEN}"}},
        "broken": {"command": "no-such-thing"},
    }
    snippet = f'```json\n"mcpServers": {json.dumps(servers)},\n```\n'
    pinfold("server", "add", "--grant-all", input=snippet, exits=1)
    policy = load_policy(folder)
    assert policy.servers["far"].launch.headers == {"Authorization": "Bearer ${secret:far}"}
    assert scripted.seen[-1].headers["authorization"] == f"Bearer {TOKEN}"
    modes = {rule.to[0]: rule.mode for rule in policy.grants.values() if "my-notes" in rule.tools}
    assert modes == {"personal": "allow", "team": "approve", "public": "approve"}
    assert "broken" not in policy.servers


def test_a_server_that_needs_a_key_is_off_until_it_has_one(pinfold, folder, scripted):
    assert "open: it needs no key" in pinfold("server", "add", "free", scripted.url).stdout
    scripted.script = lambda http, seen: (
        seen.headers.get("authorization") != f"Bearer {TOKEN}"
        and http.reply(401 if seen.path == "/mcp" else 404)
    )
    said = pinfold("server", "add", "locked", scripted.url).stdout
    assert "needs a key" in said and "pinfold secret set locked" in said
    assert not load_policy(folder).servers["locked"].enabled
    pinfold("secret", "set", "locked", input=TOKEN)
    pinfold("server", "enable", "locked")
    assert load_policy(folder).grants["personal-locked"].tools == {"locked": ("act",)}


def test_the_older_transport_is_found_out(pinfold, folder):
    with on_uvicorn(lambda _: sdk_server([]).sse_app(sse_path="/events")) as url:
        pinfold("server", "add", "old", f"{url}/events")
    assert load_policy(folder).servers["old"].launch.transport == "sse"


def test_on_a_terminal_the_key_is_asked_for_and_not_echoed(pinfold, folder, scripted, host):
    scripted.script = lambda http, seen: (
        seen.headers.get("authorization") != f"Bearer {TOKEN}"
        and http.reply(401 if seen.path == "/mcp" else 404)
    )
    ours, theirs = os.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    command, shown = [PINFOLD, "server", "add", "locked", scripted.url], b""
    with subprocess.Popen(
        command, cwd=pinfold.cwd, env=pinfold.env, start_new_session=True, **streams
    ):
        while b"Enter skips" not in shown or termios.tcgetattr(theirs)[3] & termios.ECHO:
            shown += os.read(ours, 4096) if select.select([ours], [], [], 0.05)[0] else b""
        os.write(ours, f"{TOKEN}\n".encode())
        while b"Next:" not in shown:
            shown += os.read(ours, 4096)
    os.close(ours), os.close(theirs)
    assert TOKEN.encode() not in shown and known_values(host) == [TOKEN]
    assert load_policy(folder).servers["locked"].enabled


def test_add_signs_in_rename_moves_that_and_remove_ends_it(pinfold, folder, host, protected):  # noqa: F811
    command = [PINFOLD, "server", "add", "far", protected.url, "--sign-in", "--no-browser"]
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=pinfold.cwd, env=pinfold.env, text=True, **pipes) as adding:
        address = next(line for line in adding.stderr if line.startswith("  http"))
        httpx.get(address.strip(), follow_redirects=True)
        assert "signed in" in adding.stdout.read()
    assert load_policy(folder).servers["far"].launch.oauth

    pinfold("server", "rename", "far", "near")
    statuses = {server["name"]: server["status"] for server in pinfold.json("server", "list")}
    assert statuses == {"fs": "unreachable", "git": "unreachable", "near": "ok"}
    pinfold("server", "remove", "near")
    assert not credentials.all_credentials(host)


USERS = """
    grants:
      only: {to: team, server: FS, tools: read_file, mode: allow}
      both: {to: bot, server: [fs, git], tools: [write_file, status], mode: allow}
    guardrails:
      everywhere: {tools: [delete_file, reset], mode: deny}
    tests:
      reads: {as: team, server: fs, tool: read_file, args: {path: a}, expect: allow}
    workflows:
      nightly: {agent: bot, servers: [fs, git]}
"""


def test_rename_follows_every_reference(pinfold, folder, refused):
    named = {"mode": "approve", "when": 'tool.server == "fs" && host.home != "fs"'}
    write_policy(folder, rules=USERS, more={"guardrails": {"named": named}})
    assert "more.yaml:1" in refused("server", "remove", "fs")
    assert "already has" in refused("server", "rename", "fs", "GIT", exits=2)
    pinfold("server", "rename", "fs", "drive")
    policy = load_policy(folder)
    assert policy.grants["both"].tools == {"drive": ("write_file",), "git": ("status",)}
    assert policy.guardrails["named"].when == 'tool.server == "drive" && host.home != "fs"'
    assert (folder / "pinfold.yaml").read_text() == POLICY.replace("  fs:", "  drive:")
    assert sorted(os.listdir(folder / "pins")) == ["drive.json", "git.json"]


def test_remove_names_and_clears_what_uses_the_server(pinfold, folder, host):
    shared = 'command: git-server, env: {A: "${secret:shared}"}'
    own = '    env: {A: "${secret:shared}", B: "${secret:own}"}\n  git'
    policy = POLICY.replace("command: git-server", shared).replace("  git", own)
    write_policy(folder, rules=USERS, pinfold=policy)
    for name in ("shared", "own"):
        set_secret(host, name, TOKEN)
    said = pinfold("server", "remove", "fs").stdout
    for name in ('grant "only"', 'grant "both"', 'test "reads"', 'workflow "nightly"', '"own"'):
        assert name in said
    source = compile_folder(folder).source
    assert load_policy(folder).workflows["nightly"].servers == ("git",)
    assert (list(source.grants), source.tests) == (["both"], {})
    assert source.guardrails["everywhere"].tools == ("reset",)
    assert os.listdir(folder / "pins") == ["git.json"]
    assert [secret.name for secret in list_secrets(host)] == ["shared"]


def test_disable_and_enable_leave_the_file_as_it_was(pinfold, folder):
    pinfold("server", "disable", "git")
    assert "git-server, enabled: false}" in (folder / "pinfold.yaml").read_text()
    pinfold("server", "enable", "git")
    assert (folder / "pinfold.yaml").read_text() == POLICY


def test_get_shows_no_secret_even_if_the_file_holds_one(pinfold, folder):
    leaky = POLICY.replace("git-server", f"git-server, args: --token={TOKEN}")
    write_policy(folder, pinfold=leaky)
    shown = pinfold("server", "get", "git").stdout + pinfold("server", "list", "--offline").stdout
    assert TOKEN not in shown
    assert re.search(r"reset +destructive +deny", shown)


def test_keys_are_printed_alone_and_only_their_digests_are_written(pinfold, folder, refused):
    first, second = (pinfold("agent", "key", "bot").stdout.removesuffix("\n") for _ in range(2))
    assert set(load_policy(folder).agents["bot"].keys) == {
        sha256(k.encode()) for k in (first, second)
    }
    assert first.encode() not in everything_in(folder)
    pinfold("agent", "retire", "bot")
    assert load_policy(folder).agents["bot"].keys == (sha256(second.encode()),)
    assert "--audience" in refused("agent", "key", "nobody", exits=2)

    key = pinfold("admin", "key", "on-call").stdout.strip()
    admin = load_policy(folder).admins["on-call"]
    assert (admin.role, admin.keys) == ("operator", (sha256(key.encode()),))


@pytest.mark.parametrize("name", CATALOGUE)
def test_a_well_known_name_is_an_encrypted_address(name):
    [candidate] = target_candidates(name.title())
    assert candidate.name == name and candidate.launch.url.startswith("https://")


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (
            "npx -y @modelcontextprotocol/server-filesystem@~2025.7.0 /srv",
            r"-y --before=\S+Z @modelcontextprotocol/server-filesystem@2025\.7\.\d+ /srv",
        ),
        ("uvx mcp-server-time", r"--exclude-newer=\S+Z mcp-server-time==\d\S+"),
        (
            "uvx --from mcp-server-git@latest x",
            r"--exclude-newer=\S+Z --from mcp-server-git==\d\S+ x",
        ),
        ("npx --before 2026-01-01 a@1.2.3", r"--before 2026-01-01 a@1\.2\.3"),
        ("npx ./here", r"\./here"),
    ],
)
def test_the_package_manager_fixes_version_and_date(command, expected):
    program, *args = command.split()
    path = os.pathsep.join(
        [str(Path(node()).parent), str(Path(PINFOLD).parent), os.environ["PATH"]]
    )
    given = Launch(command=program, args=tuple(args), env={"PATH": path})
    fixed = fixed_args(given)
    assert re.fullmatch(expected, " ".join(fixed))
    assert is_fixed_form_of(Launch(command=program, args=tuple(fixed)), given)


def test_a_projects_own_program_is_not_looked_up(tmp_path):
    (tmp_path / "node_modules" / ".bin").mkdir(parents=True)
    (tmp_path / "node_modules" / ".bin" / "serve-notes").touch()
    launch = Launch(command="npx", args=("serve-notes",), cwd=str(tmp_path))
    assert fixed_args(launch) == ["serve-notes"]
