"""The decision. `test`, `explain`, `diff` and the gate all come here."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, Literal

from msgspec import Struct

from pinfold_runtime.core.arguments import ArgumentCheck, prompt_schema
from pinfold_runtime.core.callers import Caller
from pinfold_runtime.core.conditions import ConditionError, Conditions
from pinfold_runtime.core.folders import Rights, grant_name
from pinfold_runtime.core.paths import Volume
from pinfold_runtime.core.pin import Listing, Pin
from pinfold_runtime.core.policy import STRICTNESS, Mode, Policy, Rule, ToolClass
from pinfold_runtime.core.urls import uri_matches
from pinfold_runtime.core.values import Json

Kind = Literal["tool", "prompt", "resource"]
NamedRules = tuple[tuple[str, Rule], ...]
Outcome = Literal["matched", "expired", "false", "error"]
# Told of each rule that selects the call: its name, the rule, what came of it, and an error's text.
Trace = Callable[[str, Rule, Outcome, str], None]


class Target(Struct, frozen=True, cache_hash=True):
    server: str
    name: str  # for a resource, its normalised URI
    kind: Kind = "tool"


class Situation(Struct, frozen=True):
    now: float | None = None  # None: no grant has expired, and a condition cannot read the time
    host: Mapping[str, str] = {}


class Decision(Struct, frozen=True):
    mode: Mode
    cause: Literal["grant", "guardrail", "arguments", "unmatched", "not-granted"]
    rule: str = ""
    detail: str = ""
    # The deciding grant and every matching guardrail: their `approvers` and `remember` all count.
    matched: NamedRules = ()


NOT_GRANTED = Decision("deny", "not-granted")


class Permit(Struct, frozen=True):
    """The rules that select one caller and target: loosest grant and strictest guardrail first."""

    caller: Caller
    target: Target
    grants: NamedRules
    guardrails: NamedRules
    tool_class: ToolClass = "read"

    @property
    def variables(self) -> dict[str, Any]:
        caller, target = self.caller, self.target
        return {
            "agent": {"name": caller.name, "audiences": list(caller.audiences)},
            "tool": {"server": target.server, "name": target.name, "class": self.tool_class},
        }

    def is_listed(self, now: float | None) -> bool:
        granted = any(not has_expired(rule, now) for _, rule in self.grants)
        return granted and not any(r.mode == "deny" and r.when is None for _, r in self.guardrails)


def has_expired(rule: Rule, now: float | None) -> bool:
    return rule.expires is not None and now is not None and now >= rule.expires


def selects(rule: Rule, target: Target) -> bool:
    if target.kind == "tool":
        return target.name in rule.tools.get(target.server, ())
    if target.kind == "prompt":
        return target.name in rule.prompts.get(target.server, ())
    globs = rule.resources.get(target.server, ())
    return any(uri_matches(target.name, glob) for glob in globs) and not any(
        uri_matches(target.name, glob) for glob in rule.except_resources
    )


class Evaluator:
    """Decides under one policy. `volume` is the file system that local servers see, if any."""

    def __init__(self, policy: Policy, volume: Volume | None = None) -> None:
        self.policy = policy
        self._volume = volume
        self._grants = _RuleIndex(policy.grants, order=1)
        self._guardrails = _RuleIndex(policy.guardrails, order=-1)
        self._pins: dict[str, Pin] = {}
        self._checks: dict[tuple[Target, int], tuple[Listing, ArgumentCheck]] = {}

    def pin(self, server: str) -> Pin:
        if server not in self._pins:
            self._pins[server] = self.policy.servers[server].read_pin()
        return self._pins[server]

    def grants_on(self, caller: Caller, server: str) -> NamedRules:
        """The caller's grants that select anything on the server."""
        if server not in self.policy.servers or not self.policy.servers[server].enabled:
            return ()
        return tuple(n for n in self._grants.by_server.get(server, ()) if caller.is_among(n[1].to))

    def permit(self, caller: Caller, target: Target) -> Permit:
        """Everything that does not depend on the call. Keep it to decide many calls quickly."""
        server = self.policy.servers.get(target.server)
        grants = self._grants.selecting(caller, target) if server and server.enabled else ()
        guardrails = self._guardrails.selecting(caller, target)
        classes = server.classes if server and target.kind == "tool" else {}
        return Permit(caller, target, grants, guardrails, classes.get(target.name, "read"))

    def decide(
        self,
        permit: Permit,
        args: Json,
        situation: Situation,
        listing: Listing | None = None,
        trace: Trace | None = None,
    ) -> Decision:
        """`listing` is the pinned snapshot that the live server matches; by default the newest."""
        if not permit.grants:
            return NOT_GRANTED
        # 1. The arguments must fit the pinned schema.
        if permit.target.kind != "resource":
            check = self._argument_check(permit.target, listing)
            if check is None:
                return NOT_GRANTED
            if problem := check.problem(args):
                return Decision("deny", "arguments", detail=problem)
        # 2. Take the loosest matching grant. One that cannot be evaluated does not match.
        grant = None
        misses = []
        grants = permit.grants
        if self.policy.servers[permit.target.server].launch.builtin:
            try:
                grants = self._folder_grants(permit, args, situation)
            except ValueError as fault:
                return Decision("deny", "unmatched", grants[0][0], str(fault))
        for name, rule in grants:
            outcome, error = self.outcome(rule, permit, args, situation)
            if trace:
                trace(name, rule, outcome, error)
            if outcome != "matched":
                misses.append((name, _describe_miss(name, rule, outcome, error)))
            elif grant is None:
                grant = (name, rule)
                if not trace:
                    break
        if grant is None:
            return Decision("deny", "unmatched", misses[0][0], "; ".join(m for _, m in misses[:5]))
        # 3. Take the strictest matching guardrail. One that cannot be evaluated does match.
        matched = [grant]
        mode, rule_name, detail = grant[1].mode, grant[0], grant[1].reason
        cause: Literal["grant", "guardrail"] = "grant"
        for name, rule in permit.guardrails:
            outcome, error = self.outcome(rule, permit, args, situation)
            if trace:
                trace(name, rule, outcome, error)
            if outcome == "false":
                continue
            matched.append((name, rule))
            if STRICTNESS[rule.mode] > STRICTNESS[mode]:
                mode, cause, rule_name = rule.mode, "guardrail", name
                detail = f"its condition could not be evaluated: {error}" if error else rule.reason
        return Decision(mode, cause, rule_name, detail, tuple(matched))

    def outcome(
        self, rule: Rule, permit: Permit, args: Json, situation: Situation
    ) -> tuple[Outcome, str]:
        if has_expired(rule, situation.now):
            return "expired", ""
        if rule.when is None:
            return "matched", ""
        is_local = self.policy.servers[permit.target.server].launch.is_local
        try:
            condition = (self._local if is_local else self._remote).compile(rule.when)
            variables: dict[str, Any] = {}
            if condition.reads_more_than_args:
                variables = {**permit.variables, "host": situation.host}
                if condition.reads_now and situation.now is not None:
                    variables["now"] = int(situation.now)
            return "matched" if condition.holds(args, variables) else "false", ""
        except ConditionError as error:
            return "error", str(error)[:300] or "unknown error"

    def _folder_grants(self, permit: Permit, args: Json, situation: Situation) -> NamedRules:
        """On `files`, only the `folders` entry that gives the call its rights is a grant."""
        home = situation.host.get("home")
        rights = Rights(self.policy.folders, permit.caller, home, self._volume)
        name = grant_name(rights.check(permit.target.name, args)[0])
        return ((name, self.policy.grants[name]),)

    def _argument_check(self, target: Target, listing: Listing | None) -> ArgumentCheck | None:
        if listing is None:
            listing = self.pin(target.server).listing
        if (cached := self._checks.get((target, id(listing)))) is not None:
            return cached[1]
        definition = (listing.tools if target.kind == "tool" else listing.prompts).get(target.name)
        if definition is None:
            return None
        if target.kind == "prompt":
            check = ArgumentCheck(prompt_schema(definition))
        else:
            schema = definition.get("inputSchema")
            check = ArgumentCheck(schema if isinstance(schema, dict) else {"not": {}})
        self._checks[target, id(listing)] = (listing, check)  # holding it keeps its id unique
        return check

    @cached_property
    def _local(self) -> Conditions:
        return Conditions(self._volume) if self._volume else self._remote

    @cached_property
    def _remote(self) -> Conditions:
        return Conditions()


