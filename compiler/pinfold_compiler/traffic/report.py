"""A replay as text. It names calls by id, so that no argument ends up in a pull request."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pinfold_compiler.diff.render import fenced
from pinfold_runtime.core.units import moment
from pinfold_runtime.report.reach import target_label
from pinfold_runtime.report.words import Line, Span, Style, counted, one_line, plain_text

if TYPE_CHECKING:  # a diff without a replay should not load the journal
    from pinfold_compiler.traffic.calls import Period
    from pinfold_compiler.traffic.replay import CallGroup, Replay

_MAX_MARKDOWN_BYTES = 8_000


def period_text(period: Period) -> str:
    calls = counted(period.calls, "call")
    if period.first is None or period.last is None:
        return calls
    return f"{calls} from {moment(period.first)} to {moment(period.last)}"


def replay_lines(replay: Replay) -> list[Line]:
    return [[Span(_summary(replay), "heading")], *map(_line, replay.changed + replay.unknown)]


def replay_markdown(replay: Replay) -> str:
    groups = replay.changed + replay.unknown
    shown: list[str] = []
    room = _MAX_MARKDOWN_BYTES
    for group in groups:
        text = plain_text([_line(group)])
        if (room := room - len(text.encode()) - 1) < 0:
            shown.append(f"… and {len(groups) - len(shown):,} more: run pinfold diff --replay")
            break
        shown.append(text)
    return f"\n### Replay\n\n{_summary(replay)}\n\n" + (fenced("\n".join(shown)) if shown else "")


def _summary(replay: Replay) -> str:
    changed, unknown = (sum(g.calls for g in part) for part in (replay.changed, replay.unknown))
    text = f"Replayed {period_text(replay.period)}: {changed:,} would change, {unknown:,} unknown."
    if left_out := replay.period.left_out:
        text += f" Left out: {left_out:,} that something other than the policy refused."
    return text


def _line(group: CallGroup) -> Line:
    style: Style = "alert" if group.is_wider else "faint" if group.depends_on else "added"
    notes = [f"depends on {group.depends_on}"] if group.depends_on else []
    if group.without_links:
        notes.append(f"{group.without_links} if no link is in the way")
    if group.rule:
        notes.append(f"by {group.rule}")
    if group.example:
        notes.append(f"such as call {group.example}")
    return [
        Span(one_line(f"  {group.caller} · {target_label(group.target)}")),
        Span(f"   {group.recorded} → {group.proposed}", style),
        Span(f"   {counted(group.calls, 'call')}"),
        Span(one_line(f"   {', '.join(notes)}"), "faint"),
    ]
