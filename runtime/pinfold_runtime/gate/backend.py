"""One server for one caller: started, checked against its pin, and restarted when it dies."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Callable
from functools import cached_property

from pinfold_runtime.core.decision import Target
from pinfold_runtime.core.drift import Drift, Match, match_pin
from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.pin import Pin, Snapshot
from pinfold_runtime.core.policy import Server
from pinfold_runtime.core.values import Json
from pinfold_runtime.gate.enforcer import Enforcer
from pinfold_runtime.gate.state_guard import StateGuard
from pinfold_runtime.gate.subscription import Subscription
from pinfold_runtime.host.database import StoreError
from pinfold_runtime.host.server_status import Reach, note_status
from pinfold_runtime.upstream.connection import Connection
from pinfold_runtime.upstream.handshake import connect, discover
from pinfold_runtime.upstream.listing import START_SECONDS, list_everything
from pinfold_runtime.upstream.transport import Endpoint, NeedsSignIn, UpstreamError
from pinfold_runtime.wire.messages import RpcError

log = logging.getLogger("pinfold")

CALL_WAIT_SECONDS = 30.0

_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 0.1, 30.0
_WORTH_WAITING_SECONDS = 2.0
# Some servers announce a change after every listing. Past this many, wait for a call to check.
_MAX_UNASKED_CHECKS = 3
_PINNED_LISTS = ("notifications/tools/list_changed", "notifications/prompts/list_changed")


class Backend:
    def __init__(
        self,
        enforcer: Enforcer,
        endpoint: Endpoint,
        server: Server,
        pin: Pin,
        on_change: Callable[[], None],
        on_notification: Callable[[str, str, Json], None],
    ) -> None:
        self.enforcer = enforcer
        self.endpoint = endpoint
        self.name = endpoint.name
        self.server = server
        self.pin = pin
        self.is_local = server.launch.is_local
        self.has_features = bool(server.launch.client_features) or "tasks" in pin.capabilities
        self.match = Match(pin.listing, Drift(), frozenset())
        self.connection: Connection | None = None
        self.subscription = Subscription(enforcer)
        self.one_at_a_time = asyncio.Lock()
        self.open_calls = 0
        self.last_used = time.monotonic()
        self._on_change = on_change
        self._on_notification = on_notification
        self._supervisor: asyncio.Task[None] | None = None
        self._wake = asyncio.Event()
        self._progress = asyncio.Event()
        self._checks_begun = self._last_passed_check = self._unasked_checks = 0
        self._fresh_until = self._retry_at = 0.0
        self._failure: PinfoldError | None = None
        self._drift: Drift | None = None  # all that has drifted, here or elsewhere on the host
        self._is_stored = False
        self._is_retired = self._wants_check = self._is_announced = False
        self.sync()

    @cached_property
    def state_guard(self) -> StateGuard:
        return StateGuard(self.enforcer.host, self.server.launch)

    @property
    def is_quarantined(self) -> bool:
        drifted = self._drift is not None
        return self.name in self.enforcer.held or (drifted and self.server.drift.on_drift != "tool")

    @property
    def is_fresh(self) -> bool:
        """Whether a call may leave now, without a new look at the live tools."""
        self._unasked_checks = 0
        self.last_used = now = time.monotonic()
        return now < self._fresh_until and not (
            self.connection is None or self.connection.ended.done()
        )

    @property
    def is_started(self) -> bool:
        return self._supervisor is not None

    @property
    def takes_turns(self) -> bool:
        """Whether its questions for the client could not be told apart between two calls."""
        launch = self.server.launch
        has_one_stream = launch.is_local or launch.transport == "sse"
        asks = not {"elicitation", "sampling"}.isdisjoint(launch.client_features)
        return asks and has_one_stream and not (self.connection and self.connection.is_modern)

    def withholds(self, target: Target) -> bool:
        if self._drift is None:
            return self.name in self.enforcer.held
        return self.is_quarantined or self._drift.covers(target.kind, target.name)

    def start(self) -> None:
        if self._supervisor is None and not self._is_retired:
            self._supervisor = self.enforcer.spawn(self._supervise())

    def retire(self) -> None:
        """Stop the server once its open calls have ended."""
        self._is_retired = True
        self._wake.set()
        self._tell_waiters()

    def sync(self) -> None:
        """Take up a quarantine, hold or release from elsewhere on the host."""
        quarantine = self.enforcer.quarantined.get(self.name)
        if quarantine:
            self._drift = quarantine.drift | (self._drift or Drift())
        elif self._is_stored:  # released
            self._drift, self._fresh_until, self._wants_check = None, 0.0, True
        self._is_stored = quarantine is not None
        self._wake.set()

    async def checked(self, patience: float = CALL_WAIT_SECONDS) -> None:
        """Wait until the live tools have been compared with the pin. Raises UpstreamError."""
        try:
            async with asyncio.timeout(patience):
                await self._next_check()
                if self._is_announced:  # it changed again while we looked
                    await self._next_check()
        except TimeoutError:
            raise UpstreamError(f"it was not ready within {patience:g} s") from None

    async def _next_check(self) -> None:
        # A check that is under way will do, unless every call must have one of its own.
        is_under_way = self._checks_begun > self._last_passed_check
        will_do = is_under_way and self.server.recheck > 0 and not self._is_announced
        needed = self._checks_begun + (not will_do)
        self._wants_check |= not will_do
        self.start()
        self._wake.set()
        known_failure = self._failure
        while self._last_passed_check < needed and not (self.is_quarantined or self._is_retired):
            is_far_off = self._retry_at - time.monotonic() > _WORTH_WAITING_SECONDS
            if self._failure and (is_far_off or self._failure is not known_failure):
                kind = NeedsSignIn if isinstance(self._failure, NeedsSignIn) else UpstreamError
                raise kind(self._failure.message, self._failure.help)
            await self._progress.wait()

    async def _supervise(self) -> None:
        delay = _FIRST_RETRY_SECONDS
        try:
            while not self._is_retired:
                if self.is_quarantined:
                    self._tell_waiters()
                    await self._nap()
                    continue
                began = time.monotonic()
                try:
                    await self._run_once()
                except Exception as fault:
                    error = fault if isinstance(fault, PinfoldError) else UpstreamError(repr(fault))
                    if time.monotonic() - began > _LAST_RETRY_SECONDS:
                        delay = _FIRST_RETRY_SECONDS
                    self._retry_at = time.monotonic() + delay
                    self._report_failure(error)
                    await asyncio.sleep(delay)
                    delay = min(delay * 2, _LAST_RETRY_SECONDS)
        finally:
            self.retire()

    async def _run_once(self) -> None:
        self._fresh_until = 0.0
        async with _patiently():
            connection = await connect(self.endpoint, self.pin.protocol)
        try:
            self.enforcer.read_secrets()
            connection.on_notification = self._notified
            connection.ended.add_done_callback(lambda _: self._wake.set())
            async with _patiently():
                await self.subscription.attach(connection, self._announced)
                await self._check(connection, is_first=True)
            await self._serve(connection)
        finally:
            self.connection = None
            self.subscription.detach()
            self._tell_waiters()
            is_in_use = self.enforcer.has_calls_on(connection)
            closing = self.enforcer.spawn(self._close_when_idle(connection))
            if not is_in_use:  # a successor may need its port or its lock
                await asyncio.shield(closing)

    async def _close_when_idle(self, connection: Connection) -> None:
        try:
            while self.enforcer.has_calls_on(connection) and not connection.ended.done():
                await asyncio.sleep(0.05)
        finally:
            await connection.close()

    async def _serve(self, connection: Connection) -> None:
        while not (self._is_retired or self.is_quarantined):
            if connection.ended.done():
                raise _Crashed(connection.ended.result().message, connection.ended.result().help)
            if self._wants_check:
                # A server that does one thing at a time lists only after its open calls.
                async with _patiently(is_busy=lambda: self.open_calls > 0):
                    await self._check(connection, is_first=False)
            else:
                await self._nap()

    async def _check(self, connection: Connection, is_first: bool) -> None:
        self._wants_check = self._is_announced = False
        self._checks_begun += 1
        began = time.monotonic()
        if connection.is_modern and not is_first:
            await discover(connection)
        live = await list_everything(connection)
        before, self.match = (
            self.match,
            match_pin(self.pin, live.listing, self.server.drift, time.time()),
        )
        if self.match.drift:
            self._quarantine(live)
        connection.tools = self.match.listing.tools
        self.connection, self._failure = connection, None
        self._last_passed_check = self._checks_begun
        self._fresh_until = 0.0 if self._is_announced else began + self.server.recheck
        if is_first:
            self._note("connected")
        self._tell_waiters()
        if self.match != before:
            self._on_change()

    def _quarantine(self, live: Snapshot) -> None:
        self._drift = self.match.drift | (self._drift or Drift())
        try:
            if self.enforcer.quarantines.impose(self.name, self.server, self.match.drift, live):
                log.error(
                    "%s is quarantined (%s). Run: pinfold quarantine show %s",
                    *(self.name, self.match.drift.summary(), self.name),
                )
            self.enforcer.refresh()
        except StoreError as error:  # it still holds in this process
            log.error("%s is quarantined, but that was not stored: %s", self.name, error.message)

    def _notified(self, method: str, params: Json) -> None:
        if method in _PINNED_LISTS:
            self._announced()
        else:
            self._on_notification(self.name, method, params)

    def _announced(self) -> None:
        self._is_announced, self._fresh_until = True, 0.0
        if not self._wants_check and self._unasked_checks < _MAX_UNASKED_CHECKS:
            self._unasked_checks += 1
            self._wants_check = True
            self._wake.set()

    def _report_failure(self, error: PinfoldError) -> None:
        if not self._failure or self._failure.message != error.message:
            log.error("%s: %s%s", self.name, error.message, error.help and f" ({error.help})")
        # After a crash the next start will probably work, so calls wait for it.
        if not isinstance(error, _Crashed):
            self._failure = error
        self._note(
            "needs sign-in" if isinstance(error, NeedsSignIn) else "unreachable", error.message
        )
        self._tell_waiters()

    def _note(self, reach: Reach, detail: str = "") -> None:
        with contextlib.suppress(StoreError):
            note_status(self.enforcer.host, self.name, reach, self.enforcer.mask.text(detail))

    async def _nap(self) -> None:
        self._wake.clear()
        await self._wake.wait()

    def _tell_waiters(self) -> None:
        self._progress.set()
        self._progress.clear()


class _Crashed(UpstreamError):
    """The server was working, and then went away."""


@contextlib.asynccontextmanager
async def _patiently(is_busy: Callable[[], bool] = lambda: False) -> AsyncIterator[None]:
    """The time counts only from when the server was last seen to be busy."""

    async def extend(timeout: asyncio.Timeout) -> None:
        while not timeout.expired():
            if is_busy():
                timeout.reschedule(asyncio.get_running_loop().time() + START_SECONDS)
            await asyncio.sleep(START_SECONDS / 10)

    try:
        async with asyncio.timeout(START_SECONDS) as timeout:
            extending = asyncio.create_task(extend(timeout))
            try:
                yield
            finally:
                extending.cancel()
    except TimeoutError:
        raise UpstreamError(f"the server did not answer within {START_SECONDS:g} s") from None
    except RpcError as error:
        raise UpstreamError(f"the server answered with error {error.code}") from None
