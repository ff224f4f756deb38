"""Every name that an entry uses must be defined."""

from collections.abc import Iterable, Mapping

from pinfold_compiler.document import Route
from pinfold_compiler.findings import Finding, Place, suggest
from pinfold_compiler.model import CaseEntry
from pinfold_compiler.servers import Offer
from pinfold_compiler.source import Source
from pinfold_runtime.core.folders import grant_name

# What a name may stand for: the finding's id, the words for it, and where it is defined.
_KINDS = {
    "server": ("unknown-server", "server", ("servers",)),
    "caller": ("unknown-audience", "audience or agent", ("audiences", "agents")),
    "audience": ("unknown-audience", "audience", ("audiences",)),
    "agent": ("unknown-agent", "agent", ("agents",)),
    "admin": ("unknown-admin", "admin", ("admins",)),
    "rule": ("unknown-rule", "rule", ("grants", "guardrails")),
}


def check_settings(source: Source) -> None:
    root = Place(source.shown("pinfold.yaml"))
    if not source.documents:
        message = f"{source.shown_as} holds no .yaml file"
        source.findings.append(Finding("empty-policy", root, message, "run `pinfold init`"))
        return
    for key, example in (("version", "1"), ("name", "acme")):
        if source.is_whole and not source.defines(key):
            message, help = f'the policy has no "{key}"', f"add `{key}: {example}` to pinfold.yaml"
            source.findings.append(Finding("missing-key", root, message, help))


def check_references(source: Source, offers: Mapping[str, Offer]) -> None:
    def expect(kind: str, route: Route, names: Iterable[str] | None) -> None:
        for index, name in enumerate(names or ()):
            if not (kind == "server" and name.lower() in offers):
                _expect_defined(source, kind, (*route, index), name)

    for route, rule in source.naming_rules():
        expect("caller", (*route, "to"), rule.to)
        expect("server", (*route, "server"), rule.server)
        expect("admin", (*route, "approvers"), rule.approvers)
        _check_approvers(source, (*route, "approvers"), rule.approvers)
    for name, agent in source.agents.items():
        expect("audience", ("agents", name, "audiences"), agent.audiences)
    for name, issuer in source.issuers.items():
        for value, audiences in issuer.audiences.items():
            expect("audience", ("issuers", name, "audiences", value), audiences)
    for name, folder in source.folders.items():
        expect("caller", ("folders", name, "to"), folder.to)
    for name, workflow in source.workflows.items():
        expect("agent", ("workflows", name, "agent"), [workflow.agent])
        expect("server", ("workflows", name, "servers"), workflow.servers)
    for name, case in source.tests.items():
        expect("caller", ("tests", name, "as"), [case.caller])
        expect("server", ("tests", name, "server"), [case.server])
        if case.rule and case.rule not in map(grant_name, source.names("folders")):
            expect("rule", ("tests", name, "rule"), [case.rule])
        _check_case(source, ("tests", name), case, offers.get(case.server.lower()))
    _check_keys(source)


def _expect_defined(source: Source, kind: str, route: Route, name: str) -> None:
    id, words, sections = _KINDS[kind]
    key = name.lower() if kind == "server" else name
    if source.is_whole and not any(source.defines(section, key) for section in sections):
        help = suggest(name, source.names(*sections), f"define it under `{sections[0]}`")
        source.report(id, route, f'there is no {words} "{name}"', help)


def _check_approvers(source: Source, route: Route, approvers: tuple[str, ...]) -> None:
    for index, name in enumerate(approvers):
        if name in source.admins and source.admins[name].role == "viewer":
            message, help = f'"{name}" is a viewer and cannot approve', "name an operator or owner"
            source.report("unknown-admin", (*route, index), message, help)


def _check_case(source: Source, route: Route, case: CaseEntry, offer: Offer | None) -> None:
    given = [key for key in ("tool", "prompt", "resource") if getattr(case, key)]
    if not given:
        message = f'"{route[1]}" does not say what it calls'
        source.report("missing-key", route, message, "add `tool`, `prompt` or `resource`")
    elif len(given) > 1:
        message, help = f'"{given[0]}" and "{given[1]}" are both given', "write a test for each"
        source.report("conflicting-keys", (*route, given[1]), message, help, key=True)
    elif offer and not case.resource:
        # A test of a misspelt name would be denied, and so pass for the wrong reason.
        kind, name = given[0], case.tool or case.prompt or ""
        if name not in (known := offer.tools if case.tool else offer.prompts):
            message = f'{case.server} has no {kind} "{name}"'
            source.report(f"unknown-{kind}", (*route, kind), message, suggest(name, known))


def _check_keys(source: Source) -> None:
    holders: dict[str, Route] = {}
    for section, entries in (("agents", source.agents), ("admins", source.admins)):
        for name, entry in entries.items():
            for index, key in enumerate(entry.keys):
                route = (section, name, "keys", index)
                if (first := holders.setdefault(key, route))[:2] != route[:2]:
                    message, help = f'"{first[1]}" has the same key', "give each a key of its own"
                    place, also = source.place(route), source.place(first)
                    source.findings.append(Finding("shared-key", place, message, help, also))
