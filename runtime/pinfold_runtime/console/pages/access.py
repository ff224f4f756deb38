"""Who can call what."""

import time
from itertools import islice

from pinfold_runtime.console.servers import NotFound, server_named
from pinfold_runtime.console.web.page import Page, View, Visit
from pinfold_runtime.core.callers import Caller, caller_named
from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.policy import Policy
from pinfold_runtime.report.access import access_rows, distinct_callers

_MOST_ROWS = 300
_MOST_COLUMNS = 24

page = Page("Access", "/access", 40, "M4 4h16v16H4zM4 9.5h16M4 14.7h16M10 4v16")


@page.get("/access", stamp=lambda desk: desk.active().digest)
def access(visit: Visit) -> View:
    policy, fields = visit.desk.policy, visit.fields
    servers = sorted(policy.servers)
    if "server" in fields:
        server_named(policy, fields["server"])
        servers = [fields["server"]]
    callers = _callers(policy, fields.get("caller"))
    globs = [f"*{fields['tool']}*"] if "tool" in fields else []
    found = access_rows(policy, callers[:_MOST_COLUMNS], servers, globs, time.time())
    rows = list(islice(found, _MOST_ROWS + 1))
    return View(
        "access.html",
        "Access",
        policy=policy,
        callers=callers[:_MOST_COLUMNS],
        rows=rows[:_MOST_ROWS],
        more_callers=len(callers[_MOST_COLUMNS:]),
        has_more_rows=len(rows) > _MOST_ROWS,
    )


def _callers(policy: Policy, name: str | None) -> list[Caller]:
    try:
        return [caller_named(policy, name)] if name else distinct_callers(policy)
    except PinfoldError as error:
        raise NotFound(error.message, error.help) from None
