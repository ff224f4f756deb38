"""The active bundle: where it came from, who signed it, and when it ends."""

from pinfold_runtime.console.web.page import Page, View, Visit
from pinfold_runtime.host.activation import active_stamp
from pinfold_runtime.host.journal.query import Filter
from pinfold_runtime.host.status import host_status

page = Page("Bundle", "/bundle", 60, "M12 3l8 4.5v9L12 21l-8-4.5v-9zM4 7.5l8 4.5 8-4.5M12 12v9")


@page.get("/bundle", stamp=lambda desk: active_stamp(desk.host))
def bundle(visit: Visit) -> View:
    desk = visit.desk
    history = desk.reader.page(Filter(kind="activation"), limit=10).records
    status, policy = host_status(desk.host), desk.policy_if_any()
    return View("bundle.html", "Bundle", status=status, policy=policy, history=history)
