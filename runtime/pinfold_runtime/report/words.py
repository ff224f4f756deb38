"""Word-level differences between two texts, and the lines that reports are made of."""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher
from typing import Literal, NamedTuple

from pinfold_runtime.core.values import visible

Style = Literal["plain", "added", "removed", "heading", "faint", "alert"]

_CONTEXT_CHARS = 40
# Matching is quadratic, so a longer changed stretch is shown as replaced whole.
_MAX_MATCHED_WORDS = 1_000
_WORD = re.compile(r"\w+(?:['-]\w+)*|\s+|.", re.DOTALL)
_MARKER = re.compile(r"(?<=\[)(?=-)|(?<=-)(?=\])|(?<=\{)(?=\+)|(?<=\+)(?=\})")
_MARKED: dict[Style, str] = {"removed": "[-{}-]", "added": "{{+{}+}}"}


class Span(NamedTuple):
    text: str
    style: Style = "plain"


Line = list[Span]


def plain_text(lines: Iterable[Line]) -> str:
    return "\n".join("".join(span.text for span in line) for line in lines)


def one_line(text: str) -> str:
    """A server's text, unable to start a line of its own or to hide a character."""
    return visible(text.replace("\n", "\\n"))


def word_edits(before: str, after: str) -> list[Span]:
    """Both texts in full: the plain and removed spans are `before`, plain and added `after`."""
    old, new = _WORD.findall(before), _WORD.findall(after)
    start = _shared(old, new)
    end = _shared(old[start:][::-1], new[start:][::-1])
    middle = _match(old[start : len(old) - end], new[start : len(new) - end])
    spans = [Span("".join(old[:start])), *middle, Span("".join(old[len(old) - end :]))]
    return [span for span in spans if span.text]


def marked(edits: list[Span]) -> Line:
    """As `git diff --word-diff` marks them, with long unchanged stretches cut."""
    line = []
    for index, (text, style) in enumerate(edits):
        if style == "plain":
            head = text[:_CONTEXT_CHARS] if index > 0 else ""
            tail = text[-_CONTEXT_CHARS:] if index < len(edits) - 1 else ""
            text = min(text, f"{head}…{tail}", key=len)
        # A backslash splits each marker in the text itself, so that none can be forged.
        text = _MARKER.sub(r"\\", one_line(text))
        line.append(Span(_MARKED.get(style, "{}").format(text), style))
    return line


def some_of(names: Iterable[str], limit: int = 8) -> str:
    listed = [one_line(name) for name in names]
    if len(listed) <= limit + 1:
        return ", ".join(listed)
    return f"{', '.join(listed[:limit])} and {len(listed) - limit} more"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _shared(old: list[str], new: list[str]) -> int:
    differing = (index for index, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return next(differing, min(len(old), len(new)))


def _match(old: list[str], new: list[str]) -> list[Span]:
    kept = []
    if max(len(old), len(new)) <= _MAX_MATCHED_WORDS:
        blocks = SequenceMatcher(str.isspace, old, new).get_matching_blocks()
        # A shared space or "a" between two changes only makes them harder to read.
        kept = [(i, j, size) for i, j, size in blocks if len("".join(old[i : i + size])) > 5]
    spans: list[Span] = []
    old_at = new_at = 0
    for i, j, size in [*kept, (len(old), len(new), 0)]:
        spans += [
            Span("".join(old[old_at:i]), "removed"),
            Span("".join(new[new_at:j]), "added"),
            Span("".join(old[i : i + size])),
        ]
        old_at, new_at = i + size, j + size
    return spans
