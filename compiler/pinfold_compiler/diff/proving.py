"""Asking the prover about a change that only a condition makes look wider."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec.structs import replace

from pinfold_compiler.diff.changes import AccessChange, Direction, Example
from pinfold_runtime.report.reach import Reach, Survey, reads_agent

if TYPE_CHECKING:
    from pinfold_compiler.proofs import Prover

_DIRECTIONS: dict[str, Direction] = {"equivalent": "neutral", "narrower": "narrower"}
_ANY_NAME = "the condition reads `agent`, and a token can bring any name and audiences"


def has_other_conditions(old: Reach, new: Reach) -> bool:
    was, now = (
        {(c.role, c.when, c.inputs) for c in (*reach.grants, *reach.guardrails) if c.when}
        for reach in (old, new)
    )
    return old.loosest != "deny" and was != now


class Proofs:
    def __init__(self, old: Survey, new: Survey) -> None:
        self._old, self._new = old, new
        self._token_audiences = {
            audience
            for issuer in new.policy.issuers.values()
            for audiences in issuer.audiences.values()
            for audience in audiences
        }

    def judge(self, change: AccessChange) -> Iterator[AccessChange]:
        """One for each target, since each has a schema of its own."""
        name = change.callers[0]
        caller = self._new.callers[name]
        is_joint = name not in self._new.policy.agents and name not in self._new.policy.audiences
        is_open = (is_joint or name in self._token_audiences) and any(
            reads_agent(clause.when) for clause in (*change.rules_before, *change.rules_after)
        )
        for target in change.targets:
            found = self._prover.compare(caller if is_joint else name, target)
            one = replace(change, targets=(target,))
            if found.verdict == "wider" and found.before and found.after:
                example = Example(
                    target, found.example or {}, found.before, found.after, found.reason
                )
                yield replace(one, proof="proved", example=example)
            elif found.verdict not in _DIRECTIONS or is_open:
                yield replace(one, proof=f"not proved: {_ANY_NAME if is_open else found.reason}")
            else:
                proof = f"proved: {found.reason}" if found.reason else "proved"
                yield replace(one, direction=_DIRECTIONS[found.verdict], proof=proof)

    @cached_property
    def _prover(self) -> "Prover":
        from pinfold_compiler.proofs import Prover

        return Prover(self._old.policy, self._new.policy, self._new.now)
