"""Findings as text, JSON, SARIF and GitHub annotations."""

import unicodedata
from collections.abc import Callable, Iterable, Sequence
from urllib.parse import quote

from pinfold_compiler.findings import ERRORS, WARNINGS, Finding, Place
from pinfold_runtime import __version__
from pinfold_runtime.core.values import Json, visible

Paint = Callable[[str, str], str]  # text and a colour's name

_CONTEXT_CHARS = 80
_COLOURS = {"error": "red", "warning": "yellow"}


def as_text(findings: Iterable[Finding], paint: Paint = lambda text, colour: text) -> str:
    return "\n\n".join(_finding_text(finding, paint) for finding in findings)


def _finding_text(finding: Finding, paint: Paint) -> str:
    colour = _COLOURS[finding.severity]
    label = paint(f"{finding.severity}[{finding.id}]", colour)
    lines = [f"{visible(str(finding.place))}: {label}: {visible(finding.message)}"]
    lines += _excerpt(finding.place, paint, colour)
    if finding.also:
        lines += [f"   also: {visible(str(finding.also))}", *_excerpt(finding.also, paint, "blue")]
    if finding.help:
        lines.append(f"   {paint('help', 'cyan')}: {visible(finding.help)}")
    return "\n".join(lines)


def _excerpt(place: Place, paint: Paint, colour: str) -> list[str]:
    if not place.text.strip():
        return []
    text, start = place.text.replace("\t", " "), place.column - 1
    end = min(place.end_column - 1, start + 2 * _CONTEXT_CHARS)
    first, last = max(0, start - _CONTEXT_CHARS), end + _CONTEXT_CHARS
    before = "..." * (first > 0) + visible(text[first:start])
    marked, after = visible(text[start:end]), visible(text[end:last]) + "..." * (last < len(text))
    gutter = f"{place.line:>5}"
    carets = " " * _width(before) + paint("^" * max(1, _width(marked)), colour)
    return [f"{gutter} | {before}{marked}{after}", f"{' ' * len(gutter)} | {carets}"]


def _width(text: str) -> int:
    return sum(
        0 if unicodedata.combining(char) else 1 + (unicodedata.east_asian_width(char) in "WF")
        for char in text
    )


def as_json(findings: Iterable[Finding]) -> list[Json]:
    return [
        {
            "id": finding.id,
            "severity": finding.severity,
            **_place_json(finding.place),
            "message": finding.message,
            "help": finding.help,
            **({"also": _place_json(finding.also)} if finding.also else {}),
        }
        for finding in findings
    ]


def _place_json(place: Place) -> Json:
    return {name: getattr(place, name) for name in ("file", "line", "column", "end_column")}


def as_sarif(findings: Sequence[Finding]) -> Json:
    titles = ERRORS | WARNINGS
    rules = [
        {"id": name, "shortDescription": {"text": titles[name]}}
        for name in sorted({finding.id for finding in findings})
    ]
    results = [
        {
            "ruleId": finding.id,
            "level": finding.severity,
            "message": {"text": _sarif_text(_with_help(finding))},
            "locations": [_sarif_location(finding.place)],
            "relatedLocations": [_sarif_location(finding.also)] if finding.also else [],
        }
        for finding in findings
    ]
    tool = {"driver": {"name": "pinfold", "version": __version__, "rules": rules}}
    return {
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{"tool": tool, "columnKind": "unicodeCodePoints", "results": results}],
    }


def _sarif_text(text: str) -> str:
    """Viewers read `[a](b)` as a link. A backslash would not do: the text can escape it."""
    return text.replace("](", "] (")


def _sarif_location(place: Place) -> Json:
    region = {"startLine": place.line, "startColumn": place.column, "endColumn": place.end_column}
    return {"physicalLocation": {"artifactLocation": {"uri": quote(place.file)}, "region": region}}


def as_github(findings: Iterable[Finding]) -> str:
    return "\n".join(map(_annotation, findings))


def _annotation(finding: Finding) -> str:
    place = finding.place
    file = _github_text(visible(place.file)).replace(":", "%3A").replace(",", "%2C")
    return (
        f"::{finding.severity} file={file},line={place.line},col={place.column},"
        f"endColumn={place.end_column},title={finding.id}::{_github_text(_with_help(finding))}"
    )


def _github_text(text: str) -> str:
    return text.replace("%", "%25").replace("\n", "%0A")


def _with_help(finding: Finding) -> str:
    lines = [finding.message, finding.also and f"also: {finding.also}", finding.help]
    return "\n".join(visible(line) for line in lines if line)
