"""What a diff holds. This is also the shape of `pinfold diff --json`."""

from typing import Any, Literal

from msgspec import UNSET, Struct

from pinfold_runtime.core.decision import Target
from pinfold_runtime.core.policy import Mode
from pinfold_runtime.core.values import Json
from pinfold_runtime.report.drift import Difference
from pinfold_runtime.report.reach import Clause

Direction = Literal["wider", "narrower", "neutral"]
DIRECTIONS: tuple[Direction, ...] = ("wider", "narrower", "neutral")


class Example(Struct, frozen=True):
    """A call that the real evaluator decides more loosely after the change."""

    target: Target
    args: Json
    before: Mode
    after: Mode
    setting: str = ""  # what else it takes, such as the time or a link


class AccessChange(Struct, frozen=True):
    """Each of these callers gains or loses the same on each of these targets."""

    direction: Direction
    callers: tuple[str, ...]
    targets: tuple[Target, ...]
    before: str
    after: str
    rules_before: tuple[Clause, ...]
    rules_after: tuple[Clause, ...]
    proof: str = ""  # for a changed condition: "proved", or "not proved" and why
    example: Example | None = None


class SettingChange(Struct, frozen=True):
    direction: Direction
    path: str
    before: Any = UNSET
    after: Any = UNSET
    note: str = ""


class PinChange(Struct, frozen=True):
    """One change in a pin, to however many tools."""

    direction: Direction
    server: str
    callers: tuple[str, ...]  # who is granted what changed
    differences: list[Difference]


class PolicyDiff(Struct, frozen=True):
    """False when nothing changes."""

    access: list[AccessChange]
    settings: list[SettingChange]
    pins: list[PinChange]

    def count(self, direction: Direction) -> int:
        parts = (self.access, self.settings, self.pins)
        return sum(change.direction == direction for part in parts for change in part)

    @property
    def is_wider(self) -> bool:
        return self.count("wider") > 0

    def __bool__(self) -> bool:
        return bool(self.access or self.settings or self.pins)
