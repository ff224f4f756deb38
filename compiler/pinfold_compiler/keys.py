"""Signing keys: ECDSA P-256, which cosign and every key service accept."""

import base64
import hashlib

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256

from pinfold_runtime.core.statement import encode_keyed_signature, signed_bytes
from pinfold_runtime.core.trust import Key


class SigningKey:
    def __init__(self, private: ec.EllipticCurvePrivateKey | None = None) -> None:
        self._private = private or ec.generate_private_key(ec.SECP256R1())

    @property
    def public(self) -> Key:
        der = self._private.public_key().public_bytes(
            serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
        )
        return Key(der=der)

    def sign(self, payload: bytes) -> bytes:
        sig = self._private.sign(signed_bytes(payload), ec.ECDSA(SHA256()))
        hint = base64.b64encode(hashlib.sha256(self.public.der).digest()).decode()
        return encode_keyed_signature(payload, sig, hint)
