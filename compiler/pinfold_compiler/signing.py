"""Adding a signature to a bundle."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from pinfold_runtime.core.bundle import Bundle
from pinfold_runtime.core.statement import (
    BundleRefused,
    Release,
    Statement,
    decode_signature,
    decode_statement,
    encode_statement,
)
from pinfold_runtime.core.values import sha256

# From a statement to a signature file.
Sign = Callable[[bytes], bytes]

_FULCIO_ISSUER = "1.3.6.1.4.1.57264.1.1"


def stated_release(bundle: Bundle) -> Release:
    """What the bundle says that it is, unverified. All of its parts must agree.

    So once `verify` has passed one signature, signing again cannot vouch for a serial that
    someone wrote into the unsigned statement.
    """
    release = decode_statement(bundle.statement).release
    others = {statement_in(signature).release for signature in bundle.signatures}
    if release.digest != sha256(bundle.policy) or others - {release}:
        raise BundleRefused(
            "the bundle was altered: its policy, statement and signatures disagree",
            "do not use this copy; build the bundle anew",
        )
    return release


def statement_in(signature: bytes) -> Statement:
    """Unverified."""
    return decode_statement(decode_signature(signature).dsse_envelope.payload)


def sign_bundle(bundle: Bundle, sign: Sign, lifetime: float) -> Bundle:
    """The new signature comes last. It replaces this signer's earlier one, and expired ones go."""
    now = datetime.now(UTC)
    expires = now + timedelta(seconds=lifetime)
    signature = sign(encode_statement(stated_release(bundle), now, expires))
    kept = [
        earlier
        for earlier in bundle.signatures
        if stated_signer(earlier) != stated_signer(signature)
        and (statement_in(earlier).predicate.expires or expires) > now
    ]
    return replace(bundle, signatures=(*kept, signature))


def stated_signer(signature: bytes) -> tuple[str, str]:
    """Unverified: an identity and its issuer, or a key's hint and nothing."""
    material = decode_signature(signature).verification_material
    if material.certificate is None:
        return material.public_key.hint if material.public_key else "", ""
    from cryptography import x509

    try:
        extensions = x509.load_der_x509_certificate(material.certificate.raw_bytes).extensions
        name = extensions.get_extension_for_class(x509.SubjectAlternativeName).value[0].value
        issuer = extensions.get_extension_for_oid(x509.ObjectIdentifier(_FULCIO_ISSUER)).value
        return str(name), issuer.public_bytes().decode()
    except Exception:  # cryptography's X.509 errors share no base
        raise BundleRefused(
            "a signature's certificate is not one from Fulcio", "build the bundle anew"
        ) from None
