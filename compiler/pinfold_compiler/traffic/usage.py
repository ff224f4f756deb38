"""Which granted tools went unused, and cutting the grants down to the rest."""

import glob
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from msgspec import Struct

from pinfold_compiler.edit.policy_edit import PolicyEdit, listed
from pinfold_compiler.edit.revoking import remove_grant
from pinfold_compiler.traffic.calls import NO_CONSENT, Names, Period, policy_calls
from pinfold_runtime.core.decision import Evaluator, has_expired
from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.policy import Policy, Rule
from pinfold_runtime.host.journal.exports import export_filter, read_export
from pinfold_runtime.host.journal.records import Record


class GrantUsage(Struct, frozen=True):
    grant: str
    to: tuple[str, ...]
    used: dict[str, list[str]]  # tools by server
    unused: dict[str, list[str]]
    idle: list[str]  # those in `to` who called none of its tools


class Usage(Struct, frozen=True):
    period: Period
    grants: list[GrantUsage]  # those that give more than was used


def whole_exports(paths: Iterable[Path]) -> Iterator[Record]:
    """Refuses one that was filtered by more than time, where tools in use would look unused."""
    for path in paths:
        where = export_filter(path)
        if where and (filters := where.wanted().items() - {("kind", "decision")}):
            message = f"{path} holds only some calls: it was filtered by {min(filters)[0]}"
            raise PinfoldError(message, "export again, with no filter but --since and --until")
        yield from read_export(path, kind="decision")


def grant_usage(
    policy: Policy, grants: Collection[str], records: Iterable[Record], now: float
) -> Usage:
    """A call counts for every grant that selects it, so narrowing them changes no such call."""
    period, names, evaluator = Period(), Names(policy), Evaluator(policy)
    calls = {
        (record.caller, record.audiences, record.server, record.name)
        for record in policy_calls(records, period)
        if record.decision not in ("deny", NO_CONSENT) and record.method == "tools/call"
    }
    tools: defaultdict[str, set[tuple[str, str]]] = defaultdict(set)
    active: defaultdict[str, set[str]] = defaultdict(set)
    for name, audiences, server, tool in calls:
        if caller := names.caller(name, audiences):
            target = names.target("tools/call", server, tool)
            for grant, _ in evaluator.permit(caller, target).grants:
                tools[grant].add((target.server, target.name))
                active[grant].update((caller.name, *caller.audiences))
    found = [
        _usage(name, rule, tools[name], active[name])
        for name, rule in sorted(policy.grants.items())
        if name in grants and not has_expired(rule, now) and _is_in_use(rule, policy)
    ]
    return Usage(period, [usage for usage in found if usage.unused or usage.idle])


def narrowed(folder: Path, usages: list[GrantUsage]) -> tuple[PolicyEdit, dict[str, str]]:
    """The edit, and by grant the error for which it is left as it is."""
    taken: list[GrantUsage] = []
    left: dict[str, str] = {}

    def edited(chosen: list[GrantUsage]) -> PolicyEdit:
        edit = PolicyEdit(folder)
        for usage in chosen:
            _narrow(edit, usage)
        return edit

    def take(batch: list[GrantUsage]) -> None:
        if not (errors := edited(taken + batch).compile().findings):
            taken.extend(batch)
        elif half := len(batch) // 2:
            take(batch[:half])
            take(batch[half:])
        else:
            left.update((usage.grant, errors[0].message) for usage in batch)

    take(usages)
    return edited(taken), left


def _narrow(edit: PolicyEdit, usage: GrantUsage) -> None:
    """Conditions, modes and classes stay, and so do prompts and resources."""
    entry = edit.entry("grants", usage.grant)
    has_more = "prompts" in entry or "resources" in entry
    if not usage.used and not has_more:
        remove_grant(edit, usage.grant)
        return
    if not usage.used:
        entry.pop("tools", None)
        entry.pop("class", None)
    elif usage.unused:
        used = {glob.escape(tool) for tools in usage.used.values() for tool in tools}
        _keep(entry, "tools", sorted(used))
    if has_more:
        return
    _keep(entry, "to", [name for name in listed(entry["to"]) if name not in usage.idle])
    _keep(entry, "server", [name for name in listed(entry["server"]) if name.lower() in usage.used])
    if usage.unused:
        entry.pop("except", None)


def _keep(entry: dict[str, object], key: str, names: list[str]) -> None:
    """In the order that they are written, so that the change is small."""
    written = listed(entry.get(key))
    if set(written) != set(names):
        entry[key] = [n for n in written if n in names] + [n for n in names if n not in written]


def _is_in_use(rule: Rule, policy: Policy) -> bool:
    """Nobody can call a server that is switched off, which says nothing of who needs it."""
    return any(rule.tools.values()) and all(policy.servers[name].enabled for name in rule.tools)


def _usage(name: str, rule: Rule, called: set[tuple[str, str]], active: set[str]) -> GrantUsage:
    used: defaultdict[str, list[str]] = defaultdict(list)
    unused: defaultdict[str, list[str]] = defaultdict(list)
    for server, tools in rule.tools.items():
        for tool in tools:
            (used if (server, tool) in called else unused)[server].append(tool)
    has_more = bool(rule.prompts or rule.resources)
    idle = [who for who in rule.to or () if who not in active] if used and not has_more else []
    return GrantUsage(name, rule.to or (), dict(used), dict(unused), idle)
