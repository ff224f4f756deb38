"""What a page is made of. See docs/console.md for how to add one."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from starlette.responses import Response

from pinfold_runtime.console.desk import Desk
from pinfold_runtime.console.seat import LocalSeat
from pinfold_runtime.host.approvals.actors import Actor, Role


@dataclass(frozen=True)
class Visit:
    """One request of a person who is signed in."""

    desk: Desk
    actor: Actor
    fields: dict[str, str]  # of the query or the form; empty ones are left out

    @property
    def seat(self) -> LocalSeat:
        return LocalSeat(self.desk, self.actor)


class View:
    def __init__(self, template: str, title: str, /, **values: object) -> None:
        self.template, self.title, self.values = template, title, values


@dataclass(frozen=True)
class Download:
    """Always saved and never shown, so that no content can run as one of our pages."""

    name: str
    content: bytes


Handler = Callable[..., View | Download | Response | str]
H = TypeVar("H", bound=Handler)


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    handler: Handler
    role: Role
    stamp: Callable[[Desk], object] | None = None


@dataclass(frozen=True)
class Page:
    """An entry of the menu, and its routes. Handlers get a Visit and the path's parameters.

    They run in a thread, and may block and raise PinfoldError.
    """

    title: str
    path: str
    order: int
    icon: str  # the `d` of an SVG path, stroked on a grid of 24
    is_shown: Callable[[Desk], Any] = lambda desk: True
    routes: list[Route] = field(default_factory=list)

    def get(
        self, path: str, role: Role = "viewer", stamp: Callable[[Desk], object] | None = None
    ) -> Callable[[H], H]:
        """When `stamp` changes, browsers refresh the page's `data-live` parts."""
        return self._adding("GET", path, role, stamp)

    def post(self, path: str, role: Role) -> Callable[[H], H]:
        """The handler returns a sentence, which is shown on the page that the form was on."""
        return self._adding("POST", path, role, None)

    def _adding(
        self, method: str, path: str, role: Role, stamp: Callable[[Desk], object] | None
    ) -> Callable[[H], H]:
        def add(handler: H) -> H:
            self.routes.append(Route(method, path, handler, role, stamp))
            return handler

        return add
