"""What one person can see and do. The pages, the API and the terminal all come through here."""

import asyncio
from typing import Protocol

from msgspec import Struct

from pinfold_runtime.console import servers
from pinfold_runtime.console.desk import Desk
from pinfold_runtime.console.servers import NotFound, ServerDetail, ServerSummary
from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.values import visible
from pinfold_runtime.host.approvals import running, voting
from pinfold_runtime.host.approvals.actors import Actor
from pinfold_runtime.host.approvals.model import Approval
from pinfold_runtime.host.approvals.running import RunningCall
from pinfold_runtime.host.journal.query import Filter, Page
from pinfold_runtime.report import releasing
from pinfold_runtime.report.drift import summary

JOURNAL_PAGE = 100


class Overview(Struct, frozen=True):
    actor: Actor
    policy: str | None
    warning: str | None
    waiting: list[Approval]  # without their arguments
    running: list[RunningCall]


class Seat(Protocol):
    """Every method blocks, and may raise PinfoldError."""

    def overview(self) -> Overview: ...
    def approval(self, id: str) -> Approval: ...
    def vote(self, id: str, approves: bool, note: str = "") -> Approval: ...
    def cancel(self, id: str) -> RunningCall: ...
    def servers(self) -> list[ServerSummary]: ...
    def server(self, name: str) -> ServerDetail: ...
    def hold(self, name: str, reason: str = "") -> None: ...
    def release(self, name: str) -> None: ...
    def journal(self, where: Filter, cursor: str | None = None) -> Page: ...


class LocalSeat:
    def __init__(self, desk: Desk, actor: Actor) -> None:
        self.desk = desk
        self.actor = actor

    def overview(self) -> Overview:
        desk, policy = self.desk, self.desk.policy_if_any()
        name = policy.name if policy else None
        waiting, slow = desk.queue.waiting(), running.running_calls(desk.host)
        return Overview(self.actor, name, desk.warning(), waiting, slow)

    def approval(self, id: str) -> Approval:
        """With its arguments."""
        found = self.desk.queue.get(id)
        if found and found.state == "waiting":
            for whole in self.desk.queue.with_arguments([found]):
                return whole
        raise NotFound("that call no longer waits", "the journal tells what became of it")

    def vote(self, id: str, approves: bool, note: str = "") -> Approval:
        return voting.vote(self.desk.queue, id, self.actor, approves, note)

    def cancel(self, id: str) -> RunningCall:
        return running.cancel(self.desk.host, id, self.actor)

    def servers(self) -> list[ServerSummary]:
        return servers.summaries(self.desk)

    def server(self, name: str) -> ServerDetail:
        return servers.detail(self.desk, name)

    def hold(self, name: str, reason: str = "") -> None:
        self.actor.require("operator")
        servers.server_named(self.desk.policy, name)
        self.desk.quarantines.hold(name, visible(reason.strip()[:500]), self.actor.name)

    def release(self, name: str) -> None:
        self.actor.require("owner")
        desk, policy = self.desk, self.desk.policy
        if name not in desk.quarantines.in_force(policy) | desk.quarantines.holds():
            raise PinfoldError(f"{name} is neither quarantined nor held")
        if found := asyncio.run(releasing.release(desk.host, policy, name, by=self.actor.name)):
            raise PinfoldError(
                f"{name} is not released: it differs from its pin ({summary(found)})",
                "restore the server, or pin it again and deploy the reviewed change",
            )

    def journal(self, where: Filter, cursor: str | None = None) -> Page:
        return self.desk.reader.page(where, JOURNAL_PAGE, cursor)
