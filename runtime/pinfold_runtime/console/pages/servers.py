"""The servers, how they fare, and how a quarantined one differs from its pin."""

from pinfold_runtime.console.desk import Desk
from pinfold_runtime.console.servers import NotFound, server_named
from pinfold_runtime.console.web.page import Download, Page, View, Visit
from pinfold_runtime.host.server_status import server_statuses
from pinfold_runtime.report.quarantine import confinements, encode_export

page = Page("Servers", "/servers", 20, "M4 4h16v6H4zM4 14h16v6H4zM7.5 7h.01M7.5 17h.01")


def _stamp(desk: Desk) -> object:
    confined = confinements(desk.quarantines, desk.policy).values()
    reasons = [(each.server, each.reason) for each in confined]
    return desk.active().digest, reasons, sorted(server_statuses(desk.host).items())


@page.get("/servers", stamp=_stamp)
def servers(visit: Visit) -> View:
    return View("servers.html", "Servers", servers=visit.seat.servers())


@page.get("/servers/{name}", stamp=_stamp)
def server(visit: Visit, name: str) -> View:
    return View("server.html", name, server=visit.seat.server(name))


@page.get("/servers/{name}/export")
def export(visit: Visit, name: str) -> Download:
    pinned = server_named(visit.desk.policy, name)
    if (live := visit.desk.quarantines.snapshot(name, pinned)) is None:
        raise NotFound(f"{name} has not drifted on this host")
    return Download(f"{name}.json", encode_export(name, pinned, live))


@page.post("/servers/{name}/hold", "operator")
def hold(visit: Visit, name: str) -> str:
    visit.seat.hold(name, visit.fields.get("reason", ""))
    return f"{name} is held. Its calls are refused until an owner releases it."


@page.post("/servers/{name}/release", "owner")
def release(visit: Visit, name: str) -> str:
    visit.seat.release(name)
    return f"{name} is released."
