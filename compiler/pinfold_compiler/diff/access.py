"""Who gains or loses which tool, prompt or resource."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from itertools import combinations, product

from msgspec.structs import replace

from pinfold_compiler.diff.changes import AccessChange
from pinfold_compiler.diff.proving import Proofs, has_other_conditions
from pinfold_compiler.diff.widening import may_widen
from pinfold_runtime.core.callers import Caller
from pinfold_runtime.core.decision import Target
from pinfold_runtime.core.policy import Policy
from pinfold_runtime.report.reach import Clause, Reach, Survey, all_callers, blocks

_BOTH = " + "


def surveys(before: Policy, after: Policy, now: float | None) -> tuple[Survey, Survey]:
    pairs = _audience_pairs(before, after)
    old, new = (Survey(policy, all_callers(policy) + pairs, now) for policy in (before, after))
    return old, new


def access_changes(old: Survey, new: Survey) -> list[AccessChange]:
    found: list[AccessChange] = []
    proofs = Proofs(old, new)
    moved = {name for name in old.callers | new.callers if _differs(name, old, new)}
    for server in sorted(old.policy.servers | new.policy.servers):
        if moved or not _has_same_rules(server, old, new):
            found += _without_implied_pairs(list(_server_changes(server, old, new, proofs)))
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
    gains = {(name, t) for change in wider for name in change.callers for t in change.targets}
    for change in changes:
        callers = [name for name in change.callers if name not in pairs]
        if change.direction == "wider":
            callers += [
                pair
                for pair in pairs.intersection(change.callers)
                if any(gains.isdisjoint(product(pair.split(_BOTH), [t])) for t in change.targets)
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


def _server_changes(
    server: str, old: Survey, new: Survey, proofs: Proofs
) -> Iterator[AccessChange]:
    for callers, targets in blocks([old, new], server):
        was, now = old.reach(callers[0], targets[0]), new.reach(callers[0], targets[0])
        if was == now or not ((is_wider := may_widen(was, now)) or may_widen(now, was)):
            continue
        change = AccessChange(
            "wider" if is_wider else "narrower",
            tuple(callers),
            tuple(targets),
            was.label,
            now.label,
            _clauses(was),
            _clauses(now),
        )
        yield from proofs.judge(change) if is_wider and has_other_conditions(was, now) else [change]


def _clauses(reach: Reach) -> tuple[Clause, ...]:
    return tuple(replace(clause, inputs=()) for clause in (*reach.grants, *reach.guardrails))


def _merged(changes: Iterable[AccessChange], policy: Policy) -> list[AccessChange]:
    """One entry for each thing that happens, with all the callers and targets it happens to."""
    alike: defaultdict[Hashable, list[AccessChange]] = defaultdict(list)
    for change in changes:
        example = change.example and (change.example.before, change.example.after)
        bare = replace(change, callers=(), targets=(), example=None)
        alike[change.targets[0].server, bare, example].append(change)
    merged = [entry for group in alike.values() for entry in _by_callers(group, policy)]
    return sorted(merged, key=lambda c: (c.callers[0], c.targets[0].server, c.targets[0].name))


def _by_callers(changes: list[AccessChange], policy: Policy) -> Iterator[AccessChange]:
    own: defaultdict[str, dict[Target, AccessChange]] = defaultdict(dict)
    for change in changes:
        for caller in change.callers:
            own[caller].update(dict.fromkeys(change.targets, change))
    sharing: defaultdict[frozenset[Target], list[str]] = defaultdict(list)
    for caller in sorted(own, key=lambda name: (name not in policy.audiences, name)):
        sharing[frozenset(own[caller])].append(caller)
    for shared, callers in sharing.items():
        targets = sorted(
            shared, key=lambda target: (target.kind != "tool", target.name, target.kind)
        )
        yield replace(own[callers[0]][targets[0]], callers=tuple(callers), targets=tuple(targets))
