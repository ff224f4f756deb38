"""A grid of tools by audience, and changes to it that are yet to be written."""

import time
from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from pinfold_compiler.compile import Compilation
from pinfold_compiler.edit.granting import Terms, add_grant
from pinfold_compiler.edit.policy_edit import PolicyEdit
from pinfold_compiler.edit.revoking import revoke
from pinfold_compiler.edit.selection import Selection, literally
from pinfold_compiler.model import GrantMode
from pinfold_runtime.core.callers import caller_named
from pinfold_runtime.core.decision import Target
from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.policy import STRICTNESS, Mode, Policy, Rule
from pinfold_runtime.report.reach import Survey

_NEXT_MODE: dict[Mode, GrantMode] = {
    "deny": "approve",  # the first step opens the least
    "approve": "confirm",
    "confirm": "allow",
    "allow": "approve",
}


class Cell(Struct, frozen=True):
    granted: Mode  # "deny" where no grant gives the tool
    effective: Mode  # under the guardrails
    is_conditional: bool
    is_changed: bool
    origin: list[str]  # the rules behind it, a line each


class Column:
    """What one audience may call on one server."""

    def __init__(self, grid: "Grid", server: str, audience: str) -> None:
        self.server, self.audience = server, audience
        self._grid, survey = grid, grid.survey
        self.tools = list(survey.policy.servers[server].classes)
        self._reach = {tool: survey.reach(audience, Target(server, tool)) for tool in self.tools}
        self._wanted: dict[str, Mode] = {}  # only where it differs from the files
        self._is_closed = False  # prompts and resources go too
        self._has_more = any(
            audience in (rule.to or ()) and (server in rule.prompts or server in rule.resources)
            for _, rule in survey.rules("grant", server)
        )

    @property
    def is_changed(self) -> bool:
        return bool(self._wanted) or self._is_closed

    @property
    def is_open(self) -> bool:
        return (self._has_more and not self._is_closed) or any(map(self.is_on, self.tools))

    @property
    def was_open(self) -> bool:
        return self._has_more or any(reach.grants for reach in self._reach.values())

    def is_on(self, tool: str) -> bool:
        return self._granted(tool) != "deny"

    def needs_mode(self, tools: Iterable[str]) -> bool:
        """Whether switching these on takes a new grant."""
        return any(not self.is_on(tool) and self._written(tool) == "deny" for tool in tools)

    def cell(self, tool: str) -> Cell:
        granted, is_changed = self._granted(tool), tool in self._wanted
        rails = self._grid.guardrails(self.audience, self.server, tool)
        modes = [granted, *(rule.mode for _, rule in rails if rule.when is None)]
        effective = max(modes, key=STRICTNESS.__getitem__)
        grants = () if is_changed else self._reach[tool].grants
        origin = [self._grid.describe("grant", c.name, c.terms) for c in grants]
        origin = origin or [f"{granted}, not saved yet" if is_changed else "no grant gives it"]
        for name, rule in rails:
            terms = rule.mode + (f" when {rule.when}" if rule.when else "")
            origin.append(self._grid.describe("guardrail", name, terms))
        may_tighten = any(STRICTNESS[rule.mode] > STRICTNESS[effective] for _, rule in rails)
        is_conditional = may_tighten or (bool(grants) and self._reach[tool].is_conditional)
        return Cell(granted, effective, is_conditional, is_changed, origin)

    def switch_on(self, tools: Iterable[str], mode: GrantMode) -> None:
        """A tool that the files grant gets that grant back, with all its terms."""
        for tool in tools:
            if not self.is_on(tool):
                self._want(tool, mode if self._written(tool) == "deny" else self._written(tool))

    def switch_off(self, tools: Iterable[str]) -> None:
        for tool in tools:
            self._want(tool, "deny")

    def cycle(self, tool: str) -> None:
        for clause in self._reach[tool].grants:
            if clause.when or clause.expires or clause.approvers:
                raise PinfoldError(
                    f'"{clause.name}" has terms that a new mode would drop: change it in its file'
                )
        self._want(tool, _NEXT_MODE[self._granted(tool)])

    def close(self) -> None:
        self.switch_off(self.tools)
        self._is_closed = self._has_more

    def restore(self) -> None:
        self._wanted, self._is_closed = {}, False

    def write(self, edit: PolicyEdit) -> None:
        if self._is_closed:
            self._close_all_but_tools(edit)
        if lost := [tool for tool in self._wanted if self._written(tool) != "deny"]:
            revoke(edit, Selection(self.server, literally(lost)), self.audience)
        by_mode: defaultdict[GrantMode, list[str]] = defaultdict(list)
        for tool, mode in sorted(self._wanted.items()):
            if mode != "deny":
                by_mode[mode].append(tool)
        for granted, tools in by_mode.items():
            add_grant(edit, Selection(self.server, literally(tools)), self.audience, Terms(granted))

    def _close_all_but_tools(self, edit: PolicyEdit) -> None:
        prompts = ("*",) if edit.before.offers[self.server].prompts else ()
        revoke(edit, Selection(self.server, prompts=prompts, resources=("*",)), self.audience)

    def _want(self, tool: str, mode: Mode) -> None:
        if mode == self._written(tool):
            self._wanted.pop(tool, None)
        else:
            self._wanted[tool] = mode

    def _granted(self, tool: str) -> Mode:
        return self._wanted.get(tool) or self._written(tool)

    def _written(self, tool: str) -> Mode:
        return next((clause.mode for clause in self._reach[tool].grants), "deny")


class Grid:
    def __init__(self, compilation: Compilation) -> None:
        self.audiences = list(compilation.draft.audiences)
        self.servers = sorted(n for n in compilation.source.servers if n in compilation.offers)
        self.reset(compilation)

    def reset(self, compilation: Compilation) -> None:
        self.compilation, policy = compilation, compilation.draft
        callers = [caller_named(policy, name) for name in self.audiences]
        self.survey = Survey(_as_if_enabled(policy), callers, time.time())
        self._columns: dict[tuple[str, str], Column] = {}

    def fits(self, compilation: Compilation) -> bool:
        """Whether it has the same rows and columns."""
        old, new = self.compilation.draft, compilation.draft
        return old.servers == new.servers and old.audiences.keys() == new.audiences.keys()

    @property
    def is_changed(self) -> bool:
        return any(column.is_changed for column in self._columns.values())

    def column(self, server: str, audience: str) -> Column:
        if (server, audience) not in self._columns:
            self._columns[server, audience] = Column(self, server, audience)
        return self._columns[server, audience]

    def default_mode(self, audience: str) -> GrantMode | None:
        return self.compilation.source.audiences[audience].default_mode

    def guardrails(self, audience: str, server: str, tool: str) -> list[tuple[str, Rule]]:
        caller = self.survey.callers[audience]
        rails = self.survey.rules("guardrail", server)
        return [
            (n, r) for n, r in rails if caller.is_among(r.to) and tool in r.tools.get(server, ())
        ]

    def describe(self, role: str, name: str, terms: str) -> str:
        place = self.compilation.source.place((f"{role}s", name))
        return f"{role} {name} ({place.file.rpartition('/')[2]}:{place.line}): {terms}"

    def write(self, edit: PolicyEdit) -> None:
        for column in self._columns.values():
            if column.is_changed:
                column.write(edit)


def _as_if_enabled(policy: Policy) -> Policy:
    """A disabled server keeps its rules, and they can be edited."""
    servers = {name: replace(server, enabled=True) for name, server in policy.servers.items()}
    return replace(policy, servers=servers)
