"""One call's way through the gate: find, wait for the check, decide, record, send."""

import asyncio
import time
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from pinfold_runtime.core.decision import NOT_GRANTED, Decision, Permit, Situation
from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.values import Json
from pinfold_runtime.gate.backend import Backend
from pinfold_runtime.gate.catalog import Catalog
from pinfold_runtime.gate.flight import Ending, Flight
from pinfold_runtime.gate.refusals import UNRECORDED, Refusal, explain_denial, unreachable
from pinfold_runtime.gate.request import Request
from pinfold_runtime.host.database import StoreError
from pinfold_runtime.host.journal import Entry
from pinfold_runtime.upstream.connection import settle
from pinfold_runtime.upstream.transport import UpstreamError
from pinfold_runtime.wire.messages import Result


class Call:
    """A tool call, a prompt or a resource read. `find` looks it up in the bundle of the moment."""

    permit: Permit
    backend: Backend
    catalog: Catalog
    has_left = False  # for its server
    asked_in_task: frozenset[str] = frozenset()

    def __init__(
        self,
        request: Request,
        method: str,
        shown_name: str,
        arguments: Json,
        find: Callable[[Catalog], Permit | None],
    ) -> None:
        self.request = request
        self.method = method
        self.shown_name = shown_name
        self.arguments = arguments
        self.enforcer = request.session.enforcer
        self.id = self.enforcer.new_id()
        self.params: Json = {}  # what to send; by default the name and arguments
        self._find = find
        self._server, self._name = request.session.server, shown_name

    def start(self) -> bool:
        """Send it now if it is allowed and need wait for nothing. If not, `run` takes it up."""
        if self._locate() or self.catalog.addons or not self.backend.is_fresh:
            return False
        decision = self._decide()
        if isinstance(decision, Refusal) or decision.mode != "allow":
            return False
        self.request.work = self._take_off(decision, None, self.request.finish)
        return True

    async def run(self) -> Result:
        """Raises Refusal or RpcError."""
        decision = await self.judge()
        if decision.mode == "allow":
            return await self.send(decision)
        from pinfold_runtime.gate import consent

        return await consent.obtain(self, decision)

    async def locate(self) -> None:
        """Find the target and its server, checked against the pin. Raises Refusal."""
        checked = None
        while True:
            if refusal := self._locate():
                raise await self._record_refusal(refusal)
            if self.backend is checked or self.backend.is_fresh:
                return
            checked = self.backend
            try:
                await checked.checked()
            except UpstreamError as error:
                raise await self.refuse(unreachable(checked.name, error)) from None

    async def judge(self) -> Decision:
        """Decide under the bundle and quarantines of this moment. A denial raises Refusal."""
        await self.locate()
        if isinstance(decision := self._decide(), Refusal):
            raise await self._record_refusal(decision)
        return decision

    async def send(self, decision: Decision, detail: Json | None = None) -> Result:
        """Record the decision, and only then send what was judged, and nothing else."""
        answer: asyncio.Future[Result] = self.enforcer.loop.create_future()
        self.flight = self._take_off(decision, detail, partial(settle, answer))
        try:
            return await answer
        finally:
            self.flight.cancel()

    async def confirm_unchanged(self) -> None:
        """After a wait, go on only if the policy asks no more of this call than it did."""
        if self.method == "completion/complete":
            await self.locate()
            return
        decision, before = await self.judge(), self.decision
        if decision.mode != "allow" and decision != before:
            raise await self.refuse(
                "The policy changed while the call waited. Try again.", decision.rule
            )

    def continued_by(self, request: Request) -> "Call":
        """A later request about the task that this call started, judged as this call."""
        target = self.permit.target

        def find(catalog: Catalog) -> Permit | None:
            return next((p for p in catalog.tools.values() if p.target == target), None)

        return Call(request, request.method, self.shown_name, self.arguments, find)

    async def record(
        self, mode: str, rule: str = "", reason: str = "", detail: Json | None = None
    ) -> None:
        try:
            await self.enforcer.recorder.record(self._decision_entry(mode, rule, reason, detail))
        except StoreError:
            raise Refusal(UNRECORDED) from None

    async def refuse(self, sentence: str, rule: str = "") -> Refusal:
        """Record a refusal, and return it to be raised."""
        return await self._record_refusal(Refusal(sentence, rule))

    def entry(self, kind: str, decision: str, **fields: object) -> Entry:
        entry = self.request.session.entry(kind, decision)
        entry.call, entry.method = self.id, self.method
        entry.server, entry.name = self._server, self._name
        return replace(entry, **fields) if fields else entry

    def _locate(self) -> Refusal | None:
        session = self.request.session
        try:
            self.catalog = session.tenant.catalog(session.scope)
        except PinfoldError as error:
            return Refusal(f"Nothing is allowed, because {error.message}.")
        permit = self._find(self.catalog)
        if permit is None:
            return explain_denial(NOT_GRANTED, self.shown_name)
        self.permit, self._server, self._name = permit, permit.target.server, permit.target.name
        self.backend = session.tenant.backend(self.catalog, self._server)
        if self.backend.withholds(permit.target):
            what = f'Server "{self._server}"' if self.backend.is_quarantined else self.shown_name
            return Refusal(
                f"{what} is quarantined, so the call was not sent. "
                f"Ask the operator to run: pinfold quarantine show {self._server}"
            )
        if self._name in self.backend.match.absent and permit.target.kind == "tool":
            return explain_denial(NOT_GRANTED, self.shown_name)
        return None

    def _decide(self) -> Decision | Refusal:
        permit, backend, catalog = self.permit, self.backend, self.catalog
        situation = Situation(time.time(), self.enforcer.host_facts)
        decision = catalog.evaluator.decide(
            permit, self.arguments, situation, backend.match.listing
        )
        if decision.mode == "deny":
            return explain_denial(decision, self.shown_name)
        if catalog.scope.dry_run and permit.tool_class != "read":
            return Refusal(f"This is a dry run, and {self.shown_name} does more than read.")
        if backend.is_local and backend.state_guard.is_named_in(self.arguments):
            return Refusal("The arguments name Pinfold's own state, which no call may touch.")
        return decision

    def _take_off(
        self, decision: Decision, detail: Json | None, land: Callable[[Ending], None]
    ) -> Flight:
        self.decision = decision
        self.params = self.params or {"name": self._name, "arguments": self.arguments}
        entry = self._decision_entry(decision.mode, decision.rule, decision.detail, detail)
        return Flight(self, entry, land)

    def _decision_entry(self, mode: str, rule: str, reason: str, detail: Json | None) -> Entry:
        entry = self.entry("decision", mode)
        entry.arguments, entry.detail = self.arguments, detail
        entry.rule, entry.reason = rule or None, reason or None
        return entry

    async def _record_refusal(self, refusal: Refusal) -> Refusal:
        detail = {"cause": refusal.cause} if refusal.cause else None
        await self.record("deny", refusal.rule, refusal.sentence, detail)
        return refusal
