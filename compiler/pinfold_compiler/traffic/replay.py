"""Which recorded calls a proposed policy would decide differently."""

from collections.abc import Hashable, Iterable
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from pinfold_compiler.traffic.calls import NO_CONSENT, Names, Period, policy_calls
from pinfold_compiler.traffic.rerun import HOST_FILES, REDACTED, Judge, Rerun, Verdict
from pinfold_runtime.core.decision import Evaluator, NamedRules, Permit, Target, has_expired
from pinfold_runtime.core.policy import STRICTNESS, Policy, encode_policy
from pinfold_runtime.core.values import sha256
from pinfold_runtime.host.journal.records import Record

_MAX_CACHED = 1 << 16
_DENIED = Verdict("deny")
_RANKS = {NO_CONSENT: STRICTNESS["approve"], **{str(m): rank for m, rank in STRICTNESS.items()}}
_ASKING = ("confirm", "approve")


class CallGroup(Struct):
    caller: str
    target: Target
    recorded: str
    proposed: str  # a mode, or "unknown"
    rule: str
    depends_on: str
    without_links: str
    is_older_change: bool  # the base has these rules too, so the calls predate it
    example: str | None  # the id of one call
    calls: int = 0

    @property
    def is_wider(self) -> bool:
        return self.proposed in _RANKS and _RANKS[self.proposed] < _RANKS[self.recorded]


class Replay(Struct):
    period: Period
    changed: list[CallGroup]
    unknown: list[CallGroup]


class _Route(NamedTuple):
    """All that holds for every call by one caller to one target under one bundle."""

    target: Target
    is_as_at_base: bool
    verdict: Verdict | None  # if the arguments do not matter
    rerun: Rerun | None  # neither: the same rules decided it already


def replay(before: Policy | None, after: Policy, records: Iterable[Record], now: float) -> Replay:
    """Conditions read the time of each call, but a grant that has expired by `now` is gone."""
    route_for = lru_cache(_MAX_CACHED)(_Router(before, after, now).route)
    period = Period()
    groups: dict[Hashable, CallGroup] = {}
    for r in policy_calls(records, period):
        route = route_for(r.bundle, r.caller, r.audiences, r.workflow, r.method, r.server, r.name)
        verdict = route.rerun.verdict(r) if route.rerun else route.verdict
        if verdict is None:
            continue
        if r.redacted and "/name" in r.redacted:
            verdict = Verdict("unknown", depends_on=REDACTED)
        if verdict.mode == r.decision or (r.decision == NO_CONSENT and verdict.mode in _ASKING):
            continue
        key = (r.caller, route.target, r.decision, verdict, route.is_as_at_base)
        if (group := groups.get(key)) is None:
            group = groups[key] = CallGroup(
                r.caller or "", route.target, r.decision or "", *verdict, key[-1], r.call
            )
        group.calls += 1
    ordered = sorted(groups.values(), key=_importance)
    unknown = [group for group in ordered if group.proposed == "unknown"]
    return Replay(period, [group for group in ordered if group.proposed != "unknown"], unknown)


def _importance(group: CallGroup) -> tuple[bool, bool, str, str, str]:
    target = group.target
    return group.is_older_change, not group.is_wider, group.caller, target.server, target.name


class _Side:
    def __init__(self, policy: Policy, evaluator: Evaluator) -> None:
        self.policy, self.evaluator = policy, evaluator
        self.names = Names(policy)
        self.digest = sha256(encode_policy(policy))

    def permit(
        self, name: str | None, audiences: tuple[str, ...], workflow: str | None, target: Target
    ) -> Permit | None:
        """None where nothing is granted."""
        if workflow:
            job = self.policy.workflows.get(workflow)
            if job is None or job.agent != name or target.server not in job.servers:
                return None
        caller = self.names.caller(name, audiences)
        permit = caller and self.evaluator.permit(caller, target)
        return permit if permit and permit.grants else None

    def schema(self, target: Target) -> object:
        listings = self.evaluator.pin(target.server).listings(None)
        if target.kind == "tool":
            return [found.tools.get(target.name, {}).get("inputSchema") for found in listings]
        return [found.prompts.get(target.name) for found in listings]


class _Router:
    def __init__(self, before: Policy | None, after: Policy, now: float) -> None:
        before = before or Policy(version=after.version, name=after.name)
        self._judge = Judge(after)
        self._old, self._new = _Side(before, Evaluator(before)), _Side(after, self._judge.evaluator)
        self._now = now

    def route(
        self,
        bundle: str | None,
        caller: str | None,
        audiences: tuple[str, ...],
        workflow: str | None,
        method: str | None,
        server: str | None,
        name: str | None,
    ) -> _Route:
        target = self._new.names.target(method, server, name)
        old = self._old.permit(caller, audiences, workflow, target)
        new = self._new.permit(caller, audiences, workflow, target)
        same_schema = bool(old and new) and self._old.schema(target) == self._new.schema(target)
        is_same = old == new and (same_schema or new is None)
        is_from_base = bundle == self._old.digest
        shown = replace(target, name="*") if target.kind == "resource" else target
        is_files = bool(new and self._new.policy.servers[target.server].launch.builtin)
        if is_files and self._old.policy.folders != self._new.policy.folders:
            is_same = False
        if bundle == self._new.digest or (is_same and is_from_base):
            return _Route(shown, is_same, None, None)
        if new is None or not (grants := self._in_force(new.grants)):
            return _Route(shown, is_same, _DENIED, None)
        if is_files:
            return _Route(shown, is_same, Verdict("unknown", depends_on=HOST_FILES), None)
        # What was recorded says how a condition came out only if all else about it is known.
        is_telling = is_from_base and old and old.variables == new.variables
        earlier = old if is_telling and old and self._in_force(old.grants) == old.grants else None
        rerun = Rerun(
            self._judge, replace(new, grants=grants), earlier, same_schema and is_from_base
        )
        return _Route(shown, is_same, None, rerun)

    def _in_force(self, grants: NamedRules) -> NamedRules:
        return tuple(named for named in grants if not has_expired(named[1], self._now))
