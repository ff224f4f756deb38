"""The key file. It holds the host's key, or only the id under which the keyring holds it."""

import os
from pathlib import Path
from types import ModuleType
from typing import Literal

import msgspec

from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.host.atomic import write_atomically

_SERVICE = "pinfold"
_KEY_BYTES = 32


class HostKey(msgspec.Struct, frozen=True, omit_defaults=True):
    version: Literal[1]
    id: str
    key: bytes = b""  # empty in the file when the keyring holds it


def create_key(path: Path, use_keyring: bool) -> None:
    key = HostKey(1, os.urandom(8).hex(), os.urandom(_KEY_BYTES))
    if use_keyring and _store_in_keyring(key):
        key = HostKey(1, key.id)
    write_atomically(path, msgspec.json.encode(key), private=True)


def read_key(path: Path) -> HostKey:
    try:
        key = msgspec.json.decode(path.read_bytes(), type=HostKey)
    except (OSError, ValueError) as error:
        raise PinfoldError(
            f"cannot read the key file {path}: {error}", "restore it from a backup"
        ) from None
    if key.key and len(key.key) != _KEY_BYTES:
        raise PinfoldError(f"the key in {path} is damaged", "restore it from a backup")
    return key if key.key else HostKey(1, key.id, _read_from_keyring(key.id))


def _store_in_keyring(key: HostKey) -> bool:
    try:
        _keyring().set_password(_SERVICE, key.id, key.key.hex())
        return _read_from_keyring(key.id) == key.key
    except Exception:  # each backend has errors of its own
        return False


def _read_from_keyring(key_id: str) -> bytes:
    unlock = "unlock the keyring, or run Pinfold in the session that stored the key"
    try:
        stored = _keyring().get_password(_SERVICE, key_id)
    except Exception as error:
        raise PinfoldError(f"the system keyring cannot be read: {error}", unlock) from None
    if not stored:
        raise PinfoldError("the system keyring does not hold this host's key", unlock)
    return bytes.fromhex(stored)


def _keyring() -> ModuleType:
    import keyring

    # MCP clients start Pinfold with a bare environment, in which Linux finds no keyring.
    if os.name == "posix" and os.path.exists(bus := f"/run/user/{os.getuid()}/bus"):
        os.environ.setdefault("DBUS_SESSION_BUS_ADDRESS", f"unix:path={bus}")
    return keyring
