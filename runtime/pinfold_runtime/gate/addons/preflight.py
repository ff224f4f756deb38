"""Whether each server of a workflow is ready. `pinfold preflight` and a run both check here."""

import asyncio
import time
from math import inf
from typing import TYPE_CHECKING, Literal
from weakref import WeakKeyDictionary

from msgspec import Struct

from pinfold_runtime.core.values import Json
from pinfold_runtime.core.workflows import lack_of_access
from pinfold_runtime.gate.addons import Proceed
from pinfold_runtime.gate.addons.own_tool import refuse
from pinfold_runtime.gate.backend import CALL_WAIT_SECONDS, Backend
from pinfold_runtime.gate.catalog import Catalog, Scope
from pinfold_runtime.gate.request import Request
from pinfold_runtime.gate.tenant import Tenant
from pinfold_runtime.host.journal import Entry
from pinfold_runtime.upstream.transport import NeedsSignIn, UpstreamError
from pinfold_runtime.wire.messages import Result

if TYPE_CHECKING:
    from pinfold_runtime.gate.session import Session

# A client with no handshake does not say where a run begins, so a pause this long stands for that.
NEW_RUN_SECONDS = 60.0

State = Literal["ready", "not granted", "unreachable", "needs sign-in", "quarantined"]


class Readiness(Struct, frozen=True):
    server: str
    state: State
    why: str = ""
    help: str = ""


async def check_workflow(
    tenant: Tenant, workflow: str, patience: float = CALL_WAIT_SECONDS
) -> list[Readiness]:
    catalog = tenant.catalog(Scope(workflow=workflow))
    servers = catalog.policy.workflows[workflow].servers
    return await asyncio.gather(*(_check(tenant, catalog, name, patience) for name in servers))


def with_findings(entry: Entry, found: list[Readiness]) -> Entry:
    entry.name, entry.reason = entry.workflow, _faults(found) or None
    entry.decision = "refused" if entry.reason else "ok"
    entry.detail = {one.server: one.state for one in found}
    return entry


class Preflight:
    """A job that cannot finish does not start: no call leaves until every server is ready."""

    def __init__(self, workflow: str) -> None:
        self._workflow = workflow
        self._good_until: WeakKeyDictionary[Session, float] = WeakKeyDictionary()
        self._checking: dict[Session, asyncio.Task[str]] = {}

    def tools(self, listed: list[Json]) -> list[Json]:
        return listed

    async def call(self, request: Request, proceed: Proceed, name: str, arguments: Json) -> Result:
        session = request.session
        if not self._has_passed(session) and (problems := await self._shared_check(session)):
            sentence = (
                f'Workflow "{self._workflow}" failed its preflight, so nothing was sent. '
                f"{problems}. For the operator: pinfold preflight {self._workflow}"
            )
            raise await refuse(request, name, arguments, sentence)
        is_stateless = session.enforcer.networked and request.is_modern
        self._good_until[session] = time.monotonic() + NEW_RUN_SECONDS if is_stateless else inf
        return await proceed(name, arguments)

    async def _shared_check(self, session: "Session") -> str:
        """Calls that come together share one check."""
        if (checking := self._checking.get(session)) is None:
            checking = self._checking[session] = session.enforcer.spawn(self._run(session))
            checking.add_done_callback(lambda _: self._checking.pop(session))
        return await asyncio.shield(checking)

    async def _run(self, session: "Session") -> str:
        found = await check_workflow(session.tenant, self._workflow)
        entry = session.entry("preflight", "")
        await session.enforcer.recorder.record(with_findings(entry, found))
        return _faults(found)

    def _has_passed(self, session: "Session") -> bool:
        return time.monotonic() < self._good_until.get(session, -inf)


async def _check(tenant: Tenant, catalog: Catalog, name: str, patience: float) -> Readiness:
    if lack := lack_of_access(catalog.evaluator, catalog.caller, name, time.time()):
        return Readiness(name, "not granted", lack, f"pinfold access --as {tenant.name}")
    backend = tenant.backend(catalog, name)
    try:
        await backend.checked(patience)
    except UpstreamError as error:
        state: State = "needs sign-in" if isinstance(error, NeedsSignIn) else "unreachable"
        return Readiness(name, state, *map(tenant.enforcer.mask.text, (error.message, error.help)))
    if why := _why_quarantined(backend, catalog):
        return Readiness(name, "quarantined", why, f"pinfold quarantine show {name}")
    return Readiness(name, "ready")


def _why_quarantined(backend: Backend, catalog: Catalog) -> str:
    """Under `on_drift: tool`, drift in what the agent is not granted is no hindrance."""
    if backend.name in backend.enforcer.held:
        return "an operator holds it"
    granted = (permit.target for permit in (*catalog.tools.values(), *catalog.prompts.values()))
    if backend.is_quarantined or any(
        backend.withholds(target) for target in granted if target.server == backend.name
    ):
        return "it differs from its pin"
    return ""


def _faults(found: list[Readiness]) -> str:
    return "; ".join(
        f"{one.server}: {one.state} ({one.why})" for one in found if one.state != "ready"
    )
