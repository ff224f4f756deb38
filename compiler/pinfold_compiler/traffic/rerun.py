"""One recorded call, decided again, although the journal does not hold all that was known then.

A condition's value is unknown if it reads a redacted or shortened argument, the host's folders,
or a path that a link on the host could lead elsewhere. The evaluator then decides once for each
value that such conditions could have had. If all agree, the decision is known after all.
"""

import re
from collections.abc import Iterator, Mapping
from itertools import product
from typing import NamedTuple

from msgspec.structs import replace

from pinfold_compiler.traffic.calls import NO_CONSENT, cause_of
from pinfold_runtime.core.conditions import Conditions
from pinfold_runtime.core.decision import (
    Decision,
    Evaluator,
    NamedRules,
    Outcome,
    Permit,
    Situation,
    Target,
)
from pinfold_runtime.core.pin import Listing
from pinfold_runtime.core.policy import Policy, Rule
from pinfold_runtime.core.values import Json
from pinfold_runtime.host.journal.records import Record

REDACTED = "a redacted or shortened value"
HOST_FILES = "the host's files"

_MAX_UNKNOWNS = 8
_OPEN_GRANT: NamedRules = (("", Rule(mode="allow")),)
_READS_HOST = re.compile(r"(?<![.\w])host\b")
_BEFORE_CONDITIONS = ("arguments", "not-granted")  # causes of a denial
_PLAIN_KEYWORDS = {"type", "description", "title", "default"}

# For each condition: what came of it, and why that may be wrong.
Readings = tuple[tuple[Outcome, str], ...]


class Verdict(NamedTuple):
    mode: str  # or "unknown"
    rule: str = ""
    depends_on: str = ""
    without_links: str = ""  # the mode on a host where no link is in the way


class _WatchedVolume:
    """Has no links, and notes that it was asked."""

    was_asked = False

    def real(self, path: str) -> str:
        self.was_asked = True
        return path

    def ignores_case(self, path: str) -> bool:
        return False


class Judge:
    """Decides again under one policy."""

    def __init__(self, policy: Policy) -> None:
        self.volume = _WatchedVolume()
        self.evaluator = Evaluator(policy, self.volume)
        self.conditions = Conditions()


