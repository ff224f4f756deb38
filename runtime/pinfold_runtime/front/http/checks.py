"""What an MCP request's address and headers must say before the gate sees its body."""

from functools import lru_cache
from urllib.parse import parse_qsl

from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.values import Json
from pinfold_runtime.front.http.asgi import HttpError
from pinfold_runtime.gate.catalog import Scope
from pinfold_runtime.gate.session import Session
from pinfold_runtime.gate.tenant import Tenant
from pinfold_runtime.wire import headers as names
from pinfold_runtime.wire import protocol
from pinfold_runtime.wire.messages import Message, RpcError

_FLAGS = {"": True, "true": True, "1": True, "false": False, "0": False}


@lru_cache(maxsize=256)
def scope_of(path: str, query: bytes) -> Scope:
    """An unknown parameter is refused: a misspelt `dry-run` must not make a real run."""
    server = path.removeprefix("/mcp").strip("/").lower()
    pairs = parse_qsl(query.decode("latin-1"), keep_blank_values=True)
    options = {name.replace("_", "-"): value for name, value in pairs}
    is_known = options.keys() <= {"workflow", "dry-run"} and len(options) == len(pairs)
    dry_run = _FLAGS.get(options.get("dry-run", "false").lower())
    if not is_known or dry_run is None or len(path) + len(query) > 1024:
        raise HttpError(400, "The query takes only workflow=NAME and dry-run=true, once each.")
    return Scope(server or None, options.get("workflow"), dry_run)


def check_scope(tenant: Tenant, scope: Scope) -> None:
    """A server that is not granted looks like one that does not exist."""
    if tenant.enforcer.problem or not (scope.server or scope.workflow is not None):
        return  # the gate says why nothing is allowed
    try:
        servers = tenant.catalog(scope).servers
    except PinfoldError as error:
        raise HttpError(404, f"{error.message}.") from None
    if scope.server and not servers:
        raise HttpError(404, f'This agent has no server "{scope.server}".')


def is_modern(message: Message, headers: dict[str, str]) -> bool:
    """Which generation the message is in. Refuses one whose header says otherwise."""
    declared = names.declared_version(message.params) if message.params else None
    sent = headers.get(names.VERSION)
    if declared is not None:
        if declared != sent:
            raise _mismatch(names.VERSION, message)
        return True
    if sent != protocol.MODERN:
        if message.method != "initialize":
            check_legacy_version(headers, message)
        return False
    if message.method == "initialize":
        return False
    if message.method and message.id is not None:
        error = RpcError(protocol.INVALID_PARAMS, f"`_meta` lacks {protocol.META_VERSION}.")
        raise HttpError(400, error, request_id=message.id)
    return True


def check_legacy_version(headers: dict[str, str], message: Message | None = None) -> None:
    sent = headers.get(names.VERSION)
    if sent is not None and sent not in protocol.LEGACY_VERSIONS:
        data = {"supported": protocol.VERSIONS, "requested": sent[:100]}
        error = RpcError(protocol.UNSUPPORTED_VERSION, "Unsupported protocol version", data)
        raise HttpError(400, error, request_id=message.id if message else None)


def check_mirrors(session: Session, message: Message, headers: dict[str, str]) -> None:
    """A modern request must mirror its body."""
    method, params = message.method or "", message.params or {}
    tool = _definition(session, params.get("name")) if method == "tools/call" else None
    if name := names.disagreement(headers, method, params, tool):
        raise _mismatch(name, message)


def check_stray_mirrors(message: Message | None, headers: dict[str, str]) -> None:
    """An older request or a batch need not mirror its body, but must not contradict it."""
    if names.METHOD in headers or names.NAME in headers:
        if message is None:
            raise _mismatch(names.METHOD, Message())
        method, params = message.method or "", message.params or {}
        if name := names.disagreement(
            names.mirror(method, params, None) | headers, method, params, None
        ):
            raise _mismatch(name, message)


def _definition(session: Session, name: object) -> Json | None:
    catalog = session.catalog()
    permit = catalog.tools.get(name) if catalog and isinstance(name, str) else None
    return session.tenant.definition(catalog, permit.target) if catalog and permit else None


def _mismatch(header: str, message: Message) -> HttpError:
    problem = f"Header mismatch: {header} is missing, or disagrees with the body."
    return HttpError(400, RpcError(protocol.HEADER_MISMATCH, problem), request_id=message.id)
