"""One call's way through the gate: find, wait for the check, decide, record, send."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from pinfold_runtime.core.decision import NOT_GRANTED, Decision, Permit, Situation
from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.values import Json
from pinfold_runtime.gate.backend import Backend
from pinfold_runtime.gate.catalog import Catalog
from pinfold_runtime.gate.exchange import Exchange
from pinfold_runtime.gate.refusals import Refusal, explain_denial, unreachable
from pinfold_runtime.gate.request import Request
from pinfold_runtime.host.database import StoreError
from pinfold_runtime.host.journal import Entry
from pinfold_runtime.upstream.transport import NotRun, UpstreamError
from pinfold_runtime.wire.messages import Result, RpcError, encode, field


class Call:
    """A tool call, a prompt or a resource read. `find` looks it up in the bundle of the moment."""

    permit: Permit
    backend: Backend
    catalog: Catalog
    params: Json | None = None  # what to send, where that is not a name and arguments
    has_left = False  # for its server
    is_lost = False  # it left, and no answer came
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
        self._find = find
        self._server, self._name = request.session.server, shown_name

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
        permit, backend = self.permit, self.backend
        situation = Situation(time.time(), self.enforcer.host_facts)
        decision = self.catalog.evaluator.decide(
            permit, self.arguments, situation, backend.match.listing
        )
        if decision.mode == "deny":
            raise await self._record_refusal(explain_denial(decision, self.shown_name))
        if self.catalog.is_held_back(permit):
            raise await self.refuse(
                f"This is a dry run, and {self.shown_name} does more than read."
            )
        if backend.server.launch.is_local and self._names_host_state():
            raise await self.refuse(
                "The arguments name Pinfold's own state, which no call may touch."
            )
        return decision

    async def send(self, decision: Decision, detail: Json | None = None) -> Result:
        """Record the decision, and only then send what was judged, and nothing else."""
        backend, self.decision = self.backend, decision
        backend.open_calls += 1  # so that it is not stopped while the journal is written
        try:
            await self.record(decision.mode, decision.rule, decision.detail, detail)
            self._began = time.perf_counter()
            self.request.call, self.request.on_end = self, self._note_outcome
            return await self._exchange()
        except NotRun:
            self.has_left = False
        finally:
            backend.open_calls -= 1
        return await self._send_on_a_new_connection()

    def _exchange(self) -> Awaitable[Result]:
        connection = self.backend.connection
        if connection is None or connection.ended.done():
            raise NotRun("it has just stopped")
        self.exchange = Exchange(self, self.backend, connection)
        return self.exchange.run(self.params or {"name": self._name, "arguments": self.arguments})

    async def _send_on_a_new_connection(self) -> Result:
        """For a call that the server is known never to have run, as when it forgot our session."""
        await asyncio.sleep(0)  # the old connection's end is reported just after the call's
        await self.confirm_unchanged()
        backend = self.backend
        backend.open_calls += 1
        try:
            return await self._exchange()
        except NotRun as error:
            self.has_left = False
            raise Refusal(unreachable(backend.name, error)) from None
        finally:
            backend.open_calls -= 1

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
        entry = self.entry("decision", mode)
        entry.arguments, entry.detail = self.arguments, detail
        entry.rule, entry.reason = rule or None, reason or None
        try:
            if len(self.enforcer.requests) > 1:
                await self.enforcer.recorder.record(entry)
            else:
                self.enforcer.recorder.record_now(entry)
        except StoreError:
            raise Refusal(
                "The call was not sent, as the host's journal cannot be written."
            ) from None
        except asyncio.CancelledError:
            self.enforcer.recorder.note(self.entry("outcome", "cancelled"))
            raise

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
        if permit.target.kind == "tool" and self._name in self.backend.match.absent:
            return explain_denial(NOT_GRANTED, self.shown_name)
        return None

    def _names_host_state(self) -> bool:
        return self.request.session.tenant.state_guard(self.backend).is_named_in(self.arguments)

    async def _record_refusal(self, refusal: Refusal) -> Refusal:
        detail = {"cause": refusal.cause} if refusal.cause else None
        await self.record("deny", refusal.rule, refusal.sentence, detail)
        return refusal

    def _note_outcome(self, answer: Result | RpcError | None) -> None:
        if answer is None:
            outcome, result = "cancelled", None
        elif isinstance(answer, RpcError):
            outcome, result = "error", encode(answer.to_json())
        else:
            outcome = "error" if field(answer, "isError") is True else "ok"
            result = self.request.sent or encode(answer)
        entry = self.entry("outcome", "lost" if self.is_lost else outcome)
        entry.duration_ms, entry.result = (time.perf_counter() - self._began) * 1000, result
        self.enforcer.recorder.note(entry)
