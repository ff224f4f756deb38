"""Who can make a call of some kind, each with an example."""

from collections.abc import Hashable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from pinfold_compiler.conditions.subjects import Subject
from pinfold_compiler.proofs.calls import NO_LINKS, Call
from pinfold_compiler.proofs.question import Question
from pinfold_compiler.proofs.sides import Side, circumstances, likeness
from pinfold_runtime.core.decision import Evaluator, Target
from pinfold_runtime.core.policy import STRICTNESS, Mode, Policy, Rule
from pinfold_runtime.core.values import Json
from pinfold_runtime.report.reach import all_callers


class Ability(Struct, frozen=True):
    """`mode` is the loosest that such a call gets. Unless `is_proved`, it only may get it."""

    caller: str
    mode: Mode
    is_proved: bool = True
    rule: str | None = None
    example: Json | None = None
    note: str = ""


def who_can(policy: Policy, target: Target, where: str | None, now: float) -> Iterator[Ability]:
    evaluator = Evaluator(policy)
    known: dict[Hashable, Ability] = {}
    for caller in all_callers(policy):
        side = Side(evaluator, caller, target, now)
        found = [Ability(caller.name, "deny")]
        for subject in side.subjects:
            names = [name for name, _ in (*side.permit.grants, *side.permit.guardrails)]
            key = (likeness(subject, side, whens=(where or "true",)), id(subject.listing), *names)
            if key not in known:
                known[key] = _ability(evaluator, side, subject, where or "true", now)
            found.insert(0, known[key])
        loosest = min(found, key=lambda ability: STRICTNESS[ability.mode])
        yield replace(loosest, caller=caller.name)


def _ability(evaluator: Evaluator, side: Side, subject: Subject, where: str, now: float) -> Ability:
    question = Question(subject.schema, side.is_local, now, trusts_folders=True)
    asked = question.condition(where, side.permit.variables).true
    filter, note = Rule(mode="allow", when=where), ""
    for mode, reached in zip(STRICTNESS, question.at_most(side.permit), strict=False):

        def confirms(call: Call, mode: Mode = mode) -> bool:
            outcome, _ = evaluator.outcome(filter, side.permit, call.args, call.situation)
            return side.decide(call, subject).mode == mode and outcome == "matched"

        answer = question.find(question.logic.all(asked, reached), confirms)
        if call := answer.call:
            rule, note = side.decide(call, subject).rule, circumstances(call, confirms, now)
            return Ability("", mode, True, rule, dict(sorted(call.args.items())), note)
        if not answer.is_none:
            return Ability("", mode, is_proved=False, note=side.obstacle or answer.why)
        note = NO_LINKS if answer.needs_no_links else note
    return Ability("", "deny", note=note)
