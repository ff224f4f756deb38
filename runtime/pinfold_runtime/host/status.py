"""Where a host stands: its bundle, its last attempts to get one, and what is out of use."""

import time

from msgspec import Struct

from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.policy import Policy
from pinfold_runtime.core.trust import Verified
from pinfold_runtime.core.units import moment
from pinfold_runtime.core.values import Json
from pinfold_runtime.host.activation import Active, expiry_warning, load_active
from pinfold_runtime.host.attempts import Attempts, Failure, Sync, attempts
from pinfold_runtime.host.database import StoreError
from pinfold_runtime.host.deployment import Deployment
from pinfold_runtime.host.home import Host
from pinfold_runtime.host.journal.store import open_store
from pinfold_runtime.host.quarantine import Hold, Quarantine, Quarantines
from pinfold_runtime.host.server_status import ServerStatus, server_statuses
from pinfold_runtime.host.trusting import summary

_SYNC_GRACE = 600


class BundleSummary(Struct, frozen=True):
    policy: str
    serial: int
    commit: str | None
    digest: str
    signers: tuple[str, ...]
    signed: float
    expires: float | None

    @classmethod
    def of(cls, verified: Verified) -> "BundleSummary":
        release = verified.release
        stated = (release.policy, release.serial, release.commit, release.digest)
        return cls(*stated, verified.signers, verified.signed, verified.expires)


class Status(Struct, frozen=True, kw_only=True):
    enforcing: bool
    problem: str | None  # why nothing is allowed
    help: str | None
    bundle: BundleSummary | None
    source: str | None
    activated: float | None
    floor: int | None
    trust: Json | None
    last_sync: Sync | None
    last_error: Failure | None
    quarantines: list[Quarantine]
    holds: list[Hold]
    servers: dict[str, ServerStatus]  # as enforcers last found them
    warnings: list[str]


def host_status(host: Host) -> Status:
    deployment, quarantines, tried = Deployment(host), Quarantines(host), attempts(host)
    active, problem = None, None
    try:
        active = load_active(host)
    except StoreError:
        raise
    except PinfoldError as error:
        problem = error
    problem = problem or _journal_fault(host)
    trust, seal = deployment.trust(), deployment.seal()
    floor = deployment.floors().get(trust.policy) if trust and not trust.own else None
    return Status(
        enforcing=problem is None,
        problem=f"nothing is allowed: {problem.message}" if problem else None,
        help=problem.help if problem else None,
        bundle=BundleSummary.of(seal.verified) if seal else None,
        source=seal.source if seal else None,
        activated=seal.activated if seal else None,
        floor=floor.serial if floor else None,
        trust=summary(trust) if trust else None,
        last_sync=tried.last_sync,
        last_error=tried.last_error,
        quarantines=list(quarantines.in_force(active.policy).values()) if active else [],
        holds=list(quarantines.holds().values()),
        servers=_servers(host, active.policy) if active else {},
        warnings=_warnings(active, tried),
    )


def _journal_fault(host: Host) -> StoreError | None:
    """No call leaves without its record."""
    try:
        open_store(host).close()
    except StoreError as error:
        return error
    return None


def _servers(host: Host, policy: Policy) -> dict[str, ServerStatus]:
    enabled = {name for name, server in policy.servers.items() if server.enabled}
    return {name: found for name, found in server_statuses(host).items() if name in enabled}


def _warnings(active: Active | None, tried: Attempts) -> list[str]:
    now, sync = time.time(), tried.last_sync
    warnings = [expiry_warning(active.expires, now)] if active else []
    if sync and sync.every and now - sync.attempted > sync.every + _SYNC_GRACE:
        warnings.append(f"`pinfold sync` has not run since {moment(sync.attempted)}")
    return [warning for warning in warnings if warning]
