import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pinfold_compiler.clients.files import ClientEntry, ConfigText
from pinfold_compiler.clients.known import CLIENTS
from pinfold_compiler.clients.reading import candidate_of
from pinfold_compiler.clients.rewiring import rewire, undo
from pinfold_compiler.importing.candidate import name_for
from pinfold_compiler.importing.secret_texts import without_secrets
from pinfold_runtime.core.errors import PinfoldError
from tests.onboarding.conftest import TOKEN

URL = "https://far.example/mcp"
BROKEN_UP = "Zj5YTk3ZDItZjM4ZC00_Mz-A0LWJjMGEtMzE2"
RANDOM = "q8Zr2mPw7Lk4Vb9Nc3Xs6Td1"
WIRED = {"command": "pinfold", "args": ["run"]}


def translated(client, raw, project=None, inputs=None):
    entry = ClientEntry(CLIENTS[client], Path(), ("x", "s"), project, raw, inputs)
    candidate, handed_over = candidate_of(entry)
    return candidate.entry, handed_over


@pytest.mark.parametrize(
    ("client", "written", "meant", "handed_over"),
    [
        ("claude-code", "${SET}/${UNSET:-x}", "${env:SET}/x", {"SET": "${SET}"}),
        ("claude-code", "${SET:-x} $5", "${env:SET} $5", {"SET": "${SET:-x}"}),
        ("gemini", "$SET", "${env:SET}", {"SET": "${SET}"}),
        ("cursor", "${env:SET}", "${env:SET}", {"SET": "${env:SET}"}),
        ("cursor", "${workspaceFolder}${/}a", "/project/a", {}),
        ("vscode", "${input:api key} ${input:port}", "${secret:s.api-key} 80", {}),
        ("claude-desktop", "$SET", "$SET", {}),
    ],
)
def test_each_clients_variables(monkeypatch, client, written, meant, handed_over):
    monkeypatch.setenv("SET", "1")
    raw, inputs = {"command": "/bin/x", "args": [written]}, [{"id": "port", "default": "80"}]
    expected = {"command": "/bin/x", "args": [meant]}, handed_over
    assert translated(client, raw, Path("/project"), inputs) == expected


@pytest.mark.parametrize(
    ("client", "raw", "entry"),
    [
        ("gemini", {"httpUrl": URL}, {}),
        ("claude-code", {"type": "sse", "url": URL}, {"transport": "sse"}),
        (
            "codex",
            {"url": URL, "bearer_token_env_var": "T", "env_http_headers": {"A": "B"}},
            {"headers": {"A": "${env:B}", "Authorization": "Bearer ${env:T}"}},
        ),
        ("cursor", {"url": URL, "auth": {"CLIENT_ID": "me"}}, {"oauth": {"client_id": "me"}}),
        (
            "claude-desktop",
            {"command": "npx", "args": ["mcp-remote@latest", URL, "--transport", "sse-only"]},
            {"transport": "sse"},
        ),
    ],
)
def test_each_clients_remote_entries(client, raw, entry):
    assert translated(client, raw)[0] == {"url": URL, "transport": "http"} | entry


def test_a_projects_server_keeps_its_folder_and_env_file(tmp_path):
    (tmp_path / ".env").write_bytes(b'\xef\xbb\xbfA="1 2"\r\nexport B=3\r\n')
    raw = {"command": "uv run serve", "envFile": "${workspaceFolder}/.env", "env": {"B": 4}}
    assert translated("cursor", raw, tmp_path)[0] == {
        "command": "uv",
        "args": ["run", "serve"],
        "env": {"A": "1 2", "B": "4"},
        "cwd": str(tmp_path),
    }


@pytest.mark.parametrize(
    "raw", [{}, {"command": 3}, {"url": URL, "type": "ws"}, {"command": "${config:a.b}"}]
)
def test_what_has_no_counterpart_is_refused(raw):
    with pytest.raises(PinfoldError):
        translated("vscode", raw)


