"""Making a bundle the active one. The floor and the bundle change in one transaction."""

import time

from msgspec import Struct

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
from pinfold_runtime.host.activation import RememberedKeyless
from pinfold_runtime.host.deployment import Deployment, KeylessResult, Seal
from pinfold_runtime.host.home import Host


class Checked(Struct, frozen=True):
    """A bundle that has passed every check."""

    bundle: Bundle
    verified: Verified
    policy: Policy
    keyless: dict[str, KeylessResult]


class Deployed(Struct, frozen=True):
    verified: Verified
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
        deployment.put("trust", trust)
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
    seal = Seal(bundle.signatures, checked.keyless, verified, source, time.time())
    deployment.put("policy", bundle.policy)
    deployment.put("seal", seal)
    return Deployed(verified, changed=True)
