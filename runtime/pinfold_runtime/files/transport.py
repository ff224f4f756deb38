"""The server `files`, as one caller's enforcer reaches it: in this process, on threads."""

import asyncio
import logging
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import msgspec

from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.folders import FILES
from pinfold_runtime.core.policy import Policy
from pinfold_runtime.core.values import Json
from pinfold_runtime.files.changing import Changes
from pinfold_runtime.files.reading import list_folder, read_file
from pinfold_runtime.files.searching import search
from pinfold_runtime.files.trash import Trash
from pinfold_runtime.files.warden import Judged, Refused, Warden
from pinfold_runtime.upstream.transport import Endpoint, Peer, UpstreamError
from pinfold_runtime.wire import messages, protocol
from pinfold_runtime.wire.messages import RequestId, Result, RpcError, text_result

log = logging.getLogger("pinfold")

_THREADS = 4
_EXPIRE_EVERY_SECONDS = 3600


class FilesTransport:
    def __init__(self, endpoint: Endpoint) -> None:
        assert endpoint.policy
        self._endpoint = endpoint
        self._policy = endpoint.policy
        self._open: dict[RequestId, threading.Event] = {}

    async def open(self, peer: Peer) -> None:
        self._peer = peer
        self._loop = asyncio.get_running_loop()
        self._pin = self._policy().servers[FILES].read_pin()
        self._trash = Trash(self._endpoint.host)
        self._threads = ThreadPoolExecutor(_THREADS, "pinfold-files")
        self._expire()

    def send(self, message: Json) -> None:
        method, params, request_id = message["method"], message.get("params", {}), message.get("id")
        if request_id is None:
            if method == "notifications/cancelled" and params["requestId"] in self._open:
                self._open[params["requestId"]].set()
        elif method == "tools/call":
            self._start(request_id, params)
        else:
            self._loop.call_soon(self._answer, request_id, self._about_itself(method))

    async def close(self) -> None:
        """A change that has begun is finished, so that none is left half done."""
        for cancelled in self._open.values():
            cancelled.set()
        if hasattr(self, "_threads"):
            self._next_expiry.cancel()
            await asyncio.to_thread(self._threads.shutdown)

    def _expire(self) -> None:
        self._threads.submit(self._trash.expire)
        self._next_expiry = self._loop.call_later(_EXPIRE_EVERY_SECONDS, self._expire)

    def _about_itself(self, method: str) -> Result | RpcError:
        """It lists what the bundle pinned, so an upgrade of either side is not drift."""
        if method == "initialize":
            return {"protocolVersion": self._pin.protocol, "capabilities": self._pin.capabilities}
        if method == "tools/list":
            return {"tools": list(self._pin.listing.tools.values())}
        return RpcError(protocol.METHOD_NOT_FOUND, "Method not found")

    def _start(self, request_id: RequestId, params: Json) -> None:
        try:
            policy = self._policy()
        except PinfoldError as error:
            self._peer.failed(request_id, UpstreamError(error.message, error.help))
            return
        cancelled = self._open[request_id] = threading.Event()
        work = self._loop.run_in_executor(self._threads, self._call, policy, params, cancelled)
        work.add_done_callback(partial(self._done, request_id))

    def _done(self, request_id: RequestId, work: asyncio.Future[Result]) -> None:
        del self._open[request_id]
        if error := work.exception():
            log.error("files failed", exc_info=error)
            self._answer(request_id, RpcError(protocol.INTERNAL_ERROR, "Internal error in Pinfold"))
        else:
            self._answer(request_id, work.result())

    def _answer(self, request_id: RequestId, answer: Result | RpcError) -> None:
        self._peer.received(messages.encode(messages.response(request_id, answer)))

    def _call(self, policy: Policy, params: Json, cancelled: threading.Event) -> Result:
        tool, host, caller = params["name"], self._endpoint.host, self._endpoint.caller
        assert caller
        judged = msgspec.convert(params["_meta"][protocol.META_JUDGED], Judged)
        # JSON Schema takes 5.0 for an integer.
        args = {k: int(v) if type(v) is float else v for k, v in params["arguments"].items()}
        try:
            if tool in ("list", "read", "search"):
                return _look(Warden(policy, caller, host, judged), tool, args, cancelled)
            with self._trash.exclusively():
                if cancelled.is_set():
                    raise Refused("The call was cancelled.")
                warden = Warden(policy, caller, host, judged)
                change: Callable[..., Result] = getattr(Changes(warden, self._trash), tool)
                return change(**warden.locate(tool, args))
        except Refused as refusal:
            return text_result(f"Pinfold: {refusal}", is_error=True)
        except OSError as error:
            return text_result(f"Cannot {tool} that: {error.strerror}.", is_error=True)
        except PinfoldError as error:
            log.error("files: %s (%s)", error.message, error.help)
            return text_result("Pinfold: Nothing changed: the trash cannot be written.", True)


def _look(warden: Warden, tool: str, args: Json, cancelled: threading.Event) -> Result:
    real = warden.locate(tool, args)
    if tool == "search":
        return search(warden, cancelled, **real)
    return list_folder(warden, **real) if tool == "list" else read_file(warden, **real)
