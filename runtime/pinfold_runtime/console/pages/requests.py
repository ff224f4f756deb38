"""What agents have asked for. Accepting changes the policy, so that is done in its repository."""

from pinfold_runtime.console.desk import Desk
from pinfold_runtime.console.web.page import Page, View, Visit
from pinfold_runtime.host.access_requests import AccessRequests

_CLOSED_SHOWN = 50


def _is_used(desk: Desk) -> bool:
    callers = (*desk.policy.audiences.values(), *desk.policy.agents.values())
    return any(caller.may_request for caller in callers)


page = Page("Requests", "/requests", 47, "M4 5h16v11H10l-4 4v-4H4zM12 8v5M9.5 10.5h5", _is_used)


@page.get("/requests", stamp=lambda desk: desk.host.state.version())
def requests(visit: Visit) -> View:
    found = AccessRequests(visit.desk.host).listed(closed_too=True)
    waiting = [request for request in found if request.state == "open"]
    closed = [request for request in reversed(found) if request.state != "open"]
    return View("requests.html", "Requests", waiting=waiting, closed=closed[:_CLOSED_SHOWN])


@page.post("/requests/{id}/dismiss", "operator")
def dismiss(visit: Visit, id: str) -> str:
    AccessRequests(visit.desk.host).close(id, "dismissed", visit.actor.name)
    return "The request is dismissed."
