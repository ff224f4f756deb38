"""A call that takes more than one answer: the server asks for input, or starts a task."""

from typing import TYPE_CHECKING

from pinfold_runtime.core.values import Json
from pinfold_runtime.gate.request import FEATURE_FOR
from pinfold_runtime.upstream.connection import offers_roots
from pinfold_runtime.upstream.transport import NotRun, UpstreamError
from pinfold_runtime.wire import protocol
from pinfold_runtime.wire.messages import Result, RpcError, encode, field

if TYPE_CHECKING:
    from pinfold_runtime.gate.flight import Flight

_MAX_ROUNDS = 32


def wants_input(result: Result) -> bool:
    return bool(field(result, "resultType") == "input_required")


class Exchange:
    def __init__(self, flight: "Flight") -> None:
        self.call = flight.call
        self.request = flight.call.request
        self.backend = flight.backend
        self.connection = flight.connection
        self._flight = flight
        self._was_answered = False

    async def converse_with_features(self) -> Result:
        from pinfold_runtime.gate.tasks import converse_with_tasks

        if not self.backend.takes_turns:
            return await converse_with_tasks(self, self.call.params)
        async with self.backend.one_at_a_time:
            await self.call.confirm_unchanged()
            return await converse_with_tasks(self, self.call.params)

    async def converse(self, method: str, params: Json, first: Result | None = None) -> Result:
        """Send the request, and again with the answers each time that a modern server asks."""
        result = first or await self._send(method, params)
        self._was_answered = True
        for _ in range(_MAX_ROUNDS):
            if not wants_input(result):
                return result
            retry = dict(params)
            if questions := field(result, "inputRequests"):
                retry["inputResponses"] = await self.answers_to(questions)
                await self.call.confirm_unchanged()
            if "requestState" in result:
                retry["requestState"] = result["requestState"]
            result = await self._send(method, retry)
        raise UpstreamError(f"it still wanted input after {_MAX_ROUNDS} rounds")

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

    async def _send(self, method: str, params: Json) -> Result:
        self.call.has_left = True
        try:
            return await self.connection.request(method, params, self._flight, self._flight.meta())
        except NotRun as error:
            if self._was_answered:  # an earlier part did run, so the call may not start again
                raise UpstreamError(error.message, error.help) from None
            raise

    def _note(self, kind: str, decision: str, **fields: object) -> None:
        self.call.enforcer.recorder.note(self.call.entry(kind, decision, **fields))
