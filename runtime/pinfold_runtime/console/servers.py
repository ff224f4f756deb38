"""Each server as the console shows it."""

import shlex
import time
from collections import defaultdict
from datetime import UTC, datetime
from typing import Literal

from msgspec import Struct

from pinfold_runtime.console.desk import Desk
from pinfold_runtime.core.decision import Evaluator, has_expired
from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.policy import Policy, Server
from pinfold_runtime.host.journal.query import Day
from pinfold_runtime.host.server_status import ServerStatus, server_statuses
from pinfold_runtime.report.drift import drift_lines
from pinfold_runtime.report.quarantine import Confinement, confinements, differences_from_pin
from pinfold_runtime.report.reach import all_callers
from pinfold_runtime.report.words import Line

CHART_DAYS = 30

Status = Literal[
    "connected", "pending", "needs sign-in", "unreachable", "tools changed", "held", "off"
]


class NotFound(PinfoldError):
    """The console was asked for something that is not there."""


class ServerSummary(Struct, frozen=True):
    name: str
    description: str
    status: Status
    detail: str
    since: float | None
    tools: int
    days: list[Day]  # one for each day of the chart, oldest first

    @property
    def is_confined(self) -> bool:
        return self.status in ("tools changed", "held")

    def total(self, field: Literal["calls", "refused", "errors"]) -> int:
        return sum(getattr(day, field) for day in self.days)


class Tool(Struct, frozen=True):
    name: str
    tool_class: str  # or "disabled"
    description: str
    has_changed: bool


class ServerDetail(Struct, frozen=True):
    summary: ServerSummary
    started_by: str  # its command or URL, with placeholders unfilled
    tools: list[Tool]
    agents: list[str]
    audiences: list[str]
    workflows: list[str]
    diff: list[Line]  # from pinned to live, while it is quarantined
    commands: list[str]  # those that turn the diff into a pull request


def summaries(desk: Desk) -> list[ServerSummary]:
    policy, statuses = desk.policy, server_statuses(desk.host)
    confined = confinements(desk.quarantines, policy)
    counted: defaultdict[str, dict[str, Day]] = defaultdict(dict)
    for day in desk.reader.daily(CHART_DAYS):
        counted[day.server][day.day] = day
    dates = _chart_dates()
    return [
        ServerSummary(
            name,
            server.description,
            *_status(name, server, confined.get(name), statuses.get(name)),
            tools=len(server.classes),
            days=[counted[name].get(date) or Day(date, name, 0, 0, 0) for date in dates],
        )
        for name, server in sorted(policy.servers.items())
    ]


def detail(desk: Desk, name: str) -> ServerDetail:
    policy = desk.policy
    server = server_named(policy, name)
    quarantine = desk.quarantines.in_force(policy).get(name)
    live = desk.quarantines.snapshot(name, server)
    users = _users(policy, name)
    launch = server.launch
    return ServerDetail(
        summary=next(each for each in summaries(desk) if each.name == name),
        started_by=launch.url or shlex.join([launch.command or "(built in)", *launch.args]),
        tools=[
            Tool(
                tool,
                server.classes.get(tool, "disabled"),
                str(definition.get("description") or ""),
                quarantine is not None and tool in quarantine.drift.tools,
            )
            for tool, definition in sorted(server.read_pin().listing.tools.items())
        ],
        agents=[user for user in users if user in policy.agents],
        audiences=[user for user in users if user in policy.audiences],
        workflows=[n for n, workflow in policy.workflows.items() if name in workflow.servers],
        diff=drift_lines(differences_from_pin(server, live)) if live else [],
        commands=pull_request_commands(name, shlex.join(["pin", name])) if live else [],
    )


def server_named(policy: Policy, name: str) -> Server:
    if name not in policy.servers:
        raise NotFound(f'the active bundle has no server "{name}"', "see the list of servers")
    return policy.servers[name]


def pull_request_commands(name: str, pinning: str) -> list[str]:
    return [
        shlex.join(["git", "switch", "-c", f"repin-{name}"]),
        f"pinfold {pinning}",
        "pinfold diff",
        shlex.join(["git", "commit", "-am", f"Re-pin {name}"]),
        "git push -u origin HEAD",
        "gh pr create --fill",
    ]


def _status(
    name: str, server: Server, confinement: Confinement | None, seen: ServerStatus | None
) -> tuple[Status, str, float | None]:
    if confinement:
        status: Status = "held" if confinement.hold else "tools changed"
        return status, confinement.reason, confinement.since
    if not server.enabled:
        return "off", "switched off in the policy", None
    if seen is None:
        return "pending", "no agent has needed it yet", None
    advice = f"run `pinfold auth {name}`" if seen.reach == "needs sign-in" else ""
    return seen.reach, advice or seen.detail, seen.since


def _users(policy: Policy, server: str) -> list[str]:
    evaluator, now = Evaluator(policy), time.time()
    return [
        caller.name
        for caller in all_callers(policy)
        if any(not has_expired(rule, now) for _, rule in evaluator.grants_on(caller, server))
    ]


def _chart_dates() -> list[str]:
    now = time.time()
    moments = (now - back * 86_400 for back in reversed(range(CHART_DAYS)))
    return [f"{datetime.fromtimestamp(moment, UTC):%Y-%m-%d}" for moment in moments]
