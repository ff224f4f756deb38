"""The policy's own tests, decided by the evaluator that enforces it."""

from collections.abc import Iterable, Mapping

import msgspec
from msgspec import Struct

from pinfold_compiler.model import CaseEntry
from pinfold_compiler.moments import parse_moment
from pinfold_compiler.trials import Trial, try_call
from pinfold_runtime.core.callers import caller_named
from pinfold_runtime.core.decision import Evaluator, Kind, Situation, Target
from pinfold_runtime.core.policy import Policy


class Result(Struct, frozen=True):
    name: str
    case: CaseEntry
    trial: Trial

    @property
    def passed(self) -> bool:
        decision = self.trial.decision
        return decision.mode == self.case.expect and self.case.rule in (None, decision.rule)

    @property
    def failure(self) -> str:
        decision = self.trial.decision
        if decision.mode != self.case.expect:
            return f"expected {self.case.expect}, got {decision.mode}"
        return f'expected "{self.case.rule}" to decide, not "{decision.rule or "the default"}"'


def run_tests(policy: Policy, cases: Mapping[str, CaseEntry]) -> list[Result]:
    """The same on any day and machine: paths are text, and time passes only where `at` says."""
    evaluator = Evaluator(policy)
    return [Result(name, case, _try(evaluator, case)) for name, case in cases.items()]


def _try(evaluator: Evaluator, case: CaseEntry) -> Trial:
    kind: Kind = "tool" if case.tool else "prompt" if case.prompt else "resource"
    target = Target(case.server.lower(), getattr(case, kind), kind)
    host = {k: v for k, v in msgspec.structs.asdict(case.host).items() if v} if case.host else {}
    situation = Situation(parse_moment(case.at) if case.at else None, host)
    caller = caller_named(evaluator.policy, case.caller)
    return try_call(evaluator, caller, target, case.args, situation)


def unreached_rules(policy: Policy, results: Iterable[Result]) -> list[tuple[str, str]]:
    """The section and name of each rule that no test got as far as evaluating."""
    reached = {rule for result in results for rule in result.trial.outcomes}
    rules = [
        (section, name) for section in ("grants", "guardrails") for name in getattr(policy, section)
    ]
    return [rule for rule in rules if rule not in reached]
