"""Talking to a console on another machine."""

import time
from typing import Any, TypeVar
from urllib.parse import quote, urlencode

import msgspec
from msgspec import Struct

from pinfold_runtime.console.seat import Overview
from pinfold_runtime.console.servers import NotFound, ServerDetail, ServerSummary
from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.host.approvals.model import Approval
from pinfold_runtime.host.approvals.running import RunningCall
from pinfold_runtime.host.channels.web import check_private, request
from pinfold_runtime.host.journal.query import Filter, Page

T = TypeVar("T")


class _Fault(Struct):
    error: str
    help: str = ""


class ConsoleClient:
    def __init__(self, url: str, key: str) -> None:
        check_private(url)
        self.url = url.rstrip("/")
        self._key = key.strip()
        if not (self._key and self._key.isascii() and self._key.isprintable()):
            raise PinfoldError("the key is not one line of ASCII", "copy it anew")

    def ask(self, kind: type[T], path: str, body: object = None, seconds: float = 15) -> T:
        """A GET, or with a body a POST, below `/api/`."""
        headers = {"Authorization": f"Bearer {self._key}", "Content-Type": "application/json"}
        method, data = ("GET", None) if body is None else ("POST", msgspec.json.encode(body))
        answer = request(
            method, f"{self.url}/api/{path}", headers, data, time.monotonic() + seconds
        )
        try:
            if answer.status == 200:
                return msgspec.json.decode(answer.body, type=kind)
            fault = msgspec.json.decode(answer.body, type=_Fault)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            raise PinfoldError(
                f"{self.url} did not answer as a console does (HTTP {answer.status})",
                "check the address, and that both sides run the same version of Pinfold",
            ) from None
        raise (NotFound if answer.status == 404 else PinfoldError)(fault.error, fault.help)


class RemoteSeat:
    def __init__(self, url: str, key: str) -> None:
        self._ask = ConsoleClient(url, key).ask

    def overview(self) -> Overview:
        return self._ask(Overview, "overview")

    def approval(self, id: str) -> Approval:
        return self._ask(Approval, f"approvals/{_part(id)}")

    def vote(self, id: str, approves: bool, note: str = "") -> Approval:
        action = "approve" if approves else "deny"
        return self._ask(Approval, f"approvals/{_part(id)}/{action}", {"reason": note})

    def cancel(self, id: str) -> RunningCall:
        return self._ask(RunningCall, f"running/{_part(id)}/cancel", {})

    def servers(self) -> list[ServerSummary]:
        return self._ask(list[ServerSummary], "servers")

    def server(self, name: str) -> ServerDetail:
        return self._ask(ServerDetail, f"servers/{_part(name)}")

    def hold(self, name: str, reason: str = "") -> None:
        self._ask(object, f"servers/{_part(name)}/hold", {"reason": reason})

    def release(self, name: str) -> None:
        self._ask(object, f"servers/{_part(name)}/release", {}, seconds=120)

    def journal(self, where: Filter, cursor: str | None = None) -> Page:
        fields: dict[str, Any] = {**msgspec.structs.asdict(where), "cursor": cursor}
        query = urlencode({name: value for name, value in fields.items() if value is not None})
        return self._ask(Page, f"journal?{query}")


def _part(text: str) -> str:
    return quote(text, safe="", errors="replace")
