"""A diff for a terminal, and as Markdown for a pull request. Widening comes first."""

import json
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from msgspec import UNSET

from pinfold_compiler.diff.changes import (
    DIRECTIONS,
    AccessChange,
    Direction,
    PinChange,
    PolicyDiff,
    SettingChange,
)
from pinfold_runtime.report.drift import drift_lines, value_edits
from pinfold_runtime.report.reach import Clause, target_label
from pinfold_runtime.report.words import (
    Line,
    Span,
    Style,
    counted,
    marked,
    one_line,
    plain_text,
    some_of,
    word_edits,
)

NO_CHANGE = "No change in access."

# GitHub takes 65,536 characters in a comment. Bytes are counted, to be safe in any script.
_MAX_COMMENT_BYTES = 55_000
_MAX_ENTRY_CHARS = 4_000
_MAX_NAMES_IN_HEADING = 3
_LONG_RUN = re.compile(r"(.)\1{40,}")  # an example that is about a length
_STYLES: dict[Direction, Style] = {"wider": "alert", "narrower": "added", "neutral": "faint"}
_WORDS: dict[Direction, str] = {"wider": "WIDER", "narrower": "narrower", "neutral": "other"}


class _Entry(NamedTuple):
    direction: Direction
    subjects: list[str]  # may hold a server's text
    verdict: str  # our words only
    details: list[Line]
    continues: bool = False  # it has the heading of the entry before


def diff_summary(diff: PolicyDiff) -> str:
    counts = [f"{diff.count(d):,} {_WORDS[d].lower()}" for d in DIRECTIONS if diff.count(d)]
    return ", ".join(counts) or NO_CHANGE


def diff_lines(diff: PolicyDiff) -> list[Line]:
    lines: list[Line] = []
    for direction, subjects, verdict, details, continues in _entries(diff):
        if not continues:
            word = Span(f"   {_WORDS[direction]}", _STYLES[direction])
            heading = Span(" · ".join(subjects), "heading")
            lines.append([heading, word, Span(verdict and f"   {verdict}")])
        lines += [[Span("  "), *line] for line in details]
    return [*lines, *([[]] if lines else []), [Span(diff_summary(diff))]]


def diff_markdown(diff: PolicyDiff) -> str:
    parts = [f"## Access changes: {diff_summary(diff)}\n" if diff else f"## {NO_CHANGE}\n"]
    entries = _entries(diff)
    room = _MAX_COMMENT_BYTES
    for index, entry in enumerate(entries):
        text = _markdown_entry(entry)
        if index == 0 or entry.direction != entries[index - 1].direction:
            text = f"\n### {_WORDS[entry.direction].capitalize()}\n\n{text}"
        room -= len(text.encode())
        if room < 0:
            rest = entries[index:]
            wider = sum(left.direction == "wider" for left in rest)
            parts.append(
                f"\n**{counted(len(rest), 'more change')} did not fit here, {wider:,} of them"
                " wider.** Run `pinfold diff` to see all.\n"
            )
            break
        parts.append(text)
    return "".join(parts)


def fenced(text: str, language: str = "") -> str:
    """A Markdown code block that nothing in the text can close."""
    fence = _backticks(text, at_least=3)
    return f"{fence}{language}\n{text}\n{fence}\n"


