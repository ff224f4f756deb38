"""Whether one reach may be looser than another, judged without reading any condition."""

from pinfold_runtime.core.policy import STRICTNESS, Rule
from pinfold_runtime.report.reach import Clause, Reach


def may_widen(old: Reach, new: Reach) -> bool:
    """False only if no call, now or later, gets a looser decision under `new`.

    A decision is the stricter of its grant and its guardrails, so it is enough that `new` is never
    looser than the old grants, nor than any old guardrail.
    """
    if new.loosest == "deny":
        return False
    return not (
        all(_was_granted(grant, old, new) for grant in new.grants)
        and all(_is_kept(guardrail, new) for guardrail in old.guardrails)
    )


def _was_granted(grant: Clause, old: Reach, new: Reach) -> bool:
    limits = [grant, *(rail for rail in new.guardrails if _applies_wherever(rail, grant))]
    if any(limit.mode == "deny" for limit in limits):
        return True
    ahead = {other.nameless for other in new.grants[: new.grants.index(grant)]}
    for earlier in old.grants:
        if any(asks_no_more(earlier, limit) for limit in limits):
            if _applies_wherever(earlier, grant):
                return True
        elif earlier.nameless not in ahead:
            return False  # it used to decide first, and asked for more
    return False


def _is_kept(guardrail: Clause, new: Reach) -> bool:
    return all(asks_no_more(guardrail, grant) for grant in new.grants) or any(
        _applies_wherever(other, guardrail) and asks_no_more(guardrail, other)
        for other in new.guardrails
    )


def _applies_wherever(clause: Clause, other: Clause) -> bool:
    if clause.expires is not None and (other.expires is None or other.expires > clause.expires):
        return False
    same_condition = (clause.when, clause.inputs) == (other.when, other.inputs)
    return (clause.when is None or same_condition) and clause.scope in ("", other.scope)


def asks_no_more(clause: Clause | Rule, other: Clause | Rule) -> bool:
    if other.mode == "deny" or clause.mode == "allow":
        return True
    if STRICTNESS[clause.mode] > STRICTNESS[other.mode] or clause.remember < other.remember:
        return False
    return not clause.approvers or set() < set(other.approvers) <= set(clause.approvers)
