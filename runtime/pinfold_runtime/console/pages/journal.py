"""The journal: its newest records, filtered, and all the records of one call."""

import time
from itertools import islice
from urllib.parse import urlencode

from pinfold_runtime.console.servers import NotFound
from pinfold_runtime.console.web.page import Page, View, Visit
from pinfold_runtime.core.errors import UsageError
from pinfold_runtime.core.units import parse_duration
from pinfold_runtime.host.journal import upkeep
from pinfold_runtime.host.journal.query import Filter
from pinfold_runtime.report.words import counted

_TEXT_FILTERS = ("caller", "server", "name", "decision", "kind", "connection", "host")
_MOST_OF_A_CALL = 200

page = Page("Journal", "/journal", 30, "M6 3h13v18H6zM10 8h5M10 12h5M4 7h2M4 12h2M4 17h2")


@page.get("/journal", stamp=lambda desk: desk.reader.now())
def journal(visit: Visit) -> View:
    fields = visit.fields
    since = time.time() - parse_duration(fields["within"]) if "within" in fields else None
    where = Filter(**{name: fields.get(name) for name in _TEXT_FILTERS}, since=since, until=None)
    found = visit.seat.journal(where, fields.get("cursor"))
    older = found.older and urlencode({**fields, "cursor": found.older})
    return View("journal.html", "Journal", records=found.records, older=older)


@page.get("/journal/{seq:int}")
def record(visit: Visit, seq: int) -> View:
    records = visit.desk.reader.numbered(seq, visit.fields.get("host"))
    if not records:
        raise NotFound(f"the journal has no record {seq}", "it may have been pruned")
    if records[0].call:
        return call(visit, records[0].call)
    return View("records.html", f"Record {seq}", records=records)


@page.get("/journal/calls/{id}")
def call(visit: Visit, id: str) -> View:
    records = list(islice(visit.desk.reader.records(Filter(call=id)), _MOST_OF_A_CALL))
    if not records:
        raise NotFound("the journal has no such call", "it may have been pruned")
    return View("records.html", f"Call {id}", records=records)


@page.post("/journal/prune", "owner")
def prune(visit: Visit) -> str:
    if "older_than" not in visit.fields:
        raise UsageError("nothing was pruned", "say how old a record must be, such as 90d")
    before = time.time() - parse_duration(visit.fields["older_than"])
    count = upkeep.prune(visit.desk.host, before, by=visit.actor.name)
    return f"Pruned {counted(count, 'record')}. The rest still verifies."
