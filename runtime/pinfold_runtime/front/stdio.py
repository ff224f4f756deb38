"""`pinfold run`: one client, on our own standard streams."""

import asyncio
import contextlib
import os
import signal

from pinfold_runtime.core.values import Json
from pinfold_runtime.gate.catalog import Scope
from pinfold_runtime.gate.enforcer import Enforcer
from pinfold_runtime.gate.session import Session
from pinfold_runtime.gate.tenant import Tenant
from pinfold_runtime.wire import messages
from pinfold_runtime.wire.lines import LineReader, LineWriter
from pinfold_runtime.wire.messages import RpcError
from pinfold_runtime.wire.pipes import read_from, write_to
from pinfold_runtime.wire.protocol import INVALID_REQUEST

_DRAIN_SECONDS = 5.0
_BACKLOG_BYTES = 16 << 20
_DROPPABLE = ("notifications/progress", "notifications/message", "notifications/resources/updated")


class StdioFront(asyncio.Protocol):
    """As a protocol it is the writing end, and so learns when the client stops reading."""

    def __init__(self, enforcer: Enforcer, tenant: Tenant, scope: Scope) -> None:
        self._enforcer = enforcer
        self._session = Session(tenant, scope, self._send)
        self._ended = asyncio.Event()
        self._can_answer = True
        self._is_backlogged = False

    async def serve(self) -> None:
        loop = asyncio.get_running_loop()
        with contextlib.suppress(NotImplementedError):
            for name in ("SIGTERM", "SIGINT", "SIGHUP"):
                loop.add_signal_handler(getattr(signal, name), self.connection_lost, None)
        # Whatever else prints in this process goes to stderr, and cannot corrupt the stream.
        output = os.fdopen(os.dup(1), "wb", 0)
        os.dup2(2, 1)
        self._output = await write_to(output, self)
        self._writer = LineWriter(self._output)
        self._output.set_write_buffer_limits(_BACKLOG_BYTES)
        limit, turn = self._enforcer.max_message_bytes, self._enforcer.in_one_turn
        lines = LineReader(limit, self._receive, self._too_long, self._input_ended, turn)
        self._input = await read_from(os.fdopen(os.dup(0), "rb", 0), lines)
        self._session.start_servers()
        await self._ended.wait()
        await self._drain()
        self._session.close()

    def connection_lost(self, exc: Exception | None) -> None:
        self._can_answer = False
        self._input_ended()

    def pause_writing(self) -> None:
        self._is_backlogged = True
        if not self._input.is_closing():
            self._input.pause_reading()

    def resume_writing(self) -> None:
        self._is_backlogged = False
        if not self._input.is_closing():
            self._input.resume_reading()

    def _input_ended(self) -> None:
        self._ended.set()
        self._cancel_held()

    def _cancel_held(self) -> None:
        for request in self._session.requests():
            if request.is_held:
                request.cancel()

    async def _drain(self) -> None:
        """Calls that are under way get a moment, so that requests piped in are answered."""
        for _ in range(int(_DRAIN_SECONDS / 0.01)):
            await asyncio.sleep(0.01)
            self._cancel_held()
            if not self._can_answer or not (
                self._session.open or self._output.get_write_buffer_size()
            ):
                return

    def _receive(self, line: bytes) -> None:
        try:
            message = messages.decode(line)
        except RpcError as error:
            if line.startswith(b"\xef\xbb\xbf"):  # .NET writes a byte-order mark first
                self._receive(line[3:].lstrip(b"\xef\xbb\xbf"))
            elif line.strip():
                self._send(messages.response(messages.id_of_unreadable(line), error))
        else:
            self._session.receive(message, self._send)

    def _too_long(self, ends: bytes) -> None:
        problem = f"The message is over the limit of {self._enforcer.max_message_bytes:,} bytes."
        self._send(
            messages.response(messages.id_of_unreadable(ends), RpcError(INVALID_REQUEST, problem))
        )

    def _send(self, message: Json | None) -> None:
        if message is None:
            return
        if self._is_backlogged and "method" in message and message["method"] in _DROPPABLE:
            return
        self._writer.write(message)