@pytest.mark.parametrize(
    ("entry", "secrets"),
    [
        ({"env": {"API_KEY": "hunter2!", "PORT": "80", "KEY_FILE": "/a/key.pem"}}, ["hunter2!"]),
        ({"env": {"STRIPE_KEY": "abcdefgh", "MODE": "production"}}, ["abcdefgh"]),
        ({"env": {"X": RANDOM, "TEAM_ID": RANDOM[::-1]}}, [RANDOM]),
        ({"env": {"HEADERS": json.dumps({"Authorization": f"Bearer {TOKEN}"})}}, None),
        ({"env": {"TOKEN": "${env:TOKEN}"}}, []),
        ({"env": {"API_TOKEN": "c2VzYW1lMTI=", "DB_PASSWORD": "1234"}}, ["c2VzYW1lMTI=", "1234"]),
        ({"env": {"APP_SECRET": "/k7/Md2x", "APP_CREDENTIALS": "/opt/a.json"}}, ["/k7/Md2x"]),
        ({"env": {"USE_TOKEN": "true", "DB_PASSWORD": "", "MAX_TOKEN": "4000"}}, []),
        ({"env": {"HEADER": "Basic dTpwdw==", "MNEMONIC": "a b c"}}, ["dTpwdw==", "a b c"]),
        ({"headers": {"Authorization": "Basic dTpwdzE="}}, ["dTpwdzE="]),
        ({"args": ["pg://me:p@s/s@db/x", "Server=h;Pwd=pw1;"]}, ["p@s/s", "pw1"]),
        ({"args": ["http://h:80/@me", "pg://me:${secret:a}@db/x"]}, []),
        ({"url": f"https://far.example/{BROKEN_UP}/mcp"}, [BROKEN_UP]),
        ({"args": ["--token", "sesame12", "--password=open sesame"]}, ["sesame12", "open sesame"]),
        ({"args": ["-e", f"PAT={TOKEN}", "postgres://me:pw1@db/x"]}, [TOKEN, "pw1"]),
        ({"headers": {"Authorization": "Basic dTpw", "Accept": "text/plain"}}, ["dTpw"]),
        ({"url": f"https://far.example/s/{RANDOM}/mcp?api_key=k1"}, ["k1", RANDOM]),
    ],
)
def test_secrets_are_cut_out_and_nothing_else_changes(entry, secrets):
    found = []
    cut = without_secrets(entry, lambda _, value: found.append(value) or f"<{len(found) - 1}>")
    assert found == secrets or (secrets is None and TOKEN in found[0])
    text = json.dumps(cut)
    for number, value in enumerate(found):
        text = text.replace(f"<{number}>", json.dumps(value)[1:-1])
    assert json.loads(text) == entry


@pytest.mark.parametrize(
    ("words", "name"),
    [
        ("npx -y @modelcontextprotocol/server-filesystem@1.0.0 /srv", "filesystem"),
        ("npx @playwright/mcp@latest", "playwright"),
        ("uvx mcp-server-git", "git"),
        ("node /opt/Notes/dist/index.js", "notes"),
    ],
)
def test_a_name_is_taken_from_the_command(words, name):
    assert name_for({"command": words.split()[0], "args": words.split()[1:]}) == name


@settings(max_examples=200)
@given(
    st.lists(st.sampled_from("abcde"), unique=True),
    st.sets(st.sampled_from("abcde")),
    st.dictionaries(st.sampled_from("afg"), st.sampled_from([1, ["//"], {"k": "é"}])),
    st.lists(
        st.sampled_from(["", " ", "\n  ", "\r\n\t", " /* , } */ ", ' // "x", \n']), min_size=12
    ),
    st.booleans(),
)
def test_changing_json_keeps_every_comment(keys, removed, added, gaps, trailing_comma):
    members = [f'{gaps.pop()}"{key}": ["http://x,]"]{gaps.pop()}' for key in keys]
    body = ",".join(members) + "," * (trailing_comma and bool(keys))
    text = f'// top\n{{"s": {{{body}{gaps.pop()}}}, "t": 1}}'
    changed = ConfigText(Path("f.json"), text.encode()).changed(("s",), removed, added)
    assert changed.at(("s",)) == {k: ["http://x,]"] for k in keys if k not in removed} | added
    for comment in ("/* , } */", '// "x",'):
        assert changed.text.count(comment) == text.count(comment)


