"""Serving the pages to a browser: its session, its forms, and the frame around each view."""

import importlib
import pkgutil
import secrets
from collections.abc import Awaitable, Callable
from functools import partial
from urllib.parse import parse_qsl, quote, urlsplit

from starlette import routing
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from pinfold_runtime.console import pages
from pinfold_runtime.console.desk import Desk
from pinfold_runtime.console.servers import NotFound
from pinfold_runtime.console.web.door import SESSION_SECONDS, Door, Session
from pinfold_runtime.console.web.guard import read_body, status_of
from pinfold_runtime.console.web.page import Download, Page, Route, View, Visit
from pinfold_runtime.console.web.rendering import render
from pinfold_runtime.console.wording import sentence
from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.values import sha256
from pinfold_runtime.host.approvals.actors import Actor
from pinfold_runtime.host.database import StoreError

Fields = dict[str, str]
Answer = Callable[[Request, Fields], Response]


class Pages:
    def __init__(self, desk: Desk, door: Door, is_https: bool) -> None:
        self._desk = desk
        self._door = door
        self._is_https = is_https
        self._cookie = "__Host-pinfold" if is_https else "pinfold"
        modules = (f"{pages.__name__}.{m.name}" for m in pkgutil.iter_modules(pages.__path__))
        found: list[Page] = [importlib.import_module(name).page for name in modules]
        self._pages = sorted(found, key=lambda page: page.order)

    def routes(self) -> list[routing.Route]:
        lost = Route("GET", "/{rest:path}", _no_such_page, "viewer")
        answers: list[tuple[str, str, Answer]] = [
            ("GET", "/enter", self._enter_by_link),
            ("POST", "/sign-in", self._sign_in),
            ("POST", "/sign-out", self._sign_out),
            *(
                (r.method, r.path, partial(self._visit, p, r))
                for p in self._pages
                for r in p.routes
            ),
            (lost.method, lost.path, partial(self._visit, None, lost)),
        ]
        return [
            routing.Route(path, self._endpoint(answer), methods=[method])
            for method, path, answer in answers
        ]

    def _endpoint(self, answer: Answer) -> Callable[[Request], Awaitable[Response]]:
        async def endpoint(request: Request) -> Response:
            try:
                is_form = request.method == "POST"
                text = await read_body(request) if is_form else request.scope["query_string"]
                pairs = parse_qsl(text.decode(errors="replace"))
                fields = {name: value.replace("\0", "").strip() for name, value in pairs}
                return await run_in_threadpool(answer, request, fields)
            except PinfoldError as error:
                return await run_in_threadpool(self._outside, error)

        return endpoint

    def _outside(self, error: PinfoldError) -> Response:
        """The sign-in page, which tells nothing of the host."""
        if isinstance(error, StoreError):
            error, way = StoreError("the host's store is out of reach", "try again soon"), None
        else:
            way = "link" if self._door.takes_links() else "key"
        values: dict[str, object] = {"way": way, "problem": sentence(error.message, error.help)}
        return HTMLResponse(render("sign-in.html", values), status_of(error))

    def _enter_by_link(self, request: Request, fields: Fields) -> Response:
        return self._admit(self._door.enter_by_link(fields.get("token", ""), _peer(request)))

    def _sign_in(self, request: Request, fields: Fields) -> Response:
        return self._admit(self._door.enter_by_key(fields.get("key", ""), _peer(request)))

    def _admit(self, session: Session) -> Response:
        root = "/" if self._is_https else f"/s/{secrets.token_hex(16)}/"
        response = RedirectResponse(root, 303)
        response.set_cookie(
            *(self._cookie, session.token, SESSION_SECONDS),
            path=root,
            secure=self._is_https,
            httponly=True,
            samesite="lax",
        )
        return response

    def _sign_out(self, request: Request, fields: Fields) -> Response:
        self._door.leave(self._session(request))
        return RedirectResponse("/", 303)

    def _session(self, request: Request) -> Session:
        return self._door.session(request.cookies.get(self._cookie, ""))

    def _visit(self, page: Page | None, route: Route, request: Request, fields: Fields) -> Response:
        session = self._session(request)
        visit = Visit(self._desk, self._door.actor(session), {k: v for k, v in fields.items() if v})
        if route.method == "POST":
            session.notice = _act(route, visit, request)
            return RedirectResponse(_way_back(request, fields.get("then")), 303)
        frame = self._frame(visit.actor)
        status, stamp = 200, ""
        try:
            visit.actor.require(route.role)
            stamp = _etag(frame, route.stamp and route.stamp(self._desk))
            if request.headers.get("if-none-match") == stamp:
                return Response(status_code=304)
            view = route.handler(visit, **request.path_params)
        except PinfoldError as error:
            title = "Not here" if isinstance(error, NotFound) else "This cannot be shown"
            status, stamp, view = status_of(error), "", View("problem.html", title, error=error)
        if isinstance(view, Download):
            return _as_attachment(view)
        if not isinstance(view, View):
            return view if isinstance(view, Response) else Response(view, media_type="text/plain")
        notice = None
        if "if-none-match" not in request.headers:  # a refresh would take it without showing it
            notice, session.notice = session.notice, None
        values: dict[str, object] = {
            "page": page,
            "title": view.title,
            "stamp": stamp,
            "notice": notice,
        }
        values |= {"root": request.scope["root_path"], "fields": visit.fields, **frame}
        return HTMLResponse(render(view.template, {**values, **view.values}), status)

    def _frame(self, actor: Actor) -> dict[str, object]:
        desk, policy = self._desk, self._desk.policy_if_any()
        return {
            "actor": actor,
            "policy_name": policy.name if policy else None,
            "warning": desk.warning(),
            "waiting_count": desk.queue.count(),
            "menu": [page for page in self._pages if policy is None or page.is_shown(desk)],
        }


def _act(route: Route, visit: Visit, request: Request) -> tuple[str, str]:
    try:
        visit.actor.require(route.role)
        return "good", str(route.handler(visit, **request.path_params))
    except PinfoldError as error:
        return "bad", sentence(error.message, error.help)


def _way_back(request: Request, then: str | None) -> str:
    """Always a path of ours: the form's `then`, else the page that the form was on."""
    root = request.scope["root_path"]
    if then is None:
        came = urlsplit(request.headers.get("referer", ""))
        then = came.path.removeprefix(root) + (came.query and f"?{came.query}")
    return f"{root}/{quote(then.lstrip('/'), safe='/?=&%+')}"


def _as_attachment(download: Download) -> Response:
    disposition = f"attachment; filename*=UTF-8''{quote(download.name, safe='')}"
    headers = {"Content-Disposition": disposition}
    return Response(download.content, headers=headers, media_type="application/octet-stream")


def _etag(frame: dict[str, object], stamp: object) -> str:
    shown = [value for name, value in frame.items() if name != "menu"]
    return f'"{sha256(repr([shown, stamp]).encode())[-24:]}"'


def _peer(request: Request) -> str:
    return request.client.host if request.client else ""


def _no_such_page(visit: Visit, rest: str) -> View:
    raise NotFound("the console has no such page", "choose one from the menu")
