"""The three tabs. Each is a table that keeps itself fresh, above the details of its chosen row."""

import asyncio
from collections.abc import Callable
from typing import ClassVar

from rich.text import Text
from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.widgets import DataTable, Input, Static, TabPane

from pinfold.terminal import texts
from pinfold.terminal.dialog import Dialog
from pinfold.terminal.texts import age, plain, toned
from pinfold_runtime.console.seat import Overview, Seat
from pinfold_runtime.console.wording import sentence
from pinfold_runtime.core.errors import PinfoldError, UsageError
from pinfold_runtime.core.units import moment
from pinfold_runtime.core.values import visible
from pinfold_runtime.host.approvals.showing import describe_verdict, is_large
from pinfold_runtime.host.journal import Record, wording
from pinfold_runtime.host.journal.query import Filter

Rows = dict[str, list[Text]]

_FILTER_WORDS = {
    "agent": "caller",
    "server": "server",
    "tool": "name",
    "decision": "decision",
    "kind": "kind",
}


class Pane(TabPane):
    """`rows` and `describe` block, and run in a thread."""

    COLUMNS: tuple[str, ...] = ()
    EMPTY = ""
    DEFAULT_CSS = """
    Pane { height: 1fr; }
    Pane DataTable { height: 1fr; }
    Pane VerticalScroll { height: 1fr; border-top: solid $primary 50%; padding: 0 1; }
    """

    def __init__(self, title: str, seat: Seat) -> None:
        super().__init__(title, id=title.lower())
        self.seat = seat
        self.table: DataTable[Text] = DataTable(cursor_type="row")
        self.details = Static()
        self._rows: Rows = {}

    def rows(self, overview: Overview) -> Rows:
        raise NotImplementedError

    def describe(self, key: str) -> Text:
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        yield self.table
        yield VerticalScroll(self.details)

    def on_mount(self) -> None:
        for column in self.COLUMNS:
            self.table.add_column(column, key=column)

    @property
    def chosen(self) -> str | None:
        keys = list(self._rows)
        return keys[self.table.cursor_row] if self.table.cursor_row < len(keys) else None

    async def reload(self, overview: Overview) -> None:
        rows = await asyncio.to_thread(self.rows, overview)
        before, chosen, is_at_top = self._rows, self.chosen, self.table.cursor_row == 0
        self._rows = rows
        if list(rows) != list(before):
            self.table.clear()
            for key, cells in rows.items():
                self.table.add_row(*cells, key=key)
            if chosen in rows and not is_at_top:
                self.table.move_cursor(row=list(rows).index(chosen))
        else:
            for key, cells in rows.items():
                for column, old, new in zip(self.COLUMNS, before[key], cells, strict=True):
                    if old != new:
                        self.table.update_cell(key, column, new, update_width=True)
        if not rows or rows.get(chosen or "", [])[1:] != before.get(chosen or "", [])[1:]:
            self.show_details()

    @on(DataTable.RowHighlighted)
    def _row_chosen(self) -> None:
        self.show_details()

    @work(exclusive=True, group="details")
    async def show_details(self) -> None:
        try:
            key = self.chosen
            text = await asyncio.to_thread(self.describe, key) if key else plain(self.EMPTY, "dim")
        except PinfoldError as error:
            text = plain(sentence(error.message, error.help), "red")
        self.details.update(text)

    @work(group="actions")
    async def ask(
        self, action: str, do: Callable[[str, str], str], takes_reason: bool = False
    ) -> None:
        """`do` gets the row's key and the reason, and returns what to tell the person."""
        if (key := self.chosen) is None:
            return
        try:
            dialog = Dialog(action, await asyncio.to_thread(self.describe, key), takes_reason)
            if (reason := await self.app.push_screen_wait(dialog)) is not None:
                self.notify(visible(await asyncio.to_thread(do, key, reason)), markup=False)
        except PinfoldError as error:
            problem = visible(sentence(error.message, error.help))
            self.notify(problem, severity="error", markup=False)


