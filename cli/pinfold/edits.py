"""How every command that edits the policy begins and ends."""

import shlex
import sys
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
import typer

from pinfold.output import print_json, say, styled, warn
from pinfold.reports import print_lines
from pinfold_compiler.compile import Compilation
from pinfold_compiler.diff import diff_lines, diff_policies
from pinfold_compiler.edit.policy_edit import PolicyEdit
from pinfold_compiler.findings import errors_among
from pinfold_compiler.folder import find_policy_folder, personal_folder
from pinfold_compiler.testing import run_tests
from pinfold_runtime.core.callers import caller_named
from pinfold_runtime.core.decision import Target
from pinfold_runtime.core.errors import UsageError
from pinfold_runtime.core.policy import Policy
from pinfold_runtime.core.values import Json
from pinfold_runtime.host.deployment import Deployment
from pinfold_runtime.host.home import Host
from pinfold_runtime.report.reach import Survey
from pinfold_runtime.report.words import counted, some_of

_NAMES_SHOWN = 40


def begin(policies: Path | None, file: str | None = None) -> PolicyEdit:
    edit = PolicyEdit(find_policy_folder(policies))
    edit.new_entries_in = file and Path(file).as_posix()
    return edit


def conclude(
    edit: PolicyEdit,
    as_json: bool = False,
    callers: Sequence[str] = (),
    server: str = "",
    report: Json | None = None,
    notes: Sequence[str] = (),
    next_step: str | None = None,
) -> None:
    """Save; show the access diff, what `callers` can now call on `server`, and the next step."""
    names = edit.save()
    files = [edit.before.source.shown(name) for name in names]
    after = edit.compile()
    changes = diff_policies(edit.before.draft, after.draft)
    warnings = [*notes, *release_obstacles(after)]
    access = {caller: callable_tools(after.draft, caller, server) for caller in callers}
    if as_json:
        diff = {"wider": changes.is_wider, **msgspec.structs.asdict(changes)}
        shared = {"files": files, "diff": diff, "warnings": warnings, "can_call": access}
        return print_json(shared | (report or {}))
    what = f"{some_of(names)} in {edit.before.source.shown_as}" if names[1:] else "".join(files)
    say(f"Changed {what}." if files else "Nothing to change.")
    if changes:
        say()
        print_lines(diff_lines(changes))
    for caller, tools in access.items():
        _print_access(caller, server, tools)
    for warning in warnings:
        warn(warning)
    if next_step is None and files:
        next_step = usual_next_step(edit.folder)
    return say(f"\nNext: {next_step}") if next_step else None


def callable_tools(policy: Policy, name: str, server: str) -> dict[str, str]:
    """The mode of each tool of the server that the caller can call."""
    survey = Survey(policy, [caller_named(policy, name)], time.time())
    reaches = {t: survey.reach(name, Target(server, t)) for t in policy.servers[server].classes}
    return {tool: reach.label for tool, reach in reaches.items() if reach.loosest != "deny"}


def can_ask() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


def agrees(question: str, default: bool = False) -> bool:
    """False where there is nobody to ask."""
    return can_ask() and typer.confirm(styled(question), default=default, err=True)


def _print_access(caller: str, server: str, tools: dict[str, str]) -> None:
    if not tools:
        return say(f"\n{caller} can now call nothing on {server}.", bold=True)
    say(f"\n{caller} can now call {counted(len(tools), 'tool')} on {server}:", bold=True)
    by_mode = defaultdict(list)
    for tool, mode in tools.items():
        by_mode[mode].append(tool)
    return say("\n".join(f"  {m}: {some_of(by_mode[m], _NAMES_SHOWN)}" for m in sorted(by_mode)))


def release_obstacles(after: Compilation) -> list[str]:
    """What would stop `apply` and `build`."""
    if errors := errors_among(after.findings):
        return [f"the policy still has {counted(len(errors), 'error')}: see `pinfold lint`"]
    failing = [r.name for r in run_tests(after.draft, after.source.tests) if not r.passed]
    if failing:
        return [f"these tests fail, which stops a release: {some_of(failing)}; see `pinfold test`"]
    return []


def usual_next_step(folder: Path) -> str:
    trust = Deployment(Host()).trust()
    if trust and trust.signers and not trust.own:
        return "commit the change for review. It takes effect with the next release."
    option = "" if _is_default(folder) else f" --policies {shlex.quote(str(folder))}"
    review = "" if folder == personal_folder() else " Commit it for review."
    return f"`pinfold apply{option}` enforces this on this host.{review}"


def _is_default(folder: Path) -> bool:
    with suppress(UsageError):
        return find_policy_folder(None).resolve() == folder.resolve()
    return False
