"""Showing slow calls to the console, and taking its Cancel. A quick call never comes here."""

import asyncio
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.host.approvals.running import RunningCall, publish, stop_requests
from pinfold_runtime.host.approvals.showing import name_to_store
from pinfold_runtime.host.approvals.store import BEAT_SECONDS
from pinfold_runtime.host.identity import host_name

if TYPE_CHECKING:
    from pinfold_runtime.gate.enforcer import Enforcer, Running

_MOST_SHOWN = 1000


async def oversee(enforcer: "Enforcer") -> None:
    """Runs for as long as any call is slow."""
    shown: set[str] = set()
    try:
        while slow := enforcer.slow_calls()[:_MOST_SHOWN]:
            ids = [flight.call.id for flight in slow]
            with suppress(PinfoldError):  # a store that is away must not end a call
                new = [_summary(each) for each in slow if each.call.id not in shown]
                publish(enforcer.host, new, ids, list(shown.difference(ids)))
                shown = set(ids)
                for id, by in stop_requests(enforcer.host).items():
                    if id in shown:
                        enforcer.running[id].stop(f"{by} cancelled the call.")
            await asyncio.sleep(BEAT_SECONDS / 2)
    finally:
        with suppress(PinfoldError):
            publish(enforcer.host, [], [], list(shown))


def _summary(flight: "Running") -> RunningCall:
    call, target = flight.call, flight.call.permit.target
    since = time.time() - (time.monotonic() - flight.began)
    name = name_to_store(call.enforcer.host, target)
    return RunningCall(call.id, since, host_name(), call.catalog.caller.name, target.server, name)