@pytest.mark.parametrize(
    "text",
    [
        '[s]\n"a b" = { command = "x", env = { K = "v" } }  # why\n',
        's."a b".command = "x"  # why\ns."a b".env.K = "v"\n[z]',
        "[s.'a b']\r\nurl = '''\r\n[z]'''\r\n[y]\r\n[s.'a b'.env]  # why\r\nK = '#'\r\n",
        "[s.'a b']\ntimeout = 1  # why\n",
        "[[other]]  # why",
    ],
)
def test_every_way_to_write_a_toml_table(text):
    config = ConfigText(Path("config.toml"), text.encode())
    changed = config.changed(("s", "a b"), ["url", "env"], WIRED)
    assert changed.at(("s", "a b")).items() >= WIRED.items() and "# why" in changed.text
    assert not changed.at(("s", "a b", "env"))


JSONC = """\ufeff{\r
\t// mine\r
\t"servers": {\r
\t\t"a b": {\r
\t\t\t"command": "x", // why\r
\t\t\t"timeout": 5,\r
\t\t\t"env": { "K": "v" },\r
\t\t},\r
\t},\r
\t"theme": "dark"\r
}"""
TOML = """# mine
theme = "dark"

[servers."a b"]
command = 'x'  # why
timeout = 5

[servers."a b".env]
K = "v"

# of the other
[servers.other]
command = "y"
"""


@pytest.mark.parametrize(("name", "text"), [("mcp.json", JSONC), ("config.toml", TOML)])
@pytest.mark.parametrize("edit", [("", ""), ("dark", "light"), ("5", "6")])
def test_undo_is_exact_and_keeps_later_edits(tmp_path, host, name, text, edit):
    path = tmp_path / name
    path.write_bytes(text.encode())
    rewire(host, ConfigText.read(path), {("servers", "a b"): WIRED | {"env": {"H": "1"}}})
    wired = ConfigText.read(path)
    assert wired.at(("servers", "a b")) == WIRED | {"timeout": 5, "env": {"H": "1"}}
    assert all(
        wired.text.count(note) == text.count(note) for note in ("mine", "why", "of the other")
    )

    path.write_bytes(path.read_bytes().decode().replace(*edit).encode())
    assert [done.restored for done in undo(host)] == [["a b"]]
    assert path.read_bytes().decode() == text.replace(*edit)
    assert not list(undo(host))


def test_undo_leaves_an_entry_that_was_edited_since(tmp_path, host):
    path = tmp_path / "mcp.json"
    path.write_text('{"servers": {"a": {"command": "x"}, "b": {"command": "y"}}}')
    rewire(host, ConfigText.read(path), {("servers", "a"): WIRED, ("servers", "b"): WIRED})
    path.write_text(path.read_text().replace('"run"', '"run", "--dry-run"', 1))
    [done] = undo(host)
    assert (done.kept, done.restored) == (["a"], ["b"])
    assert json.loads(path.read_text())["servers"]["b"] == {"command": "y"}


def test_undo_waits_for_a_file_that_is_away_and_allows_for_a_clients_defaults(tmp_path, host):
    path = tmp_path / "mcp.json"
    path.write_text('{"servers": {"a": {"command": "x"}}}')
    rewire(host, ConfigText.read(path), {("servers", "a"): WIRED})
    path.unlink()
    assert not list(undo(host))
    path.write_text(json.dumps({"servers": {"a": WIRED | {"type": "stdio", "env": {}}}}))
    assert [done.restored for done in undo(host)] == [["a"]]
    assert json.loads(path.read_text()) == {"servers": {"a": {"command": "x"}}}
