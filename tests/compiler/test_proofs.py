import contextlib
import itertools
import os
import random
import subprocess
import sys

import pytest

from benchmarks import proofs as realistic
from pinfold_compiler.conditions.tree import quoted, text_conditions
from pinfold_compiler.proofs import Prover
from pinfold_compiler.proofs.automata import automaton, joint_outcomes
from pinfold_compiler.proofs.calls import NO_LINKS
from pinfold_compiler.proofs.logic import Unsupported
from pinfold_compiler.proofs.regex import parse_regex
from pinfold_compiler.proofs.who_can import who_can
from pinfold_runtime.core.decision import Target
from tests.compiler.edits import policy_with
from tests.compiler.sample import LISTINGS, NOW, brief, compile_with, findings_in, rule
from tests.support.policies import tool
from tests.support.tools import ROOT

TARGET = Target("s", "t")


def compared(before, after, section="grants", is_local=False):
    base = [("grants", "allow", None)] * (section == "guardrails")
    mode = "allow" if section == "grants" else "deny"
    sides = (policy_with([*base, (section, mode, when)], is_local) for when in (before, after))
    return Prover(*sides, NOW).compare("team", TARGET)


@pytest.mark.parametrize(
    ("narrow", "wide", "example"),
    [
        (
            'args.text.endsWith("@corp.example")',
            'args.text.endsWith("corp.example")',
            {"text": "corp.example"},
        ),
        ("args.n < 100", "args.n <= 100", {"n": 100}),
        ("has(args.x) && args.x <= 9", "has(args.x) && args.x < 10", None),
        ("has(args.flag) && args.flag", "!has(args.flag) || args.flag", {}),
        ("size(args.text) <= 9000", "size(args.text) <= 9001", {"text": "x" * 9001}),
        ('args.text in ["a", "b"]', 'args.text.matches("^[a-c]$")', {"text": "c"}),
        (r'args.text.matches(r"\bdrop\b")', 'args.text.matches("(?i)drop")', None),
        ('args.path.within("/a/b")', 'args.path.within("/a")', {"path": "/a/x"}),
        ('args.path.within(host.home + "/b")', "args.path.within(host.home)", None),
        ('args.url.host() == "b.a.test"', 'args.url.host().endsWith(".a.test")', None),
        ('args.tags.all(t, t == "a")', 'args.tags.all(u, u in ["a", "b"])', {"tags": ["b"]}),
        ('"a" in args.tags', "size(args.tags) > 0", {"tags": ["x"]}),
        ("args.items.exists(i, i.count > 5)", "args.items.exists(i, i.count > 4)", None),
        ('now.getHours("Asia/Tokyo") < 9', 'now.getHours("Asia/Tokyo") < 10', {}),
        ("args.n * 2 < 9 && args.flag", "args.n * 2 < 9", None),
    ],
)
def test_one_way_is_narrower_and_the_other_wider_with_an_example(narrow, wide, example):
    assert compared(wide, narrow).verdict == "narrower"
    found = compared(narrow, wide)
    assert (found.verdict, found.before, found.after) == ("wider", "deny", "allow")
    if example is not None:
        assert {k: v for k, v in found.example.items() if k in example} == example
        assert found.example.keys() == {"path", "text", "n", *example}


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("args.n < 100", "!(args.n > 99.5)"),
        ("args.n >= -5 && args.n < 0", "args.n in [-1, -2, -3, -4, -5]"),
        ('args.kind != "b"', 'args.kind.startsWith("a")'),
        ('args.text.matches("^(a|b)$")', 'args.text == "b" || args.text == "a"'),
        ('args.path.within("/a/")', 'args.path.within("/a")'),
        ('args.tags.all(t, t != "a")', '!("a" in args.tags)'),
        ('args.text + "/" + args.path == "a/b"', 'args.text == "a" && args.path == "b"'),
    ],
)
def test_equivalent(one, other):
    found = compared(one, other, is_local=True)
    assert (found.verdict, found.reason) == ("equivalent", "")


@pytest.mark.parametrize("is_local", [True, False])
def test_within_and_starts_with_are_each_wider_than_the_other(is_local):
    text, inside = 'args.path.startsWith("/a/")', 'args.path.within("/a")'
    assert "/../" in compared(inside, text, is_local=is_local).example["path"]
    assert compared(text, inside, is_local=is_local).verdict == "wider"


def test_links_are_never_ruled_out_silently():
    inner, outer = 'args.path.within("/a/b")', 'args.path.within("/a")'
    assert compared(outer, inner).reason == ""
    assert compared(outer, inner, is_local=True).reason == NO_LINKS
    # /a/link may lead anywhere, though its text has no `..`.
    plain = 'args.path.matches("^/a/[a-z]+$")'
    assert compared(outer, plain, is_local=True).verdict == "unproved"
    apart = f'{outer} && !args.path.within("/b")'
    assert compared(apart, outer).verdict == "equivalent"
    assert compared(apart, outer, is_local=True).verdict == "unproved"


def test_a_guardrail_that_cannot_be_evaluated_applies():
    found = compared("args.flag", "has(args.flag) && args.flag", "guardrails")
    assert (found.verdict, "flag" in found.example) == ("wider", False)
    found = compared('args.path.within("/a")', 'args.path.startsWith("/")', "guardrails")
    assert (found.verdict, found.example["path"]) == ("wider", "x")


def test_an_argument_that_the_evaluator_cannot_read_counts():
    found = compared('args.n == 1 || args.text == "a"', "args.n == 1")
    assert (found.verdict, found.example["text"][-1], "NUL" in found.reason) == (
        "wider",
        "\0",
        True,
    )


