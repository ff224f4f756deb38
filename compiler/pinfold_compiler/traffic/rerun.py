"""One recorded call, decided again, although the journal does not hold all that was known then.

Where a condition's value is in doubt, the evaluator decides once for each value that it could
have had. If all agree, the decision is known after all.
"""

from collections.abc import Iterator, Mapping
from itertools import product
from typing import NamedTuple

from msgspec.structs import replace

from pinfold_compiler.traffic.calls import NO_CONSENT, cause_of
from pinfold_compiler.traffic.readings import (
    HOST_FILES,
    REDACTED,
    ConditionReader,
    Reading,
    altered_arguments,
)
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
from pinfold_runtime.core.policy import Rule
from pinfold_runtime.host.journal.records import Record

_MAX_UNKNOWNS = 8
_OPEN_GRANT: NamedRules = (("", Rule(mode="allow")),)
_BEFORE_CONDITIONS = ("arguments", "not-granted")  # causes of a denial
_PLAIN_KEYWORDS = {"type", "description", "title", "default"}
_TIMELESS = Situation()


class Verdict(NamedTuple):
    mode: str  # or "unknown"
    rule: str = ""
    depends_on: str = ""
    without_links: str = ""  # the mode on a host where no link is in the way


class Rerun:
    """Calls with one permit. `earlier` is the permit that they were decided under, if known."""

    def __init__(
        self, reader: ConditionReader, permit: Permit, earlier: Permit | None, has_same_schema: bool
    ) -> None:
        self._reader, self._permit, self._earlier = reader, permit, earlier
        self._has_same_schema = has_same_schema
        self._listing = _listing_with(reader.evaluator, permit.target)
        self._schema_only = replace(permit, grants=_OPEN_GRANT, guardrails=())
        rules = (*permit.grants, *permit.guardrails)
        self._conditions = {r.when: Rule(mode="allow", when=r.when) for _, r in rules if r.when}
        self._implied: dict[tuple[str | None, str | None], Verdict | None] = {}
        self._verdicts: dict[tuple[object, ...], Verdict] = {}

    def verdict(self, record: Record) -> Verdict:
        altered = altered_arguments(record) if record.redacted or record.shortened else set()
        if self._has_same_schema and cause_of(record) not in _BEFORE_CONDITIONS:
            if implied := self._implied_by(record):
                return implied
        elif misfit := self._check_schema(record, altered):
            return misfit
        read, permit = self._reader.read, self._permit
        readings = [read(rule, permit, record, altered) for rule in self._conditions.values()]
        key = (record.decision, record.rule, *readings)
        if (verdict := self._verdicts.get(key)) is None:
            verdict = self._verdicts[key] = self._conclude(readings, record)
        return verdict

    def _implied_by(self, record: Record) -> Verdict | None:
        """What follows from the recorded decision alone, as it does when only a mode changed."""
        recorded = (record.decision, record.rule)
        if recorded not in self._implied:
            possible = self._explaining({}, record)
            self._implied[recorded] = _verdict(possible) if _agree(possible) else None
        return self._implied[recorded]

    def _check_schema(self, record: Record, altered: set[str]) -> Verdict | None:
        """None if the arguments fit."""
        decide, args = self._reader.evaluator.decide, record.arguments or {}
        fits = decide(self._schema_only, args, _TIMELESS, self._listing).mode != "deny"
        if not altered:
            return None if fits else Verdict("deny", "the input schema")
        if fits and all(map(self._takes_any_text, altered)):
            return None
        return Verdict("unknown", depends_on=REDACTED)

    def _takes_any_text(self, argument: str) -> bool:
        if not argument or self._listing is None:
            return False
        tool = self._listing.tools.get(self._permit.target.name, {})
        schema = tool.get("inputSchema", {}).get("properties", {}).get(argument, {})
        return isinstance(schema, dict) and schema.keys() <= _PLAIN_KEYWORDS

    def _conclude(self, readings: list[Reading], record: Record) -> Verdict:
        by_condition = dict(zip(self._conditions, readings, strict=True))
        known = {when: outcome for when, (outcome, doubt) in by_condition.items() if not doubt}
        possible = [self._decide(self._permit, case) for case in _cases(known, [self._permit])]
        if not _agree(possible):
            possible = self._explaining(known, record)
        if _agree(possible):
            return _verdict(possible)
        doubts = sorted({doubt for _, doubt in readings if doubt})
        if doubts != [HOST_FILES]:
            return Verdict("unknown", depends_on=" and ".join(doubts))
        guess = self._decide(self._permit, {w: r.outcome for w, r in by_condition.items()})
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
        unchecked = replace(permit.target, kind="resource")  # which has no schema to fit
        certain = replace(permit, target=unchecked, grants=grants, guardrails=guardrails)
        return self._reader.evaluator.decide(certain, {}, _TIMELESS)


def _verdict(agreeing: list[Decision]) -> Verdict:
    rules = {decision.rule for decision in agreeing}
    return Verdict(agreeing[0].mode, " or ".join(sorted(filter(None, rules))))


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


def _listing_with(evaluator: Evaluator, target: Target) -> Listing | None:
    for listing in evaluator.pin(target.server).listings(None):
        if target.name in (listing.tools if target.kind == "tool" else listing.prompts):
            return listing
    return None
