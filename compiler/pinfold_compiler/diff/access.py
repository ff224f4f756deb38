"""Who gains or loses which tool, prompt or resource."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import combinations

from msgspec.structs import replace

from pinfold_compiler.diff.changes import AccessChange, Direction
from pinfold_compiler.diff.widening import may_widen
from pinfold_runtime.core.callers import Caller
from pinfold_runtime.core.decision import Target
from pinfold_runtime.core.policy import Policy
from pinfold_runtime.core.values import encode_sorted
from pinfold_runtime.report.reach import Clause, Reach, Survey, all_callers, blocks

_BOTH = " + "


def surveys(before: Policy, after: Policy, now: float | None) -> tuple[Survey, Survey]:
    pairs = _audience_pairs(before, after)
    old, new = (Survey(policy, all_callers(policy) + pairs, now) for policy in (before, after))
    return old, new


def access_changes(old: Survey, new: Survey) -> list[AccessChange]:
    found: list[AccessChange] = []
    moved = {name for name in old.callers | new.callers if _differs(name, old, new)}
    for server in sorted(old.policy.servers | new.policy.servers):
        if moved or not _has_same_rules(server, old, new):
            found += _without_implied_pairs(list(_server_changes(server, old, new)))
    return _merged(found, new.policy)


def _audience_pairs(before: Policy, after: Policy) -> list[Caller]:
    """A token can carry any of its issuer's audiences, such as one's grant and another's guardrail.

    Whatever widens for some set of audiences also widens for one or two of them.
    """
    if before.guardrails == after.guardrails:
        return []
    guarded = {name for rule in before.guardrails.values() for name in rule.to or ()}
    pairs = {
        pair
        for issuer in after.issuers.values()
        for pair in combinations(sorted(set().union(*issuer.audiences.values())), 2)
        if guarded.intersection(pair)
    }
    return [Caller(_BOTH.join(pair), pair) for pair in sorted(pairs)]


def _without_implied_pairs(changes: list[AccessChange]) -> Iterator[AccessChange]:
    """Show a pair of audiences only where it gains what neither gains alone."""
    pairs = {name for change in changes for name in change.callers if _BOTH in name}
    if not pairs:
        yield from changes
        return
    wider = [change for change in changes if change.direction == "wider"]
    gains = {(name, change.targets[0]) for change in wider for name in change.callers}
    for change in changes:
        callers = [name for name in change.callers if name not in pairs]
        if change.direction == "wider":
            callers += [
                pair
                for pair in pairs.intersection(change.callers)
                if not any((name, change.targets[0]) in gains for name in pair.split(_BOTH))
            ]
        if callers:
            yield replace(change, callers=tuple(callers))


def _differs(caller: str, old: Survey, new: Survey) -> bool:
    return old.callers.get(caller) != new.callers.get(caller)


def _has_same_rules(server: str, old: Survey, new: Survey) -> bool:
    was, now = old.policy.servers.get(server), new.policy.servers.get(server)
    return (
        was is not None
        and now is not None
        and (was.enabled, was.classes) == (now.enabled, now.classes)
        and old.rules("grant", server) == new.rules("grant", server)
        and old.rules("guardrail", server) == new.rules("guardrail", server)
    )


def _server_changes(server: str, old: Survey, new: Survey) -> Iterator[AccessChange]:
    for callers, targets in blocks([old, new], server):
        was, now = old.reach(callers[0], targets[0]), new.reach(callers[0], targets[0])
        if was == now:
            continue
        direction: Direction
        if may_widen(was, now):
            direction = "wider"
        elif may_widen(now, was):
            direction = "narrower"
        else:
            continue
        yield AccessChange(
            direction,
            tuple(callers),
            tuple(targets),
            was.label,
            now.label,
            _clauses(was),
            _clauses(now),
        )


def _clauses(reach: Reach) -> tuple[Clause, ...]:
    return tuple(replace(clause, inputs=()) for clause in (*reach.grants, *reach.guardrails))


def _merged(changes: Iterable[AccessChange], policy: Policy) -> list[AccessChange]:
    """One entry for each thing that happens, with all the callers and targets it happens to."""
    kinds: dict[bytes, AccessChange] = {}
    gained: defaultdict[bytes, defaultdict[str, list[Target]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for change in changes:
        bare = replace(change, callers=(), targets=())
        key = encode_sorted([change.targets[0].server, bare])
        kinds[key] = bare
        for caller in change.callers:
            gained[key][caller] += change.targets
    merged = []
    for key, bare in kinds.items():
        sharing: defaultdict[frozenset[Target], list[str]] = defaultdict(list)
        for caller, targets in gained[key].items():
            sharing[frozenset(targets)].append(caller)
        for shared, callers in sharing.items():
            callers.sort(key=lambda name: (name not in policy.audiences, name))
            ordered = sorted(shared, key=lambda target: (target.kind != "tool", target.name))
            merged.append(replace(bare, callers=tuple(callers), targets=tuple(ordered)))
    return sorted(merged, key=lambda c: (c.callers[0], c.targets[0].server, c.targets[0].name))
