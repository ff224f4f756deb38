"""What the compiler has to say about a policy. One id names a check everywhere."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.report.words import counted, some_of

ERRORS = {
    "empty-policy": "The policy folder holds no policy file",
    "yaml-syntax": "A file is not well-formed YAML in UTF-8",
    "yaml-tag": "YAML would take a leading ! for a tag and drop it",
    "yaml-alias": "An anchor or alias hides what a rule says",
    "yaml-line-break": "A character ends the line for YAML but not for a reviewer",
    "yaml-comment": "A comment cuts a condition short",
    "ambiguous-value": "YAML versions read an unquoted value differently",
    "duplicate-key": "A mapping has one key twice",
    "duplicate-name": "A name is defined twice",
    "unknown-key": "A key is not part of the format",
    "missing-key": "A required key is absent",
    "bad-value": "A value has the wrong type or form",
    "conflicting-keys": "Two keys cannot be used together",
    "unknown-server": "No server has this name",
    "unknown-tool": "No pinned tool has this name",
    "unknown-prompt": "No pinned prompt has this name",
    "unknown-audience": "No audience or agent has this name",
    "unknown-agent": "No agent has this name",
    "unknown-admin": "No admin who may approve has this name",
    "unknown-rule": "No grant or guardrail has this name",
    "shared-key": "Two holders have the same key",
    "missing-pin": "A server has no pin",
    "stale-pin": "A server is started differently than when it was pinned",
    "malformed-pin": "A pin cannot be read",
    "literal-secret": "A secret is written into the policy",
    "bad-placeholder": "A ${...} placeholder cannot be filled in",
    "out-of-scope": "A file touches what its scope does not allow",
    "workflow-needs-server": "A workflow's agent has no access to one of its servers",
    "empty-condition": "A condition is empty",
    "condition-syntax": "A condition is not valid CEL",
    "condition-type": "A condition mixes types, or is not true or false",
    "unknown-name": "A condition uses a variable, field or function that does not exist",
    "unknown-argument": "A condition reads an argument that a selected tool lacks",
    "bad-regex": "A regular expression is not valid RE2",
    "bad-ignore": "An ignore comment is malformed, or names an error",
}
WARNINGS = {
    "optional-argument": "A condition reads an optional argument without has()",
    "default-slips-past": "Leaving an argument out slips past a guardrail",
    "text-match-on-path": "A path is compared as text",
    "text-match-on-url": "A URL is compared as text",
    "unchecked-path": "A path check misses another path argument of the tool",
    "impossible-value": "A condition compares with a value that never occurs",
    "matches-nothing": "A rule or pattern selects nothing",
    "expired-grant": "A grant has expired",
    "redundant-rule": "Other rules already do all that this one does",
    "cancelled-grant": "Guardrails deny all that a grant gives",
    "destructive-glob": "A glob allows a destructive tool",
    "read-tool-writes": "A tool classed as read takes a file to write to",
    "tool-runs-tools": "A tool that runs other tools is granted with no condition",
    "floating-version": "A server's package version can change by itself",
    "plain-http": "Traffic to another host is not encrypted",
    "invisible-text": "Text holds characters that a reviewer cannot see",
    "unusable-schema": "A granted tool's input schema refuses every call",
    "unused-pin": "A pin belongs to no server",
    "unused-ignore": "An ignore comment silences nothing",
    "never-true": "A condition holds for no call",
    "always-true": "A condition holds for every call",
    "covered-grant": "Other grants allow every call that this one allows",
}


class Place(Struct, frozen=True, order=True):
    """A stretch of one line. Lines and columns count characters from 1; the end is exclusive."""

    file: str
    line: int = 1
    column: int = 1
    end_column: int = 1
    text: str = ""  # the whole line

    @property
    def is_withheld(self) -> bool:
        return not self.text and self.column > 1

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


class Finding(Struct, frozen=True):
    id: str
    place: Place
    message: str
    help: str = ""
    also: Place | None = None  # such as the first of two definitions

    @property
    def severity(self) -> Literal["error", "warning"]:
        return "warning" if self.id in WARNINGS else "error"


class PolicyError(PinfoldError):
    """The policy has errors. The message shows each with its place."""

    def __init__(self, findings: Iterable[Finding]) -> None:
        from pinfold_compiler.formats import as_text

        self.findings = errors_among(findings)
        summary = f"the policy has {counted(len(self.findings), 'error')}"
        super().__init__(f"{summary}\n\n{as_text(self.findings)}")


def errors_among(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity == "error"]


def in_order(findings: Iterable[Finding]) -> list[Finding]:
    """Also keeps a line that one finding withholds, as it may hold a secret, out of all."""
    ordered = sorted(set(findings), key=lambda found: (found.place, found.id, found.message))
    withheld = {(f.place.file, f.place.line) for f in ordered if f.place.is_withheld}

    def shown(place: Place) -> Place:
        return replace(place, text="") if (place.file, place.line) in withheld else place

    return [replace(f, place=shown(f.place), also=f.also and shown(f.also)) for f in ordered]


def some(names: Iterable[str], most: int = 8) -> str:
    return some_of(sorted(names), most)


def suggest(name: str, known: Iterable[str], otherwise: str = "") -> str:
    """Help for a name that is not among those known."""
    by_folded = {candidate.lower(): candidate for candidate in sorted(known)}
    if near := get_close_matches(name.lower(), by_folded, 1):
        return f'did you mean "{by_folded[near[0]]}"?'
    return f"choose from: {some(by_folded.values(), 12)}" if by_folded else otherwise
