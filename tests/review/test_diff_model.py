"""The diff against the real evaluator, on generated pairs of policies."""

import itertools
import random

from msgspec.structs import replace

from pinfold_compiler.diff import diff_policies
from pinfold_runtime.core.callers import caller_named
from pinfold_runtime.core.decision import Evaluator, Situation, Target
from pinfold_runtime.core.policy import STRICTNESS, Agent, Rule
from tests.review.example import policy
from tests.support.policies import tool

BASE = policy({"grants": {}, "guardrails": {}}, [tool(n, {}, {"n": "integer"}) for n in "ab"])
CALLERS = ["team", "ops", "bot"]
CONDITIONS = [None, None, None, "args.n > 1", "args.n > 2", '"ops" in agent.audiences']
CALLS = [{}, {"n": 1}, {"n": 2}, {"n": 3}]
NOW = 150
MOMENTS = [NOW, 250, 350]


def some(choose, names):
    return tuple(choose.sample(names, choose.randint(1, 2)))


def rule(choose, is_grant):
    return Rule(
        mode=choose.choice(list(STRICTNESS)[:3] if is_grant else list(STRICTNESS)[1:]),
        to=some(choose, CALLERS) if is_grant or choose.random() < 0.5 else None,
        tools={"fs": some(choose, ["a", "b"])},
        when=choose.choice(CONDITIONS),
        expires=choose.choice([None, None, 100, 200, 300]) if is_grant else None,
    )


def edited(choose, before):
    section = choose.choice(["grants", "grants", "guardrails", "agents"])
    if section == "agents":
        return replace(before, agents={"bot": Agent(audiences=some(choose, ["team", "ops"]))})
    rules = dict(getattr(before, section))
    rules.pop(choose.choice("wxyz"), None)
    if choose.random() < 0.8:
        rules[choose.choice("wxyz")] = rule(choose, section == "grants")
    return replace(before, **{section: rules})


def decisions(evaluator, caller, name):
    permit = evaluator.permit(caller_named(evaluator.policy, caller), Target("fs", name))
    return [
        STRICTNESS[evaluator.decide(permit, args, Situation(now)).mode]
        for args, now in itertools.product(CALLS, MOMENTS)
    ]


def test_no_loosened_call_goes_unreported_and_no_tightened_one_unseen():
    choose = random.Random(1)
    before, seen = BASE, set()
    for _ in range(400):
        after = edited(choose, before)
        reported = {
            (caller, target.name): change.direction
            for change in diff_policies(before, after, NOW).access
            for caller, target in itertools.product(change.callers, change.targets)
        }
        old, new = Evaluator(before), Evaluator(after)
        for cell in itertools.product(CALLERS, "ab"):
            pairs = list(zip(decisions(old, *cell), decisions(new, *cell), strict=True))
            if any(now < was for was, now in pairs):
                assert reported.get(cell) == "wider", (cell, before, after)
            elif any(now > was for was, now in pairs):
                assert reported.get(cell) in ("wider", "narrower"), (cell, before, after)
        seen.update(reported.values())
        before = after
    assert seen >= {"wider", "narrower"}
