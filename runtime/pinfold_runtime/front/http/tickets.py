"""Session ids for older clients.

An id holds what its handshake said, so that any replica, or this one after a restart, can take the
session up. It grants nothing: the caller is whoever the key says, on every request.
"""

import base64
import os

import msgspec

from pinfold_runtime.core.values import Json, digest
from pinfold_runtime.gate.catalog import Scope

_CAPABILITIES = ("elicitation", "sampling", "tasks")
_MAX_CAPABILITY_BYTES = 400


def issue(handshake: Json, caller: str, scope: Scope) -> str:
    declared = handshake.get("capabilities")
    kept = {k: declared[k] for k in _CAPABILITIES if isinstance(declared, dict) and k in declared}
    if len(msgspec.json.encode(kept)) > _MAX_CAPABILITY_BYTES:
        kept = {name: {} for name in kept}
    version = str(handshake.get("protocolVersion"))[:20]
    said = base64.urlsafe_b64encode(msgspec.json.encode([version, kept])).decode()
    body = f"{os.urandom(16).hex()}.{said}"
    return f"{body}.{_check(body, caller, scope)}"


def handshake_of(ticket: str, caller: str, scope: Scope) -> Json | None:
    """None unless it was issued to this caller, at this address."""
    body, _, check = ticket.rpartition(".")
    if check != _check(body, caller, scope):
        return None
    try:
        said = base64.urlsafe_b64decode(body.partition(".")[2])
        version, capabilities = msgspec.json.decode(said, type=tuple[str, Json])
    except (ValueError, RecursionError):
        return None
    return {"protocolVersion": version, "capabilities": capabilities}


def _check(body: str, caller: str, scope: Scope) -> str:
    return digest([body, caller, scope])[-16:]
