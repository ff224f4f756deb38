"""Rules that do nothing: they select nothing, have expired, are redundant or are cancelled."""

from collections.abc import Callable, Iterator
from functools import partial
from math import inf

from pinfold_compiler.compile import Compilation
from pinfold_compiler.document import Route
from pinfold_compiler.findings import Finding, some
from pinfold_compiler.globs import is_glob
from pinfold_compiler.lint.coverage import Coverage
from pinfold_compiler.model import RuleEntry
from pinfold_compiler.rules import has_all_pins, selected_offers, unmatched_patterns
from pinfold_runtime.core.decision import has_expired
from pinfold_runtime.core.folders import FILES
from pinfold_runtime.core.policy import STRICTNESS, Rule


def rule_warnings(
    compilation: Compilation, coverage: Coverage, now: float, idle: set[tuple[str, str]]
) -> Iterator[Finding]:
    """Adds the section and name of each rule that it reports as needless to `idle`."""
    source, policy = compilation.source, compilation.draft
    # Of two rules that cover each other the later is reported, and then covers nothing itself.
    idle |= {("grants", name) for name, rule in policy.grants.items() if has_expired(rule, now)}
    for section, name, entry in reversed(list(source.rules())):
        route, rule = (section, name), getattr(policy, section)[name]
        yield from _empty_selections(compilation, route, entry, rule)
        if route in idle:
            place = source.place((*route, "expires"))
            yield Finding("expired-grant", place, f'"{name}" has expired', "remove it, or renew it")
        elif section == "grants" and (by := coverage.covering(rule, "guardrails", _cancels(rule))):
            idle.add(route)
            message = f'all that "{name}" grants is denied by {some(by)}'
            help = "remove the grant, or narrow the guardrail with `except` or `to`"
            also = source.place(("guardrails", min(by)))
            yield Finding("cancelled-grant", source.place(route), message, help, also)
        elif by := coverage.covering(rule, section, partial(_replaces, route, rule, idle)):
            idle.add(route)
            message, also = f'"{name}" adds nothing to {some(by)}', source.place((section, min(by)))
            help = "remove it"
            if section == "grants":
                help += "; the loosest grant wins, so to tighten access write a guardrail"
            yield Finding("redundant-rule", source.place(route), message, help, also)


def _cancels(grant: Rule) -> Callable[[str, Rule], bool]:
    return lambda _, guardrail: guardrail.mode == "deny" and guardrail.when in (None, grant.when)


def _replaces(
    route: tuple[str, str], rule: Rule, idle: set[tuple[str, str]], name: str, other: Rule
) -> bool:
    if name == route[1] or (route[0], name) in idle or other.when not in (None, rule.when):
        return False
    return does_as_much(route[0], other, rule)


def does_as_much(section: str, other: Rule, rule: Rule) -> bool:
    """Whether `other` makes `rule` needless wherever both match."""
    gap = STRICTNESS[rule.mode] - STRICTNESS[other.mode]
    same_terms = (other.approvers, other.remember) == (rule.approvers, rule.remember)
    if section == "guardrails":
        return other.mode == "deny" or (gap <= 0 and same_terms)
    lasts = (other.expires or inf) >= (rule.expires or inf)
    return lasts and (other.mode == "allow" or (gap >= 0 and same_terms))


def _empty_selections(
    compilation: Compilation, route: Route, entry: RuleEntry, rule: Rule
) -> Iterator[Finding]:
    source, offers = compilation.source, selected_offers(entry, compilation.offers)
    if not has_all_pins(source, entry, compilation.offers):
        return
    unmatched = list(unmatched_patterns(entry, offers))
    for key, index, pattern in unmatched:
        if offers and is_glob(pattern) and pattern != "*":  # a plain name is an error instead
            message = f'"{pattern}" matches nothing in {some(offers, 3)}'
            place = source.place((*route, key, index))
            yield Finding("matches-nothing", place, message, "mend the glob, or remove it")
    is_explained = not offers or any(pattern != "*" for _, _, pattern in unmatched)
    # A guardrail on a class is there for tools that a later pin may bring.
    waits = route[0] == "guardrails" and not entry.tools and not entry.prompts
    is_explained |= route[0] == "grants" and FILES in offers and bool(source.folders)
    if not (rule.tools or rule.prompts or rule.resources or is_explained or waits):
        help = "a tool must fit `tools` and `class`, and be neither in `except` nor disabled"
        yield Finding("matches-nothing", source.place(route), f'"{route[1]}" selects nothing', help)
