"""Ending access, whichever grants gave it, and leaving everyone else's as it is."""

import copy
from collections.abc import Mapping

from pinfold_compiler.compile import Compilation
from pinfold_compiler.edit.policy_edit import PolicyEdit, listed
from pinfold_compiler.edit.selection import Selection, known_caller, literally, offer_for
from pinfold_compiler.findings import some
from pinfold_compiler.globs import is_glob, matching
from pinfold_compiler.rules import normalise_uri_glob
from pinfold_compiler.servers import CLASSES, Offer
from pinfold_runtime.core.errors import PinfoldError, UsageError
from pinfold_runtime.core.policy import Rule
from pinfold_runtime.core.urls import uri_matches
from pinfold_runtime.core.values import Json

_SELECTORS = ("tools", "class", "prompts", "resources")


class CannotRevoke(PinfoldError):
    """A rule gives the access, and changing it would do more than was asked."""


def revoke(edit: PolicyEdit, selection: Selection, to: str, deny: bool = False) -> None:
    """With `deny`, a guardrail ends what cannot be taken out of a grant."""
    before = edit.compile()
    offer, caller = offer_for(before, selection), known_caller(before, to)
    _check_uris(selection)
    server, unwanted = selection.server.lower(), selection.resolved(offer)
    for name, rule in before.draft.grants.items():
        if to in (rule.to or ()) and edit.has("grants", name) and _overlaps(rule, unwanted, server):
            _take_out(edit, before, name, selection, to)
    after = edit.compile()
    remaining = {
        name: rule
        for name, rule in after.draft.grants.items()
        if caller.is_among(rule.to) and _overlaps(rule, unwanted, server)
    }
    if remaining and deny:
        _add_denial(edit, selection, to)
    elif remaining:
        causes = "\n".join(_why_kept(after, name, rule, to) for name, rule in remaining.items())
        raise CannotRevoke(
            f'nothing was changed, because "{to}" would keep the access:\n{causes}',
            f'change that at its source, or add --deny for a guardrail on "{to}" alone',
        )


def members_left(compilation: Compilation, selection: Selection, audience: str) -> list[str]:
    """The audience's agents that still have the access, by another way than through it."""
    policy, server = compilation.draft, selection.server.lower()
    unwanted = selection.resolved(compilation.offers[server])
    giving = {name: r for name, r in policy.grants.items() if _overlaps(r, unwanted, server)}
    members = [
        known_caller(compilation, n) for n, a in policy.agents.items() if audience in a.audiences
    ]
    return [
        f'"{member.name}", of {audience}, keeps it through {some(rules)}'
        for member in members
        if (rules := [name for name, rule in giving.items() if member.is_among(rule.to)])
    ]


def remove_grant(edit: PolicyEdit, name: str) -> None:
    remove_rule(edit, "grants", name)


def remove_rule(edit: PolicyEdit, section: str, name: str) -> None:
    """A test that cites the rule keeps the decision that it expects."""
    edit.remove(section, name)
    for test, case in edit.before.source.tests.items():
        if case.rule == name and edit.has("tests", test):
            edit.entry("tests", test).pop("rule", None)


def without_server(entry: Json, server: str, offers: Mapping[str, Offer]) -> bool:
    """Takes a server, and the names that only it has, out of a rule. False if nothing is left."""
    if "server" in entry:
        entry["server"] = [name for name in listed(entry["server"]) if name.lower() != server]
        if not entry["server"]:
            return False
    servers = [name.lower() for name in entry.get("server") or offers if name.lower() != server]
    return _keep_known_names(entry, [offers.get(name) for name in servers])


def _take_out(
    edit: PolicyEdit, before: Compilation, name: str, selection: Selection, to: str
) -> None:
    """Splits the rule where others share it, and narrows the part that is this caller's."""
    server, entry = selection.server.lower(), edit.entry("grants", name)
    offer, file = before.offers[server], edit.file_of("grants", name)
    parts: dict[str, Json] = {}
    own = entry
    if others := [other for other in listed(entry["to"]) if other != to]:
        own = copy.deepcopy(entry) | {"to": [to]}
        entry["to"] = others
    if len({each.lower() for each in listed(own["server"])}) > 1:
        rest, own = own, copy.deepcopy(own) | {"server": server}
        _keep_known_names(own, [offer])
        if without_server(rest, server, before.offers):
            parts[f"{name}-{to}"] = rest
    if not selection.is_whole and _narrow(own, before.draft.grants[name], selection, offer):
        parts[f"{name}-{to}-{server}" if parts else f"{name}-{to}"] = own
    if not others and not any(part is entry for part in parts.values()):
        remove_grant(edit, name)
    for part_name, part in parts.items():
        if part is not entry:
            edit.add("grants", edit.free_name("grants", part_name[:120]), part, file)


