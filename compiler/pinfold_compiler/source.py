"""All policy files, merged, with the way back from every entry to its place."""

import posixpath
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from pinfold_compiler import model
from pinfold_compiler.document import Document, Route
from pinfold_compiler.findings import Finding, Place
from pinfold_compiler.folder import is_yaml_file
from pinfold_compiler.shape import check_shape

SETTINGS = ("version", "name")
SECTIONS = tuple(name for name in model.PolicyFile.__struct_fields__ if name not in SETTINGS)
_NAMING_KEYS = ("to", "server", "tools", "prompts", "approvers")
ROOT_FILES = ("pinfold.yaml", "pinfold.yml")


class Source:
    """Routes here start with a section and a name. Servers go by their names in lower case."""

    def __init__(self, files: Mapping[str, bytes], shown_as: str, only: str = "") -> None:
        """With `only`, every other section is passed over, mistakes and all."""
        self.files = files
        self.shown_as = shown_as
        self.documents: dict[str, Document] = {}
        self.findings: list[Finding] = []
        self.version: int | None = None
        self.name: str | None = None
        self.scopes: dict[str, model.ScopeEntry] = {}
        self.servers: dict[str, model.ServerEntry] = {}
        self.audiences: dict[str, model.AudienceEntry] = {}
        self.agents: dict[str, model.AgentEntry] = {}
        self.grants: dict[str, model.GrantEntry] = {}
        self.guardrails: dict[str, model.GuardrailEntry] = {}
        self.tests: dict[str, model.CaseEntry] = {}
        self.admins: dict[str, model.AdminEntry] = {}
        self.issuers: dict[str, model.IssuerEntry] = {}
        self.folders: dict[str, model.FolderEntry] = {}
        self.workflows: dict[str, model.WorkflowEntry] = {}
        # Malformed entries are here too, so that one mistake is reported once.
        self._origins: dict[Route, tuple[Document, Route]] = {}
        self.damaged_rules: dict[Route, model.RuleEntry] = {}  # to check the names in them
        self.misread_conditions: set[Route] = set()  # the rules whose `when` has an error
        self.is_whole = True  # False when a file or section could not be read at all
        for name in sorted(filter(is_yaml_file, files)):
            self.documents[name] = Document(name, self.shown(name), files[name])
            if only:
                self.documents[name].keep_only(only)
            self._merge(self.documents[name])

    def shown(self, name: str) -> str:
        return posixpath.normpath(posixpath.join(self.shown_as, name))

    def defines(self, *route: str) -> bool:
        return route in self._origins

    def names(self, *sections: str) -> list[str]:
        return [str(route[-1]) for route in self._origins if route[0] in sections]

    def locate(self, route: Route) -> tuple[Document, Route]:
        """The file that holds the route, and the route as it is written there."""
        document, written = self._origins[route[:2]]
        return document, written + route[2:]

    def place(self, route: Route, key: bool = False) -> Place:
        document, written = self.locate(route)
        return document.place(written, key or len(route) == 2)

    def rule_place(self, section: str, name: str) -> Place:
        """Also for the grant that a `folders` entry counts as."""
        if not self.defines(section, name):
            section, _, name = name.partition("/")
        return self.place((section, name))

    def report(
        self, id: str, route: Route, message: str, help: str = "", key: bool = False
    ) -> None:
        self.findings.append(Finding(id, self.place(route, key), message, help))

    def rules(self) -> Iterator[tuple[str, str, model.GrantEntry | model.GuardrailEntry]]:
        """The section, name and entry of every grant and guardrail."""
        yield from (("grants", name, entry) for name, entry in self.grants.items())
        yield from (("guardrails", name, entry) for name, entry in self.guardrails.items())

    def naming_rules(self) -> Iterator[tuple[Route, model.RuleEntry]]:
        """Every rule, and what is sound of the malformed ones, so that one run finds all."""
        yield from (((section, name), entry) for section, name, entry in self.rules())
        yield from self.damaged_rules.items()

    def _merge(self, document: Document) -> None:
        content, findings, broken = check_shape(document)
        self.findings += findings
        if any(len(route) < 2 and set(route).isdisjoint(SETTINGS) for route in broken):
            self.is_whole = False
        written: dict[str, Any] = document.data if isinstance(document.data, dict) else {}
        for setting in SETTINGS:
            if setting in written and self._define((setting,), document, (setting,)):
                setattr(self, setting, getattr(content, setting))
        for section in SECTIONS:
            if isinstance(written.get(section), dict):
                merged, entries = getattr(self, section), getattr(content, section)
                for name in written[section]:
                    key = name.lower() if section == "servers" else name
                    if self._define((section, key), document, (section, name)) and name in entries:
                        merged[key] = entries[name]
        for route, rest in broken.items():
            is_rule = route[:1] in (("grants",), ("guardrails",)) and route[1:]
            if is_rule and isinstance(rest, dict) and self._origins[route][0] is document:
                kept = {key: rest[key] for key in _NAMING_KEYS if key in rest}
                self.damaged_rules[route] = msgspec.convert(kept, model.RuleEntry)

    def _define(self, route: Route, document: Document, written: Route) -> bool:
        # `to` and `--as` take either an audience or an agent, so the two share their names.
        twin = {"agents": "audiences", "audiences": "agents"}.get(str(route[0]))
        first = self._origins.get(route) or self._origins.get((twin or "", *route[1:]))
        self._origins.setdefault(route, (document, written))
        if first:
            place, also = document.place(written, key=True), first[0].place(first[1], key=True)
            message, help = f'"{written[-1]}" is defined twice', "keep one, or rename the other"
            self.findings.append(Finding("duplicate-name", place, message, help, also))
        return not first
