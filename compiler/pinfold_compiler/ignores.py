"""`# pinfold: ignore[id] reason` silences a warning on the entry or line that it stands at."""

import re
from collections.abc import Collection, Iterable, Iterator

from msgspec import Struct

from pinfold_compiler.document import Document
from pinfold_compiler.findings import ERRORS, WARNINGS, Finding, Place, suggest
from pinfold_compiler.source import Source

_COMMENT = re.compile(r"(?<!\S)#[ \t]*pinfold:[ \t]*ignore(?:\[([^\]\n]*)\])?([^\r\n]*)")
_FORM = "write it as `# pinfold: ignore[ID] REASON`"


class Ignore(Struct, frozen=True):
    id: str
    place: Place
    lines: range


def read_ignores(source: Source) -> list[Ignore]:
    ignores = []
    for document in source.documents.values():
        if not (document.readable and "pinfold:" in document.text):
            continue
        reach = _reach_by_line(document)
        for found in _comments(document):
            place = document.span(*found.span())
            ids = [id.strip() for id in (found[1] or "").split(",")]
            if fault := _fault(ids, found[2]):
                source.findings.append(Finding("bad-ignore", place, *fault))
                continue
            line = place.line
            while line < len(document.lines) and document.lines[line - 1].strip()[:1] in ("#", ""):
                line += 1
            ignores += [Ignore(id, place, range(line, reach.get(line, line) + 1)) for id in ids]
    return ignores


def _fault(ids: list[str], reason: str) -> tuple[str, str] | None:
    for id in ids:
        if id in ERRORS:
            return f"{id} is an error, and only warnings can be silenced", "mend the error"
        if id not in WARNINGS:
            return f'there is no warning "{id}"', suggest(id, WARNINGS) if id else _FORM
    return None if re.search(r"\w", reason) else ("the comment gives no reason", _FORM)


def _comments(document: Document) -> Iterator[re.Match[str]]:
    """What only looks like a comment, inside a quoted or block value, is none."""
    in_text = bytearray(len(document.text))
    for _, first, last in document.nodes.values():
        if first is last and first.style:
            start, end = first.start_mark.index, last.end_mark.index
            if first.style in "|>":
                start = document.text.find("\n", start, end) % (end + 1)
            in_text[start:end] = b"\1" * (end - start)
    return (found for found in _COMMENT.finditer(document.text) if not in_text[found.start()])


def _reach_by_line(document: Document) -> dict[int, int]:
    """The last line of the value whose key stands on each line. Whole sections do not count."""
    reach: dict[int, int] = {}
    for route, (key, _, last) in document.nodes.items():
        if key and len(route) > 1:
            line, end = key.start_mark.line + 1, last.end_mark
            before_end = document.text[end.index - end.column : end.index]
            reach[line] = max(reach.get(line, line), end.line + bool(before_end.strip()))
    return reach


def without_ignored(
    findings: Iterable[Finding], ignores: list[Ignore], unchecked: Collection[str]
) -> list[Finding]:
    """Adds a warning for each comment that silences nothing, bar those for `unchecked` ids."""
    covering: dict[tuple[str, str, int], list[Ignore]] = {}
    for ignore in ignores:
        for line in ignore.lines:
            covering.setdefault((ignore.id, ignore.place.file, line), []).append(ignore)
    kept = []
    used: set[Ignore] = set()
    for finding in findings:
        silencers = covering.get((finding.id, finding.place.file, finding.place.line), ())
        used.update(silencers)
        if not silencers:
            kept.append(finding)
    return kept + [
        Finding(
            "unused-ignore", ignore.place, f"there is no {ignore.id} here", "remove the comment"
        )
        for ignore in ignores
        if ignore not in used and ignore.id not in unchecked
    ]
