"""The plan of `adopt`: which client entry becomes which server. Making it starts nothing."""

import itertools
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Literal

from pinfold_compiler.clients.files import ClientEntry, ConfigText, entries_of
from pinfold_compiler.clients.known import Location
from pinfold_compiler.clients.reading import candidate_of
from pinfold_compiler.clients.rewiring import rewire
from pinfold_compiler.clients.wiring import option_in, pinfold_arguments, wired_entry
from pinfold_compiler.edit.granting import PERSONAL
from pinfold_compiler.git import git_answer
from pinfold_compiler.importing.candidate import Candidate, slug
from pinfold_compiler.importing.sameness import find_same
from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.policy import Policy
from pinfold_runtime.host.home import Host

State = Literal["to adopt", "adopted", "behind Pinfold", "skipped", "failed"]


@dataclass
class Item:
    entry: ClientEntry
    state: State
    server: str | None = None
    why: str = ""
    handed_over: dict[str, str] = field(default_factory=dict)

    def leave(self, state: State, why: str) -> None:
        self.state, self.why = state, why


@dataclass
class Plan:
    items: list[Item] = field(default_factory=list)
    candidates: dict[str, Candidate] = field(default_factory=dict)  # those new to the policy
    unreadable: list[PinfoldError] = field(default_factory=list)

    def pending(self) -> list[Item]:
        return [item for item in self.items if item.state == "to adopt"]


def read_entries(locations: Iterable[Location]) -> tuple[list[ClientEntry], list[PinfoldError]]:
    """A file that cannot be read stops no other."""
    entries, unreadable = [], []
    for location in locations:
        try:
            entries += list(entries_of(location, ConfigText.read(location.path)))
        except PinfoldError as error:
            unreadable.append(error)
    return entries, unreadable


def make_plan(locations: Iterable[Location], policy: Policy, host: Host) -> Plan:
    entries, unreadable = read_entries(locations)
    plan = Plan(unreadable=unreadable)
    for entry in entries:
        if arguments := pinfold_arguments(entry.raw):
            item = Item(entry, "behind Pinfold", option_in(arguments, "--server"))
        elif entry.is_off:
            item = Item(entry, "skipped", why="the client has it switched off")
        elif entry.project and not entry.project.is_dir():
            item = Item(entry, "skipped", why="its project's folder is gone")
        else:
            item = _planned(plan, entry, policy, host)
        plan.items.append(item)
    return plan


def wire(host: Host, items: Iterable[Item]) -> None:
    """Reads each file anew, since a running client may have written it while servers started."""
    for path, group in itertools.groupby(items, lambda item: item.entry.path):
        of_file = list(group)
        try:
            _wire_file(host, ConfigText.read(path), of_file)
        except PinfoldError as error:
            for item in of_file:
                item.leave("failed", error.message)


@cache
def is_tracked(path: Path) -> bool:
    real = path.resolve()
    return bool(git_answer(real.parent, "--literal-pathspecs", "ls-files", "--", real.name))


def _wire_file(host: Host, config: ConfigText, items: list[Item]) -> None:
    connections = {}
    for item in items:
        entry = item.entry
        if config.at(entry.route) != entry.raw:
            item.leave("failed", "its entry has changed meanwhile; run this again")
            continue
        is_shared = entry.project is not None and is_tracked(entry.path)
        connections[entry.route] = wired_entry(
            entry.client, PERSONAL, item.server, item.handed_over, is_shared
        )
        item.state = "adopted"
    rewire(host, config, connections)


def _planned(plan: Plan, entry: ClientEntry, policy: Policy, host: Host) -> Item:
    try:
        candidate, handed_over = candidate_of(entry)
        known = {name: server.launch for name, server in policy.servers.items()}
        known |= {name: other.launch for name, other in plan.candidates.items()}
        name = find_same(candidate.launch, known, host, candidate.name)
    except PinfoldError as error:
        return Item(entry, "skipped", why=error.message)
    if name in policy.servers and not policy.servers[name].enabled:
        return Item(entry, "skipped", name, "the policy has it switched off")
    if name is None:
        name = candidate.name = _free_name(candidate.name, entry, known)
        plan.candidates[name] = candidate
    return Item(entry, "to adopt", name, handed_over=handed_over)


def _free_name(usual: str, entry: ClientEntry, taken: Collection[str]) -> str:
    """One name may stand for different servers in two clients or projects."""
    qualified = slug(f"{usual[:40]}-{entry.project.name if entry.project else entry.client.name}")
    numbered = (f"{qualified}-{number}" for number in itertools.count(2))
    return next(name for name in itertools.chain([usual, qualified], numbered) if name not in taken)
