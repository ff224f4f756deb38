"""What all callers of one process share: the active bundle, quarantines and the journal."""

import asyncio
import logging
import os
import time
from collections.abc import Callable, Coroutine
from itertools import count
from typing import TYPE_CHECKING, Any, Protocol

from pinfold_runtime.core.decision import Evaluator
from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.gate.recorder import Recorder
from pinfold_runtime.host.activation import Active, active_stamp, expiry_warning, load_active
from pinfold_runtime.host.credentials import Revisions, revisions
from pinfold_runtime.host.database import StoreError
from pinfold_runtime.host.home import Host, host_facts
from pinfold_runtime.host.journal import Journal
from pinfold_runtime.host.masking import Mask
from pinfold_runtime.host.quarantine import Hold, Quarantine, Quarantines
from pinfold_runtime.host.secrets import known_values
from pinfold_runtime.host.volume import LocalVolume
from pinfold_runtime.wire.protocol import MAX_MESSAGE_BYTES
from pinfold_runtime.wire.turns import take_turn

if TYPE_CHECKING:
    from pinfold_runtime.gate.call import Call

log = logging.getLogger("pinfold")

_POLL_SECONDS = 0.2
_POLLS_A_RETRY = 25
_FRESH_SECONDS = 0.002  # less than any command takes to end after its change
_SLOW_SECONDS = 1.0
_FINISHING_SECONDS = 30
_UNSEEN = object()


class Running(Protocol):
    """A call that is with its server."""

    call: "Call"
    began: float

    @property
    def deadline(self) -> float: ...

    def stop(self, sentence: str) -> None: ...


