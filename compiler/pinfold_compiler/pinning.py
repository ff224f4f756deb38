"""Listing live servers and writing their pins."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from pinfold_compiler.in_turns import in_turns
from pinfold_compiler.pin_file import pin_path, read_pin, render_pin
from pinfold_compiler.probing import Advice, check_schemas, check_steadiness, pinning_endpoint
from pinfold_compiler.servers import ServerSetup
from pinfold_runtime.core.callers import Caller
from pinfold_runtime.core.drift import match_pin
from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.pin import PIN_VERSION, Pin, Previous, Snapshot
from pinfold_runtime.core.units import moment
from pinfold_runtime.host.atomic import write_atomically
from pinfold_runtime.host.home import Host
from pinfold_runtime.report.drift import Difference, differences
from pinfold_runtime.upstream.listing import START_SECONDS, snapshot


class PinResult(Struct, frozen=True):
    server: str
    status: Literal["new", "changed", "unchanged", "failed"]
    pin: Pin | None = None  # what the file holds now, or would hold
    differences: list[Difference] = []
    notes: list[str] = []  # what changed besides the listing
    advice: list[Advice] = []  # for a failure, its cause


@dataclass
class Pinner:
    """Pins servers into a policy folder. A server that fails keeps its pin and stops no other."""

    folder: Path
    host: Host = field(default_factory=Host)
    write: bool = True
    keep_previous: float | None = None  # seconds for which the replaced listing still passes
    timeout: float = START_SECONDS
    caller: Caller | None = None  # whose secrets and sign-ins to use, beside the host's

    def pin(
        self,
        servers: Mapping[str, ServerSetup],
        on_result: Callable[[PinResult], None] = lambda result: None,
    ) -> list[PinResult]:
        """In the order given. `on_result` hears of each as it finishes."""

        async def pin_one(name: str) -> PinResult:
            result = await self.pin_live(name, servers[name])
            on_result(result)
            return result

        return in_turns(pin_one, servers)

    async def pin_live(self, name: str, setup: ServerSetup) -> PinResult:
        endpoint = pinning_endpoint(name, setup, self.host, self.caller)
        try:
            live = await snapshot(endpoint, timeout=self.timeout)
            result = self._compare(name, setup, live)
            if self.write or result.status != "unchanged":
                varies = await check_steadiness(endpoint, live, setup.drift, self.timeout)
                result = replace(result, advice=result.advice + varies)
            return self._stored(result)
        except PinfoldError as error:
            return PinResult(name, "failed", advice=[Advice(error.message, error.help)])

    def pin_snapshot(self, name: str, setup: ServerSetup, live: Snapshot) -> PinResult:
        """Pin what was listed elsewhere."""
        try:
            read_pin(render_pin(_as_pin(setup, live)))
        except PinfoldError as error:
            message = f"the listing of {name} makes no valid pin: {error.message}"
            raise PinfoldError(message, "export it again, and leave the file as it is") from None
        return self._stored(self._compare(name, setup, live))

    def _compare(self, name: str, setup: ServerSetup, live: Snapshot) -> PinResult:
        advice = check_schemas(live.listing)
        fresh = _as_pin(setup, live)
        path = pin_path(self.folder, name)
        try:
            old = read_pin(path.read_bytes())
        except FileNotFoundError:
            return PinResult(name, "new", fresh, advice=advice)
        except OSError as error:
            help = "check the path and its permissions"
            raise PinfoldError(f"cannot read {path}: {error.strerror}", help) from None
        except PinfoldError as error:
            return PinResult(name, "new", fresh, notes=[f"before: {error.message}"], advice=advice)
        new = _next_pin(old, fresh, setup, self.keep_previous, time.time())
        if render_pin(new) == render_pin(old):
            return PinResult(name, "unchanged", old, advice=advice)
        found = differences(old.listing, new.listing, setup.drift)
        return PinResult(name, "changed", new, found, _notes(old, new), advice)

    def _stored(self, result: PinResult) -> PinResult:
        if self.write and result.pin and result.status != "unchanged":
            write_atomically(pin_path(self.folder, result.server), render_pin(result.pin))
        return result


def _as_pin(setup: ServerSetup, live: Snapshot) -> Pin:
    return Pin(
        version=PIN_VERSION,
        launch=setup.launch.digest(),
        protocol=live.protocol,
        capabilities=live.capabilities,
        listing=live.listing,
    )


def _next_pin(old: Pin, fresh: Pin, setup: ServerSetup, keep: float | None, now: float) -> Pin:
    """`old` itself, if the gate would take the live server for it and nothing else is asked."""
    match = match_pin(old, fresh.listing, setup.drift, now)
    if match.drift:
        absent = {name: match.listing.tools[name] for name in match.absent}
        listing = replace(fresh.listing, tools=absent | fresh.listing.tools)
        previous = Previous(int(now + keep), old.listing) if keep else None
        return replace(fresh, listing=listing, previous=previous)
    previous = old.previous
    if previous and keep is not None:
        previous = replace(previous, until=int(now + keep)) if keep else None
    # An instance that a rollout has yet to reach says nothing of the newer version.
    source = fresh if match.listing is old.listing else replace(old, launch=fresh.launch)
    return replace(source, listing=old.listing, previous=previous)


def _notes(old: Pin, new: Pin) -> list[str]:
    notes = []
    if old.launch != new.launch:
        notes.append("it is started differently")
    if old.protocol != new.protocol:
        notes.append(f"protocol {old.protocol} → {new.protocol}")
    if old.capabilities != new.capabilities:
        notes.append("its capabilities changed")
    if new.previous and new.previous != old.previous:
        notes.append(f"the previous listing passes too, until {moment(new.previous.until)}")
    elif old.previous and not new.previous:
        notes.append("the previous listing no longer passes")
    return notes
