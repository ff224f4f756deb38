"""The backup file: a header line, a salt, a nonce, a zip under AES-256-GCM, and its tag.

It is streamed, because a journal can be larger than memory.
"""

import io
import os
from typing import IO, Any

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

from pinfold_runtime.core.errors import PinfoldError

_MAGIC = b"pinfold backup "
_HEADER = _MAGIC + b"1\n"
_SALT, _NONCE, _TAG = 16, 12, 16
_CHUNK = 1 << 20


class Encrypting(io.RawIOBase):
    def __init__(self, file: IO[bytes], passphrase: str) -> None:
        salt, nonce = os.urandom(_SALT), os.urandom(_NONCE)
        self._file = file
        self._cipher = _cipher(passphrase, salt, nonce).encryptor()
        file.write(_HEADER + salt + nonce)

    def write(self, data: Any) -> int:
        return self._file.write(self._cipher.update(data))

    def finish(self) -> None:
        self._file.write(self._cipher.finalize() + self._cipher.tag)


def decrypt(source: IO[bytes], target: IO[bytes], passphrase: str) -> None:
    """Use nothing of `target` unless this returns."""
    header = source.read(len(_HEADER))
    if not header.startswith(_MAGIC):
        raise PinfoldError("this is not a Pinfold backup", "make one with `pinfold backup create`")
    if header != _HEADER:
        raise PinfoldError("a newer Pinfold wrote this backup", "upgrade Pinfold")
    try:
        cipher = _cipher(passphrase, source.read(_SALT), source.read(_NONCE)).decryptor()
        held = b""
        while chunk := source.read(_CHUNK):
            held += chunk
            target.write(cipher.update(held[:-_TAG]))
            held = held[-_TAG:]
        cipher.finalize_with_tag(held)
    except (InvalidTag, ValueError):
        raise PinfoldError(
            "the passphrase is wrong, or the backup is damaged", "try again, or use another copy"
        ) from None


def _cipher(passphrase: str, salt: bytes, nonce: bytes) -> Cipher[modes.GCM]:
    key = Scrypt(salt, length=32, n=2**16, r=8, p=1).derive(os.fsencode(passphrase))
    return Cipher(algorithms.AES(key), modes.GCM(nonce))
