"""What a connection needs from the thing that carries its messages."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from pinfold_runtime.core.callers import Caller
from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.policy import Launch, Policy
from pinfold_runtime.core.values import Json
from pinfold_runtime.host.home import Host
from pinfold_runtime.host.masking import Mask
from pinfold_runtime.host.secrets import known_values
from pinfold_runtime.wire.messages import RequestId
from pinfold_runtime.wire.protocol import MAX_MESSAGE_BYTES


class UpstreamError(PinfoldError):
    """The server is down, or did not speak MCP. Never a sign of drift."""


class NotRun(UpstreamError):
    """The server is known not to have run the request, so it may be sent on a new connection."""


class NeedsSignIn(NotRun):
    """The server wants a credential that this host lacks, or that has expired."""


@dataclass(frozen=True)
class Endpoint:
    """One server, as reached from one host on behalf of one caller."""

    name: str
    launch: Launch
    host: Host
    caller: Caller | None = None  # None while pinning
    policy: Callable[[], Policy] | None = None  # the one in force, for built-in servers
    run_as: str | None = None
    max_message_bytes: int = MAX_MESSAGE_BYTES

    @property
    def agent(self) -> str | None:
        return self.caller.name if self.caller else None

    def mask(self) -> Mask:
        return Mask(known_values(self.host), by_line=True)


class Peer(Protocol):
    """The connection, as its transport sees it. Call these on the event loop."""

    version: str | None  # the negotiated protocol version, once there is one
    tools: dict[str, Json]  # the checked tool definitions, for `x-mcp-header`

    def received(self, frame: bytes, cause: RequestId | None = None) -> None:
        """One message or batch. `cause` is the request on whose stream it came, if known."""

    def failed(self, request_id: RequestId, error: UpstreamError) -> None:
        """That request will get no answer. Harmless if it already has one."""

    def closed(self, error: UpstreamError) -> None:
        """The transport is no longer usable: every open request fails."""


class Transport(Protocol):
    async def open(self, peer: Peer) -> None:
        """Raises PinfoldError."""

    def send(self, message: Json) -> None:
        """Never blocks or raises, and never sends a request that the server may have run again."""

    async def close(self) -> None: ...
