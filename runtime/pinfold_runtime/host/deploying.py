"""Making a bundle the active one. The floor and the bundle change in one transaction."""

import time
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from pinfold_runtime.core.bundle import Bundle, unpack
from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.policy import Policy
from pinfold_runtime.core.trust import (
    Floor,
    Trust,
    Verified,
    check_advances,
    check_current,
    read_policy,
    verify,
)
from pinfold_runtime.core.values import sha256
from pinfold_runtime.host.activation import RememberedKeyless
from pinfold_runtime.host.attempts import attempts, note_failure, note_success
from pinfold_runtime.host.database import StoreError
from pinfold_runtime.host.deployment import Deployment, KeylessResult, Seal
from pinfold_runtime.host.home import Host
from pinfold_runtime.host.journal import Entry, record


class Checked(Struct, frozen=True):
    """A bundle that has passed every check."""

    bundle: Bundle
    verified: Verified
    policy: Policy
    keyless: dict[str, KeylessResult]


class Deployed(Struct, frozen=True):
    verified: Verified
    policy: Policy
    changed: bool  # False if this very bundle was active already


def check(bundle: Bundle, trust: Trust, floor: Floor, keyless: RememberedKeyless) -> Checked:
    verified = verify(bundle.policy, bundle.signatures, trust, keyless)
    check_advances(verified, floor, time.time())
    check_current(verified, time.time())
    return Checked(bundle, verified, read_policy(bundle.policy, trust), keyless.used)


def check_for_host(host: Host, bundle: Bundle, min_serial: int = 0) -> Checked:
    """Would this host accept the bundle? Changes nothing."""
    deployment = Deployment(host)
    seal = deployment.seal()
    keyless = RememberedKeyless(seal.keyless if seal else None)
    return _check_against(deployment, bundle, min_serial, keyless)


def deploy(host: Host, data: bytes, source: str, min_serial: int = 0) -> Deployed:
    """A refusal is journalled and kept for `status`, and leaves the active bundle as it was."""
    try:
        return _deploy(host, data, source, min_serial)
    except PinfoldError as error:
        with suppress(StoreError):  # it would hide the first error
            _note_refusal(host, source, error, sha256(data))
        raise


def _note_refusal(host: Host, source: str, error: PinfoldError, offered: str) -> None:
    last = attempts(host).last_error
    # `sync` meets the same bad bundle on every poll.
    if not last or (last.offered, last.message) != (offered, error.message):
        detail = {"source": source, "file": offered}
        entry = Entry(kind="activation", decision="refused", reason=error.message, detail=detail)
        record(host, entry)
    note_failure(host, source, error, offered)


def _deploy(host: Host, data: bytes, source: str, min_serial: int) -> Deployed:
    # Slow keyless checks run before the lock is taken; under it they are remembered.
    first = check_for_host(host, unpack(data), min_serial)
    deployment = Deployment(host)
    with host.state.transaction():
        keyless = RememberedKeyless(first.keyless)
        checked = _check_against(deployment, first.bundle, min_serial, keyless)
        deployment.raise_floor(checked.policy.name, checked.verified.floor)
        return _activate(host, checked, source)


def deploy_own(host: Host, bundle: Bundle, trust: Trust) -> Deployed:
    """For `apply`: trust this key alone. It signed nothing earlier, so it needs no floor."""
    checked = check(bundle, trust, Floor(), RememberedKeyless())
    deployment = Deployment(host)
    with host.state.transaction():
        require_own_trust(host)
        old = deployment.trust()
        deployment.put("trust", replace(trust, callers=old.callers if old else None))
        return _activate(host, checked, "apply")


def require_own_trust(host: Host) -> None:
    trust = Deployment(host).trust()
    if trust and trust.signers and not trust.own:
        raise PinfoldError(
            f'this host takes policy "{trust.policy}" only from {trust.signers[0].name},'
            " so `apply` is refused",
            "release the change through that signer, then run `pinfold deploy`",
        )


def _check_against(
    deployment: Deployment, bundle: Bundle, min_serial: int, keyless: RememberedKeyless
) -> Checked:
    trust = deployment.trust()
    if trust is None or trust.own or not trust.signers:
        raise PinfoldError(
            "this host trusts no outside signer",
            "run `pinfold trust add --policy NAME --key PREFIX.pub`",
        )
    floor = max(deployment.floors().get(trust.policy, Floor()), Floor(min_serial))
    return check(bundle, trust, floor, keyless)


def _activate(host: Host, checked: Checked, source: str) -> Deployed:
    deployment = Deployment(host)
    bundle, verified = checked.bundle, checked.verified
    note_success(host)
    is_stored = deployment.read("policy").get("policy") == bundle.policy
    if is_stored and (seal := deployment.seal()) and seal.signatures == bundle.signatures:
        return Deployed(verified, checked.policy, changed=False)
    if not is_stored:
        deployment.put("policy", bundle.policy)
    deployment.put("seal", Seal(bundle.signatures, checked.keyless, verified, source, time.time()))
    # Before the commit: a bundle whose activation cannot be recorded is not activated.
    record(host, _activation_entry(verified, source))
    return Deployed(verified, checked.policy, changed=True)


def _activation_entry(verified: Verified, source: str) -> Entry:
    release = verified.release
    detail = {
        "serial": release.serial,
        "commit": release.commit,
        "signers": list(verified.signers),
        "expires": verified.expires,
        "source": source,
    }
    return Entry(
        kind="activation",
        decision="activated",
        name=release.policy,
        bundle=release.digest,
        detail=detail,
    )