def _narrow(entry: Json, rule: Rule, selection: Selection, offer: Offer) -> bool:
    """For a rule on one server. False if it selects nothing any more."""
    server, unwanted = selection.server.lower(), selection.resolved(offer)
    tools, prompts = set(rule.tools.get(server, ())), set(rule.prompts.get(server, ()))
    lost_tools = tools.intersection(unwanted.tools.get(server, ()))
    lost_prompts = prompts.intersection(unwanted.prompts.get(server, ()))
    if lost_tools and lost_tools == tools:
        _drop(entry, "tools", "class")
    elif lost_tools and _is_by_pattern(entry) and not selection.tools and not selection.excepted:
        classes = listed(entry.get("class")) or CLASSES
        entry["class"] = [each for each in classes if each not in selection.classes]
    elif lost_tools:
        # The person's own globs also cover the tools that the server gains later.
        globs = () if selection.classes or selection.excepted or prompts else selection.tools
        _leave_out(entry, "tools", lost_tools, offer.tools, tuple(filter(is_glob, globs)))
    if lost_prompts and lost_prompts == prompts:
        _drop(entry, "prompts")
    elif lost_prompts:
        _leave_out(entry, "prompts", lost_prompts, offer.prompts, ())
    if "resources" in entry and (uris := unwanted.resources.get(server, ())):
        _narrow_resources(entry, uris)
    # `except` holds tools and prompts alike, and a tool and a prompt may share a name.
    for key, kept in (("tools", tools - lost_tools), ("prompts", prompts - lost_prompts)):
        if shared := matching(listed(entry.get("except")), frozenset(kept)):
            help = "give its tools and its prompts a rule each"
            raise CannotRevoke(f"the rule would also lose the {key} {some(shared)}", help)
    return any(key in entry for key in _SELECTORS)


def _is_by_pattern(entry: Json) -> bool:
    return "tools" not in entry or any(map(is_glob, listed(entry["tools"])))


def _leave_out(
    entry: Json, key: str, lost: set[str], known: frozenset[str], globs: tuple[str, ...]
) -> None:
    if key in entry and not lost.isdisjoint(listed(entry[key])):
        entry[key] = [name for name in listed(entry[key]) if name not in lost]
    if still := (matching(listed(entry[key]), known) & lost if key in entry else lost):
        globs = tuple(glob for glob in globs if matching([glob], frozenset(still)))
        names = literally(sorted(still - matching(globs, known)))
        entry["except"] = [*listed(entry.get("except")), *globs, *names]


def _narrow_resources(entry: Json, uris: tuple[str, ...]) -> None:
    written = listed(entry["resources"])
    kept = [glob for glob in written if not _is_covered(normalise_uri_glob(glob), uris)]
    if not kept:
        _drop(entry, "resources")
    elif kept != written:
        entry["resources"] = kept
    excepted = listed(entry.get("except"))
    touching = [uri for uri in uris if any(_may_overlap(uri, normalise_uri_glob(g)) for g in kept)]
    if added := [uri for uri in touching if uri not in excepted]:
        entry["except"] = excepted + added


def _keep_known_names(entry: Json, offers: list[Offer | None]) -> bool:
    """A name that no server of the rule has would be an error. False if no selector is left."""
    had_selector = any(key in entry for key in _SELECTORS)
    pinned = [offer for offer in offers if offer]
    if len(pinned) < len(offers):
        return True
    tools = {name for offer in pinned for name in offer.tools}
    prompts = {name for offer in pinned for name in offer.prompts}
    for key, known in (("tools", tools), ("prompts", prompts), ("except", tools | prompts)):
        written = listed(entry.get(key))
        kept = [n for n in written if n in known or is_glob(n) or (key == "except" and ":" in n)]
        if written and not kept:
            _drop(entry, key, *(["class"] if key == "tools" else []))
        elif kept != written:
            entry[key] = kept
    return not had_selector or any(key in entry for key in _SELECTORS)


def _overlaps(rule: Rule, unwanted: Rule, server: str) -> bool:
    for ours, theirs in ((rule.tools, unwanted.tools), (rule.prompts, unwanted.prompts)):
        if not set(ours.get(server, ())).isdisjoint(theirs.get(server, ())):
            return True
    return any(
        _may_overlap(glob, uri) and not _is_covered(uri, rule.except_resources)
        for glob in rule.resources.get(server, ())
        for uri in unwanted.resources.get(server, ())
    )


def _is_covered(glob: str, others: tuple[str, ...]) -> bool:
    return any(uri_matches(glob, other) for other in others)


def _may_overlap(glob: str, other: str) -> bool:
    ours, theirs = glob.partition("*")[0], other.partition("*")[0]
    return ours.startswith(theirs) or theirs.startswith(ours)


def _check_uris(selection: Selection) -> None:
    for glob in selection.resources:
        try:
            normalise_uri_glob(glob)
        except ValueError as error:
            raise UsageError(f'"{glob}": {error}', "write it like file:///srv/docs/*") from None


def _add_denial(edit: PolicyEdit, selection: Selection, to: str) -> None:
    server = selection.server.lower()
    chosen = (selection.tools, selection.classes, selection.prompts, selection.resources)
    selectors = {key: list(names) for key, names in zip(_SELECTORS, chosen, strict=True) if names}
    entry = {"to": [to], "server": server, **selectors, "mode": "deny"}
    if not any(edit.entry("guardrails", name) == entry for name in edit.names("guardrails")):
        edit.add("guardrails", edit.free_name("guardrails", f"deny-{to}-{server}"[:120]), entry)


def _why_kept(compilation: Compilation, name: str, rule: Rule, to: str) -> str:
    if name not in compilation.source.grants:
        return f'  "{name}" follows from the `folders` section'
    audiences = some(set(rule.to or ()) & set(known_caller(compilation, to).audiences))
    return (
        f'  {compilation.source.place(("grants", name))}: "{name}" gives it to all of {audiences}'
    )


def _drop(entry: Json, *keys: str) -> None:
    for key in keys:
        entry.pop(key, None)
