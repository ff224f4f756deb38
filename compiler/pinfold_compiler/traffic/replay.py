"""Which recorded calls a proposed policy would decide differently."""

from collections.abc import Hashable, Iterable
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from pinfold_compiler.traffic.calls import NO_CONSENT, Names, Period, policy_calls
from pinfold_compiler.traffic.readings import HOST_FILES, REDACTED, ConditionReader
from pinfold_compiler.traffic.rerun import Rerun, Verdict
from pinfold_runtime.core.decision import Evaluator, NamedRules, Permit, Target, has_expired
from pinfold_runtime.core.policy import STRICTNESS, Policy, encode_policy
from pinfold_runtime.core.values import sha256
from pinfold_runtime.host.journal.records import Record
from pinfold_runtime.report.reach import reads_agent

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
    verdict: Verdict | None = None  # if the arguments do not matter
    rerun: Rerun | None = None  # neither: the change does not touch these calls


def replay(before: Policy | None, after: Policy, records: Iterable[Record], now: float) -> Replay:
    """Looks at the calls whose rules differ between the policies, or at all if they are equal.

    Conditions read the time of each call, but a grant that has expired by `now` is gone.
    """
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
        key = (r.caller, route.target, r.decision, verdict)
        if (group := groups.get(key)) is None:
            group = groups[key] = CallGroup(
                r.caller or "", route.target, r.decision or "", *verdict, r.call
            )
        group.calls += 1
    ordered = sorted(groups.values(), key=_importance)
    unknown = [group for group in ordered if group.proposed == "unknown"]
    return Replay(period, [group for group in ordered if group.proposed != "unknown"], unknown)


def _importance(group: CallGroup) -> tuple[bool, str, str, str]:
    target = group.target
    return not group.is_wider, group.caller, target.server, target.name


class _Side:
    def __init__(self, evaluator: Evaluator) -> None:
        self.policy, self.evaluator = evaluator.policy, evaluator
        self.names = Names(self.policy)
        self.digest = sha256(encode_policy(self.policy))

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
        self._reader = ConditionReader(after)
        self._old, self._new = _Side(Evaluator(before)), _Side(self._reader.evaluator)
        self._now = now
        self._is_a_change = self._old.digest != self._new.digest
        self._reruns: dict[Hashable, Rerun] = {}
        self._same_pins = {
            name
            for name, server in after.servers.items()
            if name in before.servers and before.servers[name].pin == server.pin
        }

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
        shown = replace(target, name="*") if target.kind == "resource" else target
        old = self._old.permit(caller, audiences, workflow, target)
        new = self._new.permit(caller, audiences, workflow, target)
        same_ground = bool(old and new) and self._has_same_ground(target)
        is_untouched = old == new and (same_ground or new is None)
        if bundle == self._new.digest or (is_untouched and self._is_a_change):
            return _Route(shown)
        if new is None or not (grants := self._in_force(new.grants)):
            return _Route(shown, _DENIED)
        if self._new.policy.servers[target.server].launch.builtin:
            return _Route(shown, Verdict("unknown", depends_on=HOST_FILES))
        # What was recorded says how a condition came out only if all else about it is known.
        has_fitted = same_ground and bundle == self._old.digest
        if old and not (has_fitted and old.variables == new.variables):
            old = None
        earlier = old if old and self._in_force(old.grants) == old.grants else None
        return _Route(shown, rerun=self._rerun(replace(new, grants=grants), earlier, has_fitted))

    def _rerun(self, permit: Permit, earlier: Permit | None, has_same_schema: bool) -> Rerun:
        """One for all the callers that the rules cannot tell apart."""
        rules = (*permit.grants, *permit.guardrails)
        earlier_rules = (*earlier.grants, *earlier.guardrails) if earlier else ()
        key = (
            permit.target,
            *(tuple(name for name, _ in named) for named in (rules, earlier_rules)),
            permit.caller if any(reads_agent(rule.when) for _, rule in rules) else None,
            has_same_schema,
        )
        if key not in self._reruns:
            if len(self._reruns) >= _MAX_CACHED:
                self._reruns.clear()
            self._reruns[key] = Rerun(self._reader, permit, earlier, has_same_schema)
        return self._reruns[key]

    def _has_same_ground(self, target: Target) -> bool:
        """Whether equal rules decide alike: the schema, and what a path means, have not changed."""
        old, new = self._old.policy, self._new.policy
        was, now = old.servers[target.server], new.servers[target.server]
        if now.launch.builtin:
            return old.folders == new.folders
        return was.launch.is_local == now.launch.is_local and (
            target.server in self._same_pins or self._old.schema(target) == self._new.schema(target)
        )

    def _in_force(self, grants: NamedRules) -> NamedRules:
        return tuple(named for named in grants if not has_expired(named[1], self._now))
