import pytest

from pinfold_compiler.findings import ERRORS, WARNINGS
from pinfold_compiler.formats import as_text
from tests.compiler.sample import LISTINGS, ROOT, brief, findings_in, rule
from tests.support.policies import listing, tool
from tests.support.tools import ROOT as PROJECT

TOKEN = "ghp_" + "a1B2" * 9


def rules(grants=(), guardrails=()):
    """Rules g0, g1… and r0, r1…, from the keys in which each differs from the plainest."""
    base = {"to": "team", "server": "fs", "tools": "read"}
    return {
        "grants": {f"g{n}": base | {"mode": "allow"} | keys for n, keys in enumerate(grants)},
        "guardrails": {
            f"r{n}": base | {"mode": "deny"} | keys for n, keys in enumerate(guardrails)
        },
    }


def reported(document, **options):
    return [(id, text.strip('"')) for id, text in brief(findings_in(document, **options))]


INSIDE = 'args.path.within("/a")'


@pytest.mark.parametrize(
    ("grants", "guardrails", "expected"),
    [
        ([{"tools": ["read", "x*"]}], [], ("matches-nothing", "x*")),
        ([{"except": "x*"}], [], ("matches-nothing", "x*")),
        ([{"class": "write"}], [], ("matches-nothing", "g0")),
        ([], [{"tools": "x*"}], ("matches-nothing", "x*")),
        ([{"expires": "2027-01-14"}], [], ("expired-grant", "2027-01-14")),
        ([{"expires": "2027-01-15"}], [], None),
        ([{}, {}], [], ("redundant-rule", "g1")),
        ([{"to": "bot", "mode": "approve", "when": INSIDE}, {}], [], ("redundant-rule", "g0")),
        ([{"to": "bot"}, {"mode": "confirm"}], [], None),
        ([{"mode": "confirm"}, {"expires": "2030-01-01"}], [], None),
        ([{"mode": "confirm"}, {"when": INSIDE}], [], None),
        ([], [{"mode": "confirm"}, {"tools": "read*"}], ("redundant-rule", "r0")),
        ([], [{"mode": "confirm"}, {"when": INSIDE}], None),
        ([{}], [{"tools": "*"}], ("cancelled-grant", "g0")),
        ([{}], [{"to": "bot"}], None),
        ([{"tools": "read*"}], [{}], None),
        ([{"tools": "m*"}], [], ("destructive-glob", "m*")),
        ([{"tools": ["m*", "move"]}], [], None),
        ([{"tools": "m*", "mode": "approve"}], [], None),
        ([{"tools": "m*"}], [{"tools": "*", "class": "destructive", "mode": "confirm"}], None),
        (
            [{"tools": "move", "when": "args.source.within('/a')"}],
            [],
            ("unchecked-path", "args.source.within('/a')"),
        ),
        (
            [
                {
                    "tools": "move",
                    "when": "args.source.within('/a') && args.destination.within('/a')",
                }
            ],
            [],
            None,
        ),
    ],
)
def test_rules(grants, guardrails, expected):
    assert reported(rules(grants, guardrails)) == [expected] * bool(expected)


def test_a_path_check_behind_has_misses_other_tools():
    (finding,) = findings_in(rule(f"'!has(args.path) || {INSIDE}'", '"read*"'))
    assert (finding.id, '"paths" of fs/read_many' in finding.message) == ("unchecked-path", True)


def test_a_guardrail_on_a_class_may_wait_for_its_first_tool():
    assert findings_in(rule(None, None, "web", "guardrails", **{"class": "destructive"})) == []


SAVES = tool("shot", optional={"filename": {"type": "string", "description": "Save it here."}})
RUNS = tool("execute_tool", {"name": "string", "arguments": "object"})


@pytest.mark.parametrize(
    ("definition", "keys", "expected"),
    [
        (SAVES, {"class": "read"}, ["read-tool-writes"]),
        (SAVES, {"class": "read", "when": "!has(args.filename)"}, []),
        (tool("open", {"filename": "string"}), {"class": "read"}, []),
        (RUNS, {}, ["tool-runs-tools"]),
        (RUNS, {"when": "args.name == 'list'"}, []),
        (tool("get_prompt", {"name": "string", "arguments": "object"}), {}, []),
        (tool("t", {"a": {"$ref": "https://x.invalid/s"}}), {}, ["unusable-schema"]),
        (tool("t", description="Hi\U000e0041"), {}, ["invisible-text"]),
        (tool("t", {"a\u202e": "string"}), {}, ["invisible-text"]),
        (tool("t", description="\x1b[8m"), {}, ["invisible-text"]),
        (tool("t", description="⚠\ufe0f\ufe01"), {}, ["invisible-text"]),
        (tool("t", description="⚠\ufe0f a\xa0b\n\t\\u0007 👩\u200d💻"), {}, []),
    ],
)
def test_tools(definition, keys, expected):
    listings = LISTINGS | {"fs": listing([definition])}
    findings = findings_in(rules([{"tools": "*", **keys}]), listings=listings)
    assert [finding.id for finding in findings] == expected


