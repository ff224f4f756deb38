"""Whether a host may believe a bundle. Every check takes bytes and raises `BundleRefused`."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Annotated, Literal

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from msgspec import Meta, Struct

from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.policy import Part, Policy, decode_policy
from pinfold_runtime.core.statement import (
    BundleRefused,
    Release,
    decode_signature,
    decode_statement,
    signed_bytes,
)
from pinfold_runtime.core.units import moment
from pinfold_runtime.core.values import Json, sha256

CLOCK_SKEW = 3600
_P256_POINT_SIZE = 65


class _EcdsaSha256(ec.ECDSA):
    """The base's constructor imports every cipher, which would add a third to a load."""

    algorithm = SHA256()

    def __init__(self) -> None:
        pass


class Key(Part, kw_only=True, frozen=True, tag="key", tag_field="kind"):
    der: bytes  # a P-256 SubjectPublicKeyInfo, which ends with the uncompressed point

    def __post_init__(self) -> None:
        self.public_key()

    def public_key(self) -> ec.EllipticCurvePublicKey:
        # cryptography's DER loader takes longer to import than all of a load may.
        point = self.der[-_P256_POINT_SIZE:]
        return ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), point)

    @property
    def name(self) -> str:
        return "key " + sha256(self.der).removeprefix("sha256:")[:16]


class Identity(Part, kw_only=True, frozen=True, tag="identity", tag_field="kind"):
    identity: str
    issuer: str
    trusted_root: Json  # of the Sigstore instance that certifies it

    def __post_init__(self) -> None:
        if not (self.identity and self.issuer):  # to sigstore, an empty issuer means any
            raise ValueError("an identity and its issuer cannot be empty")

    @property
    def name(self) -> str:
        return f"{self.identity} via {self.issuer}"


Signer = Key | Identity
# Gives the payload of a keyless signature that this identity made, else raises BundleRefused.
KeylessCheck = Callable[[bytes, Identity], bytes]


class Trust(Part, kw_only=True, frozen=True):
    version: Literal[1]
    policy: str
    signers: tuple[Signer, ...]
    threshold: Annotated[int, Meta(ge=1)] = 1
    callers: tuple[str, ...] | None = None  # the names that `--as` accepts; None is any
    own: bool = False  # the one signer is this host's `apply`


class Floor(Struct, frozen=True, order=True):
    """A place in the order of releases."""

    serial: int = 0
    signed: float = 0


class Verified(Struct, frozen=True):
    release: Release
    signers: tuple[str, ...]
    signed: float
    expires: float | None

    @property
    def floor(self) -> Floor:
        return Floor(self.release.serial, self.signed)


class _Vote(Struct, frozen=True):
    signer: str
    release: Release
    signed: float
    expires: float


def verify(
    policy: bytes, signatures: Sequence[bytes], trust: Trust, check_keyless: KeylessCheck
) -> Verified:
    """Who vouches for these bytes. `check_current` and `check_advances` then judge the times."""
    # 1. Keep the signatures that trusted signers made. Only their statements are parsed.
    if not signatures:
        raise BundleRefused("the bundle is unsigned", "sign it with `pinfold sign`")
    votes, faults = [], []
    for signature in signatures:
        try:
            votes.append(_vote(signature, trust, check_keyless))
        except BundleRefused as fault:
            faults.append(fault)
    if not votes:
        raise BundleRefused("; ".join(dict.fromkeys(f.message for f in faults)), faults[0].help)
    # 2. They must be about these bytes, and the policy that this host follows.
    digest = sha256(policy)
    if not (votes := [vote for vote in votes if vote.release.digest == digest]):
        raise BundleRefused(
            "the bundle was altered after signing: policy.json does not match the signed digest",
            "do not use this copy; fetch the bundle again",
        )
    _check_name(votes[0].release.policy, trust)
    # 3. Enough distinct signers must agree on one release.
    return _quorum([vote for vote in votes if vote.release.policy == trust.policy], trust.threshold)


