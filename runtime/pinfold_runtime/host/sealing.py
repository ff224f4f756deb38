"""Encryption under the host's key, for whatever the store must not hold in the clear.

A sealed value is a format byte, the key's id, a nonce, and AES-256-GCM over the data.
"""

import os
from pathlib import Path

import msgspec

from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.host.home import Host
from pinfold_runtime.host.host_key import HostKey, create_key, read_key

_FORMAT = b"\x01"
_NONCE_BYTES = 12

_keys: dict[Path, HostKey] = {}


class CannotUnseal(PinfoldError):
    """The key is out of reach, or is not the one that sealed the value."""


class KeyOutOfReach(CannotUnseal):
    """Its file cannot be read, or the keyring is locked."""


def key_path(host: Host) -> Path:
    """Replicas that share a store name one shared file in PINFOLD_KEY_FILE."""
    return Path(os.environ.get("PINFOLD_KEY_FILE") or host.home / "secrets.key")


def export_key(host: Host) -> bytes:
    """The content of a key file that holds the key itself, even if it lives in the keyring."""
    return msgspec.json.encode(_key(host))


def seal(host: Host, data: bytes, context: str) -> bytes:
    """`context` says what the data is, so that it cannot be moved to another row."""
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    key, nonce = _key(host), os.urandom(_NONCE_BYTES)
    return _header(key) + nonce + AESGCM(key.key).encrypt(nonce, data, context.encode())


def unseal(host: Host, sealed: bytes, context: str) -> bytes:
    from cryptography.exceptions import InvalidTag
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    if sealed[:1] != _FORMAT:
        raise CannotUnseal(f"a newer Pinfold encrypted {context}", "upgrade Pinfold")
    try:
        key = _key(host) if (path := key_path(host)) in _keys or path.exists() else None
    except PinfoldError as error:
        raise KeyOutOfReach(f"cannot decrypt {context}: {error.message}", error.help) from None
    if key is None or not sealed.startswith(_header(key)):
        raise CannotUnseal(
            f"{context} was encrypted under a key that this host does not have",
            "name the original key file in PINFOLD_KEY_FILE, or store the value again",
        )
    body = sealed[len(_header(key)) :]
    try:
        return AESGCM(key.key).decrypt(body[:_NONCE_BYTES], body[_NONCE_BYTES:], context.encode())
    except (InvalidTag, ValueError):
        raise CannotUnseal(f"{context} is damaged", "store the value again") from None


def _header(key: HostKey) -> bytes:
    return _FORMAT + key.id.encode()


def _key(host: Host) -> HostKey:
    path = key_path(host)
    if path not in _keys:
        if not path.exists():
            with host.state.transaction():  # as a lock: two first uses must not make two keys
                if not path.exists():
                    create_key(path, use_keyring=not os.environ.get("PINFOLD_KEY_FILE"))
        _keys[path] = read_key(path)
    return _keys[path]
