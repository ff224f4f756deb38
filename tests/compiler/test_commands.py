import json
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from benchmarks.workload import write_policy
from tests.compiler.sample import files_with, rule
from tests.support.policies import write_files

RULES = """\
grants:
  docs:
    to: team
    server: fs
    class: read
    except: read_many
    when: args.path.within("/srv/docs")
    mode: allow
  temporary: {to: bot, server: fs, tools: write, mode: allow, expires: 2001-01-01}
  notes: {to: team, server: fs, resources: "file:///notes/*", prompts: summary, mode: allow}
  untested: {to: public, server: web, tools: fetch, mode: allow}
guardrails:
  long-reads: {tools: read, when: "has(args.head) && args.head > 9", mode: approve, reason: costly}
  home: {tools: write, when: args.path.within(host.home), mode: deny}
"""
TESTS = """\
tests:
  inside: {as: team, server: fs, tool: read, args: {path: /srv/docs/a}, expect: allow, rule: docs}
  outside: {as: team, server: fs, tool: read, args: {path: /srv/docs/../a}, expect: deny}
  timeless: {as: bot, server: fs, tool: write, args: {path: /a}, host: {home: /h}, expect: allow}
  late: {as: bot, server: fs, tool: write, args: {path: /a}, at: 2001-01-02, expect: deny}
  no-host: {as: bot, server: fs, tool: write, args: {path: /a}, expect: deny, rule: home}
  prompt: {as: bot, server: FS, prompt: summary, args: {topic: a}, expect: allow}
  resource: {as: team, server: fs, resource: "file:///notes/../a", expect: deny}
  typo: {as: team, server: fs, tool: read, args: {pth: /a}, expect: deny}
"""


@pytest.fixture
def write(pinfold):
    return lambda *args, **more: write_files(pinfold.cwd / "policies", files_with(*args, **more))


def test_lint_prints_findings_as_the_style_guide_has_them(pinfold, write):
    write(rule('args.pth.within("/srv/docs")'))
    assert pinfold("lint", exits=1).stdout == (
        'policies/rules.yaml:7:16: error[unknown-argument]: fs/read has no argument "pth"\n'
        '    7 |     when: args.pth.within("/srv/docs")\n'
        "      |                ^^^\n"
        '   help: did you mean "path"?\n\n'
        "1 error, 0 warnings\n"
    )
    assert "rules.yaml:7:16" in pinfold("test", exits=1).stderr


def test_lint_formats_and_exit_codes(pinfold, write):
    write(**{"a,b c": rule("args.head < 9 || args.path == '%\u202e'")})
    assert "\u202e" not in pinfold("lint").stdout
    first, _ = pinfold.json("lint", "--strict", exits=1)
    assert (first["id"], first["severity"]) == ("optional-argument", "warning")
    assert (first["line"], first["column"], first["end_column"]) == (7, 16, 20)
    (run,) = json.loads(pinfold("lint", "--format", "sarif").stdout)["runs"]
    location = run["results"][0]["locations"][0]["physicalLocation"]
    assert location["artifactLocation"]["uri"] == "policies/a%2Cb%20c.yaml"
    assert run["results"][0]["ruleId"] in [entry["id"] for entry in run["tool"]["driver"]["rules"]]
    annotation = pinfold("lint", "--format", "github").stdout.splitlines()[0]
    assert annotation.startswith("::warning file=policies/a%2Cb c.yaml,line=7,col=16,")
    assert "%0Awrite has(args.head)" in annotation


def test_no_link_forms_in_sarif(pinfold, write):
    write(a=rule(r"""args.path != "" && tool.name == r'[a\](b) [c](d)'"""))
    (run,) = json.loads(pinfold("lint", "--format", "sarif", exits=1).stdout)["runs"]
    assert r"[a\] (b) [c] (d)" in run["results"][0]["message"]["text"]


def test_lint_without_a_policy(pinfold):
    assert "pinfold init" in pinfold("lint", exits=2).stderr
    (pinfold.cwd / "policies").mkdir()
    assert "empty-policy" in pinfold("lint", exits=1).stdout


