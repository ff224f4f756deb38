"""Standard streams on the event loop, on every platform."""

import asyncio
import contextlib
import os
import socket
import stat
import sys
import threading
from collections.abc import Callable, Coroutine
from typing import IO, Any, TypeVar

T = TypeVar("T")

_CHUNK = 1 << 16
_PIPE_BYTES = 1 << 20


def run_loop(main: Coroutine[Any, Any, T]) -> T:
    if sys.platform == "win32":
        return asyncio.run(main)
    import uvloop

    return uvloop.run(main)


async def read_from(file: IO[bytes], protocol: asyncio.Protocol) -> asyncio.ReadTransport:
    loop = asyncio.get_running_loop()
    if _prepare_pipe(file):
        return (await loop.connect_read_pipe(lambda: protocol, file))[0]
    ours, theirs = socket.socketpair()
    _copy_in_thread(lambda: os.read(file.fileno(), _CHUNK), theirs.sendall, theirs, file)
    return (await loop.create_connection(lambda: protocol, sock=ours))[0]


async def write_to(file: IO[bytes], protocol: asyncio.Protocol) -> asyncio.WriteTransport:
    loop = asyncio.get_running_loop()
    if _prepare_pipe(file):
        return (await loop.connect_write_pipe(lambda: protocol, file))[0]
    ours, theirs = socket.socketpair()

    def write(data: bytes) -> None:
        while data:
            data = data[os.write(file.fileno(), data) :]

    _copy_in_thread(lambda: theirs.recv(_CHUNK), write, theirs, file)
    return (await loop.create_connection(lambda: protocol, sock=ours))[0]


def _prepare_pipe(file: IO[bytes]) -> bool:
    """Whether the loop can watch it. Files, terminals and Windows pipes need a thread."""
    mode = os.fstat(file.fileno()).st_mode
    if sys.platform == "linux" and stat.S_ISFIFO(mode):
        import fcntl

        # The default of 64 KiB makes a large message cost a context switch per piece.
        with contextlib.suppress(OSError):
            fcntl.fcntl(file, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    return os.name == "posix" and (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode))


def _copy_in_thread(
    read: Callable[[], bytes], write: Callable[[bytes], None], end: socket.socket, file: IO[bytes]
) -> None:
    def copy() -> None:
        with contextlib.suppress(OSError), end, file:
            while data := read():
                write(data)

    threading.Thread(target=copy, daemon=True).start()
