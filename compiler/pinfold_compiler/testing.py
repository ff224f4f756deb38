"""The policy's own tests, decided by the evaluator that enforces it."""

from collections.abc import Mapping

import msgspec
from msgspec import Struct

from pinfold_compiler.model import CaseEntry
from pinfold_compiler.moments import parse_moment
from pinfold_runtime.core.callers import caller_named
from pinfold_runtime.core.decision import NOT_GRANTED, Decision, Evaluator, Situation, Target
from pinfold_runtime.core.policy import Policy
from pinfold_runtime.core.urls import normalise_uri


class Result(Struct, frozen=True):
    name: str
    case: CaseEntry
    decision: Decision

    @property
    def passed(self) -> bool:
        mode, rule = self.decision.mode, self.decision.rule
        return mode == self.case.expect and self.case.rule in (None, rule)


def run_tests(policy: Policy, cases: Mapping[str, CaseEntry]) -> list[Result]:
    evaluator = Evaluator(policy)
    return [Result(name, case, _decide(evaluator, case)) for name, case in cases.items()]


def _decide(evaluator: Evaluator, case: CaseEntry) -> Decision:
    server = case.server.lower()
    if case.resource:
        try:
            target = Target(server, normalise_uri(case.resource), "resource")
        except ValueError:
            return NOT_GRANTED
    else:
        target = Target(server, case.tool or case.prompt or "", "tool" if case.tool else "prompt")
    host = {k: v for k, v in msgspec.structs.asdict(case.host).items() if v} if case.host else {}
    situation = Situation(parse_moment(case.at) if case.at else None, host)
    permit = evaluator.permit(caller_named(evaluator.policy, case.caller), target)
    return evaluator.decide(permit, case.args, situation)
