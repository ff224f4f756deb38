"""One caller and one tool under one policy, as proofs see them."""

from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from datetime import UTC, datetime

from msgspec.structs import replace

from pinfold_compiler.conditions.subjects import Subject, subjects_in
from pinfold_compiler.conditions.tree import parse, text_conditions
from pinfold_compiler.proofs.calls import Call
from pinfold_runtime.core.callers import Caller
from pinfold_runtime.core.conditions import ConditionError
from pinfold_runtime.core.decision import Decision, Evaluator, Target
from pinfold_runtime.core.policy import Rule
from pinfold_runtime.core.values import Json, encode_sorted

_NOBODY = Caller("", ())


class Side:
    """A caller of None is one that this policy does not know."""

    def __init__(
        self, evaluator: Evaluator, caller: Caller | None, target: Target, now: float | None
    ) -> None:
        self._evaluator = evaluator
        self.permit = evaluator.permit(caller or _NOBODY, target)
        self.obstacle, self.is_local = "", False
        self.subjects: list[Subject] = []
        if now is None:
            timeless = tuple(
                (name, replace(rule, expires=None)) for name, rule in self.permit.grants
            )
            self.permit = replace(self.permit, grants=timeless)
        if target.kind == "resource":
            self.obstacle = "proofs cover tools and prompts, not resources"
        elif self.permit.grants:
            launch = evaluator.policy.servers[target.server].launch
            self.is_local = launch.is_local
            self.obstacle = "proofs do not cover the rights of `folders`" if launch.builtin else ""
            tool_class = self.permit.variables["tool"]["class"]
            self.subjects = subjects_in(evaluator.pin(target.server), target, tool_class)

    def decide(self, call: Call, subject: Subject) -> Decision:
        """By the real evaluator, under the snapshot that has the subject's schema if one has."""
        alike = (own.listing for own in self.subjects if own.schema == subject.schema)
        return self._evaluator.decide(self.permit, call.args, call.situation, next(alike, None))


def likeness(subject: Subject, *sides: Side, whens: tuple[str, ...] = ()) -> Hashable:
    """Equal only where a question about these sides has the same answer."""
    groups = [named for side in sides for named in (side.permit.grants, side.permit.guardrails)]
    terms = tuple(tuple(_terms(rule) for _, rule in named) for named in groups)
    whens += tuple(rule.when for named in groups for _, rule in named if rule.when)
    inputs = reading(subject, whens, [side.permit.variables for side in sides])
    return terms, whens, inputs, tuple(side.is_local for side in sides)


def reading(subject: Subject, whens: Iterable[str], variables: list[Json]) -> Hashable:
    """All that the conditions can read of the subject's schema and of the variables."""
    names: set[str] | None = set()
    read: set[str] = set()
    for when in whens:
        with suppress(ConditionError):
            arguments = text_conditions().compile(when).argument_names
            names = None if names is None or arguments is None else names | arguments
            read |= {name.lstrip(".") for name in parse(when).names}
    look = encode_sorted(subject.schema) if names is None else subject.look(frozenset(names))
    return look, encode_sorted([{k: each[k] for k in read & each.keys()} for each in variables])


def _terms(rule: Rule) -> Hashable:
    return rule.mode, rule.when, rule.expires, rule.approvers, rule.remember


def circumstances(call: Call, confirms: Callable[[Call], bool], now: float | None) -> str:
    """What an example needs besides its arguments, in words."""
    needs = []
    others = [int(now or 0), *(call.now + hours * 3600 for hours in range(7, 168, 13)), 2**33]
    if not all(confirms(replace(call, now=other)) for other in others):
        needs.append(f"at {datetime.fromtimestamp(call.now, UTC):%Y-%m-%d %H:%M} UTC")
    for name in ("home", "workspace"):
        if not confirms(replace(call, host=call.host | {name: "/elsewhere"})):
            needs.append(f"with host.{name} {call.host.get(name, 'unset')}")
    if b"\\u0000" in (encoded := encode_sorted(call.args)) or str(2**64).encode() in encoded:
        needs.append("as a NUL or a huge integer fails any condition that names its argument")
    return ", ".join(needs)
