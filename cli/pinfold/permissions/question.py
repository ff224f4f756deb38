"""A question that takes a letter for an answer, so that Enter alone never says yes."""

from typing import ClassVar

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Static

YES = {"y": "yes"}


class Question(ModalScreen[str | None]):
    DEFAULT_CSS = """
    Question { align: center middle; }
    Question > Vertical {
        width: 96%; max-width: 120; height: auto; max-height: 100%;
        border: round $primary; background: $surface; padding: 0 1;
    }
    Question VerticalScroll { height: auto; max-height: 75vh; }
    Question #answers { color: $accent; margin-top: 1; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [("escape,n", "dismiss", "No")]

    def __init__(self, text: str, answers: dict[str, str], body: Text | None = None) -> None:
        """`answers` are by key. Saying no gives None."""
        super().__init__()
        self._text, self._answers, self._body = text, answers, body

    def compose(self) -> ComposeResult:
        keys = [f"{key} {answer}" for key, answer in self._answers.items()]
        with Vertical():
            yield Static(Text(self._text, "bold"))
            if self._body:
                yield VerticalScroll(Static(self._body))
            yield Static(Text("   ".join([*keys, "n no" if keys else "esc back"])), id="answers")

    def on_key(self, event: events.Key) -> None:
        if event.key in self._answers:
            event.stop()
            self.dismiss(self._answers[event.key])
