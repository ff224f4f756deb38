"""A local server, over its standard streams."""

import asyncio
import logging
import time
from collections import deque
from typing import cast

from pinfold_runtime.core.values import Json, visible
from pinfold_runtime.host.placeholders import fill
from pinfold_runtime.upstream.process import ServerProcess
from pinfold_runtime.upstream.transport import Endpoint, Peer, UpstreamError
from pinfold_runtime.wire.lines import LineReader, LineWriter
from pinfold_runtime.wire.messages import id_of_unreadable
from pinfold_runtime.wire.pipes import read_from, write_to

log = logging.getLogger("pinfold")

_MAX_LOG_LINE = 64 << 10
_EXIT_POLL_SECONDS = 0.5
_FLOOD_LINES, _FLOOD_SECONDS = 500, 0.02


class _PacedReader(LineReader):
    """A server that prints without end gets a fifth of the time, so that the others go on."""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._pipe = cast(asyncio.ReadTransport, transport)

    def data_received(self, data: bytes) -> None:
        began = time.monotonic()
        super().data_received(data)
        spent = time.monotonic() - began
        if spent > _FLOOD_SECONDS and data.count(b"\n") > _FLOOD_LINES:
            self._pipe.pause_reading()
            asyncio.get_running_loop().call_later(4 * spent, self._resume)

    def _resume(self) -> None:
        if not self._pipe.is_closing():
            self._pipe.resume_reading()


class StdioTransport:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._process: ServerProcess | None = None
        self._pipes: list[asyncio.BaseTransport] = []
        self._last_words: deque[str] = deque(maxlen=8)
        self._output_ended = asyncio.Event()
        self._watcher: asyncio.Task[None] | None = None

    async def open(self, peer: Peer) -> None:
        endpoint, self._peer = self._endpoint, peer
        launch = fill(endpoint.launch, endpoint.host, endpoint.agent)
        self._mask = endpoint.mask()
        try:
            self._process = ServerProcess(launch, endpoint.run_as)
        except UpstreamError as error:
            raise UpstreamError(self._mask.text(error.message), error.help) from None
        popen = self._process.popen
        assert popen.stdin and popen.stdout and popen.stderr
        self._input = await write_to(popen.stdin, asyncio.Protocol())
        self._pipes.append(self._input)
        self._writer = LineWriter(self._input)
        limit = endpoint.max_message_bytes
        messages = _PacedReader(limit, peer.received, self._too_long, self._output_ended.set)
        self._pipes.append(await read_from(popen.stdout, messages))
        remarks = _PacedReader(_MAX_LOG_LINE, self._remark, lambda _: None, lambda: None)
        self._pipes.append(await read_from(popen.stderr, remarks))
        self._watcher = asyncio.create_task(self._report_exit(self._process))

    def send(self, message: Json) -> None:
        if self._input.is_closing():
            self._output_ended.set()
        elif self._input.get_write_buffer_size() > 4 * self._endpoint.max_message_bytes:
            self._peer.closed(UpstreamError("the server has stopped reading its input"))
        else:
            self._writer.write(message)

    async def close(self) -> None:
        if self._watcher:
            self._watcher.cancel()
        try:
            if self._pipes:
                self._writer.flush()
                self._input.close()
            if self._process:
                await self._process.stop()
        finally:
            if self._pipes and self._input.get_write_buffer_size():
                self._input.abort()
            for pipe in self._pipes:
                pipe.close()

    def _too_long(self, ends: bytes) -> None:
        problem = f"its answer is over the limit of {self._endpoint.max_message_bytes:,} bytes"
        log.warning("%s: %s", self._endpoint.name, problem)
        if (request_id := id_of_unreadable(ends)) is not None:
            self._peer.failed(request_id, UpstreamError(problem, "ask for less at a time"))

    def _remark(self, line: bytes) -> None:
        text = visible(self._mask.text(line.decode(errors="replace").rstrip())[:2000], keep="\t")
        self._last_words.append(text[:300])
        log.info("%s: %s", self._endpoint.name, text)

    async def _report_exit(self, process: ServerProcess) -> None:
        # A child that it left behind can hold the pipe open, so the process is watched too.
        while not self._output_ended.is_set() and process.popen.poll() is None:
            try:
                await asyncio.wait_for(self._output_ended.wait(), _EXIT_POLL_SECONDS)
            except TimeoutError:
                continue
        await asyncio.sleep(0.01)  # for the last of its output
        exited = await process.exits_within(0.2)
        problem = f"exited with status {process.popen.returncode}" if exited else "closed its pipes"
        said = "".join(f"\n  {line}" for line in self._last_words)
        advice = f"its last output was:{said}" if said else "run its command by hand to see why"
        self._peer.closed(UpstreamError(f"the server {problem}", advice))
