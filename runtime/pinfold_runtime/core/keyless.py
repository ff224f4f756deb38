"""Checking a keyless signature offline, against a stored Sigstore trust root."""

import msgspec
from sigstore.models import Bundle, TrustedRoot
from sigstore.verify import Verifier, policy
from sigstore_models.trustroot import v1 as trustroot

from pinfold_runtime.core.statement import PAYLOAD_TYPE, BundleRefused
from pinfold_runtime.core.trust import Identity
from pinfold_runtime.core.values import Json


def verifier_for(trusted_root: Json) -> Verifier:
    inner = trustroot.TrustedRoot.from_json(msgspec.json.encode(trusted_root))
    return Verifier(trusted_root=TrustedRoot(inner))


def verify_keyless(signature: bytes, signer: Identity) -> bytes:
    """The payload that `signer` signed."""
    expected = policy.Identity(identity=signer.identity, issuer=signer.issuer)
    try:
        verifier = verifier_for(signer.trusted_root)
        payload_type, payload = verifier.verify_dsse(Bundle.from_json(signature), expected)
    except Exception as error:  # sigstore lets the errors of each of its parsers through
        raise BundleRefused(" ".join(str(error).split())[:300] or type(error).__name__) from None
    if payload_type != PAYLOAD_TYPE:
        raise BundleRefused("its payload is no in-toto statement")
    return payload