@pytest.mark.parametrize(
    ("server", "expected"),
    [
        ("npx -y @a/b /srv", "floating-version"),
        ("npx -y @a/b@latest", "floating-version"),
        ("npx -y @a/b@^1.2.3", "floating-version"),
        ("cmd /c npx.cmd -p a a@1.2.3", "floating-version"),
        ("uvx --python 3.12 a", "floating-version"),
        ("uvx --from a>=1 b", "floating-version"),
        ("docker run -i --rm -e A1 localhost:5000/a", "floating-version"),
        ("npx -y --before 2027-01-01 @a/b@1.2.3 other", None),
        ("/usr/bin/uvx --exclude-newer=2027-01-01 a@1.2", None),
        ("uvx --from a[b]==1.2 c", None),
        ("docker run -i --rm -v /a:/b a/b:1.2", None),
        ("npx ./local", None),
        ({"url": "http://mcp.corp.example/"}, "plain-http"),
        ({"url": "http://localhost.corp.example/"}, "plain-http"),
        ({"url": "http://127.0.0.1:${env:PORT}/"}, None),
        ({"url": "http://[::1]:80/"}, None),
        ({"url": "http://localhost/"}, None),
        (f"s {TOKEN}", "literal-secret"),
        ("s --api-key hunter2hunter2", "literal-secret"),
        ("s --password=hunter2", "literal-secret"),
        ("s postgres://app:hunter2@db/x", "literal-secret"),
        (f"s ${{env:A}}/{TOKEN}", "literal-secret"),
        ({"command": "s", "env": {"DB_PASSWORD": "hunter2"}}, "literal-secret"),
        ({"command": "s", "env": {"API_TOKEN": "c2VzYW1lMTI="}}, "literal-secret"),
        (
            {"url": "https://a.test/", "headers": {"Authorization": "Basic dTpwdzE="}},
            "literal-secret",
        ),
        ({"command": "s", "env": {"SHOP_KEY": "a1" * 12}}, "literal-secret"),
        ({"command": "s", "env": {"DEVOPS_PAT": "a1" * 12}}, "literal-secret"),
        (
            {"command": "s", "env": {"CACHE_KEY": "build-2027-01-01", "A_PUBLIC_KEY": "a1" * 12}},
            None,
        ),
        (
            {"url": "https://a.test/", "headers": {"Authorization": "Basic aHVudGVyMg=="}},
            "literal-secret",
        ),
        ({"url": "https://a.test/?api_key=hunter2"}, "literal-secret"),
        ({"url": "https://a.test/", "oauth": {"client_secret": "hunter2"}}, "literal-secret"),
        ("s --token ${secret:a} --password=${secret:b} postgres://app:${secret:c}@db/x", None),
        ("s --max-tokens 4000 --token-file /run/token --no-token", None),
        (
            {"command": "s", "env": {"APP_CREDENTIALS": "/etc/app/key.json", "USE_TOKEN": "true"}},
            None,
        ),
        (
            {
                "url": "https://a.test/?key=${secret:a}",
                "headers": {"Authorization": "Bearer ${secret:token}"},
            },
            None,
        ),
        ("s ${secrets:a}", "bad-placeholder"),
        ("s ${host:workspace}", "bad-placeholder"),
        ({"command": "s", "env": {"A": "${A}"}}, "bad-placeholder"),
        ({"command": "sh", "args": ["-c", "exec s ${PORT:-80} ${HOME}"]}, None),
        ({"command": "s", "headers": {"A": "b"}}, "conflicting-keys"),
        ({"description": "s"}, "missing-key"),
    ],
    ids=str,
)
def test_servers(server, expected):
    if isinstance(server, str):
        server = {"command": server.split()[0], "args": server.split()[1:]}
    findings = findings_in({"servers": {"s": server}}, listings=LISTINGS | {"s": []})
    ids = [finding.id for finding in findings if finding.id != "stale-pin"]
    assert ids == [expected] * bool(expected)


