import json
import os
import random

import jsonschema
import pytest
import yaml

from pinfold_compiler.compile import compile_files, load_policy, load_servers
from pinfold_compiler.findings import ERRORS, PolicyError
from pinfold_compiler.folder import find_policy_folder, personal_folder, read_folder
from pinfold_compiler.lint import lint
from pinfold_compiler.pin_file import read_pin, render_pin
from pinfold_compiler.schemas import published_schemas
from pinfold_runtime.core.errors import PinfoldError, UsageError
from pinfold_runtime.core.policy import encode_policy
from tests.compiler.sample import ROOT, brief, compile_with, files_with, findings_in, rule
from tests.support.policies import tool, write_files
from tests.support.tools import ROOT as PROJECT


@pytest.mark.parametrize(
    ("text", "id", "underlined", "help"),
    [
        (rule("! has(args.head)"), "yaml-tag", "! has(args.head)", "single quotes"),
        (rule("!has(args.head) || true"), "yaml-tag", "!", "single quotes"),
        (rule('!args.path.contains("..")'), "yaml-tag", "!", "single quotes"),
        (rule('args.path == "a #b"'), "yaml-comment", '#b"', "single quotes"),
        (rule(">\n      true // a\n      && false"), "yaml-comment", "// a", "`when: |`"),
        (rule(tools="[*_many]"), "yaml-alias", "*_many", "single quotes"),
        (rule(tools="*"), "yaml-alias", "*", "single quotes"),
        (rule(tools="&a [read]"), "yaml-alias", "&a [", "write the value out"),
        (rule(reason="no"), "ambiguous-value", "no", "true or false"),
        (rule(reason="010"), "ambiguous-value", "010", "quote it"),
        (rule(reason="1:30"), "ambiguous-value", "1:30", "quote it"),
        (rule() + "    mode: confirm\n", "duplicate-key", "mode", "keep one"),
        (rule() + "# note\u2028    when: 'true'\n", "yaml-line-break", "\u2028", "LF"),
        (rule() + "# note\x85    when: 'true'\n", "yaml-line-break", "\x85", "LF"),
        (rule() + "# note\r    when: 'true'\n", "yaml-line-break", "\r", "LF"),
        ("grants:\n\tr: {}\n", "yaml-syntax", "\t", "not tabs"),
        ("a: 1\n<<<<<<< HEAD\nb: 1\n", "yaml-syntax", "<", "merge conflict"),
        (rule() + "---\nguardrails: {}\n", "yaml-syntax", "---", "split the file"),
        ("tests: " + "[" * 200, "yaml-syntax", "[", "flatten"),
        (rule(mode="dney"), "bad-value", "dney", "allow"),
        (rule(mode="deny"), "bad-value", "deny", "write a guardrail"),
        (rule(section="guardrails", mode="allow"), "bad-value", "allow", "write a grant"),
        (rule(section="guardrails", expires="2030-01-01"), "unknown-key", "expires", "lapses"),
        (rule(section="guardrails", wen="x"), "unknown-key", "wen", '"when"'),
        (rule(section="guardrails", to=""), "bad-value", "to", "remove it"),
        (rule(tools="[]"), "bad-value", "[]", "remove it"),
        (rule(tools=None), "missing-key", "r", "`class`"),
        (rule(to=None), "missing-key", "r", "`to:`"),
        (rule(""), "empty-condition", "when", "remove `when`"),
        (rule("' '"), "empty-condition", "' '", "remove `when`"),
        (rule(expires="2027-02-30"), "bad-value", "2027-02-30", "2027-06-30"),
        (rule(expires="2027-02-03T10:00"), "bad-value", "2027-02-03T10:00", "Z"),
        (rule(remember="1"), "bad-value", "1", "30s"),
        (rule(resources="docs/*"), "bad-value", "docs/*", "file:///"),
        ("grants:\n  - name: r\n", "bad-value", "grants", "no leading dashes"),
        ("- a\n", "bad-value", "- a", "no leading dashes"),
        ("grant: {}\n", "unknown-key", "grant", '"grants"'),
        ("audiences: {a b: {}}\n", "bad-value", "a b", "letters"),
        ("audiences: {team: {}}\n", "duplicate-name", "team", "rename"),
        ("agents: {public: {}}\n", "duplicate-name", "public", "rename"),
        ("servers: {FS: {command: x}}\n", "duplicate-name", "FS", "rename"),
        ("name: other\n", "duplicate-name", "name", "keep one"),
        (rule(server="fz"), "unknown-server", "fz", "fs"),
        (rule(server="fz", section="guardrails"), "unknown-server", "fz", "fs"),
        (rule(tools="reed"), "unknown-tool", "reed", '"read"'),
        (rule(tools="reed", server=None, section="guardrails"), "unknown-tool", "reed", '"read"'),
        (rule(**{"except": "reed"}), "unknown-tool", "reed", '"read"'),
        (rule(prompts="sumary"), "unknown-prompt", "sumary", '"summary"'),
        (rule(to="[bot, taem]", section="guardrails"), "unknown-audience", "taem", '"team"'),
        (rule(approvers="ops"), "unknown-admin", "ops", "`admins`"),
        (rule(approvers="v") + "admins: {v: {role: viewer}}", "unknown-admin", "v", "operator"),
        ("agents: {a: {audiences: bot}}", "unknown-audience", "bot", "team"),
        ("workflows: {w: {agent: team, servers: fs}}", "unknown-agent", "team", "bot"),
        ("issuers: {i: {url: u, client_id: c, audiences: {7: x}}}", "unknown-audience", "x", ""),
        ("tests: {t: {as: bot, server: fs, tool: reed, expect: deny}}", "unknown-tool", "reed", ""),
        ("tests: {t: {as: bot, server: fs, expect: deny}}", "missing-key", "t", "`tool`"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_mistake_is_one_error_at_its_place(text, id, underlined, help):
    compilation = compile_with(text)
    assert compilation.policy is None
    assert brief(compilation.findings) == [(id, underlined)]
    assert help in compilation.findings[0].help


def test_an_alias_bomb_is_never_expanded():
    levels = [f"  l{n}: &l{n} [{f'*l{n - 1}, ' * 9}]" for n in range(1, 40)]
    findings = compile_with("\n".join(["tests:", "  l0: &l0 [x]", *levels])).findings
    assert "yaml-alias" in {finding.id for finding in findings}


def test_a_name_defined_twice_shows_both_places():
    (finding,) = compile_with(rule(), more=rule()).findings
    assert (str(finding.place), str(finding.also)) == (
        "policies/rules.yaml:2:3",
        "policies/more.yaml:2:3",
    )


def test_all_errors_come_in_one_run():
    other = rule("args.pth == ''").replace("  r:", "  s:") + "agents: {a: {audiences: nobody}}"
    findings = findings_in(rule(mode="dney", tools="reed", whn="x"), other=other)
    assert {finding.id for finding in findings} == {
        "bad-value",
        "unknown-key",
        "unknown-tool",
        "unknown-argument",
        "unknown-audience",
    }


def test_an_unreadable_file_causes_no_further_errors():
    findings = compile_with(rule(), root=ROOT + "  : ]").findings
    assert [finding.id for finding in findings] == ["yaml-syntax"]


def test_no_files_is_an_error():
    assert [finding.id for finding in compile_files({}, "p").findings] == ["empty-policy"]
    assert {f.id for f in compile_files({"a.yaml": b"# none"}, "p").findings} == {"missing-key"}


def test_numbers_and_booleans_stay_as_written_where_text_is_expected():
    root = ROOT.replace("fs-server", "x, args: [1.10, 8080], env: {A: true}, protocol: 2025-11-25")
    launch = compile_with(root=root).policy.servers["fs"].launch
    assert (launch.args, launch.env) == (("1.10", "8080"), {"A": "true"})
    assert launch.protocol == "2025-11-25"


@pytest.mark.parametrize(
    "save",
    [
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.rstrip(),
        lambda data: data.replace(b"\n", b"  \n") + b"\n\n",
    ],
)
def test_files_as_editors_save_them_give_the_same_bytes(save):
    files = files_with(rule("args.path == 'é' &&\n      has(args.head)", reason="é"))
    saved = {name: save(data) for name, data in files.items()}
    assert encode_policy(compile_files(saved, "p").policy) == encode_policy(
        compile_files(files, "p").policy
    )


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_another_encoding_is_named_as_the_cause(encoding):
    files = files_with() | {"rules.yaml": rule(reason="é").encode(encoding)}
    (finding,) = compile_files(files, "p").findings
    assert "UTF-8" in finding.help


KEYS = [
    *["version", "name", "servers", "grants", "guardrails", "tests", "agents", "scopes", "issuers"],
    *["folders", "fs", "to", "server", "tools", "mode", "when", "class", "resources", "except"],
    *["command", "url", "args", "env", "oauth", "as", "expect", "tool", "paths", "007", "-1", ""],
]


def any_value(chance, depth):
    kind = chance.random()
    if depth and kind < 0.75:
        return {
            chance.choice(KEYS): any_value(chance, depth - 1) for _ in range(chance.randrange(5))
        }
    if depth and kind < 0.85:
        return [any_value(chance, depth - 1) for _ in range(chance.randrange(3))]
    return chance.choice([None, True, 7, 1.5, "allow", "deny", "team", "fs", "*", "", "no: ["])


def test_any_document_gives_findings_and_no_crash():
    chance, files = random.Random(0), files_with()
    for _ in range(int(os.environ.get("PINFOLD_DOCUMENTS", 300))):
        content = json.dumps(any_value(chance, 4)).encode()
        compilation = compile_files(files | {"x.yaml": content}, "p")
        errors = [finding for finding in lint(compilation, 0) if finding.id in ERRORS]
        assert errors == compilation.findings
        assert (compilation.policy is None) == bool(errors)


def test_pins_are_checked():
    files = files_with()
    stale = files | {"pinfold.yaml": files["pinfold.yaml"].replace(b"fs-server", b"other")}
    assert brief(compile_files(stale, "p").findings) == [("stale-pin", "fs")]
    for content in (
        b"{",
        b"[]",
        b"\xff",
        files["pins/fs.json"].replace(b'"name": "read"', b'"n": 1'),
    ):
        (finding,) = compile_files(files | {"pins/fs.json": content}, "p").findings
        assert (finding.id, finding.place.file) == ("malformed-pin", "p/pins/fs.json")
    deep = files["pins/fs.json"].replace(
        b'"name": "read"', b'"a": %s, "name": "read"' % (b"[" * 700 + b"]" * 700)
    )
    assert "levels deep" in compile_files(files | {"pins/fs.json": deep}, "p").findings[0].message
    del files["pins/fs.json"]
    assert brief(compile_files(files, "p").findings) == [("missing-pin", "fs")]


def test_a_pin_shows_invisible_characters_and_reads_back_the_same():
    definition = tool("t", description="é\u200b\U000e0041", big=2**70, order=[2, 1])
    data = files_with(listings={"fs": [definition]})["pins/fs.json"]
    assert '"é\\u200b\\udb40\\udc41"'.encode() in data
    assert read_pin(data).listing.tools["t"] == definition
    assert render_pin(read_pin(data)) == data


def test_servers_load_without_pins_and_despite_other_errors(tmp_path):
    write_files(tmp_path, files_with(rule("! x", mode="dney"), listings={}))
    assert load_servers(tmp_path)["fs"].launch.command == "fs-server"
    with pytest.raises(PolicyError, match=r"rules\.yaml:6:11"):
        load_policy(tmp_path)
    (tmp_path / "x.yaml").write_text("servers: {x: {command: a, url: b}}")
    with pytest.raises(PolicyError, match="conflicting-keys"):
        load_servers(tmp_path)


def test_the_folder_is_the_nearest_in_the_repository_else_the_personal_one(tmp_path, monkeypatch):
    for folder in ("policies", "repo/.git", "repo/deep/er"):
        (tmp_path / folder).mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "repo/deep/er")
    with pytest.raises(UsageError):
        find_policy_folder(None)
    personal_folder().mkdir(parents=True)
    assert find_policy_folder(None) == personal_folder()
    (tmp_path / "repo/policies").mkdir()
    assert find_policy_folder(None) == tmp_path / "repo/policies"


def test_only_plain_policy_files_are_read(tmp_path):
    names = ["a/b.yml", "c.YAML", "pins/fs.json", "._c.yaml", ".github/w.yml", "a/x.json", "x.md"]
    assert list(read_folder(write_files(tmp_path, dict.fromkeys(names, b"")))) == names[:3]
    os.symlink(tmp_path / "x.md", tmp_path / "link.yaml")
    with pytest.raises(PinfoldError, match="is a link"):
        read_folder(tmp_path)


def test_the_published_schemas_are_current_and_fit_real_files():
    schemas = {path.name: json.loads(path.read_text()) for path in PROJECT.glob("schemas/*.json")}
    current = json.loads(json.dumps(published_schemas()))
    assert schemas == current, "run: python -m pinfold_compiler.schemas schemas"
    files = files_with(rule("has(args.head)"))
    for name in ("pinfold.yaml", "rules.yaml"):
        jsonschema.validate(yaml.safe_load(files[name]), schemas["policy.schema.json"])
    jsonschema.validate(json.loads(files["pins/fs.json"]), schemas["pin.schema.json"])
    bundle = json.loads(encode_policy(compile_files(files, "p").policy))
    jsonschema.validate(bundle, schemas["bundle.schema.json"])
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(yaml.safe_load(rule(mode="dney")), schemas["policy.schema.json"])
