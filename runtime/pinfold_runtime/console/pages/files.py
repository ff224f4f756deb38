"""The trash of the built-in server `files`, and what was done through it."""

from itertools import islice

from pinfold_runtime.console.web.page import Page, View, Visit
from pinfold_runtime.files.audit import actions, only

_ROWS = 100

page = Page("Files", "/files", 45, "M3 5h6l2 3h10v11H3z", lambda desk: desk.policy.folders)


@page.get("/files", stamp=lambda desk: desk.reader.now())
def trash(visit: Visit) -> View:
    from pinfold_runtime.files.trash import Trash  # fails on Windows, where the console must work

    items = list(islice(Trash(visit.desk.host).items(visit.fields.get("before")), _ROWS + 1))
    return View("trash.html", "Trash", items=items[:_ROWS], has_older=len(items) > _ROWS)


@page.get("/files/audit")
def audit(visit: Visit) -> View:
    fields = visit.fields
    found = actions(visit.desk.reader, fields.get("caller"))
    found = only(found, fields.get("path"), changes="show" in fields)
    return View("audit.html", "File audit", actions=list(islice(found, _ROWS)), most=_ROWS)


@page.post("/files/{id}/restore", "operator")
def restore(visit: Visit, id: str) -> str:
    from pinfold_runtime.files.trash import Trash

    path, displaced = Trash(visit.desk.host).restore(id, by=visit.actor.name)
    return f"Restored {path}." + " The file that was there is in the trash." * bool(displaced)
