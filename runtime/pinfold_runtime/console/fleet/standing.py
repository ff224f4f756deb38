"""This host's standing, as it reports it and as its own console lists it."""

from msgspec.structs import replace

from pinfold_runtime.console.desk import Desk
from pinfold_runtime.console.fleet.messages import JournalHead, SeenDrift, Standing
from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.host.attempts import Attempts, attempts
from pinfold_runtime.host.deployment import Deployment
from pinfold_runtime.host.home import account_name
from pinfold_runtime.host.identity import host_id, host_name
from pinfold_runtime.host.quarantine import identity_of
from pinfold_runtime.host.webhook import drift_key


def standings(desk: Desk) -> dict[str, Standing]:
    """By host id: this host, and each replica that has written to the same database."""
    own, shared = host_id(desk.host), _shared_standing(desk)
    found = {own: replace(shared, account=account_name())}
    for extent in desk.reader.heads():
        id = extent.chain if desk.host.state.shared else own
        head = JournalHead(extent.chain, extent.seq, extent.hash)
        found[id] = replace(found.get(id) or replace(shared, name=extent.host), journal=head)
    return {id: _with_sync(one, attempts(desk.host, id)) for id, one in found.items()}


def _shared_standing(desk: Desk) -> Standing:
    standing = Standing(name=host_name()[:256], holds=tuple(desk.quarantines.holds()))
    if seal := Deployment(desk.host).seal():
        release = seal.verified.release
        stated = ("policy", "serial", "commit", "digest")
        standing = replace(standing, **{name: getattr(release, name) for name in stated})
    try:
        policy = desk.policy
    except PinfoldError as error:
        return replace(standing, problem=error.message[:2000])
    drifts = tuple(
        SeenDrift(
            drift_key(name, identity_of(policy.servers[name]), quarantine.drift),
            name,
            quarantine.since,
            quarantine.drift.summary(),
        )
        for name, quarantine in sorted(desk.quarantines.in_force(policy).items())
    )
    return replace(standing, drifts=drifts)


def _with_sync(standing: Standing, tried: Attempts) -> Standing:
    return replace(
        standing,
        synced=tried.last_sync.succeeded if tried.last_sync else None,
        sync_error=tried.last_error.message[:2000] if tried.last_error else None,
    )
