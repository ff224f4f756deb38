"""What is out of use on this host, why, and what ends that."""

import time
from typing import Literal

import msgspec
from msgspec import Struct

from pinfold_runtime.core.drift import Drift, match_pin
from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.pin import Snapshot
from pinfold_runtime.core.policy import Policy, Server
from pinfold_runtime.core.values import encode_sorted, visible
from pinfold_runtime.host.quarantine import Hold, Quarantines
from pinfold_runtime.report.drift import Difference, differences

EXPORT_VERSION = 1


class Confinement(Struct, frozen=True):
    server: str
    state: Literal["quarantined", "partly quarantined", "held"]
    since: float
    reason: str
    drift: Drift | None = None
    hold: Hold | None = None


class Export(Struct, frozen=True, forbid_unknown_fields=True):
    """What one host saw, for `pinfold pin --from`."""

    version: int
    server: str
    launch: str  # digest of how that host starts the server
    snapshot: Snapshot


def confinements(store: Quarantines, policy: Policy) -> dict[str, Confinement]:
    quarantines, holds = store.in_force(policy), store.holds()
    found = {}
    for name in sorted(quarantines | holds):
        quarantine, hold = quarantines.get(name), holds.get(name)
        reasons = [quarantine.drift.summary()] if quarantine else []
        if hold:
            reasons.insert(0, f"held by {hold.account}" + (hold.reason and f": {hold.reason}"))
            drift = quarantine.drift if quarantine else None
            found[name] = Confinement(name, "held", hold.since, "; ".join(reasons), drift, hold)
        elif quarantine:
            by_tool = policy.servers[name].drift.on_drift == "tool"
            found[name] = Confinement(
                name,
                "partly quarantined" if by_tool else "quarantined",
                quarantine.since,
                reasons[0],
                quarantine.drift,
            )
    return found


def differences_from_pin(server: Server, live: Snapshot) -> list[Difference]:
    nearest = match_pin(server.read_pin(), live.listing, server.drift, time.time()).listing
    return differences(nearest, live.listing, server.drift)


def next_steps(confinement: Confinement) -> list[tuple[str, list[str]]]:
    """Each way out: when it applies, and its commands."""
    name = confinement.server
    release = [f"pinfold quarantine release {name}"]
    if confinement.drift is None:
        return [("To end the hold", release)]
    steps = [
        ("To accept the change, pin it, have it reviewed, and deploy", [f"pinfold pin {name}"]),
        (
            "If only this host sees it, take its listing to the policy repository",
            [f"pinfold quarantine export {name} -o {name}.json", f"pinfold pin --from {name}.json"],
        ),
    ]
    if confinement.hold:
        return [*steps, ("Either way, the hold ends only with", release)]
    return [*steps, ("If the server is back to what was pinned", release)]


def encode_export(name: str, server: Server, live: Snapshot) -> bytes:
    export = Export(EXPORT_VERSION, name, server.launch.digest(), live)
    text = msgspec.json.format(encode_sorted(export), indent=2).decode()
    return f"{visible(text, keep=chr(10))}\n".encode()


def decode_export(data: bytes, shown_as: str) -> Export:
    help = "write it with `pinfold quarantine export SERVER -o FILE`"
    try:
        export = msgspec.json.decode(data.decode("utf-8-sig"), type=Export)
    except UnicodeDecodeError:
        raise PinfoldError(f"{shown_as} is not UTF-8", help) from None
    except (msgspec.DecodeError, RecursionError) as error:
        raise PinfoldError(f"{shown_as} is not a quarantine export: {error}", help) from None
    if export.version != EXPORT_VERSION:
        raise PinfoldError(f"{shown_as} has format version {export.version}", "upgrade Pinfold")
    return export
