"""The terminal console's frame."""

import asyncio
from contextlib import suppress
from typing import ClassVar

from textual import on
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Footer, Static, TabbedContent

from pinfold.terminal.panes import Calls, Journal, Servers
from pinfold.terminal.texts import plain
from pinfold_runtime.console.seat import Seat
from pinfold_runtime.console.wording import sentence
from pinfold_runtime.core.errors import PinfoldError

_REFRESH_SECONDS = 1


class ConsoleApp(App[None]):
    TITLE = "Pinfold"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("1", "show('calls')", "Calls"),
        Binding("2", "show('servers')", "Servers"),
        Binding("3", "show('journal')", "Journal"),
        Binding("q", "quit", "Quit"),
    ]
    CSS = """
    #heading { height: 1; padding: 0 1; background: $panel; }
    #problem { padding: 0 1; color: $text-error; background: $error-muted; display: none; }
    TabbedContent, ContentSwitcher { height: 1fr; }
    """

    def __init__(self, seat: Seat) -> None:
        super().__init__()
        self._seat = seat
        self._heading, self._problem = Static(id="heading"), Static(id="problem")
        self._tabs = TabbedContent()
        self._panes = {pane.id: pane for pane in (Calls(seat), Servers(seat), Journal(seat))}
        self._is_due = asyncio.Event()

    def compose(self) -> ComposeResult:
        yield self._heading
        yield self._problem
        with self._tabs:
            yield from self._panes.values()
        yield Footer()

    def on_mount(self) -> None:
        self.run_worker(self._keep_fresh())

    def action_show(self, tab: str) -> None:
        self.set_focus(None)  # or the focused table would bring its own tab back
        self._tabs.active = tab
        self._panes[tab].table.focus()

    @on(TabbedContent.TabActivated)
    def _tab_shown(self) -> None:
        self._panes[self._tabs.active].table.focus()
        self._is_due.set()

    async def _keep_fresh(self) -> None:
        while True:
            self._is_due.clear()
            try:
                problem = await self._reload()
            except PinfoldError as error:
                problem = sentence(error.message, error.help)
            self._problem.display = bool(problem)
            self._problem.update(plain(problem))
            with suppress(TimeoutError):
                await asyncio.wait_for(self._is_due.wait(), _REFRESH_SECONDS)

    async def _reload(self) -> str:
        overview = await asyncio.to_thread(self._seat.overview)
        actor, waiting = overview.actor, len(overview.waiting)
        facts = (
            f"{overview.policy or 'no bundle'} · {actor.name} ({actor.role}) · {waiting} waiting"
        )
        self._heading.update(plain(f"Pinfold · {facts}"))
        if pane := self._panes.get(self._tabs.active):
            await pane.reload(overview)
        return sentence(overview.warning or "")