class Calls(Pane):
    COLUMNS = ("For", "State", "Caller", "Call", "Rule", "Host")
    EMPTY = "No call is waiting, and none has been running for more than a second."
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("a", "approve", "Approve"),
        Binding("d", "deny", "Deny"),
        Binding("c", "cancel", "Cancel"),
    ]

    def __init__(self, seat: Seat) -> None:
        super().__init__("Calls", seat)
        self._slow: dict[str, Text] = {}

    def rows(self, overview: Overview) -> Rows:
        rows = {}
        for call in overview.waiting:
            state = "waiting" + (f", {len(call.votes)} yes" if call.votes else "")
            facts = (call.caller, f"{call.server}/{call.tool}", call.rule, call.host)
            rows[call.id] = [age(call.since), toned("waiting", state), *map(plain, facts)]
        running = {}
        for run in overview.running:
            facts = (run.caller, f"{run.server}/{run.tool}", "", run.host)
            rows[run.id] = [age(run.since), toned("ok", "running"), *map(plain, facts)]
            running[run.id] = plain(f"{facts[0]} → {facts[1]}, running since {moment(run.since)}")
        self._slow = running
        return rows

    def describe(self, key: str) -> Text:
        return self._slow.get(key) or texts.approval_text(self.seat.approval(key))

    def action_approve(self) -> None:
        def approve(id: str, _: str) -> str:
            if is_large(self.seat.approval(id).arguments):
                raise PinfoldError(texts.TOO_LARGE)
            return describe_verdict(self.seat.vote(id, True))

        if self.chosen not in self._slow:
            self.ask("Approve", approve)

    def action_deny(self) -> None:
        if self.chosen not in self._slow:
            self.ask("Deny", lambda id, why: describe_verdict(self.seat.vote(id, False, why)), True)

    def action_cancel(self) -> None:
        if self.chosen in self._slow:
            self.ask("Cancel the call", lambda id, _: f"Cancelling {self.seat.cancel(id).tool}.")


class Servers(Pane):
    COLUMNS = ("Server", "Status", "Tools", "Last 30 days", "Calls", "Errors")
    EMPTY = "The policy has no server."
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("h", "hold", "Hold"),
        Binding("r", "release", "Release"),
    ]

    def __init__(self, seat: Seat) -> None:
        super().__init__("Servers", seat)

    def rows(self, overview: Overview) -> Rows:
        return {
            server.name: [
                *(plain(server.name), toned(server.status), plain(server.tools)),
                texts.sparkline(server),
                *(plain(f"{server.total('calls'):,}"), plain(f"{server.total('errors'):,}")),
            ]
            for server in self.seat.servers()
        }

    def describe(self, key: str) -> Text:
        return texts.server_text(self.seat.server(key))

    def action_hold(self) -> None:
        def hold(name: str, reason: str) -> str:
            self.seat.hold(name, reason)
            return f"{name} is held."

        self.ask("Hold", hold, takes_reason=True)

    def action_release(self) -> None:
        def release(name: str, _: str) -> str:
            self.seat.release(name)
            return f"{name} is released."

        self.ask("Release", release)


class Journal(Pane):
    COLUMNS = ("Time (UTC)", "Event", "Who", "What", "Details")
    EMPTY = "No record matches."
    BINDINGS: ClassVar[list[BindingType]] = [Binding("slash", "filter", "Filter")]

    def __init__(self, seat: Seat) -> None:
        super().__init__("Journal", seat)
        self._where = Filter()
        self._records: dict[str, Record] = {}

    def compose(self) -> ComposeResult:
        hint = "Filter, such as: agent=release-bot server=fs tool=write_file decision=deny"
        yield Input(placeholder=hint, compact=True)
        yield from super().compose()

    def rows(self, overview: Overview) -> Rows:
        self._records = {f"{r.host} {r.seq}": r for r in self.seat.journal(self._where).records}
        return {
            key: [
                plain(moment(record.time)[5:-4]),
                toned(record.decision, wording.event(record)),
                *map(plain, (record.caller or "", wording.subject(record)[:60])),
                plain(wording.summary(record), "dim"),
            ]
            for key, record in self._records.items()
        }

    def describe(self, key: str) -> Text:
        record = self._records.get(key)
        return texts.record_text(record) if record else Text()

    def action_filter(self) -> None:
        self.query_one(Input).focus()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        try:
            self._where = _parse_filter(event.value)
            self.table.focus()
        except UsageError as error:
            self.notify(sentence(error.message, error.help), severity="error", markup=False)


def _parse_filter(text: str) -> Filter:
    wanted = {}
    for word, _, value in (part.partition("=") for part in text.split()):
        if word not in _FILTER_WORDS or not value:
            known = " ".join(f"{each}=…" for each in _FILTER_WORDS)
            raise UsageError(f'"{visible(word)}" is no filter', f"write any of: {known}")
        wanted[_FILTER_WORDS[word]] = value
    return Filter(**wanted, since=None, until=None)