def read_policy(policy: bytes, trust: Trust) -> Policy:
    """Parse bytes that `verify` has passed."""
    try:
        parsed = decode_policy(policy)
    except PinfoldError as error:
        raise BundleRefused(error.message, error.help) from None
    _check_name(parsed.name, trust)
    return parsed


def check_current(verified: Verified, now: float) -> None:
    if verified.expires is not None and now >= verified.expires:
        raise BundleRefused(
            f"the bundle expired at {moment(verified.expires)}",
            "sign it again with `pinfold sign` and deploy that, or check this host's clock",
        )


def check_advances(verified: Verified, floor: Floor, now: float) -> None:
    """A release may not go back, nor so far ahead that it would block the later ones."""
    serial = verified.release.serial
    if max(serial, verified.signed) > now + CLOCK_SKEW:
        what = f"serial {serial}" if serial > now + CLOCK_SKEW else "signing time"
        raise BundleRefused(
            f"the bundle's {what} is more than an hour in the future",
            "check the clocks of this host and of the machines that committed and signed",
        )
    check_not_older(verified.floor, floor)


def check_not_older(offered: Floor, floor: Floor, than: str = "this host accepts") -> None:
    if offered >= floor:
        return
    reason = f"its serial {offered.serial} is below {floor.serial}"
    if offered.serial == floor.serial:
        reason = f"it has the same serial, {floor.serial}, but was signed earlier"
    raise BundleRefused(
        f"the bundle is older than {than}: {reason}",
        "to roll back, revert in git and release that commit",
    )


def _vote(data: bytes, trust: Trust, check_keyless: KeylessCheck) -> _Vote:
    signer, payload = _authenticate(data, trust, check_keyless)
    statement = decode_statement(payload)
    signed, expires = statement.predicate.signed, statement.predicate.expires
    if signed is None:
        raise BundleRefused("a signature has no signing time", "sign with `pinfold sign`")
    until = expires.timestamp() if expires else math.inf
    return _Vote(signer.name, statement.release, signed.timestamp(), until)


def _authenticate(data: bytes, trust: Trust, check_keyless: KeylessCheck) -> tuple[Signer, bytes]:
    signature = decode_signature(data)
    envelope = signature.dsse_envelope
    is_keyless = signature.verification_material.certificate is not None
    detail = ""
    for signer in trust.signers:
        try:
            if isinstance(signer, Identity) and is_keyless:
                return signer, check_keyless(data, signer)
            if isinstance(signer, Key) and not is_keyless:
                message = signed_bytes(envelope.payload)
                signer.public_key().verify(envelope.signatures[0].sig, message, _EcdsaSha256())
                return signer, envelope.payload
        except InvalidSignature:
            continue
        except BundleRefused as fault:
            detail = f" ({fault.message})"
    raise BundleRefused(
        f"the bundle's signature is not from a trusted signer, or was altered{detail}",
        "`pinfold trust list` shows whom this host trusts",
    )


def _quorum(votes: list[_Vote], threshold: int) -> Verified:
    by_release: dict[Release, dict[str, _Vote]] = defaultdict(dict)
    for vote in sorted(votes, key=lambda vote: vote.signed):
        by_release[vote.release][vote.signer] = vote
    release, newest = max(by_release.items(), key=lambda item: (len(item[1]), item[0].serial))
    if len(newest) < threshold:
        raise BundleRefused(
            f"the bundle is signed by {len(newest)} of the {threshold} trusted signers it needs",
            "have another trusted signer run `pinfold sign` on it",
        )
    # A time counts only if a whole quorum reaches it, so no one signer can renew a bundle.
    signed = sorted(vote.signed for vote in newest.values())[-threshold]
    expires = sorted(vote.expires for vote in newest.values())[-threshold]
    return Verified(
        release, tuple(sorted(newest)), signed, None if expires == math.inf else expires
    )


def _check_name(name: str, trust: Trust) -> None:
    if name != trust.policy:
        raise BundleRefused(
            f'the bundle is for another policy: "{name}", not "{trust.policy}"',
            f'use a bundle of "{trust.policy}"',
        )