def test_the_whole_decision_is_compared():
    fallback = ("grants", "approve", None)
    before = policy_with([("grants", "allow", "args.n < 5"), fallback])
    after = policy_with([("grants", "allow", "args.n < 9"), fallback])
    capped = policy_with(
        [("grants", "allow", "args.n < 9"), ("guardrails", "approve", "args.n > 4")]
    )
    found = Prover(before, after).compare("team", TARGET)
    assert (found.before, found.after) == ("approve", "allow")
    assert Prover(before, capped).compare("team", TARGET).verdict == "narrower"


def test_what_has_no_translation_is_not_proved():
    found = compared("args.n * 2 < 900", "args.n * 2 < 901")
    assert found.verdict == "unproved"
    assert "do not cover" in found.reason


def test_expiry_approvers_and_schemas_count():
    def compare(before, after, **options):
        admins = "admins: {a: {role: owner}}\n"
        sides = compile_with(before + admins), compile_with(after + admins, **options)
        return Prover(*(side.policy for side in sides), NOW).compare("bot", Target("fs", "read"))

    found = compare(rule(expires="2027-06-30"), rule(expires="2027-07-31"))
    assert (found.verdict, found.reason) == ("wider", "at 2027-07-01 00:00 UTC")
    held, narrow = rule(mode="approve", approvers="a"), "args.path == 'a'"
    assert compare(held, rule(narrow, mode="approve")).verdict == "unproved"
    assert compare(held, rule(narrow, mode="approve", approvers="a")).verdict == "narrower"
    changed = LISTINGS | {"fs": [tool("read", {"path": "string"}, {"to": "string"})]}
    assert compare(rule(), rule(narrow), listings=changed).verdict == "unproved"


def test_like_tools_share_an_answer_but_not_an_example():
    listings = LISTINGS | {
        "fs": [
            tool("a", {"n": "integer"}),
            tool("b", {"n": "integer", "id": {"type": "string", "pattern": "^ID-[0-9]{3}$"}}),
            tool("c", {"n": {"type": "integer", "maximum": 5}}),
        ]
    }
    sides = (compile_with(rule(f"args.n <= {n}", '"*"'), listings=listings).policy for n in (5, 6))
    prover = Prover(*sides)
    examples = [prover.compare("team", Target("fs", name)).example for name in "abc"]
    assert examples == [{"n": 6}, {"id": "ID-000", "n": 6}, None]


def test_realistic_edits_are_decided_and_the_same_in_every_process():
    command = [sys.executable, "-m", realistic.__name__, "--edits", "30", "--seed", "5", "--show"]
    first, second = (
        subprocess.check_output(command, cwd=ROOT, env={**os.environ, "PYTHONHASHSEED": seed})
        for seed in "12"
    )
    assert first.splitlines()[:-1] == second.splitlines()[:-1]
    assert first.count(b"unproved |") <= 1


def test_automata_agree_with_re2():
    chance = random.Random(0)
    pieces = [*"abK.^$|()*+?-é ", r"\b", r"\w", r"\S", r"\.", "[a-c]", r"[^a\d]", "{2}", "{0,2}"]
    texts = ["".join(t) for n in range(4) for t in itertools.product("aKk\u212a\n1", repeat=n)]
    patterns = []
    while len(patterns) < 300:
        source = chance.choice(["", "(?i)"]) + "".join(
            chance.choices(pieces, k=chance.randint(1, 6))
        )
        with contextlib.suppress(Unsupported):
            patterns.append(parse_regex(source))
            real = text_conditions().compile(f"args.t.matches({quoted(source)})")
            for text in chance.sample(texts, 40):
                assert automaton(patterns[-1]).matches(text) == real.holds({"t": text}, {}), source
    for group in zip(patterns[::3], patterns[1::3], patterns[2::3], strict=True):
        outcomes = joint_outcomes(group).shortest
        for text in texts:
            assert len(outcomes[tuple(automaton(p).matches(text) for p in group)]) <= len(text)


def test_lint_proves_conditions_and_grants_needless():
    def proved(text):
        assert findings_in(text) == []
        return [id for id, _ in brief(findings_in(text, prove=True))]

    assert proved(rule("has(args.head) && args.head > 9 && args.head < 3")) == ["never-true"]
    assert proved(rule("args.path != 'a' || args.path != 'b'")) == ["always-true"]
    assert proved(rule("args.path.within('/a') && args.path.within('/b')")) == ["never-true"]
    assert proved(rule("args.path.within('/')")) == []  # a relative path fails it
    assert proved(rule("agent.name == 'bot'")) == []
    wide = rule("args.path.within('/a')")
    narrow = rule("args.path.within('/a/b')", to="bot").replace("grants:\n  r", "  s")
    assert proved(wide + narrow) == ["covered-grant"]
    assert proved(wide.replace("allow", "confirm") + narrow) == []


def test_who_can():
    document = {
        "grants": {
            "a": {"to": "team", "when": "args.path.within('/srv')", "mode": "allow"},
            "b": {"to": "bot", "mode": "approve"},
            "c": {"to": "public", "when": "args.path.within(host.workspace)", "mode": "confirm"},
        }
    }
    for grant in document["grants"].values():
        grant |= {"server": "fs", "tools": "write"}
    policy = compile_with(document).policy
    public, team, bot = who_can(policy, Target("fs", "write"), "args.path.within('/etc')", NOW)
    assert (team.mode, team.is_proved, team.note) == ("deny", True, NO_LINKS)
    assert (bot.mode, bot.rule, bot.example) == ("approve", "b", {"path": "/etc/x"})
    assert (public.mode, public.note) == ("confirm", "with host.workspace /etc")
