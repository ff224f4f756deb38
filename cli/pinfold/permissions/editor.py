"""The list of servers, and saving."""

from pathlib import Path
from typing import ClassVar

from rich.text import Text
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import Screen
from textual.widgets import DataTable, Static

from pinfold.edits import release_obstacles
from pinfold.permissions.question import YES, Question
from pinfold.permissions.tools import ToolsScreen, heading
from pinfold_compiler.diff import diff_lines, diff_policies
from pinfold_compiler.edit.permissions import Grid
from pinfold_compiler.edit.policy_edit import PolicyEdit
from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.values import visible
from pinfold_runtime.report.words import Line

_STYLES = {
    "added": "green",
    "removed": "red",
    "heading": "bold",
    "faint": "dim",
    "alert": "bold red",
}


class ServersScreen(Screen[None]):
    def __init__(self, grid: Grid) -> None:
        super().__init__()
        self.grid = grid
        self._table = DataTable[Text](cursor_type="row", fixed_columns=1)

    def compose(self) -> ComposeResult:
        yield Static(id="heading")
        yield self._table
        yield Static("enter open  s save  q quit", id="keys")

    def on_screen_resume(self) -> None:
        self.redraw()

    def redraw(self) -> None:
        grid, row = self.grid, self._table.cursor_row
        title = f"{grid.compilation.draft.name}: tools granted, by server and audience"
        self.query_one("#heading", Static).update(heading(title, grid))
        self._table.clear(columns=True).add_columns("server", "tools", *map(Text, grid.audiences))
        for server in grid.servers:
            columns = [grid.column(server, audience) for audience in grid.audiences]
            counts = (f"{'*' * c.is_changed}{sum(map(c.is_on, c.tools)) or '-'}" for c in columns)
            self._table.add_row(*map(Text, (server, str(len(columns[0].tools)), *counts)))
        self._table.move_cursor(row=row)

    def on_data_table_row_selected(self, event: DataTable.RowSelected) -> None:
        self.app.push_screen(ToolsScreen(self.grid, self.grid.servers[event.cursor_row]))


class Editor(App[None]):
    CSS = """
    DataTable { height: 1fr; }
    #heading { height: 1; }
    #keys { height: 1; background: $panel; }
    """
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("s,ctrl+s", "save"),
        Binding("q,ctrl+c", "quit"),
    ]

    def __init__(self, folder: Path, grid: Grid, server: str | None) -> None:
        super().__init__()
        self._folder, self.grid, self._first_server = folder, grid, server
        self.saved: set[str] = set()  # the files, as they are shown

    def on_mount(self) -> None:
        self.push_screen(ServersScreen(self.grid))
        if self._first_server:
            self.push_screen(ToolsScreen(self.grid, self._first_server))

    async def action_quit(self) -> None:
        if not self.grid.is_changed:
            self.exit()
        elif not isinstance(self.screen, Question):
            question = Question("Quit, and lose what is not saved?", YES)
            self.push_screen(question, lambda answer: self.exit() if answer else None)

    def action_save(self) -> None:
        if not self.grid.is_changed:
            return self.notify("Nothing has changed.")
        try:
            edit = PolicyEdit(self._folder)  # anew, so that edits made meanwhile stay
            self.grid.write(edit)
            after = edit.check()
        except PinfoldError as error:
            return self._refuse(error)
        body = _text(diff_lines(diff_policies(edit.before.draft, after.draft)))
        for obstacle in release_obstacles(after):
            body.append(f"\nwarning: {visible(obstacle)}", "yellow")
        question = Question("Save this?", YES, body)
        self.push_screen(question, lambda answer: self._save(edit) if answer else None)
        return None

    def _save(self, edit: PolicyEdit) -> None:
        try:
            self.saved.update(map(edit.before.source.shown, edit.save()))
        except PinfoldError as error:
            return self._refuse(error)
        if not self.grid.fits(edit.compile()):
            return self.exit()  # someone else has changed what the screens are made of
        self.grid.reset(edit.compile())
        for screen in self.screen_stack:
            if isinstance(screen, ServersScreen | ToolsScreen) and screen.is_mounted:
                screen.redraw()
        return self.notify("Saved.")

    def _refuse(self, error: PinfoldError) -> None:
        body = Text(visible(f"{error.message}\n{error.help}", keep="\n"))
        self.push_screen(Question("This cannot be saved.", {}, body))


def _text(lines: list[Line]) -> Text:
    return Text("\n").join(
        Text.assemble(*((visible(span.text), _STYLES.get(span.style, "")) for span in line))
        for line in lines
    )
