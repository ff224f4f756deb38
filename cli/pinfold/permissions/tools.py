"""One server's tools by audience."""

from typing import ClassVar, cast

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.coordinate import Coordinate
from textual.screen import Screen
from textual.widgets import DataTable, Input, Static

from pinfold.permissions.question import YES, Question
from pinfold_compiler.edit.permissions import Cell, Column, Grid
from pinfold_compiler.model import GrantMode
from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.values import visible
from pinfold_runtime.report.words import counted

_KEYS = "space tool  a all  m mode  o server on/off  / find  s save  esc back  q quit"
_MODES = {"l": "allow", "c": "confirm", "p": "approve"}
_MODE_STYLES = {"allow": "green", "confirm": "cyan", "approve": "yellow", "deny": "red"}
_BADGES = {"read": ("R", "green"), "write": ("W", "yellow"), "destructive": ("D", "bold red")}
_NAME_WIDTH = 38
_CELL_WIDTH = len("*approve!?")


def heading(text: str, grid: Grid) -> Text:
    return Text.assemble((text, "bold"), ("   unsaved", "bold yellow") if grid.is_changed else "")


class ToolsScreen(Screen[None]):
    DEFAULT_CSS = """
    ToolsScreen #detail { height: 5; border-top: solid $primary; text-wrap: nowrap;
        text-overflow: ellipsis; }
    ToolsScreen Input { display: none; }
    """
    AUTO_FOCUS = "DataTable"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("space", "toggle_tool"),
        Binding("a", "toggle_all"),
        Binding("m", "cycle"),
        Binding("o", "toggle_server"),
        Binding("slash", "find"),
        Binding("escape", "back"),
    ]

    def __init__(self, grid: Grid, server: str) -> None:
        super().__init__()
        self.grid, self._server = grid, server
        self._class_of = grid.compilation.draft.servers[server].classes
        self._shown = list(self._class_of)
        self._table = DataTable[Text](fixed_columns=1, cursor_foreground_priority="renderable")
        self._finder = Input(placeholder="part of a name, or a class", compact=True)

    def compose(self) -> ComposeResult:
        yield Static(id="heading")
        yield self._finder
        yield self._table
        yield Static(id="detail")
        yield Static(_KEYS, id="keys")

    def on_mount(self) -> None:
        longest = max(map(len, map(visible, self._class_of)), default=0)
        self._table.add_column("tool", width=min(longest, _NAME_WIDTH) + 2)
        for audience in self.grid.audiences:
            self._table.add_column(Text(audience), width=max(len(audience), _CELL_WIDTH))
        self.redraw()
        self._table.move_cursor(column=1)

    def redraw(self) -> None:
        table, cursor = self._table, self._table.cursor_coordinate
        columns = [self.grid.column(self._server, audience) for audience in self.grid.audiences]
        table.clear()
        for tool in self._shown:
            name = Text.assemble(
                _BADGES[self._class_of[tool]], " ", visible(tool), overflow="ellipsis"
            )
            table.add_row(name, *(_drawn(column.cell(tool)) for column in columns))
        table.move_cursor(row=cursor.row, column=max(cursor.column, 1))
        self._describe()

    def on_data_table_cell_highlighted(self) -> None:
        if self._table.cursor_column == 0:
            self._table.move_cursor(column=1)
        self._describe()

    def on_input_changed(self, event: Input.Changed) -> None:
        text = event.value.strip().lower()
        self._shown = [t for t, kind in self._class_of.items() if text in t.lower() or text == kind]
        self.redraw()

    def on_input_submitted(self) -> None:
        self._table.focus()

    def action_find(self) -> None:
        self._finder.display = True
        self._finder.focus()

    def action_back(self) -> None:
        if self._finder.display:
            self._finder.display, self._finder.value = False, ""
            self._table.focus()
        else:
            self.dismiss()

    def action_toggle_tool(self) -> None:
        if self._shown:
            self._toggle([self._tool], asks=False)

    def action_toggle_all(self) -> None:
        self._toggle(self._shown, asks=True)

    def action_toggle_server(self) -> None:
        column = self._column
        if column.is_open:
            column.close()
        elif column.was_open:
            column.restore()
        else:
            self._toggle(column.tools, asks=True)
        self._update()

    def action_cycle(self) -> None:
        try:
            if self._shown:
                self._column.cycle(self._tool)
        except PinfoldError as error:
            self.notify(visible(error.message), severity="warning", markup=False)
        self._update()

    def _toggle(self, tools: list[str], asks: bool) -> None:
        column = self._column
        mode = self.grid.default_mode(column.audience)
        if all(map(column.is_on, tools)):
            column.switch_off(tools)
        elif column.needs_mode(tools) and (asks or mode is None):
            self._ask_and_grant(column, tools, mode)
        else:
            column.switch_on(tools, mode or "approve")
        self._update()

    def _ask_and_grant(self, column: Column, tools: list[str], mode: GrantMode | None) -> None:
        what = visible(tools[0]) if len(tools) == 1 else f"all {len(tools)} tools"
        if len(tools) > 1 and (n := sum(self._class_of[tool] == "destructive" for tool in tools)):
            what += f", {n} of them destructive,"
        question = f"Grant {what} to {column.audience}" + (f", as {mode}?" if mode else "? How?")

        def answered(answer: str | None) -> None:
            if answer:
                column.switch_on(tools, mode or cast(GrantMode, answer))
                self._update()

        self.app.push_screen(Question(question, YES if mode else _MODES), answered)

    def _update(self) -> None:
        column, index = self._column, max(self._table.cursor_column, 1)
        for row, tool in enumerate(self._shown):
            drawn, at = _drawn(column.cell(tool)), Coordinate(row, index)
            if drawn.plain != self._table.get_cell_at(at).plain:
                self._table.update_cell_at(at, drawn)
        self._describe()

    def _describe(self) -> None:
        server = self.grid.compilation.draft.servers[self._server]
        count = counted(len(self._class_of), "tool")
        count = (
            count if len(self._shown) == len(self._class_of) else f"{len(self._shown)} of {count}"
        )
        title = f"{self._server}{'' if server.enabled else ' (disabled)'}: {count}"
        legend = Text("   ! under a guardrail  ? by a condition", "dim")
        self.query_one("#heading", Static).update(heading(title, self.grid) + legend)
        self.query_one("#detail", Static).update(self._detail() if self._shown else "No tool.")

    def _detail(self) -> Text:
        tool, cell = self._tool, self._column.cell(self._tool)
        definition = self.grid.compilation.offers[self._server].definitions(tool)[0]
        about = " ".join(str(definition.get("description") or "").split())[:300]
        state = cell.effective + (", for some calls" if cell.is_conditional else "")
        first = f"{tool} ({self._class_of[tool]}) for {self._column.audience}: {state}"
        lines = [Text(visible(first), "bold"), *(Text(visible(line)) for line in cell.origin)]
        return Text("\n").join([*lines, Text(visible(about), "dim")])

    @property
    def _tool(self) -> str:
        return self._shown[min(self._table.cursor_row, len(self._shown) - 1)]

    @property
    def _column(self) -> Column:
        audience = self.grid.audiences[max(self._table.cursor_column, 1) - 1]
        return self.grid.column(self._server, audience)


def _drawn(cell: Cell) -> Text:
    """`*` is unsaved, `!` tightened by a guardrail, `?` dependent on a condition."""
    mark = "*" if cell.is_changed else ""
    if cell.granted == "deny":
        return Text(f"{mark}-")
    marks = "!" * (cell.effective != cell.granted) + "?" * cell.is_conditional
    return Text(f"{mark}{cell.effective}{marks}", _MODE_STYLES[cell.effective])
