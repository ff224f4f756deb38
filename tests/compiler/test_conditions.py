import itertools

import pytest

from pinfold_compiler.conditions.signatures import FUNCTIONS, METHODS, result_kinds
from pinfold_compiler.conditions.tree import evaluation_fault, parse
from tests.compiler.sample import brief, findings_in, rule


def found(when, tools="read", section="grants"):
    server = "web" if tools in ("fetch", "order") else "fs"
    return findings_in(rule(f"|\n      {when}", tools, server, section))


@pytest.mark.parametrize(
    ("when", "tools"),
    [
        ('args.path.within(host.home + "/a") || args["path"].within(host.workspace)', "read"),
        ("!has(args.head) || args.head < 10 || args.head == 10.5", "read"),
        ('args.head < 10 && "head" in args', "read"),
        ("has(args.head) ? args.head < 10 : true", "read"),
        ('args.path != "a//b" // why\n      && true // and why\n', "read"),
        ('has(args.path) ? args.path.within("/a") : args.paths.all(p, p.within("/a"))', '"read*"'),
        ('tool.name == "read" ? args.path != "" : size(args.paths) > 0', '"read*"'),
        ('tool.name in ["read"] && args.path != "" || tool.name == "read_many"', '"read*"'),
        ('args.path.startsWith("docs/") && args.path.matches(r"\\.md$")', "read"),
        ('args.url.startsWith("https://") && args.url.host().endsWith(".a.example")', "fetch"),
        ('args.url.host() == "a.example" && args.url.startsWith("https://a.example/b/")', "fetch"),
        ("!has(args.limit) || args.limit <= 5000.5", "fetch"),
        ('args.path.within("/srv") && args.path.matches("^/srv/[a-z]+$")', "read"),
        ('now.getHours("Europe/Paris") < 18 || now.getDayOfWeek("+02:00") == 0', "read"),
        ("args.lines.all(l, l.count < 3 && (!has(l.part) || l.part.count < 3))", "order"),
        ("args.lines.filter(l, l.count > 1).map(l, l.count).exists_one(n, n == 2)", "order"),
        ("args.lines[0].count * 2 < 9 && args.extra.anything.at.all == 1", "order"),
        ('has(args.payer.iban) && args.payer.iban.startsWith("DE")', "order"),
        ('args.note == null || args.note.contains("a") || args.speed == "fast"', "order"),
        ('"team" in agent.audiences && agent.name != "bot" && tool.class == "read"', "read"),
        (
            'now.getHours("UTC") < 9 && now - duration("1h") < timestamp("2030-01-01T00:00:00Z")',
            "read",
        ),
    ],
)
def test_a_sensible_condition_draws_nothing(when, tools):
    assert found(when, tools) == []


@pytest.mark.parametrize(
    ("when", "tools", "id", "underlined", "words"),
    [
        ('"é" == "é" && args.pth != ""', "read", "unknown-argument", "pth", '"path"?'),
        ('args["pth"] != ""', "read", "unknown-argument", '"pth"', '"path"?'),
        ("!has(args.hed)", "read", "unknown-argument", "hed", '"head"?'),
        ('args.path != ""', '"*"', "unknown-argument", "path", "fs/move (and 1 other)"),
        ("args.lines.all(l, l.cont > 1)", "order", "unknown-argument", "cont", '"lines.cont"'),
        ("has(args.payer.bic)", "order", "unknown-argument", "bic", "card, iban"),
        ("args.path", "read", "condition-type", "path", "true or false"),
        ("size(args.path) && true", "read", "condition-type", "size", "true or false"),
        ("args.path > 1", "read", "condition-type", ">", "(string) and int"),
        ("args.path != 1", "read", "condition-type", "!=", "never equals"),
        ("args.path != null", "read", "condition-type", "!=", "has("),
        ("args.path in [1, 2]", "read", "condition-type", "in", "never equals"),
        ('"a" in args.path', "read", "condition-type", "in", "contains()"),
        ("args.path.host == ''", "read", "condition-type", "host", "host()?"),
        ('!args.paths.contains("..")', "read_many", "condition-type", "contains", ".all("),
        ("args.lines.all(l, l.count == '1')", "order", "condition-type", "==", "lines.count"),
        ("args.lines.count > 1", "order", "condition-type", "count", "all() or exists()"),
        ("args.note > 1", "order", "condition-type", ">", "string or null"),
        ('args.path.within("~/a")', "read", "condition-type", '"~/a"', "host.home"),
        ('now < timestamp("2030")', "read", "condition-type", '"2030"', "T00:00:00Z"),
        ('args.path.matches("(?=a)")', "read", "bad-regex", '"(?=a)"', "lookaround"),
        ('path == ""', "read", "unknown-name", "path", '"args.path"?'),
        ('args.path.startswith("a")', "read", "unknown-name", "startswith", '"startsWith"?'),
        ('host.hom == ""', "read", "unknown-name", "hom", '"home"?'),
        ('args.path == "" and true', "read", "condition-syntax", "and", '"&&"'),
        ("(" * 40 + "true" + ")" * 40, "read", "condition-syntax", "|", "too deep"),
        ('"taem" in agent.audiences', "read", "unknown-audience", '"taem"', '"team"?'),
        ('agent.name in ["bott"]', "read", "unknown-agent", '"bott"', '"bot"?'),
        ('tool.name != "reed"', "read", "unknown-tool", '"reed"', '"read"?'),
        ("args.head < 10", "read", "optional-argument", "head", "has(args.head) && …"),
        ("has(args.head) || args.head < 10", "read", "optional-argument", "head", "optional"),
        ("!has(args.limit) || args.limit < 99", "fetch", "default-slips-past", "limit", "5000"),
        ('args.path.startsWith("/srv")', "read", "text-match-on-path", "startsWith", "within()"),
        (
            "args.paths.all(p, p.startsWith(host.home))",
            "read_many",
            "text-match-on-path",
            "startsWith",
            "",
        ),
        (
            'args.url.startsWith("https://a.test")',
            "fetch",
            "text-match-on-url",
            "startsWith",
            "host()",
        ),
        ('args.path.matches("^/srv/")', "read", "text-match-on-path", "matches", "within()"),
        ('args.path.within("/a/$USER")', "read", "impossible-value", '"/a/$USER"', "host.home"),
        ('now.getHours("Paris") < 9', "read", "condition-type", '"Paris"', "Europe/Paris"),
        ('args.url.contains("a.test")', "fetch", "text-match-on-url", "contains", "host()"),
        ('args.url.host().endsWith("a.test")', "fetch", "text-match-on-url", "endsWith", "xa.test"),
        ('args.url.host() == "A.test"', "fetch", "impossible-value", '"A.test"', "lower case"),
        ('args.speed != "fsat"', "order", "impossible-value", '"fsat"', '"fast"?'),
    ],
)
def test_a_faulty_condition_is_underlined(when, tools, id, underlined, words):
    findings = [finding for finding in found(when, tools) if finding.id != "destructive-glob"]
    assert brief(findings) == [(id, underlined)]
    assert words in f"{findings[0].message} {findings[0].help}"


