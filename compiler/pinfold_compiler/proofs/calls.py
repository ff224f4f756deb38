"""What a search comes back with. Nothing here loads Z3."""

from msgspec import Struct

from pinfold_runtime.core.decision import Situation
from pinfold_runtime.core.values import Json

NO_LINKS = "this takes each folder in within() for a real one that the host can read, not a link"


class Call(Struct, frozen=True):
    args: Json
    now: int
    host: dict[str, str]

    @property
    def situation(self) -> Situation:
        return Situation(self.now, self.host)


class Answer(Struct, frozen=True):
    """Proof that there is no such call, or a call, or neither and why."""

    is_none: bool
    needs_no_links: bool = False
    call: Call | None = None
    why: str = ""
