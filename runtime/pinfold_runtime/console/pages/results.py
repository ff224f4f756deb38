"""What tools returned and was kept, to download one by one, by call or by run."""

import io
import zipfile
from urllib.parse import urlencode

from pinfold_runtime.console.desk import Desk
from pinfold_runtime.console.servers import NotFound
from pinfold_runtime.console.web.page import Download, Page, View, Visit
from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.host.results import result_store

_ROWS = 100
_MAX_ZIP_BYTES = 512 << 20  # it is built in memory
_FILTERS = ("caller", "workflow", "run", "call", "kind")


def _is_used(desk: Desk) -> bool:
    return any(
        one.results for one in (*desk.policy.audiences.values(), *desk.policy.agents.values())
    )


page = Page("Results", "/results", 46, "M12 4v11M7 10l5 5 5-5M4 20h16", _is_used)


@page.get("/results", stamp=lambda desk: result_store(desk.host).listed(1))
def results(visit: Visit) -> View:
    store, fields = result_store(visit.desk.host), visit.fields
    last = store.find(fields["before"]) if "before" in fields else None
    wanted = {name: fields.get(name) for name in _FILTERS}
    found = store.listed(_ROWS + 1, last.time if last else None, **wanted)
    older = found[_ROWS:] and urlencode({**fields, "before": found[_ROWS - 1].id})
    return View("results.html", "Results", kept=found[:_ROWS], older=older)


@page.get("/results/{id}")
def download(visit: Visit, id: str) -> Download:
    store = result_store(visit.desk.host)
    if (kept := store.find(id)) is None:
        raise NotFound("no such result is kept", "it may have expired")
    return Download(kept.name, b"".join(store.read(kept)))


@page.get("/results/calls/{id}")
def of_call(visit: Visit, id: str) -> Download:
    return _zipped(visit, "call", id)


@page.get("/results/runs/{id}")
def of_run(visit: Visit, id: str) -> Download:
    return _zipped(visit, "run", id)


def _zipped(visit: Visit, key: str, id: str) -> Download:
    store = result_store(visit.desk.host)
    if not (found := store.listed(None, None, **{key: id})):
        raise NotFound(f"nothing of that {key} is kept", "it may have expired")
    if sum(kept.size for kept in found) > _MAX_ZIP_BYTES:
        help = f"run `pinfold results save --{key} {id}` on the host"
        raise PinfoldError(f"that is over {_MAX_ZIP_BYTES >> 20} MiB", help)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for kept in reversed(found):
            archive.writestr(kept.name, b"".join(store.read(kept)))
    return Download(f"{key}-{id}.zip", buffer.getvalue())