def test_no_finding_repeats_a_secret():
    server = {"command": "npx", "args": ["a", TOKEN]}
    findings = findings_in({"servers": {"s": server}, "agents": {"a": {"keys": TOKEN}}})
    assert {"literal-secret", "missing-pin", "bad-value"} <= {finding.id for finding in findings}
    assert TOKEN not in as_text(findings)


def test_two_holders_cannot_share_a_key():
    keys = {"keys": "sha256:" + "0" * 64}
    document = {"agents": {"a": keys}, "admins": {"b": keys | {"role": "owner"}}}
    assert [id for id, _ in reported(document)] == ["shared-key"]


def test_stray_pins_and_hidden_characters():
    assert [id for id, _ in reported("", listings=LISTINGS | {"old": []})] == ["unused-pin"]
    assert reported(rule("args.path != 'a\u200b'")) == [("invisible-text", "\u200b")]


IGNORE = "# pinfold: ignore[optional-argument] it is always sent"
LOOSE = rule("args.head < 9")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (rule(f"args.head < 9  {IGNORE}"), []),
        (rule(f"|  {IGNORE}\n      args.head < 9"), []),
        (LOOSE.replace("    when", f"    {IGNORE}\n    # more\n    when"), []),
        (LOOSE.replace("  r:", f"  {IGNORE}\n  r:"), []),
        (LOOSE.replace("  r:", f"  r:  {IGNORE}").rstrip(), []),
        (f"{IGNORE}\n{LOOSE}", ["unused-ignore", "optional-argument"]),
        (LOOSE.replace("allow", f"allow  {IGNORE}"), ["unused-ignore", "optional-argument"]),
        (rule(f"|\n      args.head < 9 || args.path == ' {IGNORE}'"), ["optional-argument"]),
        (
            rule("args.head < 9  # pinfold: ignore[optional-argument]"),
            ["optional-argument", "bad-ignore"],
        ),
        (
            rule("args.hed < 9  # pinfold: ignore[unknown-argument] why"),
            ["unknown-argument", "bad-ignore"],
        ),
        (rule() + "# pinfold: ignore[never-true] only with --prove\n", []),
    ],
)
def test_silencing(text, expected):
    assert [finding.id for finding in findings_in(text)] == expected


def test_a_comment_does_not_reach_the_next_entry():
    first = rule(tools="mkdir").replace("  r:", f"  q:  {IGNORE}")
    second = "  r: {to: team, server: fs, tools: read, mode: allow, when: args.head < 9}\n"
    assert [f.id for f in findings_in(first + second)] == ["unused-ignore", "optional-argument"]


SCOPED = ROOT + "scopes: {teams/a: {servers: fs, audiences: team}}\n"


@pytest.mark.parametrize(
    ("text", "outside"),
    [
        (rule(), []),
        (rule(to="bot", server="FS"), []),
        (rule(to="[team, public]"), ["public"]),
        (rule(server="web", tools="fetch"), ["web"]),
        (rule(section="guardrails", server=None), ["r"]),
        (rule(section="guardrails", to=None), ["r"]),
        ("agents: {a: {audiences: [team, public]}}", ["public"]),
        ("audiences: {other: }", ["other"]),
        ("admins: {a: {role: owner}}", ["a", "a"]),
        ("folders: {f: {to: team, paths: {/: read}}}", ["f"]),
        ("scopes: {rules.yaml: {servers: []}}", ["rules.yaml"]),
    ],
)
def test_scopes(text, outside):
    found = reported("", root=SCOPED, **{"teams/a/x": text})
    assert found == [("out-of-scope", name) for name in outside]


def test_scopes_hold_whole_path_parts_and_name_real_things():
    web = rule(server="web", tools="fetch")
    assert reported("", root=SCOPED, **{"teams/a/x": "", "teams/ab/x": web}) == []
    assert reported("", root=SCOPED.replace("servers: fs", "servers: fz")) == [
        ("matches-nothing", "teams/a"),
        ("unknown-server", "fz"),
    ]


def test_every_check_is_documented():
    page = (PROJECT / "docs/lint.md").read_text(encoding="utf-8")
    assert [id for id in ERRORS | WARNINGS if f"| `{id}` |" not in page] == []
