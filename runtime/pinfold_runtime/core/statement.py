"""What a signer vouches for: an in-toto statement, in a DSSE envelope, in a Sigstore bundle."""

from datetime import datetime
from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct, field

from pinfold_runtime.core.errors import PinfoldError

POLICY_FILE = "policy.json"
PAYLOAD_TYPE = "application/vnd.in-toto+json"
PREDICATE_TYPE = "urn:pinfold:release:v1"
MAX_SERIAL = 2**53 - 1

Moment = Annotated[datetime, Meta(tz=True)]
T = TypeVar("T")


class BundleRefused(PinfoldError):
    """The bundle is at fault, not the host or the command."""


class Release(Struct, frozen=True):
    """What all the signatures on one bundle must agree on."""

    digest: str  # of policy.json
    policy: str
    serial: int
    commit: str | None = None


class _Predicate(Struct, omit_defaults=True, forbid_unknown_fields=True):
    policy: str
    serial: Annotated[int, Meta(ge=0, le=MAX_SERIAL)]
    commit: str | None = None
    signed: Moment | None = None
    expires: Moment | None = None


class _Subject(Struct):
    name: Literal["policy.json"]
    digest: dict[str, str]


class Statement(Struct, rename="camel", forbid_unknown_fields=True):
    kind: Literal["https://in-toto.io/Statement/v1"] = field(name="_type")
    predicate_type: Literal["urn:pinfold:release:v1"]
    subject: tuple[_Subject]
    predicate: _Predicate

    @property
    def release(self) -> Release:
        digest = "sha256:" + self.subject[0].digest.get("sha256", "")
        return Release(digest, self.predicate.policy, self.predicate.serial, self.predicate.commit)


class _Sig(Struct):
    sig: bytes


class Envelope(Struct, rename="camel"):
    payload: bytes
    payload_type: Literal["application/vnd.in-toto+json"]
    signatures: tuple[_Sig]


class _KeyHint(Struct):
    hint: str = ""


class _Certificate(Struct, rename="camel"):
    raw_bytes: bytes


class _Material(Struct, rename="camel", omit_defaults=True):
    public_key: _KeyHint | None = None
    certificate: _Certificate | None = None


class Signature(Struct, rename="camel"):
    """The parts of a Sigstore bundle that Pinfold reads itself."""

    media_type: str
    verification_material: _Material
    dsse_envelope: Envelope


def encode_statement(
    release: Release, signed: datetime | None = None, expires: datetime | None = None
) -> bytes:
    statement = Statement(
        "https://in-toto.io/Statement/v1",
        "urn:pinfold:release:v1",
        (_Subject("policy.json", {"sha256": release.digest.removeprefix("sha256:")}),),
        _Predicate(release.policy, release.serial, release.commit, signed, expires),
    )
    return msgspec.json.encode(statement)


def decode_statement(payload: bytes) -> Statement:
    return _decode(payload, Statement, "a statement is not one of a Pinfold release")


def encode_keyed_signature(payload: bytes, sig: bytes, key_hint: str) -> bytes:
    signature = Signature(
        "application/vnd.dev.sigstore.bundle.v0.3+json",
        _Material(public_key=_KeyHint(key_hint)),
        Envelope(payload, "application/vnd.in-toto+json", (_Sig(sig),)),
    )
    return msgspec.json.encode(signature)


def decode_signature(data: bytes) -> Signature:
    return _decode(data, Signature, "a signature file cannot be read")


def signed_bytes(payload: bytes) -> bytes:
    """DSSE's pre-authentication encoding: the bytes that a key signs."""
    return b"DSSEv1 %d %b %d %b" % (len(PAYLOAD_TYPE), PAYLOAD_TYPE.encode(), len(payload), payload)


def _decode(data: bytes, kind: type[T], fault: str) -> T:
    try:
        return msgspec.json.decode(data, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise BundleRefused(
            f"{fault}: {str(error)[:200]}", "build and sign the bundle anew, or upgrade Pinfold"
        ) from None
