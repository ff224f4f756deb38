"""What the screens show, as Rich text, in which no markup or escape code is obeyed."""

import time
from collections.abc import Iterable

from rich.text import Text

from pinfold_runtime.console.servers import ServerDetail, ServerSummary
from pinfold_runtime.console.wording import tone
from pinfold_runtime.core.units import moment
from pinfold_runtime.core.values import visible
from pinfold_runtime.host.approvals import showing
from pinfold_runtime.host.approvals.model import Approval
from pinfold_runtime.host.journal import Record, wording
from pinfold_runtime.report.words import some_of

TOO_LARGE = (
    "Its arguments are too large for this screen. "
    "Read and approve it with `pinfold approvals`, or in the web console."
)

_COLOURS = {"good": "green", "warn": "yellow", "bad": "red", "plain": "dim"}
_DIFF_STYLES = {"added": "green", "removed": "red", "heading": "bold", "alert": "bold red"}
_BARS = " ▁▂▃▄▅▆▇█"


def plain(text: object, style: str = "") -> Text:
    return Text(visible(str(text)), style)


def toned(word: str | None, text: str | None = None) -> Text:
    return plain(text or word or "", _COLOURS[tone(word)])


def age(since: float) -> Text:
    return plain(showing.describe_span(time.time() - since).ljust(7))


def sparkline(server: ServerSummary) -> Text:
    top = max(1, *(day.calls for day in server.days))
    bars = (
        (_BARS[-(-8 * day.calls // top)], "red" if day.errors else "cyan") for day in server.days
    )
    return Text.assemble(*bars)


def approval_text(approval: Approval) -> Text:
    is_large = showing.is_large(approval.arguments)
    arguments = [TOO_LARGE] if is_large else showing.argument_lines(approval.arguments, indent="")
    return _lines(
        [
            plain(showing.headline(approval), "bold"),
            plain(f"{approval.id} · {showing.describe_origin(approval)}", "dim"),
            plain(showing.describe_rule(approval)),
            *(plain(remark, "yellow") for remark in showing.remarks(approval)),
            Text(),
            *map(Text, arguments),
        ]
    )


def server_text(server: ServerDetail) -> Text:
    summary = server.summary
    users = {"Agents": server.agents, "Audiences": server.audiences, "Workflows": server.workflows}
    lines = [
        Text("  ").join(
            [plain(summary.name, "bold"), toned(summary.status), plain(summary.detail)]
        ),
        plain(server.started_by, "dim"),
        *(plain(f"{label}: {some_of(names)}") for label, names in users.items() if names),
        Text(),
    ]
    if server.diff:
        for line in server.diff:
            lines.append(Text().join(plain(s.text, _DIFF_STYLES.get(s.style, "")) for s in line))
        lines += [Text(), plain("To turn it into a pull request:", "bold")]
        lines += [*(plain(f"  {command}") for command in server.commands), Text()]
    lines += (
        Text.assemble(toned(t.tool_class, t.tool_class.ljust(13)), plain(t.name))
        for t in server.tools
    )
    return _lines(lines)


def record_text(record: Record) -> Text:
    facts = {"Caller": record.caller, "Rule": record.rule, "Reason": record.reason}
    facts |= {"Call": record.call, "Result": record.result.text[:2000] if record.result else None}
    return _lines(
        [
            plain(f"#{record.seq}  {wording.event(record)}  {wording.subject(record)}", "bold"),
            plain(f"{moment(record.time)} · {record.account}", "dim"),
            *(plain(f"{label}: {value}") for label, value in facts.items() if value),
            *map(Text, showing.argument_lines(record.detail, indent="") if record.detail else ()),
            *map(Text, showing.argument_lines(record.arguments) if record.arguments else ()),
        ]
    )


def _lines(lines: Iterable[Text]) -> Text:
    return Text("\n").join(lines)
