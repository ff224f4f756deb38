"""A permitted call on the wire: its time limit, and the questions that the server asks back."""

import asyncio
import re
from typing import TYPE_CHECKING

from pinfold_runtime.core.values import Json
from pinfold_runtime.gate.backend import Backend
from pinfold_runtime.gate.refusals import Refusal
from pinfold_runtime.gate.request import FEATURE_FOR
from pinfold_runtime.upstream.connection import Connection, offers_roots
from pinfold_runtime.upstream.transport import NeedsSignIn, NotRun, UpstreamError
from pinfold_runtime.wire import protocol
from pinfold_runtime.wire.messages import Result, RpcError, encode, field

if TYPE_CHECKING:
    from pinfold_runtime.gate.call import Call

_MAX_ROUNDS = 32
_TRACE_CONTEXT = {
    "traceparent": re.compile(r"[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}"),
    "tracestate": re.compile(r"[ -~]{1,512}"),
}


class Exchange:
    def __init__(self, call: "Call", backend: Backend, connection: Connection) -> None:
        self.call = call
        self.request = call.request
        self.backend = backend
        self.connection = connection
        self.began = call.enforcer.loop.time()
        self.deadline = self.began + backend.server.timeout
        self._stopped_because = ""
        self._was_answered = False

    async def run(self, params: Json) -> Result:
        self._task = asyncio.current_task()
        running = self.call.enforcer.running
        running[self.call.id] = self
        try:
            if (
                self.backend.server.launch.client_features
                or "tasks" in self.backend.pin.capabilities
            ):
                return await self._converse_with_features(params)
            return await self.converse(self.call.method, params)
        except UpstreamError as error:
            if isinstance(error, NotRun) and not self._was_answered:
                raise
            self.call.is_lost = True
            advice = f" For the user: {error.help}." if isinstance(error, NeedsSignIn) else ""
            raise Refusal(
                f'Server "{self.backend.name}" gave no answer: {error.message}. '
                f"The call may have run, and was not repeated.{advice}"
            ) from None
        except asyncio.CancelledError:
            if not self._stopped_because or not self._task or self._task.uncancel():
                raise
            self.call.is_lost = True
            raise Refusal(f"{self._stopped_because} It may have run in part.") from None
        finally:
            del running[self.call.id]
            if not self.backend.server.launch.is_local:  # a refreshed token must be masked too
                self.call.enforcer.refresh()

    def stop(self, sentence: str) -> None:
        """Cancel the call at the server, and tell the model why."""
        if self._task and not self._stopped_because:
            self._stopped_because = sentence
            self._task.cancel()

    async def converse(self, method: str, params: Json) -> Result:
        """Send the request, and again with the answers each time that a modern server asks."""
        connection, meta = self.connection, self._meta()
        sent, self.call.has_left = params, True
        for _ in range(_MAX_ROUNDS):
            result = await connection.request(method, sent, self, meta)
            self._was_answered = True
            if "resultType" not in result or field(result, "resultType") != "input_required":
                return result
            sent = dict(params)
            if questions := field(result, "inputRequests"):
                sent["inputResponses"] = await self.answers_to(questions)
                await self.call.confirm_unchanged()
            if "requestState" in result:
                sent["requestState"] = result["requestState"]
        raise UpstreamError(f"it still wanted input after {_MAX_ROUNDS} rounds")

    def notified(self, method: str, params: Json) -> None:
        self.request.relay(method, params)

    async def asked(self, method: str, params: Json) -> Json:
        return (await self.answers_to({"input": {"method": method, "params": params}}))["input"]

    async def answers_to(self, questions: object) -> dict[str, Json]:
        answers, for_client = self.screen(questions)
        if for_client:
            answers |= await self.request.ask(for_client)
        for key, question in for_client.items():
            self._note(
                FEATURE_FOR[question["method"]], result=encode(answers[key]), decision="answered"
            )
        return answers

    def screen(self, questions: object) -> tuple[dict[str, Json], dict[str, Json]]:
        """The gate's own answers (roots), and the questions that may go to the client."""
        if not isinstance(questions, dict) or not all(
            isinstance(q, dict) for q in questions.values()
        ):
            raise UpstreamError("its request for input is malformed")
        launch = self.backend.server.launch
        answers, for_client = {}, {}
        for key, question in questions.items():
            method, params = str(question.get("method")), question.get("params")
            if method == "roots/list" and offers_roots(launch):
                answers[key] = self.connection.roots()
                continue
            feature = FEATURE_FOR.get(method)
            if (
                feature is None
                or feature not in launch.client_features
                or not isinstance(params, dict)
            ):
                problem = f"Pinfold: this server's `client_features` lack {feature or method[:50]}."
                raise RpcError(protocol.METHOD_NOT_FOUND, problem)
            # Context from the client's other servers is not this one's to read.
            params = {k: v for k, v in params.items() if k not in ("includeContext", "task")}
            for_client[key] = {"method": method, "params": params}
            self._note(feature, arguments=params, decision="asked")
        return answers, for_client

    async def _converse_with_features(self, params: Json) -> Result:
        from pinfold_runtime.gate.tasks import converse_with_tasks

        if not self.backend.takes_turns:
            return await converse_with_tasks(self, params)
        async with self.backend.one_at_a_time:
            await self.call.confirm_unchanged()
            return await converse_with_tasks(self, params)

    def _note(self, kind: str, decision: str, **fields: object) -> None:
        self.call.enforcer.recorder.note(self.call.entry(kind, decision, **fields))

    def _meta(self) -> Json | None:
        """Built here: the client's own `_meta` was never judged, so it does not leave."""
        request = self.request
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
        if request.session.log_level or request.is_modern or self.connection.is_modern:
            self._ask_for_logs(meta)
        return meta

    def _ask_for_logs(self, meta: Json) -> None:
        request, connection = self.request, self.connection
        if "logging" not in connection.capabilities:
            return
        if connection.is_modern:
            if level := request.log_level or (None if request.is_modern else "info"):
                meta[protocol.META_LOG_LEVEL] = level
        elif request.log_level:
            connection.want_logs(request.log_level)