def test_guardrails_are_told_to_catch_an_omitted_argument():
    (finding,) = found("args.head > 10", section="guardrails")
    assert "!has(args.head) || …" in finding.help
    findings = found("has(args.overwrite) && args.overwrite", "write", "guardrails")
    assert brief(findings) == [("default-slips-past", "overwrite")]
    assert found("has(args.overwrite) && !args.overwrite", "write", "guardrails") == []


def test_a_prompts_arguments_are_checked_too():
    findings = findings_in(rule("args.topik != ''", tools=None, prompts="summary"))
    assert brief(findings) == [("unknown-argument", "topik")]


@pytest.mark.parametrize(
    "when",
    [
        "'args.path == ''a'' && args.pth == 1'",
        '"args.path == \\"a\\" && args.pth == 1"',
        ">-  # args.pth\n      args.path == 'a'\n      && args.pth == 1",
        "args.path == 'a'\n      && args.pth == 1",
    ],
)
def test_the_place_is_found_in_every_style_of_quoting(when):
    (finding,) = findings_in(rule(when))
    assert finding.place.text[finding.place.column - 1 :].startswith("pth == 1")


def test_the_tree_keeps_constants_and_macros():
    root = parse("[-1, 2u, 1.5, 'é', b'a', null, false, 0, '', 9223372036854775807]").root
    values = [-1, 2, 1.5, "é", b"a", None, False, 0, "", 2**63 - 1]
    assert [item.value for item in root.operands] == values
    for macro in ("all", "exists", "exists_one", "map", "filter"):
        loop = parse(f"a.{macro}(x, x.b)").root
        assert (loop.value, loop.variable, loop.operands[1].path) == (macro, "x", ("x", "b"))


SAMPLES = {
    "int": "1",
    "uint": "1u",
    "double": "1.0",
    "string": "'1'",
    "bytes": "b'1'",
    "bool": "true",
    "list": "[1]",
    "map": "{1: 1}",
    "null": "null",
    "timestamp": "timestamp(1)",
    "duration": "duration('1s')",
}


def test_the_table_of_functions_is_the_evaluators():
    for table, is_method in ((FUNCTIONS, False), (METHODS, True)):
        for name, signatures in table.items():
            arities = {signature.count(" ") - 1 for signature in signatures}
            for kinds in (k for n in arities for k in itertools.product(SAMPLES, repeat=n)):
                first, *rest = (SAMPLES[kind] for kind in kinds)
                if is_method:
                    call = f"({first}).{name}({', '.join(rest)})"
                elif name.startswith("_"):
                    call = f"({first}) {name.strip('_')} ({rest[0]})"
                else:
                    call = f"{name.strip('_')}({', '.join([first, *rest])})"
                exists = "No matching overload" not in evaluation_fault(f"type({call}) != type")
                listed = result_kinds(name, is_method, tuple(frozenset({k}) for k in kinds))
                assert bool(listed) == exists, call


@pytest.mark.parametrize(
    ("when", "lenient_in"),
    [
        ('args.paths.exists(p, p.within("/a"))', "grants"),
        ('size(args.paths) > 0 && !args.paths.all(p, p.within("/a"))', "grants"),
        ('args.paths.all(p, p.within("/a"))', "guardrails"),
        ('!args.paths.exists(p, p.within("/a"))', "guardrails"),
        ('args.paths.all(p, p.within("/a")) && args.paths.exists(p, p.within("/a/b"))', None),
        ('["/a", "/b"].exists(top, args.paths.all(p, p.within(top)))', None),
    ],
)
def test_one_path_must_not_decide_for_a_whole_list(when, lenient_in):
    for section in ("grants", "guardrails"):
        ids = [finding.id for finding in found(when, "read_many", section)]
        assert ids == ["unchecked-path"] * (section == lenient_in)
