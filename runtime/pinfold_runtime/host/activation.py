"""Loading the active bundle. Every enforcer starts here, so this imports little."""

import time

from msgspec import Struct

from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.policy import Policy
from pinfold_runtime.core.statement import BundleRefused
from pinfold_runtime.core.trust import (
    Floor,
    Identity,
    Trust,
    check_current,
    check_not_older,
    read_policy,
    verify,
)
from pinfold_runtime.core.units import moment
from pinfold_runtime.core.values import digest
from pinfold_runtime.host.deployment import Deployment, KeylessResult, Seal, decode
from pinfold_runtime.host.home import Host

WARN_BEFORE_EXPIRY = 7 * 86_400


class NoBundle(PinfoldError):
    def __init__(self) -> None:
        super().__init__(
            "this host has no bundle",
            "run `pinfold apply` in a policy repository, or `pinfold deploy` a signed bundle",
        )


class Active(Struct, frozen=True):
    policy: Policy
    digest: str
    serial: int
    commit: str | None = None
    expires: float | None = None
    callers: frozenset[str] | None = None  # the names that `--as` accepts; None is any


class RememberedKeyless:
    """Keyless results by digest of signature and signer: importing sigstore takes a second."""

    def __init__(self, known: dict[str, KeylessResult] | None = None) -> None:
        self._known = known or {}
        self.used: dict[str, KeylessResult] = {}

    def __call__(self, signature: bytes, signer: Identity) -> bytes:
        key = digest([signature, signer])
        result = self.used[key] = self._known.get(key) or _check_keyless(signature, signer)
        if result.fault:
            raise BundleRefused(result.fault)
        return result.payload


def _check_keyless(signature: bytes, signer: Identity) -> KeylessResult:
    from pinfold_runtime.core.keyless import verify_keyless

    try:
        return KeylessResult(verify_keyless(signature, signer))
    except BundleRefused as fault:
        return KeylessResult(fault=fault.message)


def load_active(host: Host) -> Active:
    """The active bundle, checked anew. Raises if there is none, or it is no longer good."""
    stored = Deployment(host).read("trust", "seal", "floors", "policy")
    if not stored.keys() >= {"seal", "policy"}:
        raise NoBundle
    try:
        return _check(stored)
    except BundleRefused as fault:
        problem = f"the active bundle no longer passes: {fault.message}"
        raise BundleRefused(problem, fault.help) from None


def active_stamp(host: Host) -> object:
    """A cheap value that changes when the bundle or the trust does."""
    return Deployment(host).read("trust", "seal")


def expiry_warning(expires: float | None, now: float) -> str | None:
    if expires is None or not 0 < expires - now < WARN_BEFORE_EXPIRY:
        return None
    return f"the bundle expires at {moment(expires)}; from then on nothing is allowed"


def _check(stored: dict[str, bytes]) -> Active:
    if "trust" not in stored:
        raise BundleRefused("this host trusts no signer", "add one with `pinfold trust add`")
    trust, seal = decode(stored["trust"], Trust), decode(stored["seal"], Seal)
    verified = verify(stored["policy"], seal.signatures, trust, RememberedKeyless(seal.keyless))
    check_current(verified, time.time())
    release = verified.release
    if "floors" in stored and not trust.own:
        floor = decode(stored["floors"], dict[str, Floor]).get(trust.policy, Floor())
        # Serials alone: a change of signers moves the signing time that counts.
        check_not_older(Floor(release.serial), Floor(floor.serial))
    callers = None if trust.callers is None else frozenset(trust.callers)
    policy = read_policy(stored["policy"], trust)
    return Active(policy, release.digest, release.serial, release.commit, verified.expires, callers)
