"""A permitted call, from its record to its answer.

It runs on callbacks, since a task would cost the usual call more than all its checks.
"""

import asyncio
import re
from collections.abc import Callable, Coroutine
from time import monotonic
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from pinfold_runtime.core.values import Json
from pinfold_runtime.gate.exchange import Exchange, wants_input
from pinfold_runtime.gate.refusals import UNRECORDED, Refusal, unanswered, unreachable
from pinfold_runtime.host.database import StoreError
from pinfold_runtime.host.journal import Entry
from pinfold_runtime.upstream.connection import Connection
from pinfold_runtime.upstream.transport import NotRun, UpstreamError
from pinfold_runtime.wire import protocol
from pinfold_runtime.wire.messages import Result, RpcError, encode, field

if TYPE_CHECKING:
    from pinfold_runtime.gate.call import Call

# The server's result, why there is none, or None for a call that was cancelled.
Ending = Result | BaseException | None

_TRACE_CONTEXT = {
    "traceparent": re.compile(r"[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}"),
    "tracestate": re.compile(r"[ -~]{1,512}"),
}


class Flight:
    connection: Connection
    began: float
    _sent_as: int | None = None  # its id at the server, while a plain answer is awaited
    _task: asyncio.Task[Result] | None = None  # once it needs more than that
    _is_lost = _was_resent = False

    def __init__(self, call: "Call", record: Entry, land: Callable[[Ending], None]) -> None:
        self.call = call
        self.backend = call.backend
        self._record = record
        self._land: Callable[[Ending], None] | None = land
        self.backend.open_calls += 1
        call.enforcer.recorder.record_then(record, self._leave)

    @property
    def deadline(self) -> float:
        return self.began + self.backend.server.timeout

    def cancel(self) -> None:
        self._end(None)

    def stop(self, sentence: str) -> None:
        """Cancel the call at the server, and tell the model why."""
        self._is_lost = True
        self._end(Refusal(f"{sentence} It may have run in part."))

    def notified(self, method: str, params: Json) -> None:
        self.call.request.relay(method, params)

    async def asked(self, method: str, params: Json) -> Json:
        question = {"input": {"method": method, "params": params}}
        return (await Exchange(self).answers_to(question))["input"]

    def meta(self) -> Json:
        """Built here: the client's own `_meta` was never judged, so it does not leave."""
        request, connection = self.call.request, self.connection
        meta: Json = {}
        if self.backend.server.launch.builtin:
            passed = [name for name, _ in self.call.decision.matched]
            meta[protocol.META_JUDGED] = {"call": self.call.id, "rules": passed}
        if request.meta:
            for key, pattern in _TRACE_CONTEXT.items():
                if isinstance(value := request.meta.get(key), str) and pattern.fullmatch(value):
                    meta[key] = value
            if "progressToken" in request.meta:
                meta["progressToken"] = ""
        if "logging" in connection.capabilities:
            level = request.log_level
            if connection.is_modern and (level or not request.is_modern):
                meta[protocol.META_LOG_LEVEL] = level or "info"
            elif level:
                connection.want_logs(level)
        return meta

    def _leave(self, failure: StoreError | None) -> None:
        call = self.call
        self.began = monotonic()
        if failure:
            self._end(Refusal(UNRECORDED))
        elif self._land is None:
            self._note_outcome(None)
        else:
            call.request.call, call.request.on_end = call, self._note_outcome
            call.enforcer.running[call.id] = self
            self._send()

    def _send(self) -> None:
        call, connection = self.call, self.backend.connection
        if connection is None or connection.ended.done():
            self._answered(NotRun("it has just stopped"))
            return
        self.connection = connection
        if self.backend.has_features:
            self._go_on(Exchange(self).converse_with_features())
        else:
            call.has_left = True
            self._sent_as = connection.send(
                call.method, call.params, self._answered, self, self.meta()
            )

    def _answered(self, answer: Result | Exception) -> None:
        self._sent_as = None
        if isinstance(answer, dict) and "resultType" in answer and wants_input(answer):
            self._go_on(Exchange(self).converse(self.call.method, self.call.params, answer))
        else:
            self._conclude(answer)

    def _go_on(
        self, work: Coroutine[Any, Any, Any], then: Callable[[], None] | None = None
    ) -> None:
        def done(task: asyncio.Task[Result]) -> None:
            self._task = None
            ending = None if task.cancelled() else task.exception() or task.result()
            if self._land and then and not (task.cancelled() or ending):
                then()
            elif self._land:
                self._conclude(ending)

        self._task = self.call.enforcer.spawn(work)
        self._task.add_done_callback(done)

    def _conclude(self, ending: Ending) -> None:
        if not self.backend.is_local:  # a token that was just refreshed must be masked too
            self.call.enforcer.refresh()
        if isinstance(ending, NotRun):
            self.call.has_left = False
            if not self._was_resent:  # as when the server has forgotten our session
                self._was_resent = True
                self._go_on(self.call.confirm_unchanged(), then=self._resend)
                return
            ending = Refusal(unreachable(self.backend.name, ending))
        elif isinstance(ending, UpstreamError):
            self._is_lost = True
            ending = Refusal(unanswered(self.backend.name, ending))
        self._end(ending)

    def _resend(self) -> None:
        self.backend.open_calls -= 1
        self.backend = self.call.backend
        self.backend.open_calls += 1
        self._send()

    def _end(self, ending: Ending) -> None:
        land, self._land = self._land, None
        if land is None:
            return
        if self._sent_as is not None:
            self.connection.abandon(self._sent_as)
        elif self._task:
            self._task.cancel()
        self.backend.open_calls -= 1
        self.call.enforcer.running.pop(self.call.id, None)
        land(ending)

    def _note_outcome(self, answer: Result | RpcError | None) -> None:
        """Called once the client has its answer, so that the journal does not delay it."""
        if answer is None:
            outcome, result = "cancelled", None
        elif isinstance(answer, RpcError):
            outcome, result = "error", encode(answer.to_json())
        else:
            outcome = "error" if field(answer, "isError") is True else "ok"
            result = self.call.request.sent or encode(answer)
        entry = replace(
            self._record,
            kind="outcome",
            decision="lost" if self._is_lost else outcome,
            duration_ms=round((monotonic() - self.began) * 1e6) / 1e3,
            result=result,
            arguments=None,
            audiences=(),
            bundle=None,
            rule=None,
            reason=None,
            detail=None,
        )
        self.call.enforcer.recorder.note(entry)
