"""Signing keys and their files: ECDSA P-256 in PEM, which cosign and OpenSSL read too."""

import base64
import hashlib
import os
from collections.abc import Callable
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat, PublicFormat

from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.statement import encode_keyed_signature, signed_bytes
from pinfold_runtime.core.trust import Key
from pinfold_runtime.host.atomic import write_atomically
from pinfold_runtime.host.reading import read_small_text

_MAKE_ONE = "make a pair with `pinfold keygen PREFIX`"
_ROUNDS = 600_000
_PBES2 = bytes.fromhex("06092a864886f70d01050d")
_PBKDF2 = bytes.fromhex("06092a864886f70d01050c")
_HMAC_SHA256 = bytes.fromhex("300c06082a864886f70d02090500")
_AES_256_CBC = bytes.fromhex("060960864801650304012a")


class SigningKey:
    def __init__(self, private: ec.EllipticCurvePrivateKey | None = None) -> None:
        self._private = private or ec.generate_private_key(ec.SECP256R1())
        self.public = _as_key(self._private.public_key())

    def sign(self, payload: bytes) -> bytes:
        sig = self._private.sign(signed_bytes(payload), ec.ECDSA(SHA256()))
        hint = base64.b64encode(hashlib.sha256(self.public.der).digest()).decode()
        return encode_keyed_signature(payload, sig, hint)

    def save(self, private_path: Path, public_path: Path, passphrase: str | None) -> None:
        for path in (private_path, public_path):
            if os.path.lexists(path):
                raise PinfoldError(f"{path} exists already", "choose another prefix")
        plain = self._private.private_bytes(
            Encoding.DER, PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        private = (
            _pem("ENCRYPTED PRIVATE KEY", _encrypt(plain, passphrase))
            if passphrase
            else _pem("PRIVATE KEY", plain)
        )
        write_atomically(private_path, private, private=True)
        write_atomically(public_path, _pem("PUBLIC KEY", self.public.der))


def read_signing_key(path: Path, ask_passphrase: Callable[[], str]) -> SigningKey:
    text = read_small_text(path, "the key")
    if "PUBLIC KEY-----" in text and "PRIVATE KEY-----" not in text:
        raise PinfoldError(f"{path} is a public key", "sign with the .key file")
    passphrase = ask_passphrase() if "BEGIN ENCRYPTED PRIVATE KEY" in text else None
    try:
        private = serialization.load_pem_private_key(
            text.encode(), None if passphrase is None else os.fsencode(passphrase)
        )
    except (ValueError, TypeError, UnsupportedAlgorithm):
        if passphrase is not None:
            raise PinfoldError(f"the passphrase does not open {path}", "try again") from None
        raise PinfoldError(f"{path} is not a PKCS #8 private key in PEM", _MAKE_ONE) from None
    if not isinstance(private, ec.EllipticCurvePrivateKey) or private.curve.name != "secp256r1":
        raise PinfoldError(f"{path} is not an ECDSA P-256 key", _MAKE_ONE)
    return SigningKey(private)


def read_public_key(path: Path) -> Key:
    text = read_small_text(path, "the key")
    if "PRIVATE KEY-----" in text:
        raise PinfoldError(f"{path} is a private key", "a host needs only the .pub file")
    if text.count("-----BEGIN") > 1:
        raise PinfoldError(f"{path} holds several keys", "put each in a file of its own")
    try:
        public = serialization.load_pem_public_key(text.encode())
    except (ValueError, UnsupportedAlgorithm):
        raise PinfoldError(f"{path} is not a public key in PEM", _MAKE_ONE) from None
    if not isinstance(public, ec.EllipticCurvePublicKey) or public.curve.name != "secp256r1":
        raise PinfoldError(f"{path} is not an ECDSA P-256 key", _MAKE_ONE)
    return _as_key(public)


def _as_key(public: ec.EllipticCurvePublicKey) -> Key:
    return Key(der=public.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo))


def _encrypt(plain: bytes, passphrase: str) -> bytes:
    """PKCS #8 with PBES2 (RFC 8018). cryptography writes it with only 2,048 rounds."""
    from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
    from cryptography.hazmat.primitives.padding import PKCS7

    salt, iv = os.urandom(16), os.urandom(16)
    key = hashlib.pbkdf2_hmac("sha256", os.fsencode(passphrase), salt, _ROUNDS)
    padder, cipher = PKCS7(128).padder(), Cipher(algorithms.AES(key), modes.CBC(iv)).encryptor()
    encrypted = cipher.update(padder.update(plain) + padder.finalize()) + cipher.finalize()
    sequence, integer, octets = 0x30, 0x02, 0x04
    rounds = _der(integer, _ROUNDS.to_bytes(3))
    derivation = _der(sequence, _PBKDF2, _der(sequence, _der(octets, salt), rounds, _HMAC_SHA256))
    scheme = _der(sequence, derivation, _der(sequence, _AES_256_CBC, _der(octets, iv)))
    return _der(sequence, _der(sequence, _PBES2, scheme), _der(octets, encrypted))


def _der(tag: int, *parts: bytes) -> bytes:
    """One value of under 256 bytes."""
    body = b"".join(parts)
    return bytes([tag, len(body)] if len(body) < 128 else [tag, 0x81, len(body)]) + body


def _pem(label: str, der: bytes) -> bytes:
    text = base64.b64encode(der).decode()
    lines = [text[start : start + 64] for start in range(0, len(text), 64)]
    return "\n".join([f"-----BEGIN {label}-----", *lines, f"-----END {label}-----\n"]).encode()
