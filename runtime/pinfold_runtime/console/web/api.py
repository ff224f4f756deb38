"""The JSON API, for the terminal console and for hosts that report. It takes keys, no cookies."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import msgspec
from msgspec import Struct
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from pinfold_runtime.console.desk import Desk
from pinfold_runtime.console.fleet.keys import reporting_key
from pinfold_runtime.console.fleet.messages import MAX_REPORT_BYTES, Report
from pinfold_runtime.console.fleet.receiving import receive
from pinfold_runtime.console.seat import LocalSeat, Seat
from pinfold_runtime.console.web.door import Door, NotSignedIn
from pinfold_runtime.console.web.guard import read_body, status_of
from pinfold_runtime.core.errors import PinfoldError, UsageError
from pinfold_runtime.host.approvals.actors import key_digest
from pinfold_runtime.host.database import StoreError
from pinfold_runtime.host.journal.query import Filter, Page

T = TypeVar("T")
Endpoint = Callable[[Request], Awaitable[Response]]


class _Body(Struct):
    reason: str = ""


class _Asked(Struct):
    name: str  # the one parameter of the path
    reason: str
    query: dict[str, str]


def _journal(seat: Seat, asked: _Asked) -> Page:
    try:
        where = msgspec.convert(asked.query, Filter, strict=False)
    except msgspec.ValidationError as error:
        raise UsageError(f"the filter is malformed: {error}") from None
    return seat.journal(where, asked.query.get("cursor"))


_ACTIONS: dict[str, Callable[[Seat, _Asked], object]] = {
    "GET overview": lambda seat, _: seat.overview(),
    "GET approvals/{name}": lambda seat, asked: seat.approval(asked.name),
    "POST approvals/{name}/approve": lambda seat, asked: seat.vote(asked.name, True, asked.reason),
    "POST approvals/{name}/deny": lambda seat, asked: seat.vote(asked.name, False, asked.reason),
    "POST running/{name}/cancel": lambda seat, asked: seat.cancel(asked.name),
    "GET servers": lambda seat, _: seat.servers(),
    "GET servers/{name}": lambda seat, asked: seat.server(asked.name),
    "POST servers/{name}/hold": lambda seat, asked: seat.hold(asked.name, asked.reason),
    "POST servers/{name}/release": lambda seat, asked: seat.release(asked.name),
    "GET journal": _journal,
}


def api_routes(desk: Desk, door: Door) -> list[Route]:
    async def report(request: Request) -> object:
        key = await run_in_threadpool(reporting_key, desk.host, _bearer(request))
        if key is None:
            raise NotSignedIn(
                "the console does not know this reporting key",
                "make one there with `pinfold hosts key NAME`",
            )
        body = await read_body(request, MAX_REPORT_BYTES)
        return await run_in_threadpool(lambda: receive(desk, key, _decode(body, Report)))

    def for_admins(action: Callable[[Seat, _Asked], object]) -> Endpoint:
        async def act(request: Request) -> object:
            seat = LocalSeat(desk, await run_in_threadpool(door.admin, _bearer(request)))
            body = _decode(await read_body(request) or b"{}", _Body)
            name = request.path_params.get("name", "")
            asked = _Asked(name, body.reason, dict(request.query_params))
            return await run_in_threadpool(action, seat, asked)

        return _as_json(act)

    routes = [Route("/api/report", _as_json(report), methods=["POST"])]
    for line, action in _ACTIONS.items():
        method, path = line.split()
        routes.append(Route(f"/api/{path}", for_admins(action), methods=[method]))
    return routes


def _as_json(answer: Callable[[Request], Awaitable[object]]) -> Endpoint:
    async def endpoint(request: Request) -> Response:
        value: Any
        try:
            status, value = 200, await answer(request)
        except StoreError:  # its words are for those on the host
            status, value = 503, {"error": "the console's store is out of reach"}
        except PinfoldError as error:
            status, value = status_of(error), {"error": error.message, "help": error.help}
        return Response(msgspec.json.encode(value), status, media_type="application/json")

    return endpoint


def _bearer(request: Request) -> str:
    """The digest of the request's key."""
    scheme, _, key = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        raise NotSignedIn("the request has no key", "send `Authorization: Bearer KEY`")
    return key_digest(key)


def _decode(body: bytes, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(body, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise UsageError(
            f"the request cannot be read: {error}", "run the same version of Pinfold on both sides"
        ) from None