class _RuleIndex:
    """Rules by what they select, loosest first (order 1) or strictest first (order -1)."""

    def __init__(self, rules: dict[str, Rule], order: int) -> None:
        def rank(named: tuple[str, Rule]) -> tuple[int, int, str]:
            name, rule = named
            return order * STRICTNESS[rule.mode], order * bool(rule.approvers), name

        self.by_server: dict[str, list[tuple[str, Rule]]] = defaultdict(list)
        self._by_tool: dict[str, dict[str, list[tuple[str, Rule]]]] = {}
        for named in sorted(rules.items(), key=rank):
            for server in {*named[1].tools, *named[1].prompts, *named[1].resources}:
                self.by_server[server].append(named)

    def selecting(self, caller: Caller, target: Target) -> NamedRules:
        on_server = self.by_server.get(target.server, ())
        if target.kind != "tool":
            return tuple(n for n in on_server if caller.is_among(n[1].to) and selects(n[1], target))
        if (by_tool := self._by_tool.get(target.server)) is None:
            by_tool = self._by_tool[target.server] = defaultdict(list)
            for named in on_server:
                for tool in named[1].tools.get(target.server, ()):
                    by_tool[tool].append(named)
        return tuple(n for n in by_tool.get(target.name, ()) if caller.is_among(n[1].to))


def _describe_miss(name: str, rule: Rule, outcome: Outcome, error: str) -> str:
    if outcome == "expired":
        return f'grant "{name}" has expired'
    needs = f'grant "{name}" needs {" ".join((rule.when or "").split())}'
    return f"{needs} ({error})" if error else needs
