"""Opening access by adding to the grants."""

import time
from collections import defaultdict

from msgspec import Struct
from msgspec.structs import replace

from pinfold_compiler.compile import Compilation
from pinfold_compiler.edit.policy_edit import PolicyEdit, listed
from pinfold_compiler.edit.selection import (
    Selection,
    known_caller,
    known_server,
    literally,
    offer_for,
)
from pinfold_compiler.findings import some
from pinfold_compiler.model import GrantMode
from pinfold_compiler.moments import parse_expiry
from pinfold_compiler.servers import Offer
from pinfold_compiler.source import Source
from pinfold_runtime.core.callers import Caller, caller_named
from pinfold_runtime.core.decision import Target
from pinfold_runtime.core.errors import PinfoldError, UsageError
from pinfold_runtime.core.pin import Pin
from pinfold_runtime.core.policy import STRICTNESS
from pinfold_runtime.core.units import parse_duration
from pinfold_runtime.core.values import Json
from pinfold_runtime.report.reach import Survey

PERSONAL = "personal"

_LONGEST_NAME = 120


class Terms(Struct, frozen=True):
    mode: GrantMode | None = None  # None is the audience's `default_mode`
    when: str | None = None
    expires: str | None = None  # a day, a time with its zone, or a duration from now
    reason: str = ""


def grant(
    edit: PolicyEdit,
    selection: Selection,
    to: str,
    terms: Terms,
    snapshot: bool = False,
    name: str | None = None,
) -> str:
    """Returns the rule's name. Tools join a rule that has the same terms, if there is one."""
    compilation = edit.compile()
    known_server(compilation, selection.server)
    offer, caller = offer_for(compilation, selection), known_caller(compilation, to)
    selection = _spelt_out(selection, offer, snapshot)
    mode = terms.mode or default_mode(compilation.source, caller)
    if mode is None:
        raise UsageError(
            f'"{to}" has no default mode, so the mode must be given',
            "add --mode allow, --mode confirm or --mode approve",
        )
    return add_grant(edit, selection, to, replace(terms, mode=mode), name)


def add_grant(
    edit: PolicyEdit, selection: Selection, to: str, terms: Terms, name: str | None = None
) -> str:
    """As given, for callers that have checked the names and chosen the mode."""
    entry = _entry(selection, to, terms)
    if name is None:
        for existing in edit.names("grants"):
            if _join(edit, existing, entry):
                return existing
        name = edit.free_name("grants", f"{to}-{selection.server.lower()}"[:_LONGEST_NAME])
    edit.add("grants", name, entry)
    return name


def overruled(compilation: Compilation, selection: Selection, to: str, rule: str) -> list[str]:
    """Where another rule decides, so that the grant's mode is not what the caller gets."""
    policy, server = compilation.draft, selection.server.lower()
    mode, survey = policy.grants[rule].mode, Survey(policy, [caller_named(policy, to)], time.time())
    if not policy.servers[server].enabled:
        return [f"{server} is disabled; `pinfold server enable {server}` switches it on"]
    causes: defaultdict[str, list[str]] = defaultdict(list)
    for tool in selection.resolved(compilation.offers[server]).tools.get(server, ()):
        reach = survey.reach(to, Target(server, tool))
        if reach.loosest != mode:
            is_tighter = STRICTNESS[reach.loosest] > STRICTNESS[mode]
            clauses = reach.guardrails if is_tighter else reach.grants
            for clause in [clause for clause in clauses if clause.mode == reach.loosest][:1]:
                mend = "" if is_tighter else ", until you revoke that"
                causes[f'the {clause.role} "{clause.name}" says {clause.terms}{mend}'].append(tool)
    return [f"for {some(tools)}, {cause}" for cause, tools in causes.items()]


def grant_new_server(
    edit: PolicyEdit, server: str, pin: Pin | None, audiences: list[str], mode: GrantMode | None
) -> None:
    """An audience with no default mode gets the strictest that a grant can have."""
    ensure_personal(edit)
    for name in dict.fromkeys(audiences):
        entry = edit.entry("audiences", name) if edit.has("audiences", name) else {}
        fallback: GrantMode = "allow" if name == PERSONAL else "approve"
        terms = Terms(mode or entry.get("default_mode") or fallback)
        add_grant(edit, everything_on(server, pin), name, terms)


def everything_on(server: str, pin: Pin | None) -> Selection:
    prompts = ("*",) if pin and pin.listing.prompts else ()
    resources = ("*",) if pin and "resources" in pin.capabilities else ()
    return Selection(server, tools=("*",), prompts=prompts, resources=resources)


def default_mode(source: Source, caller: Caller) -> GrantMode | None:
    """For an agent, the strictest of its audiences'. None if any of them has none."""
    modes = [source.audiences[name].default_mode for name in caller.audiences]
    given = [mode for mode in modes if mode]
    return max(given, key=STRICTNESS.__getitem__) if given and given == modes else None


def ensure_personal(edit: PolicyEdit) -> None:
    if not (edit.has("audiences", PERSONAL) or edit.has("agents", PERSONAL)):
        entry = {"description": "You, in your own client", "default_mode": "allow"}
        edit.add("audiences", PERSONAL, entry)


def _spelt_out(selection: Selection, offer: Offer, snapshot: bool) -> Selection:
    server = selection.server.lower()
    if selection.is_whole:
        selection = replace(everything_on(server, offer.pin), excepted=selection.excepted)
    rule = selection.resolved(offer)
    if not (rule.tools or rule.prompts or selection.resources):
        help = f"`pinfold server get {server}` shows its tools, their classes and the disabled ones"
        raise PinfoldError(f"this selects nothing on {server}", help)
    if not snapshot:
        return replace(selection, server=server)
    tools, prompts = literally(rule.tools.get(server, ())), literally(rule.prompts.get(server, ()))
    return Selection(server, tools, (), prompts, selection.resources, rule.except_resources)


def _entry(selection: Selection, to: str, terms: Terms) -> Json:
    if terms.when is not None and not terms.when.strip():
        raise UsageError("the condition is empty", "leave --when out to grant every call")
    entry = {
        "to": [to],
        "server": selection.server,
        "tools": _distinct(selection.tools),
        "class": _distinct(selection.classes),
        "prompts": _distinct(selection.prompts),
        "resources": _distinct(selection.resources),
        "except": _distinct(selection.excepted),
        "when": terms.when and terms.when.strip(),
        "mode": terms.mode,
        "expires": terms.expires is not None and _expiry(terms.expires),
        "reason": terms.reason,
    }
    return {key: value for key, value in entry.items() if value}


def _distinct(names: tuple[str, ...]) -> list[str]:
    return list(dict.fromkeys(names))


def _expiry(text: str) -> str:
    if "-" not in text:
        text = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + parse_duration(text)))
    if parse_expiry(text) <= time.time():
        raise UsageError(f"{text} is in the past", "give a later day, or a duration such as 7d")
    return text


def _join(edit: PolicyEdit, name: str, new: Json) -> bool:
    """Adds the new rule's tools to one that is otherwise the same."""
    old = edit.entry("grants", name)
    is_elsewhere = edit.new_entries_in not in (None, edit.file_of("grants", name))
    if is_elsewhere or old.keys() != new.keys():
        return False
    if any(listed(old[key]) != listed(new[key]) for key in old if key != "tools"):
        return False
    tools = listed(old.get("tools"))
    if added := [tool for tool in new.get("tools", ()) if tool not in tools and "*" not in tools]:
        old["tools"] = tools + added
    return True