class Enforcer:
    """Make it on the event loop. `networked` callers are bots unless marked interactive."""

    def __init__(
        self, host: Host, networked: bool = False, max_message_bytes: int = MAX_MESSAGE_BYTES
    ) -> None:
        self.host = host
        self.networked = networked
        self.max_message_bytes = max_message_bytes
        self.loop = asyncio.get_running_loop()
        self.host_facts = host_facts()
        self.quarantines = Quarantines(host)
        self.recorder = Recorder(Journal(host))
        self.active: Active | None = None
        self.evaluator: Evaluator | None = None
        self.problem: PinfoldError | None = None  # why nothing is allowed
        self.quarantined: dict[str, Quarantine] = {}
        self.held: dict[str, Hold] = {}
        self.mask = Mask(())
        self.credentials: Revisions = {}
        self.requests: set[asyncio.Task[None]] = set()  # those that are being answered
        self.running: dict[str, Running] = {}  # by call id
        self.finishing: set[asyncio.Task[Any]] = set()  # approved calls whose client has left
        self._oversight: asyncio.Task[None] | None = None
        self.listeners: set[Callable[[], None]] = set()  # told when any of the above has changed
        self._tasks: set[asyncio.Task[Any]] = set()
        self._secrets: dict[str, float] = {}  # and when each was found gone from the store
        self._version = self._stamp = _UNSEEN
        self._next_expiry = float("inf")
        self._is_fresh = False
        self._id_prefix, self._ids = os.urandom(5).hex(), count(1)
        self.refresh()
        self.spawn(self._poll())

    def new_id(self) -> str:
        return f"{self._id_prefix}-{next(self._ids):x}"

    def spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        """Run work in the background. `close` cancels it and waits for its clean-up."""
        task = self.loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def spawn_request(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = self.loop.create_task(work)
        self.requests.add(task)
        task.add_done_callback(self.requests.discard)
        return task

    def in_one_turn(self, receive: Callable[[bytes], None], data: bytes) -> None:
        """Let all the requests in `data` share one look at the host and one transaction."""
        if time.monotonic() > self._looked_at + _FRESH_SECONDS:
            self._look()
        self._is_fresh = True
        try:
            take_turn(receive, data)
        finally:
            self._is_fresh = False

    def refresh(self) -> None:
        """Take up what changed on the host. It is cheap, so it runs before each batch of calls."""
        if not self._is_fresh:
            self._look()

    def _look(self) -> None:
        self._looked_at = time.monotonic()
        try:
            version = self.host.state.version()
            if version == self._version and time.time() < self._next_expiry:
                return
            self._version = version
            self._read_state()
        except PinfoldError as error:  # the store is out of reach: refuse, but keep the servers
            self._version = _UNSEEN
            self._report(error)
        for listener in list(self.listeners):
            listener()

    def read_secrets(self) -> None:
        """A value that was replaced stays masked for the calls that had left by then."""
        stored, now = known_values(self.host), time.monotonic()
        oldest = min((call.began for call in self.running.values()), default=float("inf"))
        earlier = {value: min(gone, now) for value, gone in self._secrets.items()}
        self._secrets = {value: gone for value, gone in earlier.items() if gone >= oldest}
        self._secrets |= dict.fromkeys(stored, float("inf"))
        self.mask = Mask(self._secrets)
        self.recorder.journal.set_known_secrets(self._secrets)

    def has_calls_on(self, connection: object) -> bool:
        return any(
            getattr(call, "connection", None) is connection for call in self.running.values()
        )

    def slow_calls(self) -> list[Running]:
        before = time.monotonic() - _SLOW_SECONDS
        return [call for call in self.running.values() if call.began < before]

    async def close(self) -> None:
        self.listeners.clear()
        for request in self.requests:
            request.cancel()
        if self.requests:
            await asyncio.wait(self.requests)
        if self.finishing:  # their answers are kept for the agent's next try
            await asyncio.wait(self.finishing, timeout=_FINISHING_SECONDS)
        for call in list(self.running.values()):
            call.stop("Pinfold is shutting down.")
        for task in self._tasks | self.requests:
            task.cancel()
        while self._tasks or self.requests:
            await asyncio.wait(self._tasks | self.requests)
        self.recorder.write_notes()
        self.recorder.journal.close()

    def _read_state(self) -> None:
        stamp = active_stamp(self.host)
        has_lapsed = time.time() >= self._next_expiry
        if stamp != self._stamp or has_lapsed or self.problem:
            self._load_bundle(force=has_lapsed)
            self._stamp = stamp
        if self.active:
            self.quarantined = self.quarantines.in_force(self.active.policy)
            self.held = self.quarantines.holds()
        self.read_secrets()
        if (stored := revisions(self.host)) != self.credentials:
            self.credentials = stored  # else each tenant finds the same object, at a glance

    def _load_bundle(self, force: bool) -> None:
        previous = self.active
        try:
            self.active = active = load_active(self.host)
        except StoreError:
            raise
        except PinfoldError as error:
            self.active = self.evaluator = None
            self._next_expiry = float("inf")
            self._report(error)
            return
        if force or not previous or previous.digest != active.digest:
            self.evaluator = Evaluator(active.policy, LocalVolume())
        self.problem = None
        now = time.time()
        if warning := expiry_warning(active.expires, now):
            log.warning("%s", warning)
        deadlines = [active.expires, *(grant.expires for grant in active.policy.grants.values())]
        self._next_expiry = min((d for d in deadlines if d and d > now), default=float("inf"))

    def _report(self, problem: PinfoldError) -> None:
        if not self.problem or self.problem.message != problem.message:
            log.error("nothing is allowed: %s (%s)", problem.message, problem.help)
        self.problem = problem

    async def _poll(self) -> None:
        for turn in count(1):
            await asyncio.sleep(_POLL_SECONDS)
            if self.problem and turn % _POLLS_A_RETRY == 0:  # a wrong clock may have been put right
                self._version = _UNSEEN
            self.refresh()
            now = time.monotonic()
            for call in list(self.running.values()):  # cheaper than a timer for each call
                if now > call.deadline:
                    call.stop("The call passed its server's `timeout`, and was cancelled.")
            if self.slow_calls() and (self._oversight is None or self._oversight.done()):
                from pinfold_runtime.gate.oversight import oversee

                self._oversight = self.spawn(oversee(self))
