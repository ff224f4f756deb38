"""Grants and guardrails, expanded against the pins."""

import re
from collections.abc import Iterable, Iterator, Mapping

from pinfold_compiler.document import Route
from pinfold_compiler.findings import some, suggest
from pinfold_compiler.globs import is_glob, matching
from pinfold_compiler.model import GrantEntry, GuardrailEntry, RuleEntry
from pinfold_compiler.moments import parse_expiry
from pinfold_compiler.servers import Offer
from pinfold_compiler.source import Source
from pinfold_runtime.core.policy import Rule
from pinfold_runtime.core.units import parse_duration
from pinfold_runtime.core.urls import normalise_uri

# Stands in for `*` while a glob is normalised as a URI. It is valid in a host name and in a path.
_STAR = "x0pinfold0star0x"
_WHOLE_SCHEME = re.compile(r"(?:[A-Za-z][A-Za-z0-9+.-]*:(?://)?)?\*")


def resolve_rule(entry: GrantEntry | GuardrailEntry, offers: Mapping[str, Offer]) -> Rule:
    selected = selected_offers(entry, offers)
    covers_all = isinstance(entry, GuardrailEntry) and not has_selector(entry)
    tools: dict[str, tuple[str, ...]] = {}
    prompts: dict[str, tuple[str, ...]] = {}
    for server, offer in selected.items():
        if covers_all or entry.tools or entry.classes:
            tools[server] = _tools(entry, offer)
        if covers_all or entry.prompts:
            found = matching(entry.prompts or ("*",), offer.prompts)
            prompts[server] = ordered(found - matching(entry.excepted, offer.prompts))
    globs = ("*",) if covers_all else _uri_globs(entry.resources or ())
    expires = entry.expires if isinstance(entry, GrantEntry) else None
    return Rule(
        mode=entry.mode,
        to=entry.to and ordered(entry.to),
        tools={server: names for server, names in tools.items() if names},
        prompts={server: names for server, names in prompts.items() if names},
        resources=dict.fromkeys(selected, globs) if globs else {},
        except_resources=_uri_globs(e for e in entry.excepted if ":" in e) if globs else (),
        when=entry.when and entry.when.strip(),
        reason=entry.reason.strip(),
        expires=parse_expiry(expires) if expires else None,
        approvers=ordered(entry.approvers),
        remember=parse_duration(entry.remember),
    )


def ordered(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(names)))


def has_selector(entry: RuleEntry) -> bool:
    return bool(entry.tools or entry.classes or entry.prompts or entry.resources)


def selected_offers(entry: RuleEntry, offers: Mapping[str, Offer]) -> Mapping[str, Offer]:
    if entry.server is None:
        return offers
    return {name: offers[name] for name in map(str.lower, entry.server) if name in offers}


def _tools(entry: RuleEntry, offer: Offer) -> tuple[str, ...]:
    found = matching(entry.tools, offer.tools) if entry.tools else offer.tools
    classes = entry.classes or ("read", "write", "destructive")
    kept = found - matching(entry.excepted, offer.tools)
    return ordered(name for name in kept if offer.classes.get(name) in classes)


def normalise_uri_glob(glob: str) -> str:
    """The spelling that normalised URIs are matched against. Raises ValueError."""
    if _WHOLE_SCHEME.fullmatch(glob):
        return glob.lower()
    normal = normalise_uri(glob.replace("*", _STAR)).replace(_STAR, "*")
    # A star that ends the host also stands for the path, so no slash is added after it.
    return normal.removesuffix("/") if glob.endswith("*") else normal


def _uri_globs(globs: Iterable[str]) -> tuple[str, ...]:
    return ordered(normalise_uri_glob(glob) for glob in globs if not _uri_fault(glob))


def _uri_fault(glob: str) -> str | None:
    try:
        normalise_uri_glob(glob)
    except ValueError as error:
        return str(error)
    return None


def check_selectors(
    source: Source, route: Route, entry: RuleEntry, offers: Mapping[str, Offer]
) -> None:
    if isinstance(entry, GrantEntry) and not has_selector(entry):
        help = 'add `tools`, `class`, `prompts` or `resources`; `tools: "*"` is every tool'
        source.report("missing-key", route, f'"{route[1]}" does not say what it grants', help)
    for index, glob in enumerate(entry.resources or ()):
        if fault := _uri_fault(glob):
            help = "write it like file:///srv/docs/*"
            source.report("bad-value", (*route, "resources", index), fault, help)
    for index, glob in enumerate(entry.excepted):
        if _excepts_uri(entry, glob) and (fault := _uri_fault(glob)):
            source.report("bad-value", (*route, "except", index), fault, "mend the URI")
    if has_all_pins(source, entry, offers):
        _check_names(source, route, entry, selected_offers(entry, offers))


def has_all_pins(source: Source, entry: RuleEntry, offers: Mapping[str, Offer]) -> bool:
    """Without them, nothing can be said of a name that matches no tool."""
    if entry.server:
        return all(name.lower() in offers for name in entry.server)
    return source.is_whole and all(name in offers for name in source.names("servers"))


def _excepts_uri(entry: RuleEntry, pattern: str) -> bool:
    return ":" in pattern and bool(entry.resources or not has_selector(entry))


def unmatched_patterns(
    entry: RuleEntry, offers: Mapping[str, Offer]
) -> Iterator[tuple[str, int, str]]:
    """The key, index and text of each name or glob that fits nothing on these servers."""
    tools = [offer.tools for offer in offers.values()]
    prompts = [offer.prompts for offer in offers.values()]
    for key, patterns, known in (
        ("tools", entry.tools, tools),
        ("prompts", entry.prompts, prompts),
        ("except", entry.excepted, tools + prompts),
    ):
        for index, pattern in enumerate(patterns or ()):
            is_uri = key == "except" and _excepts_uri(entry, pattern)
            if not is_uri and not any(matching([pattern], names) for names in known):
                yield key, index, pattern


def _check_names(
    source: Source, route: Route, entry: RuleEntry, offers: Mapping[str, Offer]
) -> None:
    for key, index, name in unmatched_patterns(entry, offers):
        if not is_glob(name):
            kind = "prompt" if key == "prompts" else "tool"
            known = (n for offer in offers.values() for n in getattr(offer, f"{kind}s"))
            owner = f"{some(offers)} has no" if len(offers) == 1 else "no selected server has a"
            message, help = f'{owner} {kind} "{name}"', suggest(name, known, "remove it")
            source.report(f"unknown-{kind}", (*route, key, index), message, help)
