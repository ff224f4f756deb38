"""One client's connection. A front hands it messages, and carries what it sends back."""

import asyncio
from collections.abc import Callable

import msgspec
from msgspec import Raw

from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.values import Json
from pinfold_runtime.gate import methods
from pinfold_runtime.gate.addons import Addon
from pinfold_runtime.gate.catalog import Catalog, Scope
from pinfold_runtime.gate.request import Request, Stream
from pinfold_runtime.gate.tenant import Tenant
from pinfold_runtime.gate.watch import Watch
from pinfold_runtime.host.journal import Entry
from pinfold_runtime.wire import messages, protocol
from pinfold_runtime.wire.messages import Message, RequestId, Result, RpcError

MAX_OPEN_REQUESTS = 10_000


class Session:
    def __init__(self, tenant: Tenant, scope: Scope, send: Callable[[Json], None]) -> None:
        """`send` takes the notifications that belong to no request."""
        self.tenant = tenant
        self.enforcer = tenant.enforcer
        self.scope = scope
        self.server = scope.server.lower()[:200] if scope.server else None
        self.send = send
        self.id = self.enforcer.new_id()
        self.version: str | None = None  # set by a legacy client's handshake
        self.capabilities: Json = {}
        self.origin: Json = {"transport": "stdio"}  # for the journal; another front sets its own
        self.log_level: str | None = None
        self.open: dict[Request, None] = {}  # not by id, as clients that share a session share ids
        self.watch = Watch(self)
        self._questions: dict[RequestId, asyncio.Future[Json]] = {}
        self._is_announced = False
        tenant.sessions.add(self)

    def catalog(self) -> Catalog | None:
        """None when nothing is allowed."""
        try:
            return self.tenant.catalog(self.scope)
        except PinfoldError:
            return None

    def addons(self) -> list[Addon]:
        catalog = self.catalog()
        return catalog.addons if catalog else []

    def start_servers(self) -> None:
        if catalog := self.catalog():
            for server in catalog.servers:
                self.tenant.backend(catalog, server).start()

    def receive(self, message: Message | list[Raw], stream: Stream) -> list[Request]:
        """Handle one message or batch. `stream` always gets a last message: a response, or None."""
        if isinstance(message, list):
            from pinfold_runtime.gate.batch import receive_batch

            return receive_batch(self, message, stream)
        if message.method is not None and message.id is not None:
            try:
                return [self._begin(message.id, message.method, message.params or {}, stream)]
            except RpcError as error:
                stream(messages.response(message.id, error))
                return []
        if message.method == "notifications/cancelled":
            cancelled = (message.params or {}).get("requestId")
            for request in [each for each in self.open if each.id == cancelled]:
                request.cancel()
        elif message.method is None:
            if message.result is None and message.error is None:
                stream(
                    messages.response(message.id, RpcError(protocol.INVALID_REQUEST, "No method"))
                )
                return []
            self._take_answer(message)
        stream(None)
        return []

    async def ask(self, question: Json, stream: Stream) -> Json:
        """Send a request to a legacy client, and wait for its answer."""
        question_id = f"pinfold-{self.enforcer.new_id()}"
        answer: asyncio.Future[Json] = self.enforcer.loop.create_future()
        self._questions[question_id] = answer
        stream(messages.request(question_id, question["method"], question["params"]))
        try:
            return await answer
        except asyncio.CancelledError:
            self.send(messages.notification("notifications/cancelled", {"requestId": question_id}))
            raise
        finally:
            del self._questions[question_id]

    def requests(self) -> list[Request]:
        return list(self.open)

    def close(self) -> None:
        for request in self.requests():
            request.cancel()
        self.watch.unsubscribe(None)
        self.tenant.sessions.discard(self)
        if self._is_announced:
            self._is_announced = False
            self.enforcer.recorder.note(self.entry("connection", decision="closed"))

    def entry(self, kind: str, decision: str) -> Entry:
        active = self.enforcer.active
        return Entry(
            kind=kind,
            connection=self.id,
            caller=self.tenant.name,
            audiences=self.tenant.audiences,
            workflow=self.scope.workflow,
            server=self.server,
            decision=decision,
            bundle=active.digest if active else None,
        )

    def _begin(self, request_id: RequestId, method: str, params: Json, stream: Stream) -> Request:
        self.enforcer.refresh()
        if len(self.open) >= MAX_OPEN_REQUESTS:
            raise RpcError(protocol.INTERNAL_ERROR, f"More than {MAX_OPEN_REQUESTS} open requests.")
        handler = self._handler(method, params)
        if "requestState" in params:
            state = params["requestState"]
            waiting = self.tenant.rounds.get(state) if isinstance(state, str) else None
            if waiting is None or not waiting.is_retried_by(self, method, params):
                raise RpcError(
                    protocol.INVALID_PARAMS, "This requestState is unknown, used or expired."
                )
            waiting.resume(self, request_id, params, stream)
            return waiting
        request = Request(self, request_id, method, params, stream)
        try:
            if handler is not methods.call_tool or not methods.start_tool_call(request):
                request.work = self.enforcer.spawn_request(self._answer(handler, request))
        except Exception as error:
            request.finish(error)
        return request

    def _handler(self, method: str, params: Json) -> methods.Handler:
        meta = params.get("_meta")
        table = methods.LEGACY
        if isinstance(meta, dict) and protocol.META_VERSION in meta:
            table = methods.MODERN
            _check_modern(meta)
            self._announce(protocol.MODERN, meta.get(protocol.META_CLIENT))
        elif method == "initialize":
            asked, declared = params.get("protocolVersion"), params.get("capabilities")
            self.version = (
                asked if asked in protocol.LEGACY_VERSIONS else protocol.LEGACY_VERSIONS[0]
            )
            self.capabilities = declared if isinstance(declared, dict) else {}
            self._announce(self.version, params.get("clientInfo"))
        elif method == "server/discover":
            raise RpcError(protocol.INVALID_PARAMS, f"`_meta` lacks {protocol.META_VERSION}.")
        if (handler := table.get(method)) is None:
            entry = self.entry("decision", "deny")
            entry.method, entry.reason = method[:200], "unknown method"
            self.enforcer.recorder.note(entry)
            raise RpcError(protocol.METHOD_NOT_FOUND, "Method not found")
        return handler

    async def _answer(self, handler: methods.Handler, request: Request) -> None:
        ending: Result | Exception | None = None
        try:
            ending = await handler(request)
        except Exception as error:
            ending = error
        finally:
            request.finish(ending)

    def _take_answer(self, message: Message) -> None:
        answer = self._questions.get(message.id) if message.id is not None else None
        if answer is None or answer.done():
            return
        try:
            if message.error is not None:
                raise RpcError.from_json(message.error)
            answer.set_result(msgspec.json.decode(messages.encode(message.result)))
        except RpcError as error:
            answer.set_exception(error)
        except (ValueError, RecursionError):
            answer.set_exception(
                RpcError(protocol.PARSE_ERROR, "The client's answer is malformed.")
            )

    def _announce(self, version: object, client: object) -> None:
        if not self._is_announced:
            self._is_announced = True
            info = client if isinstance(client, dict) else {}
            named = " ".join(str(info[key])[:100] for key in ("name", "version") if key in info)
            entry = self.entry("connection", "opened")
            entry.detail = {"client": named, "protocol": version, **self.origin}
            self.enforcer.recorder.note(entry)


def _check_modern(meta: Json) -> None:
    if (version := meta[protocol.META_VERSION]) != protocol.MODERN:
        data = {"supported": protocol.VERSIONS, "requested": str(version)[:100]}
        raise RpcError(protocol.UNSUPPORTED_VERSION, "Unsupported protocol version", data)
    if not isinstance(meta.get(protocol.META_CAPABILITIES), dict):
        raise RpcError(protocol.INVALID_PARAMS, f"`_meta` lacks {protocol.META_CAPABILITIES}.")