def test_lint_proves_only_when_asked(pinfold, write):
    write(rule("size(args.path) < 0"))
    script = "import sys, atexit; atexit.register(lambda: print('z3' in sys.modules));"
    script += "from pinfold.__main__ import main; main()"
    output = subprocess.check_output([sys.executable, "-c", script, "lint"], cwd=pinfold.cwd)
    assert output.split() == [b"no", b"findings", b"False"]
    assert "never-true" in pinfold("lint", "--prove").stdout


def test_passing_tests_name_unreached_rules_and_idle_tests(pinfold, write):
    write(RULES, tests=TESTS)
    output = pinfold("test").stdout
    assert "No test reaches:\n  grant untested\n" in output
    assert '"typo" tests no rule' in output
    assert output.endswith("8 passed, 0 failed\n")


def test_a_failing_test_shows_its_trace_everywhere(pinfold, write):
    write(
        RULES,
        tests=TESTS.replace("/srv/docs/a}", "/srv/docs/a, head: 10}").replace("inside", '"<a>\\e"'),
    )
    output = pinfold("test", "--junit", "out.xml", exits=1).stdout
    assert 'policies/tests.yaml:2:3: failed: "<a>\\u001b": expected allow, got approve' in output
    assert "has(args.head) && args.head > 9 is true" in output
    suite = ElementTree.parse(pinfold.cwd / "out.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("8", "1")
    assert "long-reads" in suite.find("testcase/failure").text
    report = pinfold.json("test", exits=1)
    assert report["tests"][0]["trace"]["rule"] == "long-reads"


def test_explain_says_what_came_of_each_rule(pinfold, write):
    write(RULES)
    args = ["--args", '{"path": "/srv/docs/a", "head": 10}']
    report = pinfold.json("explain", "--as", "bot", "FS", "read", *args)
    assert (report["decision"], report["rule"]) == ("approve", "long-reads")
    assert {step["rule"]: step["why"] for step in report["steps"]} == {
        "docs": 'args.path.within("/srv/docs") is true',
        "long-reads": "has(args.head) && args.head > 9 is true",
        "temporary": "it does not select read",
        "notes": "it does not select read",
        "home": "it does not select read",
    }
    output = pinfold("explain", "--as", "bot", "fs", "write", "--args", '{"path": "/a"}').stdout
    assert output.startswith("deny: bot calling fs/write")
    assert "it has expired" in output
    assert "it is for the class read, and write is destructive" in output
    uri = ["--resource", "file:///notes/a"]
    assert pinfold("explain", "--as", "team", "fs", *uri).stdout.startswith("allow")


def test_explain_follows_this_hosts_links(pinfold, write):
    (pinfold.cwd / "link").symlink_to(pinfold.user_home)
    write(rule("args.path.within(host.workspace)"))
    for name, decision in (("plain", "allow"), ("link", "deny")):
        args = json.dumps({"path": str(pinfold.cwd / name)})
        found = pinfold.json("explain", "--as", "bot", "fs", "read", "--args", args)
        assert found["decision"] == decision


def test_explain_and_who_can_name_a_mistake(pinfold, write):
    write(RULES)
    assert '"read"?' in pinfold("explain", "--as", "bot", "fs", "reed", exits=1).stderr
    assert "JSON" in pinfold("explain", "--as", "bot", "fs", "read", "--args", "[]", exits=2).stderr
    assert '"path"?' in pinfold("who-can", "fs", "read", "--where", "args.pth", exits=2).stderr


def test_who_can_prints_examples(pinfold, write):
    write(RULES)
    lines = pinfold("who-can", "fs", "read", "--where", "has(args.head) && args.head > 50").stdout
    assert '{"head": 51, "path": "/srv/docs/x"}' in lines
    assert [line.split()[:2] for line in lines.splitlines()[1:]] == [
        ["team", "approve"],
        ["bot", "approve"],
        ["Nobody", "else"],
    ]
    answers = pinfold.json("who-can", "fs", "read", "--where", "args.path.within('/etc')")
    assert {answer["mode"] for answer in answers} == {"deny"}


def test_the_benchmarks_policy_is_clean_and_passes(pinfold):
    write_policy(pinfold.cwd / "policies", "small")
    pinfold("lint", "--strict")
    assert pinfold.json("test")["passed"] == 20
