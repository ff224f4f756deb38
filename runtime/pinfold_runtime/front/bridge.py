"""`pinfold connect`: a stdio client's messages, carried to `pinfold serve` and back. No policy."""

import asyncio
import contextlib
import logging
import os
from collections.abc import Callable

import msgspec

from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.policy import Launch
from pinfold_runtime.core.values import Json
from pinfold_runtime.host.approvals import WAITING_NOTICE
from pinfold_runtime.host.home import Host
from pinfold_runtime.upstream.streamable import SessionLost, StreamableTransport
from pinfold_runtime.upstream.transport import Endpoint, NeedsSignIn, UpstreamError
from pinfold_runtime.wire import messages, protocol
from pinfold_runtime.wire.headers import declared_version
from pinfold_runtime.wire.lines import LineReader
from pinfold_runtime.wire.messages import Message, RequestId, RpcError
from pinfold_runtime.wire.pipes import read_from, write_to

log = logging.getLogger("pinfold")

_DRAIN_SECONDS = 5.0
_MAY_WAIT = ("tools/call", "prompts/get", "resources/read")
_OWN_TOKEN = "pinfold-connect"


class _Named(msgspec.Struct):
    name: str
    inputSchema: Json = {}


class Bridge(asyncio.Protocol):
    """The transport's peer. As a protocol it is the writing end towards the client."""

    def __init__(self, url: str, read_key: Callable[[], str], host: Host) -> None:
        self.version: str | None = None
        self.tools: dict[str, Json] = {}
        self._read_key, self._key = read_key, read_key()
        launch = Launch(url=url, headers={"authorization": f"Bearer {self._key}"})
        self._transport = StreamableTransport(Endpoint("pinfold", launch, host))
        self._open: dict[RequestId, tuple[Json, str]] = {}  # each with the key that it carries
        self._held: list[Json] | None = None  # what a client sent before the handshake's answer
        self._awaiting_approval: set[RequestId] = set()
        self._ended = asyncio.Event()
        self._problem: PinfoldError | None = None

    async def run(self) -> None:
        await self._transport.open(self)
        try:
            self._output = await write_to(os.fdopen(os.dup(1), "wb", 0), self)
            limit = protocol.MAX_MESSAGE_BYTES
            lines = LineReader(limit, self._from_client, self._too_long, self._ended.set)
            await read_from(os.fdopen(os.dup(0), "rb", 0), lines)
            await self._ended.wait()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._drain(), _DRAIN_SECONDS)
        finally:
            await self._transport.close()
        if self._problem:
            raise self._problem

    def connection_lost(self, exc: Exception | None) -> None:
        self._open.clear()
        self._ended.set()

    def received(self, frame: bytes, cause: RequestId | None = None) -> None:
        with contextlib.suppress(RpcError):
            if isinstance(message := messages.decode(frame), Message):
                if message.method == "notifications/progress" and (told := message.params):
                    if cause in self._open and str(told.get("message")).startswith(WAITING_NOTICE):
                        self._awaiting_approval.add(cause)
                    if told.get("progressToken") == _OWN_TOKEN:
                        return
                self._write(frame.replace(b"\r", b" ").replace(b"\n", b" "))
                if message.method is None and message.id in self._open:
                    self._settle(message)

    def failed(self, request_id: RequestId, error: UpstreamError) -> None:
        if request_id not in self._open:
            return
        if isinstance(error, NeedsSignIn):
            if self._sent_with_new_key(request_id):
                return
            error = UpstreamError("it does not accept the key", "see `pinfold agent key`")
        elif isinstance(error, SessionLost):
            self._problem = UpstreamError(error.message, "start the client again")
            self._ended.set()
        said = f"Pinfold's server: {error.message}" + (f" ({error.help})" if error.help else "")
        log.error("%s", said)
        self._refuse(request_id, RpcError(protocol.INTERNAL_ERROR, said))
        self._settle(Message(id=request_id))

    def closed(self, error: UpstreamError) -> None:
        """A session outlives a restart of `serve`, so the next request simply tries again."""

    def _from_client(self, line: bytes) -> None:
        try:
            message = messages.decode(line.removeprefix(b"\xef\xbb\xbf"))
            if isinstance(message, list):
                raise RpcError(protocol.INVALID_REQUEST, "`pinfold connect` carries no batches.")
        except RpcError as error:
            if line.strip():
                self._refuse(messages.id_of_unreadable(line), error)
            return
        self._send({k: v for k, v in msgspec.structs.asdict(message).items() if v is not None})

    def _send(self, message: Json) -> None:
        if self._held is not None:
            self._held.append(message)
            return
        method, params = message.get("method"), message.get("params", {})
        if method and "id" in message:
            if method in _MAY_WAIT and isinstance(meta := params.get("_meta", {}), dict):
                # Progress is how the bridge learns that a call waits for a person.
                message["params"] = {**params, "_meta": {"progressToken": _OWN_TOKEN, **meta}}
            self._open[message["id"]] = message, self._key
            if declared_version(params) == protocol.MODERN:
                self.version = protocol.MODERN
            elif method == "initialize":
                self.version, self._held = None, []
        elif method == "notifications/cancelled":
            if not isinstance(cancelled := params.get("requestId"), (int, str)):
                return
            self._open.pop(cancelled, None)
            self._awaiting_approval.discard(cancelled)
        self._transport.send(message)

    def _settle(self, answer: Message) -> None:
        assert answer.id is not None
        self._awaiting_approval.discard(answer.id)
        method, result = self._open.pop(answer.id)[0]["method"], answer.result or {}
        if method == "initialize":
            self.version = messages.field(result, "protocolVersion")
            held, self._held = self._held or [], None
            for message in held:
                self._send(message)
        elif method == "tools/list" and "tools" in result and self.version == protocol.MODERN:
            with contextlib.suppress(msgspec.DecodeError):
                for tool in msgspec.json.decode(result["tools"], type=list[_Named]):
                    self.tools[tool.name] = {"inputSchema": tool.inputSchema}

    def _sent_with_new_key(self, request_id: RequestId) -> bool:
        """The key may have been rotated in its file or secret since it was read."""
        message, rejected = self._open[request_id]
        with contextlib.suppress(PinfoldError):
            self._key = self._read_key()
        if self._key == rejected:
            return False
        self._open[request_id] = message, self._key
        self._transport.use_key(self._key)
        self._transport.send(message)
        return True

    async def _drain(self) -> None:
        """Calls that are under way get a moment, so that requests piped in are answered."""
        while self._open or self._output.get_write_buffer_size():
            for id in list(self._awaiting_approval):  # their agent has left
                self._send(messages.notification("notifications/cancelled", {"requestId": id}))
            await asyncio.sleep(0.01)

    def _too_long(self, ends: bytes) -> None:
        problem = f"The message is over the limit of {protocol.MAX_MESSAGE_BYTES:,} bytes."
        self._refuse(messages.id_of_unreadable(ends), RpcError(protocol.INVALID_REQUEST, problem))

    def _refuse(self, request_id: RequestId | None, error: RpcError) -> None:
        self._write(messages.encode(messages.response(request_id, error)))

    def _write(self, frame: bytes) -> None:
        if not self._output.is_closing():
            self._output.write(frame + b"\n")
