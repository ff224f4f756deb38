"""Every host with its bundle, last sync and drift."""

import shlex
import time

from pinfold_runtime.console.desk import Desk
from pinfold_runtime.console.fleet.roster import SharedDrift, reported_listing, roster
from pinfold_runtime.console.servers import NotFound, pull_request_commands, server_named
from pinfold_runtime.console.web.page import Download, Page, View, Visit
from pinfold_runtime.core.pin import Snapshot
from pinfold_runtime.core.policy import Server
from pinfold_runtime.report.drift import drift_lines
from pinfold_runtime.report.quarantine import differences_from_pin, encode_export

_MOST_ROWS = 500
_REFRESH_SECONDS = 5

page = Page("Hosts", "/hosts", 50, "M5 5h14v10H5zM2.5 19h19")


@page.get("/hosts", stamp=lambda desk: time.time() // _REFRESH_SECONDS)
def hosts(visit: Visit) -> View:
    fleet, wanted = roster(visit.desk), visit.fields.get("name", "").casefold()
    members = [m for m in fleet.hosts if wanted in m.standing.name.casefold()]
    members.sort(key=lambda m: m.health(fleet.serial) == "current" and not m.standing.drifts)
    more = len(members[_MOST_ROWS:])
    return View("hosts.html", "Hosts", fleet=fleet, members=members[:_MOST_ROWS], more=more)


@page.get("/hosts/drift/{key}")
def drift(visit: Visit, key: str) -> View:
    shared, server, live = _drift(visit.desk, key)
    name = shared.drift.server
    return View(
        "drift.html",
        f"{name} has changed",
        shared=shared,
        diff=drift_lines(differences_from_pin(server, live)) if live else None,
        commands=pull_request_commands(name, shlex.join(["pin", "--from", f"{name}.json"])),
    )


@page.get("/hosts/drift/{key}/export")
def export(visit: Visit, key: str) -> Download:
    shared, server, live = _drift(visit.desk, key)
    if live is None:
        raise NotFound("no host has sent this listing yet", "try again in a moment")
    name = shared.drift.server
    return Download(f"{name}.json", encode_export(name, server, live))


def _drift(desk: Desk, key: str) -> tuple[SharedDrift, Server, Snapshot | None]:
    shared = next((each for each in roster(desk).drifts if each.drift.key == key), None)
    if shared is None:
        raise NotFound("no host sees this change any longer")
    name = shared.drift.server
    server = server_named(desk.policy, name)
    if (reported := reported_listing(desk.host, key)) is None:
        return shared, server, desk.quarantines.snapshot(name, server)
    if reported.launch != server.launch.digest():
        raise NotFound(f"those hosts start {name} as another bundle says", "have them sync first")
    return shared, server, reported.snapshot