def _markdown_entry(entry: _Entry) -> str:
    subjects = [_code(_cut(subject, _MAX_ENTRY_CHARS // 8)) for subject in entry.subjects]
    verdict = entry.verdict and f": **{entry.verdict}**"
    details = _cut(plain_text(entry.details), _MAX_ENTRY_CHARS)
    block = textwrap.indent(fenced(details, "diff"), "  ") if details else ""
    return block if entry.continues else f"- {' · '.join(subjects)}{verdict}\n{block}"


def _code(text: str) -> str:
    fence = _backticks(text, at_least=1)
    return f"`{text}`" if fence == "`" else f"{fence} {text} {fence}"


def _backticks(text: str, at_least: int) -> str:
    return "`" * max([at_least, *(len(run) + 1 for run in re.findall("`+", text))])


def _cut(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return f"{text[:limit]}… ({len(text) - limit:,} more characters: run pinfold diff)"


def _entries(diff: PolicyDiff) -> list[_Entry]:
    entries = [
        *map(_access_entry, diff.access),
        *map(_setting_entry, diff.settings),
        *_pin_entries(diff.pins),
    ]
    return sorted(entries, key=lambda entry: DIRECTIONS.index(entry.direction))


def _access_entry(change: AccessChange) -> _Entry:
    details: list[Line] = []
    who = some_of(change.callers, _MAX_NAMES_IN_HEADING)
    what = one_line(", ".join(map(target_label, change.targets)))
    if len(change.targets) > _MAX_NAMES_IN_HEADING:
        server = change.targets[0].server
        noun = "tool" if change.targets[-1].kind == "tool" else "item"
        what = f"{server}: {counted(len(change.targets), noun)}"
        names = (target_label(target).removeprefix(f"{server}/") for target in change.targets)
        details.append([Span(one_line(f"{noun}s: {', '.join(names)}"))])
    if len(change.callers) > _MAX_NAMES_IN_HEADING + 1:
        details.append([Span(f"callers: {some_of(change.callers, 30)}")])
    details = [*_rule_lines(change), *_proof_lines(change), *details]
    before, after = change.before, change.after
    if change.example and before == after:
        before, after = change.example.before, change.example.after
    verdict = f"{before} → {after}" if before != after else f"still {after}"
    if change.direction == "neutral":
        verdict = "equivalent"
    return _Entry(change.direction, [who, what], verdict, details)


def _rule_lines(change: AccessChange) -> Iterator[Line]:
    """The rules that came, went or changed. If none did, those that now act differently."""
    gone = _unmatched(change.rules_before, change.rules_after)
    come = _unmatched(change.rules_after, change.rules_before)
    for key, clause in gone.items():
        if key not in come:
            yield [Span(one_line(f"- {key}: {clause.terms}"), "removed")]
    for key, clause in come.items():
        if key in gone:
            yield [Span(f"~ {one_line(key)}: "), *marked(word_edits(gone[key].terms, clause.terms))]
        else:
            yield [Span(one_line(f"+ {key}: {clause.terms}"), "added")]
    if not any(clause.role == "grant" for clause in (*gone.values(), *come.values())):
        for clause in change.rules_after:
            if clause.role == "grant":
                yield [Span(one_line(f"  grant {clause.name}: {clause.terms}"), "faint")]


def _unmatched(clauses: tuple[Clause, ...], others: tuple[Clause, ...]) -> dict[str, Clause]:
    nameless = {other.nameless for other in others}
    return {f"{c.role} {c.name}": c for c in clauses if c.nameless not in nameless}


def _proof_lines(change: AccessChange) -> Iterator[Line]:
    if example := change.example:
        call = _LONG_RUN.sub(_shorten_run, json.dumps(example.args, ensure_ascii=False))
        if len(change.targets) > 1:
            call = f"{example.target.name} {call}"
        if change.before != change.after:
            call += f" ({example.before} → {example.after})"
        yield [Span(one_line(f"for example {call} {example.setting}".rstrip()))]
    elif change.proof:
        yield [Span(one_line(change.proof), "faint")]


def _shorten_run(run: re.Match[str]) -> str:
    return f"{run[1] * 3}…({len(run[0]):,} in all)"


def _setting_entry(change: SettingChange) -> _Entry:
    details: list[Line] = []
    edits = value_edits(change.before, change.after)
    if change.before is UNSET or change.after is UNSET:
        sign = "+" if change.before is UNSET else "-"
        details += [[Span(f"{sign} {one_line(text)}", style)] for text, style in edits]
    else:
        details.append([Span("~ "), *marked(edits)])
    if change.note:
        details.append([Span(one_line(change.note))])
    return _Entry(change.direction, [one_line(change.path)], "", details)


def _pin_entries(changes: list[PinChange]) -> Iterator[_Entry]:
    """A new version changes dozens of things for the same callers, so they share one heading."""
    alike: defaultdict[tuple[Direction, str, tuple[str, ...]], list[PinChange]] = defaultdict(list)
    for change in changes:
        alike[change.direction, change.server, change.callers].append(change)
    for (direction, server, callers), group in alike.items():
        who = [some_of(callers, _MAX_NAMES_IN_HEADING)] if callers else []
        verdict = "" if callers else "granted to nobody"
        for index, change in enumerate(group):
            lines = drift_lines(change.differences, with_paths=False)
            yield _Entry(direction, [*who, f"pin of {server}"], verdict, lines, index > 0)
