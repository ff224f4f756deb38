"""One caller of `serve`: its sessions and open requests, within its limits."""

import time

from pinfold_runtime.core.callers import Caller
from pinfold_runtime.core.values import Json
from pinfold_runtime.front.http import tickets
from pinfold_runtime.front.http.asgi import Http, HttpError, too_many
from pinfold_runtime.front.http.connection import Connection
from pinfold_runtime.front.http.reply import Reply, is_list_change
from pinfold_runtime.front.http.settings import Limits
from pinfold_runtime.gate.catalog import Scope
from pinfold_runtime.gate.enforcer import Enforcer
from pinfold_runtime.gate.session import Session
from pinfold_runtime.gate.tenant import Tenant
from pinfold_runtime.wire.messages import Message, notification

_SESSION_SECONDS = 3600  # the least that a quiet session is kept
_MAX_ENDED_TICKETS = 1024


class Client:
    """A session of the gate, and the streams on which it hears what belongs to no request."""

    def __init__(self, tenant: Tenant, scope: Scope) -> None:
        self.session = Session(tenant, scope, self._notify)
        self.last_seen = time.monotonic()
        self._streams: list[Reply] = []
        self._missed: dict[str, Json] = {}

    @property
    def is_busy(self) -> bool:
        return bool(self.session.open) or any(stream.is_heard for stream in self._streams)

    def listen(self, stream: Reply) -> None:
        self._streams = [*(s for s in self._streams if s.is_heard), stream]
        stream.open_stream()
        while self._missed:
            stream.push(self._missed.popitem()[1])

    def resume(self, handshake: Json) -> None:
        """Go on with a session that began elsewhere, or before a restart."""
        self.session.receive(Message("2.0", 0, "initialize", handshake), lambda _: None)
        for kind in ("tools", "prompts"):
            if self.session.watch.current(kind) or kind == "tools":
                self._notify(notification(f"notifications/{kind}/list_changed"))

    def close(self) -> None:
        self.session.close()
        for stream in self._streams:
            stream.cut()

    def _notify(self, message: Json) -> None:
        if stream := next((s for s in reversed(self._streams) if s.is_heard), None):
            stream.push(message)
        elif is_list_change(message):
            self._missed[message["method"]] = message


class Visitor:
    def __init__(self, enforcer: Enforcer, who: str | Caller, limits: Limits) -> None:
        self.tenant = Tenant(enforcer, who)
        self.replies: set[Reply] = set()
        self.connections: set[Connection] = set()
        self.arriving_bytes = 0
        # An older client's is found by its session id. Modern clients share one for each scope.
        self.clients: dict[str | Scope, Client] = {}
        self._limits = limits
        self._most_in_a_reply = 1
        self._ended: dict[str, None] = {}

    def count(self, connection: Connection) -> None:
        """A connection is its latest caller's: a proxy sends many callers down one."""
        if connection.counted_in is not self.connections:
            if len(self.connections) >= self._limits.connections:
                raise too_many("connections")
            if connection.counted_in is not None:
                connection.counted_in.discard(connection)
            if not connection.transport.is_closing():
                connection.counted_in = self.connections
                self.connections.add(connection)

    def make_room(self, calls: int) -> None:
        """Refuse unless that many more calls fit. They are counted only near the limit."""
        self._most_in_a_reply = max(self._most_in_a_reply if self.replies else 1, calls)
        if len(self.replies) * self._most_in_a_reply + calls > self._limits.calls:
            open_calls = sum(reply.calls for reply in self.replies)
            if open_calls + calls > self._limits.calls:
                raise too_many("open calls")

    def modern_client(self, scope: Scope, http: Http) -> Client:
        client = self.clients.get(scope) or self._add(scope, scope, http)
        client.last_seen = time.monotonic()
        return client

    def new_client(self, handshake: Json, scope: Scope, http: Http) -> tuple[str, Client]:
        ticket = tickets.issue(handshake, self.tenant.name, scope)
        return ticket, self._add(ticket, scope, http)

    def client_with(self, ticket: str | None, scope: Scope, http: Http) -> Client:
        if not ticket:
            raise HttpError(400, "The Mcp-Session-Id header is missing. Send `initialize` first.")
        client = self.clients.get(ticket)
        if client is None or client.session.scope != scope:
            handshake = tickets.handshake_of(ticket, self.tenant.name, scope)
            if client or handshake is None or ticket[-16:] in self._ended:
                raise HttpError(404, "There is no such session. Send `initialize` again.")
            client = self._add(ticket, scope, http)
            client.resume(handshake)
        client.last_seen = time.monotonic()
        return client

    def end_session(self, ticket: str) -> None:
        self.clients.pop(ticket).close()
        self._ended[ticket[-16:]] = None
        if len(self._ended) > _MAX_ENDED_TICKETS:
            del self._ended[next(iter(self._ended))]

    def tidy(self) -> bool:
        """Stop what is idle. True if nothing is left."""
        self.tenant.stop_idle(self._limits.idle_seconds)
        now = time.monotonic()
        for key, client in list(self.clients.items()):
            if client.is_busy:
                client.last_seen = now
            elif now - client.last_seen > max(_SESSION_SECONDS, self._limits.idle_seconds):
                self.clients.pop(key).close()
        return not (self.clients or self.connections or self.replies)

    def _add(self, key: str | Scope, scope: Scope, http: Http) -> Client:
        if len(self.clients) >= self._limits.connections:
            quiet = [(c.last_seen, k) for k, c in self.clients.items() if not c.is_busy]
            if not quiet:
                raise too_many("sessions")
            self.clients.pop(min(quiet, key=lambda entry: entry[0])[1]).close()
        client = self.clients[key] = Client(self.tenant, scope)
        client.session.origin = {"transport": "http", **http.origin()}
        return client
