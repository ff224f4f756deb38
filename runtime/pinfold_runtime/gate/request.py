"""One request from a client, from its arrival to its answer."""

import asyncio
import logging
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol

from msgspec import Raw

from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.values import Json, encode_sorted
from pinfold_runtime.gate.compatibility import for_client
from pinfold_runtime.gate.refusals import Refusal
from pinfold_runtime.wire import messages, protocol
from pinfold_runtime.wire.messages import RequestId, Result, RpcError, encode

if TYPE_CHECKING:
    from pinfold_runtime.gate.call import Call
    from pinfold_runtime.gate.session import Session

# Takes the messages that belong to one request. The last is its response, or None if it gets none.
Stream = Callable[[Json | None], None]

log = logging.getLogger("pinfold")

ROUND_SECONDS = 900.0

_MAX_ROUNDS_WAITING = 256
FEATURE_FOR = {"elicitation/create": "elicitation", "sampling/createMessage": "sampling"}
_LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")
_NOT_PART_OF_THE_CALL = ("_meta", "inputResponses", "requestState")


class Cancellable(Protocol):
    def cancel(self) -> object: ...


class Request:
    work: Cancellable | None = None  # what is answering it
    call: "Call | None" = None  # once one has left for a server
    is_held = False  # waiting for a person: it ends at once if the client leaves
    sent: bytes | None = None  # the encoded result, once the client has been given it
    on_end: Callable[[Result | RpcError | None], None] | None = None
    _progress_base = _progress = 0.0
    _asking: asyncio.Lock | None = None
    _retried: asyncio.Future[Any] | None = None

    def __init__(
        self, session: "Session", request_id: RequestId, method: str, params: Json, stream: Stream
    ) -> None:
        self.method = method
        self.params = params
        self._bind(session, request_id, params, stream)

    def _bind(
        self, session: "Session", request_id: RequestId, params: Json, stream: Stream
    ) -> None:
        meta = params.get("_meta")
        self.session = session
        self.id = request_id
        self.stream: Stream | None = stream  # None once answered, and between two rounds
        self.meta: Json = meta if isinstance(meta, dict) else {}
        self.is_modern = protocol.META_VERSION in self.meta
        session.open[self] = None

    @property
    def version(self) -> str:
        return (
            protocol.MODERN
            if self.is_modern
            else self.session.version or protocol.LEGACY_VERSIONS[0]
        )

    @property
    def capabilities(self) -> Json:
        declared = self.meta.get(protocol.META_CAPABILITIES) if self.is_modern else None
        return declared if isinstance(declared, dict) else self.session.capabilities

    @property
    def log_level(self) -> str | None:
        level = self.meta.get(protocol.META_LOG_LEVEL) if self.is_modern else self.session.log_level
        return level if level in _LEVELS else None

    def text(self, key: str) -> str:
        if not isinstance(value := self.params.get(key), str):
            raise RpcError(protocol.INVALID_PARAMS, f"`{key}` must be text.")
        return value

    def mapping(self, key: str) -> Json:
        if not isinstance(value := self.params.get(key), dict | None):
            raise RpcError(protocol.INVALID_PARAMS, f"`{key}` must be an object.")
        return value or {}

    def cancel(self) -> None:
        """The client no longer wants an answer."""
        self._release(None)
        if self.work:
            self.work.cancel()

    def finish(self, ending: Result | BaseException | None) -> None:
        answer = self._explain(ending) if isinstance(ending, BaseException) else ending
        if answer is None or self.stream is None:
            self._release(None)
        else:
            try:
                self._release(self._response(answer))
            except (ValueError, RecursionError):  # it cannot be parsed, so it cannot be masked
                answer = RpcError(protocol.INTERNAL_ERROR, "The server's answer is malformed.")
                self._release(self._response(answer))
        if self._retried:  # it ended between two rounds, so no retry can take it up
            self._retried.cancel()
        on_end, self.on_end, self.work, self.call = self.on_end, None, None, None
        if on_end:
            on_end(answer)

    def notify(self, method: str, params: Json) -> None:
        if self.stream:
            self.stream(self._masked(messages.notification(method, params)))

    def tell_waiting(self, message: str) -> None:
        """A progress notice of the gate's own. The server's later ones are counted on from it."""
        self._progress_base = self._progress = self._progress + 1
        if (token := self.meta.get("progressToken")) is not None:
            params = {"progressToken": token, "progress": self._progress, "message": message}
            self.notify("notifications/progress", params)

    def relay(self, method: str, params: Json) -> None:
        """Pass on the server's progress or log message, if the client asked for such."""
        if method == "notifications/message":
            wanted = self.log_level or (None if self.is_modern else "debug")
            if is_as_severe(params.get("level"), wanted):
                self.notify(method, params)
        elif (token := self.meta.get("progressToken")) is not None:
            counts = {
                key: params[key] + self._progress_base if self._progress_base else params[key]
                for key in ("progress", "total")
                if isinstance(params.get(key), (int, float))
            }
            self.notify(method, {**params, **counts, "progressToken": token})

    def can_be_asked(self, method: str) -> bool:
        return FEATURE_FOR.get(method) in self.capabilities

    async def ask(self, questions: dict[str, Json]) -> dict[str, Json]:
        """Put `{key: {method, params}}` to this request's client. Raises RpcError."""
        methods = [question["method"] for question in questions.values()]
        lacking: Json = {FEATURE_FOR[m]: {} for m in methods if not self.can_be_asked(m)}
        if lacking:
            problem = f"The client does not support {' or '.join(lacking)}."
            raise RpcError(protocol.MISSING_CAPABILITY, problem, {"requiredCapabilities": lacking})
        self._asking = self._asking or asyncio.Lock()
        async with self._asking:
            if self.stream is None:
                raise RpcError(protocol.INTERNAL_ERROR, "The client has gone.")
            if self.is_modern:
                return await self._ask_in_a_round(self._masked(questions))
            return {
                key: await self.session.ask(self._masked(question), self.stream)
                for key, question in questions.items()
            }

    def resume(
        self, session: "Session", request_id: RequestId, params: Json, stream: Stream
    ) -> None:
        """Go on under the id and stream of the client's retry."""
        self._bind(session, request_id, params, stream)
        assert self._retried
        self._retried.set_result(params.get("inputResponses"))

    def is_retried_by(self, session: "Session", method: str, params: Json) -> bool:
        calls = [
            {key: value for key, value in sent.items() if key not in _NOT_PART_OF_THE_CALL}
            for sent in (self.params, params)
        ]
        is_same = method == self.method and encode_sorted(calls[0]) == encode_sorted(calls[1])
        is_waiting = self._retried is not None and not self._retried.done()
        return is_same and is_waiting and session.scope == self.session.scope

    async def _ask_in_a_round(self, questions: dict[str, Json]) -> dict[str, Json]:
        """Answer `input_required` and wait here. The state is a random name, good for one retry."""
        rounds = self.session.tenant.rounds
        answers: dict[str, Json] = {}
        while missing := {key: value for key, value in questions.items() if key not in answers}:
            if len(rounds) >= _MAX_ROUNDS_WAITING:
                rounds.pop(next(iter(rounds))).cancel()
            state = os.urandom(16).hex()
            self._retried = self.session.enforcer.loop.create_future()
            rounds[state] = self
            result = {
                "resultType": "input_required",
                "inputRequests": missing,
                "requestState": state,
            }
            self._release(messages.response(self.id, result))
            try:
                given = await asyncio.wait_for(self._retried, ROUND_SECONDS)
            except TimeoutError:
                raise RpcError(protocol.INTERNAL_ERROR, "The client did not answer.") from None
            finally:
                rounds.pop(state, None)
            if isinstance(given, dict):
                answers |= {key: given[key] for key in missing if isinstance(given.get(key), dict)}
        return answers

    def _explain(self, error: BaseException) -> Result | RpcError:
        if isinstance(error, PinfoldError):
            error = Refusal(f"{error.message}.")
        if isinstance(error, Refusal):
            return error.answer(self.method, self.is_modern)
        if isinstance(error, RpcError):
            return error
        log.error("%s failed", self.method, exc_info=error)
        return RpcError(protocol.INTERNAL_ERROR, "Internal error in Pinfold")

    def _response(self, answer: Result | RpcError) -> Json:
        if isinstance(answer, RpcError):
            return self._masked(messages.response(self.id, answer))
        shaped = for_client(answer, self.method, self.version)
        self.sent = self.session.enforcer.mask.json(encode(shaped))
        return {"jsonrpc": "2.0", "id": self.id, "result": Raw(self.sent)}

    def _masked(self, message: Json) -> Json:
        return self.session.enforcer.mask.value(message)

    def _release(self, last: Json | None) -> None:
        if stream := self.stream:
            self.stream = None
            del self.session.open[self]
            stream(last)


def is_as_severe(level: object, wanted: str | None) -> bool:
    return wanted in _LEVELS and level in _LEVELS[_LEVELS.index(wanted) :]
