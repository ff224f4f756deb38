"""One call put to the evaluator, with what came of each rule."""

from msgspec import Struct

from pinfold_runtime.core.callers import Caller
from pinfold_runtime.core.decision import (
    Decision,
    Evaluator,
    Outcome,
    Situation,
    Target,
)
from pinfold_runtime.core.policy import Rule
from pinfold_runtime.core.urls import normalise_uri
from pinfold_runtime.core.values import Json


class Trial(Struct, frozen=True):
    caller: Caller
    target: Target
    decision: Decision
    outcomes: dict[tuple[str, str], tuple[Outcome, str]]  # by section and name, with any error


def try_call(
    evaluator: Evaluator, caller: Caller, target: Target, args: Json, situation: Situation
) -> Trial:
    outcomes: dict[tuple[str, str], tuple[Outcome, str]] = {}

    def note(name: str, rule: Rule, outcome: Outcome, error: str) -> None:
        is_grant = evaluator.policy.grants.get(name) is rule
        outcomes["grants" if is_grant else "guardrails", name] = outcome, error

    if target.kind == "resource":
        try:
            target = Target(target.server, normalise_uri(target.name), "resource")
        except ValueError as error:
            return Trial(caller, target, Decision("deny", "not-granted", "", str(error)), {})
    decision = evaluator.decide(evaluator.permit(caller, target), args, situation, trace=note)
    return Trial(caller, target, decision, outcomes)
