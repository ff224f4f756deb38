"""What a caller can do with a target before any arguments are known."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Literal, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from pinfold_runtime.core.callers import Caller, caller_named
from pinfold_runtime.core.decision import Evaluator, NamedRules, Permit, Target, has_expired
from pinfold_runtime.core.folders import grant_name
from pinfold_runtime.core.policy import STRICTNESS, Mode, Policy, Rule
from pinfold_runtime.core.urls import uri_matches

Role = Literal["grant", "guardrail"]
T = TypeVar("T")

_READS_AGENT = re.compile(r"\bagent\b")
_READS_TOOL = re.compile(r"\btool\b")


class Clause(Struct, frozen=True, omit_defaults=True):
    """One rule, as it bears on one caller and target."""

    role: Role
    name: str
    mode: Mode
    when: str | None = None
    scope: str = ""  # set if it covers only some paths, or part of a resource glob
    expires: int | None = None
    approvers: tuple[str, ...] = ()
    remember: float = 0
    inputs: tuple[str, ...] = ()  # what its condition can read of the caller and the tool

    @property
    def is_certain(self) -> bool:
        return self.when is None and not self.scope

    @property
    def nameless(self) -> "Clause":
        return replace(self, name="")

    @property
    def terms(self) -> str:
        parts = [self.mode, self.scope]
        if self.approvers:
            parts.append(f"by {' or '.join(self.approvers)}")
        if self.remember:
            parts.append(f"remembered for {self.remember:g}s")
        if self.expires is not None:
            parts.append(f"until {datetime.fromtimestamp(self.expires, UTC):%Y-%m-%d %H:%M} UTC")
        if self.when is not None:
            parts.append("when " + re.sub(r"\n\s*", " ", self.when))
        return " ".join(filter(None, parts))


class Reach(Struct, frozen=True):
    """The grants in force, loosest first, and the guardrails over them, strictest first."""

    grants: tuple[Clause, ...] = ()
    guardrails: tuple[Clause, ...] = ()

    @property
    def loosest(self) -> Mode:
        """The best that any call can get."""
        granted = self.grants[0].mode if self.grants else "deny"
        return _strictest([granted, *(g.mode for g in self.guardrails if g.is_certain)])

    @property
    def strictest(self) -> Mode:
        """The worst that a call with valid arguments can get."""
        granted: Mode = next((g.mode for g in self.grants if g.is_certain), "deny")
        return _strictest([granted, *(g.mode for g in self.guardrails)])

    @property
    def is_conditional(self) -> bool:
        return self.loosest != self.strictest

    @property
    def label(self) -> str:
        return f"{self.loosest} (conditional)" if self.is_conditional else self.loosest


def all_callers(policy: Policy) -> list[Caller]:
    """Audiences, then agents."""
    names = [*sorted(policy.audiences), *sorted(policy.agents)]
    return [caller_named(policy, name) for name in names]


def target_label(target: Target) -> str:
    kind = "" if target.kind == "tool" else f" ({target.kind})"
    return f"{target.server}/{target.name}{kind}"


def rule_targets(rule: Rule, server: str) -> Iterator[Target]:
    """What the rule selects on the server. A resource glob stands for all that it matches."""
    yield from (Target(server, name) for name in rule.tools.get(server, ()))
    yield from (Target(server, name, "prompt") for name in rule.prompts.get(server, ()))
    yield from (Target(server, glob, "resource") for glob in rule.resources.get(server, ()))


def rule_servers(rule: Rule) -> set[str]:
    return {*rule.tools, *rule.prompts, *rule.resources}


class Survey:
    """The access of many callers under one policy. `now` None ignores `expires`."""

    def __init__(self, policy: Policy, callers: Iterable[Caller], now: float | None) -> None:
        self.policy = policy
        self.evaluator = Evaluator(policy)
        self.callers = {caller.name: caller for caller in callers}
        self.now = now
        self._members: defaultdict[str, list[str]] = defaultdict(list)
        for caller in self.callers.values():
            for name in {caller.name, *caller.audiences}:
                self._members[name].append(caller.name)
        self._rules: defaultdict[tuple[Role, str], list[tuple[str, Rule]]] = defaultdict(list)
        by_role: dict[Role, dict[str, Rule]] = {
            "grant": policy.grants,
            "guardrail": policy.guardrails,
        }
        for role, rules in by_role.items():
            for name, rule in rules.items():
                for server in rule_servers(rule):
                    self._rules[role, server].append((name, rule))

    def rules(self, role: Role, server: str) -> list[tuple[str, Rule]]:
        return self._rules.get((role, server), [])

    def members(self, rule: Rule) -> set[str]:
        if rule.to is None:
            return set(self.callers)
        return {member for name in rule.to for member in self._members.get(name, ())}

    def permit(self, caller: str, target: Target) -> Permit | None:
        if caller not in self.callers:
            return None
        return self.evaluator.permit(self.callers[caller], target)

    def reach(self, caller: str, target: Target) -> Reach:
        permit = self.permit(caller, target)
        if permit is None:
            return Reach()
        grants = []
        for name, rule in permit.grants:
            if not has_expired(rule, self.now):
                grants.append(_clause("grant", name, rule, permit))
                if grants[-1].is_certain and rule.expires is None:
                    break  # no later grant can ever decide
        if not grants:
            return Reach()
        guardrails = permit.guardrails if target.kind != "resource" else self._touching(permit)
        return Reach(tuple(grants), tuple(_clause("guardrail", *g, permit) for g in guardrails))

    def _touching(self, permit: Permit) -> NamedRules:
        """The guardrails on any part of a resource glob."""
        target = permit.target
        return tuple(
            (name, rule)
            for name, rule in self.rules("guardrail", target.server)
            if permit.caller.is_among(rule.to)
            and overlapping(target.name, rule.resources.get(target.server, ()))
            and not any(uri_matches(target.name, glob) for glob in rule.except_resources)
        )


def blocks(surveys: Sequence[Survey], server: str) -> Iterator[tuple[list[str], list[Target]]]:
    """Granted callers and targets that no survey can tell apart, so that one stands for all."""
    callers: defaultdict[str, list[Hashable]] = defaultdict(list)
    targets: defaultdict[Target, list[Hashable]] = defaultdict(list)
    roles: tuple[Role, ...] = ("grant", "guardrail")
    for role in roles:
        for side, survey in enumerate(surveys):
            for name, rule in survey.rules(role, server):
                mark = (side, name, role)
                members, selected = survey.members(rule), set(rule_targets(rule, server))
                if role == "guardrail":
                    members, selected = members & callers.keys(), selected & targets.keys()
                by_agent = reads_agent(rule.when)
                by_tool = bool(_READS_TOOL.search(rule.when or ""))
                for member in members:
                    callers[member].append((mark, member) if by_agent else mark)
                for target in selected:
                    is_unique = by_tool or target.kind == "resource"
                    targets[target].append((mark, target) if is_unique else mark)
    target_groups = _alike(targets)
    for caller_group in _alike(callers):
        for target_group in target_groups:
            yield caller_group, target_group


def reads_agent(when: str | None) -> bool:
    return bool(_READS_AGENT.search(when or ""))


def _alike(marks: dict[T, list[Hashable]]) -> list[list[T]]:
    groups: defaultdict[Hashable, list[T]] = defaultdict(list)
    for item, its_marks in marks.items():
        groups[tuple(its_marks)].append(item)
    return list(groups.values())


def _clause(role: Role, name: str, rule: Rule, permit: Permit) -> Clause:
    when = rule.when and rule.when.strip()
    inputs = []
    if reads_agent(when):
        inputs += [permit.caller.name, *permit.caller.audiences]
    if _READS_TOOL.search(when or ""):
        inputs.append(permit.variables["tool"]["class"])
    scope = _scope(rule, permit.target) if permit.target.kind == "resource" else ""
    if name.startswith(grant_name("")):
        scope = f"on the paths of {name}"
    approvers = tuple(sorted(rule.approvers))
    return Clause(
        role, name, rule.mode, when, scope, rule.expires, approvers, rule.remember, tuple(inputs)
    )


def _scope(rule: Rule, target: Target) -> str:
    globs = overlapping(target.name, rule.resources[target.server])
    parts = []
    # A `*` in the target can only be matched by a `*`, so this tests that one glob holds another.
    if not any(uri_matches(target.name, glob) for glob in globs):
        parts.append(f"for {', '.join(globs)}")
    if excepted := overlapping(target.name, rule.except_resources):
        parts.append(f"except {', '.join(excepted)}")
    return " ".join(parts)


def overlapping(glob: str, others: Iterable[str]) -> list[str]:
    """Errs towards overlap: only different beginnings rule it out."""

    def start(text: str) -> str:
        return re.split(r"[*%]|[^!-~]", text, maxsplit=1)[0]  # escapes have several spellings

    ours = start(glob)
    return sorted(o for o in others if start(o).startswith(ours) or ours.startswith(start(o)))


def _strictest(modes: list[Mode]) -> Mode:
    return max(modes, key=STRICTNESS.__getitem__)
