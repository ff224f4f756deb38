"""The MCP endpoint's three methods, for a caller that is known."""

from msgspec import Raw

from pinfold_runtime.core.values import Json
from pinfold_runtime.front.http import checks
from pinfold_runtime.front.http.asgi import Http, HttpError, too_many
from pinfold_runtime.front.http.identity import Identity
from pinfold_runtime.front.http.reply import Reply
from pinfold_runtime.front.http.visitor import Visitor
from pinfold_runtime.gate.catalog import Scope
from pinfold_runtime.gate.session import Session
from pinfold_runtime.wire import headers as names
from pinfold_runtime.wire import messages, protocol
from pinfold_runtime.wire.messages import Message, RpcError

_BODIES_AT_ONCE = 4  # of the largest size, for one agent


async def read_message(http: Http, visitor: Visitor) -> Message | list[Raw]:
    if not http.headers.get("content-type", "").lower().startswith("application/json"):
        raise HttpError(415, "The Content-Type must be application/json.")
    limit, taken = visitor.tenant.enforcer.max_message_bytes, 0

    def take(size: int) -> None:
        nonlocal taken
        taken += size
        visitor.arriving_bytes += size
        if visitor.arriving_bytes > _BODIES_AT_ONCE * limit:
            raise too_many("large messages arriving")

    try:
        body = (await http.read_body(limit, take)).removeprefix(b"\xef\xbb\xbf")
    finally:
        visitor.arriving_bytes -= taken
    try:
        return messages.decode(body)
    except RpcError as error:
        raise HttpError(400, error, request_id=messages.id_of_unreadable(body)) from None


def accept(
    http: Http, visitor: Visitor, identity: Identity, scope: Scope, message: Message | list[Raw]
) -> tuple[Session, Reply] | None:
    """The session that a POST belongs to, and its reply. None if there is nothing to do."""
    if isinstance(message, list):
        session = _batch_session(http, visitor, scope, message)
        return session, Reply(http, identity, visitor.replies, calls=len(message))
    is_modern = checks.is_modern(message, http.headers)
    is_request = message.method is not None and message.id is not None
    if is_modern and not is_request:
        return None  # in a shared session, a cancellation could hit another client's request
    is_standing = is_modern and message.method == "subscriptions/listen"
    if calls := int(is_request and not is_standing):
        visitor.make_room(calls)
    session = (_modern_session if is_modern else _legacy_session)(http, visitor, scope, message)
    if is_request and "traceparent" in http.headers:
        message.params = _with_trace(message.params or {}, http.headers)
    reply = Reply(http, identity, visitor.replies, calls)
    reply.is_modern, reply.is_standing = is_modern, is_standing
    return session, reply


async def get(http: Http, visitor: Visitor, identity: Identity, scope: Scope) -> None:
    client = visitor.client_with(_ticket(http), scope, http)
    reply = Reply(http, identity, visitor.replies)
    client.listen(reply)
    await reply.deliver()


async def delete(http: Http, visitor: Visitor, scope: Scope) -> None:
    ticket = _ticket(http)
    visitor.client_with(ticket, scope, http)
    visitor.end_session(ticket)
    await http.respond(200)


def _ticket(http: Http) -> str:
    if names.SESSION not in http.headers or http.headers.get(names.VERSION) == protocol.MODERN:
        raise HttpError(405, "Without a session, only POST is allowed.", [(b"allow", b"POST")])
    checks.check_legacy_version(http.headers)
    return http.headers[names.SESSION]


def _modern_session(http: Http, visitor: Visitor, scope: Scope, message: Message) -> Session:
    if scope not in visitor.clients or message.method == "server/discover":
        checks.check_scope(visitor.tenant, scope)
    session = visitor.modern_client(scope, http).session
    checks.check_mirrors(session, message, http.headers)
    return session


def _legacy_session(http: Http, visitor: Visitor, scope: Scope, message: Message) -> Session:
    checks.check_stray_mirrors(message, http.headers)
    if message.method != "initialize" or message.id is None:
        return visitor.client_with(http.headers.get(names.SESSION), scope, http).session
    checks.check_scope(visitor.tenant, scope)
    ticket, client = visitor.new_client(message.params or {}, scope, http)
    http.extra_headers = ((names.SESSION.encode(), ticket.encode()),)
    return client.session


def _batch_session(http: Http, visitor: Visitor, scope: Scope, members: list[Raw]) -> Session:
    if http.headers.get(names.VERSION) == protocol.MODERN:
        raise HttpError(400, f"Protocol version {protocol.MODERN} has no batches.")
    checks.check_legacy_version(http.headers)
    checks.check_stray_mirrors(None, http.headers)
    visitor.make_room(len(members))
    return visitor.client_with(http.headers.get(names.SESSION), scope, http).session


def _with_trace(params: Json, headers: dict[str, str]) -> Json:
    meta = params.get("_meta", {})
    if not isinstance(meta, dict) or "traceparent" in meta:
        return params
    return {**params, "_meta": meta | names.trace_context(headers)}
