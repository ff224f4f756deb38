"""`sync --report`: telling a central console of this host, and bringing back its approvals."""

import os
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import msgspec

from pinfold_runtime.console.client import ConsoleClient
from pinfold_runtime.console.desk import Desk
from pinfold_runtime.console.fleet.messages import (
    MAX_REPORT_BYTES,
    MAX_WAITING,
    QUIET_SECONDS,
    Reply,
    Report,
    Standing,
)
from pinfold_runtime.console.fleet.standing import standings
from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.host.approvals.actors import host_account
from pinfold_runtime.host.approvals.model import Approval
from pinfold_runtime.host.approvals.voting import (
    central_console,
    count_votes,
    set_central_console,
    vote,
)
from pinfold_runtime.host.deployment import Deployment
from pinfold_runtime.host.home import Host
from pinfold_runtime.host.identity import host_id
from pinfold_runtime.host.placeholders import fill_text
from pinfold_runtime.report.quarantine import EXPORT_VERSION, Export

KEY_SECRET = "pinfold-report"
KEY_VARIABLE = "PINFOLD_REPORT_KEY"

_TURN_SECONDS = 0.5
_LONGEST_BACK_OFF = 10
_TOO_LARGE = "its arguments are too large to send to the console"
_TOKEN = "report token"


class Reporter:
    def __init__(self, host: Host, url: str) -> None:
        self._desk = Desk(host)
        self._url = url
        self._reply = Reply({}, [], [])
        self._told: object = None
        self._due = 0.0

    def report(self) -> None:
        desk, self._due = self._desk, 0.0
        state, waiting = desk.host.state.version(), desk.queue.waiting()[:MAX_WAITING]
        standing = standings(desk)[host_id(desk.host)]
        report = Report(
            version=1,
            token=self._token(),
            standing=standing,
            waiting=[call.id for call in waiting],
            new_calls=self._new_calls(waiting),
            earlier_runs={call.id: call.already_ran for call in waiting if call.already_ran},
            new_listings=self._wanted_listing(standing),
        )
        self._reply = self.client().ask(Reply, "report", report, seconds=60)
        self._take_verdicts(self._reply)
        is_busy = waiting or self._reply.wanted_listings
        self._told, self._due = state, time.monotonic() + (0 if is_busy else QUIET_SECONDS)

    def try_to_report(self) -> str | None:
        """Returns what went wrong. A listing that the console asks for follows at once."""
        try:
            if self._has_news():
                self.report()
                if self._reply.wanted_listings:
                    self.report()
        except PinfoldError as error:
            return f"cannot report to {self._url}: {error.message} ({error.help})"
        return None

    def keep_reporting(self, stop: threading.Event, tell: Callable[[str], None]) -> None:
        trouble, pause = None, 0.0
        while not stop.wait(pause):
            before, trouble = trouble, self.try_to_report()
            if trouble != before:
                tell(trouble or f"reports reach {self._url} again")
            pause = min(2 * pause + _TURN_SECONDS, _LONGEST_BACK_OFF) if trouble else _TURN_SECONDS

    def _has_news(self) -> bool:
        desk = self._desk
        has_changed = desk.host.state.version() != self._told or desk.queue.count() > 0
        return has_changed or time.monotonic() >= self._due

    def client(self) -> ConsoleClient:
        """The key is read each time, so that a new one needs no restart."""
        key = os.environ.get(KEY_VARIABLE) or fill_text(
            f"${{secret:{KEY_SECRET}}}", self._desk.host, sent_to=self._url
        )
        return ConsoleClient(self._url, key)

    def _token(self) -> str:
        """Hosts that share a key are told apart by this, and cannot speak for one another."""
        host = self._desk.host
        name, deployment = f"{_TOKEN} {host_id(host)}", Deployment(host)
        if (token := deployment.get(name, str)) is None:
            deployment.put(name, token := secrets.token_hex(16))
        return token

    def _new_calls(self, waiting: list[Approval]) -> list[Approval]:
        """As many as fit in one report. The rest follow in the next."""
        chosen: list[Approval] = []
        room = MAX_REPORT_BYTES // 2
        for call in waiting:
            if call.id not in self._reply.votes:
                whole = self._desk.queue.with_arguments([call])
                size = len(msgspec.json.encode(whole))
                if size > MAX_REPORT_BYTES // 2:
                    vote(self._desk.queue, call.id, host_account(), False, _TOO_LARGE)
                elif size <= room:
                    chosen, room = chosen + whole, room - size
        return chosen

    def _wanted_listing(self, standing: Standing) -> dict[str, Export]:
        for drift in standing.drifts:
            if drift.key in self._reply.wanted_listings:
                server = self._desk.policy.servers[drift.server]
                if live := self._desk.quarantines.snapshot(drift.server, server):
                    launch = server.launch.digest()
                    return {drift.key: Export(EXPORT_VERSION, drift.server, launch, live)}
        return {}

    def _take_verdicts(self, reply: Reply) -> None:
        queue = self._desk.queue
        with queue.store.transaction():
            for call in queue.waiting():
                if call.id in reply.lapsed:
                    queue.close(call.id)
                elif new := [v for v in reply.votes.get(call.id, ()) if v not in call.votes]:
                    count_votes(queue, call, (*call.votes, *new))


@contextmanager
def reporting(
    host: Host, option: str | None, tell: Callable[[str], None], once: bool = False
) -> Iterator[None]:
    """Report while the block runs, or `once` at its end. `tell` hears of trouble and its end."""
    if (reporter := _reporter_for(host, option)) is None:
        yield
        return
    stop = threading.Event()
    if not once:
        threading.Thread(target=reporter.keep_reporting, args=(stop, tell), daemon=True).start()
    try:
        yield
    finally:
        stop.set()
        if once and (trouble := reporter.try_to_report()):
            tell(trouble)


def _reporter_for(host: Host, option: str | None) -> Reporter | None:
    """A URL is kept for later runs, until `off`: else this host could approve its own calls."""
    url = None if option == "off" else option or central_console(host)
    reporter = Reporter(host, url) if url else None
    if reporter and option:
        reporter.client()  # a wrong URL or a missing key is not kept
    set_central_console(host, url)
    return reporter