class Rerun:
    """Calls with one permit. `earlier` is the permit that they were decided under, if known."""

    def __init__(
        self, judge: Judge, permit: Permit, earlier: Permit | None, has_same_schema: bool
    ) -> None:
        self._judge, self._permit, self._earlier = judge, permit, earlier
        self._has_same_schema = has_same_schema
        self._listing = _listing_with(judge.evaluator, permit.target)
        rules = [rule for _, rule in (*permit.grants, *permit.guardrails)]
        self._conditions = list(dict.fromkeys(r.when for r in rules if r.when is not None))
        self._reading_host = {when for when in self._conditions if _READS_HOST.search(when)}
        # As guardrails under an open grant, the evaluator tries and traces every condition.
        probes = tuple((when, Rule(mode="confirm", when=when)) for when in self._conditions)
        self._probe = replace(permit, grants=_OPEN_GRANT, guardrails=probes)
        self._verdicts: dict[tuple[Readings, str | None, str | None], Verdict] = {}

    def verdict(self, record: Record) -> Verdict:
        args = record.arguments or {}
        altered = _altered(record) if record.redacted or record.shortened else None
        is_misfit, readings = self._read(args, record.time, altered)
        if altered and not self._surely_fits(record, altered, is_misfit):
            return Verdict("unknown", depends_on=REDACTED)
        if is_misfit and not altered:
            return Verdict("deny", "(input schema)")
        key = (readings, record.decision, record.rule)
        if (verdict := self._verdicts.get(key)) is None:
            verdict = self._verdicts[key] = self._conclude(readings, record)
        return verdict

    def _read(self, args: Json, time: float, altered: set[str] | None) -> tuple[bool, Readings]:
        volume, readings = self._judge.volume, []

        def note(when: str, rule: Rule, outcome: Outcome, error: str) -> None:
            if not when:
                return
            doubt = HOST_FILES if volume.was_asked or when in self._reading_host else ""
            volume.was_asked = False
            if altered:
                names = self._judge.conditions.compile(when).argument_names
                if names is None or "" in altered or not names.isdisjoint(altered):
                    doubt = REDACTED
            readings.append((outcome, doubt))

        decide, situation = self._judge.evaluator.decide, Situation(time)
        is_misfit = decide(self._probe, args, situation, self._listing, note).mode == "deny"
        if is_misfit and altered:  # what stands in for a value need not fit where the value did
            decide(_unchecked(self._probe), args, situation, None, note)
        return is_misfit, tuple(readings)

    def _surely_fits(self, record: Record, altered: set[str], is_misfit: bool) -> bool:
        if self._has_same_schema and cause_of(record) not in _BEFORE_CONDITIONS:
            return True
        if is_misfit or "" in altered or self._listing is None:
            return False
        tool = self._listing.tools.get(self._permit.target.name, {})
        declared = tool.get("inputSchema", {}).get("properties", {})
        schemas = [declared.get(name, {}) for name in altered]
        return all(isinstance(s, dict) and s.keys() <= _PLAIN_KEYWORDS for s in schemas)

    def _conclude(self, readings: Readings, record: Record) -> Verdict:
        by_condition = dict(zip(self._conditions, readings, strict=True))
        known = {when: outcome for when, (outcome, doubt) in by_condition.items() if not doubt}
        doubts = {doubt for _, doubt in readings if doubt}
        possible = [self._decide(self._permit, case) for case in _cases(known, [self._permit])]
        if not _agree(possible):
            possible = self._explaining(known, record)
        if _agree(possible):
            return Verdict(possible[0].mode, possible[0].rule)
        if REDACTED in doubts or self._reading_host:
            return Verdict("unknown", depends_on=REDACTED if REDACTED in doubts else HOST_FILES)
        as_read = {when: outcome for when, (outcome, _) in by_condition.items()}
        guess = self._decide(self._permit, as_read)
        return Verdict("unknown", guess.rule, HOST_FILES, guess.mode)

    def _explaining(self, known: dict[str, Outcome], record: Record) -> list[Decision]:
        """The decisions under those values of unknown conditions that explain what was recorded."""
        earlier = self._earlier
        is_telling = cause_of(record) not in _BEFORE_CONDITIONS and record.decision != NO_CONSENT
        if earlier is None or not is_telling:
            return []
        return [
            self._decide(self._permit, case)
            for case in _cases(known, [self._permit, earlier])
            if (then := self._decide(earlier, case)).mode == record.decision
            and (then.mode == "deny" or then.rule == record.rule)
        ]

    def _decide(self, permit: Permit, outcomes: Mapping[str, Outcome]) -> Decision:
        def settled(rules: NamedRules, matching: tuple[Outcome, ...]) -> NamedRules:
            return tuple(
                (name, replace(rule, when=None))
                for name, rule in rules
                if rule.when is None or outcomes[rule.when] in matching
            )

        grants = settled(permit.grants, ("matched",))
        guardrails = settled(permit.guardrails, ("matched", "error"))
        certain = replace(_unchecked(permit), grants=grants, guardrails=guardrails)
        return self._judge.evaluator.decide(certain, {}, Situation())


def _agree(decisions: list[Decision]) -> bool:
    return len({decision.mode for decision in decisions}) == 1


def _cases(known: dict[str, Outcome], permits: list[Permit]) -> Iterator[dict[str, Outcome]]:
    """None at all if there would be too many."""
    in_grants = {rule.when for permit in permits for _, rule in permit.grants}
    in_guardrails = {rule.when for permit in permits for _, rule in permit.guardrails}
    unknown = sorted(when for when in in_grants | in_guardrails if when and when not in known)
    if len(unknown) > _MAX_UNKNOWNS:
        return
    values: list[list[Outcome]] = [
        ["matched", "false", "error"] if when in in_grants & in_guardrails else ["matched", "false"]
        for when in unknown
    ]
    for chosen in product(*values):
        yield known | dict(zip(unknown, chosen, strict=True))


def _unchecked(permit: Permit) -> Permit:
    """The evaluator checks no schema for a resource."""
    return replace(permit, target=replace(permit.target, kind="resource"))


def _listing_with(evaluator: Evaluator, target: Target) -> Listing | None:
    for listing in evaluator.pin(target.server).listings(None):
        if target.name in (listing.tools if target.kind == "tool" else listing.prompts):
            return listing
    return None


def _altered(record: Record) -> set[str]:
    """The arguments that the journal changed. The empty name stands for any of them."""
    pointers = (mark.split("/") for mark in (*record.redacted, *(record.shortened or ())))
    return {
        "".join(steps[2:3]).replace("~1", "/").replace("~0", "~")
        for steps in pointers
        if steps[1:2] == ["arguments"]
    }
