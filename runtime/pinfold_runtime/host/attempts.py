"""How the last attempts to deploy went, for each host that shares the store."""

import time

from msgspec import Struct
from msgspec.structs import replace

from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.values import visible
from pinfold_runtime.host.deployment import Deployment
from pinfold_runtime.host.home import Host
from pinfold_runtime.host.identity import host_id


class Failure(Struct, frozen=True):
    time: float
    source: str
    message: str
    help: str
    offered: str | None = None  # the digest of the file, if one was fetched and refused


class Sync(Struct, frozen=True):
    source: str
    every: float | None  # None after `sync --once`
    attempted: float
    succeeded: float | None


class Attempts(Struct, frozen=True):
    last_sync: Sync | None = None
    last_error: Failure | None = None  # cleared by the next success


def attempts(host: Host, of_host: str | None = None) -> Attempts:
    """This host's, or those of the replica with that host id."""
    return Deployment(host).get(f"attempts {of_host or host_id(host)}", Attempts) or Attempts()


def note_failure(host: Host, source: str, error: PinfoldError, offered: str | None = None) -> None:
    texts = (visible(source), visible(error.message, keep="\n"), visible(error.help, keep="\n"))
    _update(host, last_error=Failure(time.time(), *texts, offered))


def note_success(host: Host) -> None:
    if attempts(host).last_error:
        _update(host, last_error=None)


def note_sync(host: Host, source: str, every: float | None, succeeded: bool) -> None:
    now, last = time.time(), attempts(host).last_sync
    earlier = last.succeeded if last and last.source == source else None
    _update(host, last_sync=Sync(source, every, now, now if succeeded else earlier))


def _update(host: Host, **changes: object) -> None:
    with host.state.transaction():
        Deployment(host).put(f"attempts {host_id(host)}", replace(attempts(host), **changes))
