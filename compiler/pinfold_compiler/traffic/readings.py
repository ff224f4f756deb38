"""What comes of one condition for a recorded call, and whether that can be relied on.

It cannot if the condition reads a redacted or shortened argument, the host's folders, or a path
that a link on the host could lead elsewhere.
"""

import re
from collections.abc import Hashable
from typing import NamedTuple

from pinfold_runtime.core.conditions import Conditions
from pinfold_runtime.core.decision import Evaluator, Outcome, Permit, Situation
from pinfold_runtime.core.policy import Policy, Rule
from pinfold_runtime.core.values import encode_sorted
from pinfold_runtime.host.journal.records import Record

REDACTED = "a redacted or shortened value"
HOST_FILES = "the host's files"
HOST_FOLDERS = "the host's home or workspace"

_MAX_REMEMBERED = 20_000
_READS_HOST = re.compile(r"(?<![.\w])host\b")


class Reading(NamedTuple):
    outcome: Outcome
    doubt: str = ""


class _WatchedVolume:
    """Has no links, and notes that it was asked."""

    was_asked = False

    def real(self, path: str) -> str:
        self.was_asked = True
        return path

    def ignores_case(self, path: str) -> bool:
        return False


class ConditionReader:
    def __init__(self, policy: Policy) -> None:
        self._volume = _WatchedVolume()
        self.evaluator = Evaluator(policy, self._volume)
        self._conditions = Conditions()
        self._remembered: dict[Hashable, Reading] = {}

    def read(self, rule: Rule, permit: Permit, record: Record, altered: set[str]) -> Reading:
        condition, args = self._conditions.compile(rule.when or ""), record.arguments or {}
        names = condition.argument_names
        if altered and (names is None or "" in altered or not names.isdisjoint(altered)):
            return Reading("error", REDACTED)
        if names is None or condition.reads_more_than_args:
            return self._evaluate(rule, permit, record)
        # Agents repeat themselves, and a look-up costs a tenth of an evaluation.
        inputs = encode_sorted({name: args[name] for name in names if name in args})
        key = (condition, permit.target.server, inputs)
        if (reading := self._remembered.get(key)) is None:
            if len(self._remembered) >= _MAX_REMEMBERED:
                self._remembered.clear()
            reading = self._remembered[key] = self._evaluate(rule, permit, record)
        return reading

    def _evaluate(self, rule: Rule, permit: Permit, record: Record) -> Reading:
        self._volume.was_asked = False
        situation = Situation(record.time)
        outcome, _ = self.evaluator.outcome(rule, permit, record.arguments or {}, situation)
        if _READS_HOST.search(rule.when or ""):
            return Reading(outcome, HOST_FOLDERS)
        return Reading(outcome, HOST_FILES if self._volume.was_asked else "")


def altered_arguments(record: Record) -> set[str]:
    """Those that the journal changed. The empty name stands for any of them."""
    pointers = (mark.split("/") for mark in (*record.redacted, *(record.shortened or ())))
    return {
        "".join(steps[2:3]).replace("~1", "/").replace("~0", "~")
        for steps in pointers
        if steps[1:2] == ["arguments"]
    }
