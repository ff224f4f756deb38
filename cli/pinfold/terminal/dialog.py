"""The question before each action. It stays about one thing, however the list moves behind it."""

from typing import ClassVar

from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Button, Input, Static


class Dialog(ModalScreen[str | None]):
    """Ends with the reason that was typed, or with None if the person backed out."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "dismiss(None)"),
        Binding("up", "scroll(-1)"),
        Binding("down", "scroll(1)"),
        Binding("pageup", "scroll(-15)"),
        Binding("pagedown", "scroll(15)"),
    ]
    DEFAULT_CSS = """
    Dialog { align: center middle; }
    Dialog > Vertical {
        width: 90%; height: 80%; padding: 0 1; border: round $primary; background: $surface;
    }
    Dialog VerticalScroll { height: 1fr; }
    Dialog Horizontal { height: 3; align-horizontal: right; }
    Dialog Input { width: 1fr; }
    Dialog Button { margin-left: 1; }
    """

    def __init__(self, action: str, subject: Text, takes_reason: bool = False) -> None:
        super().__init__()
        self._action, self._subject, self._takes_reason = action, subject, takes_reason

    def compose(self) -> ComposeResult:
        with Vertical() as box:
            box.border_title = f"{self._action}?"
            box.border_subtitle = "Enter: yes · Esc: no · ↑↓: scroll"
            with VerticalScroll(can_focus=False):
                yield Static(self._subject)
            with Horizontal():
                if self._takes_reason:
                    yield Input(placeholder="Reason (optional)", max_length=500)
                yield Button(self._action, "primary", id="yes")
                yield Button("Back", id="no")

    def action_scroll(self, lines: int) -> None:
        self.query_one(VerticalScroll).scroll_relative(y=lines, animate=False)

    @on(Input.Submitted)
    @on(Button.Pressed, "#yes")
    def agree(self) -> None:
        self.dismiss("".join(field.value for field in self.query(Input)))

    @on(Button.Pressed, "#no")
    def back_out(self) -> None:
        self.dismiss(None)
