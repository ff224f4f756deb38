"""Whether a change lets any call through more easily, for one caller and one tool."""

from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Literal

from msgspec import Struct
from msgspec.structs import replace

from pinfold_compiler.proofs.calls import NO_LINKS, Call
from pinfold_compiler.proofs.samples import completed
from pinfold_compiler.proofs.sides import Side, circumstances, likeness
from pinfold_runtime.core.callers import Caller, caller_named
from pinfold_runtime.core.decision import Evaluator, Permit, Target
from pinfold_runtime.core.policy import STRICTNESS, Mode, Policy
from pinfold_runtime.core.values import Json, encode_sorted

if TYPE_CHECKING:
    from pinfold_compiler.conditions.subjects import Subject
    from pinfold_compiler.proofs.logic import Term
    from pinfold_compiler.proofs.question import Question


class Comparison(Struct, frozen=True):
    """`reason` says why nothing was proved, what a proof assumes, or what an example needs."""

    verdict: Literal["equivalent", "narrower", "wider", "unproved"]
    before: Mode | None = None  # the example's two decisions
    after: Mode | None = None
    example: Json | None = None
    reason: str = ""


class Prover:
    """Compares every moment from `now` on. None ignores `expires`."""

    def __init__(self, before: Policy, after: Policy, now: float | None = None) -> None:
        self._evaluators = Evaluator(before), Evaluator(after)
        self._now = now
        self._known: dict[Hashable, Comparison | Call] = {}

    def compare(self, caller: str | Caller, target: Target) -> Comparison:
        old, new = (Side(e, _caller(e.policy, caller), target, self._now) for e in self._evaluators)
        if obstacle := old.obstacle or new.obstacle:
            return Comparison("unproved", reason=obstacle)
        if not new.permit.grants:
            return Comparison("narrower" if old.permit.grants else "equivalent")
        results = [self._compare(old, new, subject) for subject in new.subjects]
        order = ("wider", "unproved", "narrower", "equivalent")
        result = min(results, key=lambda found: (order.index(found.verdict), not found.reason))
        was, now = ({encode_sorted(it.schema) for it in side.subjects} for side in (old, new))
        is_same_ground = old.is_local == new.is_local and now <= was
        if old.permit.grants and not is_same_ground and result.verdict != "wider":
            return Comparison("unproved", reason="the tool's schema or its server changed too")
        return result

    def _compare(self, old: Side, new: Side, subject: "Subject") -> Comparison:
        def modes(call: Call) -> tuple[Mode, Mode]:
            return old.decide(call, subject).mode, new.decide(call, subject).mode

        def widens(call: Call) -> bool:
            before, after = modes(call)
            return STRICTNESS[after] < STRICTNESS[before]

        key = likeness(subject, old, new)
        found = self._known.get(key)
        if isinstance(found, Call):  # from a like tool, which may require other arguments
            shared = {k: v for k, v in found.args.items() if subject.arguments.may_have(k)}
            found = replace(found, args=completed(shared, subject.arguments))
            found = found if widens(found) else None
        if found is None:
            self._known[key] = found = self._search(old, new, subject, widens)
        if isinstance(found, Comparison):
            return found
        shown = modes(found)
        needs = circumstances(found, lambda call: modes(call) == shown, self._now)
        return Comparison("wider", *shown, dict(sorted(found.args.items())), needs)

    def _search(
        self, old: Side, new: Side, subject: "Subject", widens: Callable[[Call], bool]
    ) -> Comparison | Call:
        from pinfold_compiler.proofs.question import Question

        question = Question(subject.schema, new.is_local, self._now)
        logic, before, after = question.logic, *map(question.at_most, (old.permit, new.permit))
        wider, narrower = (
            logic.any(*(logic.all(a, logic.negate(b)) for a, b in zip(*pair, strict=True)))
            for pair in ((after, before), (before, after))
        )
        other_terms = logic.all(after[-1], _terms_differ(question, old.permit, new.permit))
        gain = question.find(wider, widens)
        if not gain.is_none:
            return gain.call or Comparison("unproved", reason=gain.why)
        if not (terms := question.rules_out(other_terms)).is_none:
            return Comparison("unproved", reason="`approvers` or `remember` bear on other calls")
        loss = question.rules_out(narrower)
        reason = NO_LINKS if any(proof.needs_no_links for proof in (gain, terms, loss)) else ""
        return Comparison("equivalent" if loss.is_none else "narrower", reason=reason)


def _terms_differ(question: "Question", old: Permit, new: Permit) -> "Term":
    """When a call that still passes meets other `approvers` or another `remember` than it did."""
    logic = question.logic
    rules = [
        (side, is_grant, rule)
        for side, permit in enumerate((old, new))
        for is_grant, named in ((True, permit.grants), (False, permit.guardrails))
        for _, rule in named
    ]
    if not any(rule.approvers or rule.remember for _, _, rule in rules):
        return logic.no
    counted: dict[Hashable, tuple[list[Term], list[Term]]] = {}
    taken = [logic.no, logic.no]  # of the grants, only the first that matches counts
    for side, is_grant, rule in rules:
        counts = matches = question.matches(rule, (old, new)[side], is_grant)
        if is_grant:
            counts = logic.all(matches, logic.negate(taken[side]))
            taken[side] = logic.any(taken[side], matches)
        if rule.mode != "allow":
            terms = (is_grant, rule.mode, rule.approvers, rule.remember)
            counted.setdefault(terms, ([], []))[side].append(counts)
    return logic.any(*(logic.any(*was) != logic.any(*now) for was, now in counted.values()))


def _caller(policy: Policy, caller: str | Caller) -> Caller | None:
    if isinstance(caller, Caller):
        return caller
    is_known = caller in policy.agents or caller in policy.audiences
    return caller_named(policy, caller) if is_known else None
