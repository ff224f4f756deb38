"""What `adopt` does and says."""

import os
import sys
from collections.abc import Callable
from contextlib import nullcontext, redirect_stdout
from itertools import groupby
from pathlib import Path

import typer

from pinfold.adding import Asking, obstacle, print_outcome, try_out
from pinfold.bundles import report_deployed
from pinfold.edits import agrees, conclude
from pinfold.output import print_json, say, warn
from pinfold.server_views import target_of
from pinfold_compiler.clients.adoption import Item, Plan, is_tracked, wire
from pinfold_compiler.clients.reading import candidate_of
from pinfold_compiler.clients.rewiring import undo
from pinfold_compiler.compile import checked_policy
from pinfold_compiler.edit.granting import PERSONAL, ensure_personal, grant_new_server
from pinfold_compiler.edit.policy_edit import PolicyEdit
from pinfold_compiler.folder import personal_folder
from pinfold_compiler.git import GitFailed
from pinfold_compiler.health import granted_servers
from pinfold_compiler.importing.intake import Intake
from pinfold_compiler.importing.secret_texts import without_secrets
from pinfold_compiler.personal import commit_if_personal, require_may_apply
from pinfold_compiler.provenance import commit_of
from pinfold_compiler.release import apply_policy
from pinfold_runtime.core.callers import Caller
from pinfold_runtime.core.values import Json
from pinfold_runtime.host.home import Host
from pinfold_runtime.host.redaction import HIDDEN
from pinfold_runtime.report.words import counted, some_of

_COLOURS = {"to adopt": "green", "adopted": "green", "skipped": "yellow", "failed": "red"}


def show_plan(plan: Plan, edit: PolicyEdit, as_json: bool) -> None:
    if as_json:
        return print_json(_as_data(plan, edit))
    _print_items(plan, lambda item: _target(item) if item.state == "to adopt" else item.why)
    if not plan.pending():
        return _say_nothing_to_do(plan)
    is_new = edit.folder == personal_folder() and not edit.folder.exists()
    where = f"a new personal policy, {edit.folder}" if is_new else edit.before.source.shown_as
    return say(
        f"\nNothing has been changed. `pinfold adopt --apply` will:\n"
        f"  start {counted(len(plan.candidates), 'server')}, and pin their tools in {where}\n"
        "  move their secrets into this host's store\n"
        f"  grant them to {PERSONAL}, and enforce that policy on this host\n"
        "  point each entry at Pinfold, which `pinfold adopt --undo` takes back"
    )


def carry_out(
    plan: Plan, intake: Intake, asking: Asking, yes: bool, fix_versions: bool, as_json: bool
) -> None:
    edit, host = intake.edit, intake.host
    with redirect_stdout(sys.stderr) if as_json else nullcontext():
        if plan.pending():
            require_may_apply(host, edit)
            if edit.folder.exists():
                checked_policy(edit.folder)  # fails now, and not once the servers are written
            _spare_tracked_files(plan, yes)
            _take_in(plan, intake, asking, fix_versions)
        if pending := plan.pending():
            intake.save()
            say()
            conclude(edit, next_step="")
            enforce(
                host, edit.folder, f"Adopt {some_of(sorted({i.server or '' for i in pending}))}"
            )
            wire(host, pending)
            say()
        _print_items(plan, lambda item: item.why)
        _say_what_is_next(plan)
    if as_json:
        print_json(_as_data(plan, edit))
    if plan.unreadable or any(item.state == "failed" for item in plan.items):
        raise typer.Exit(1)


def enforce(host: Host, folder: Path, commit_message: str) -> None:
    policy, commit = checked_policy(folder), None
    try:
        commit_if_personal(folder, commit_message)
        commit = commit_of(folder)
    except GitFailed as error:
        warn(f"the policy is not committed: {error.message}")
    report_deployed(host, apply_policy(host, policy, commit.id if commit else None))


def take_back(as_json: bool) -> None:
    results = list(undo(Host()))
    if as_json:
        print_json(results)
    elif not results:
        say("There is nothing to undo.")
    else:
        for result in results:
            if result.restored:
                say(f"Restored {some_of(result.restored)} in {shown(result.path)}.", "green")
            for name in result.kept:
                warn(f'"{name}" in {shown(result.path)} was edited since, and stays as it is')
            if result.error:
                warn(result.error)
        say("\nRestart the clients. The policy and the stored secrets stay.")
    if any(result.kept or result.error for result in results):
        raise typer.Exit(1)


def shown(path: str | Path) -> str:
    home = f"{Path.home()}{os.sep}"
    return f"~{os.sep}{str(path).removeprefix(home)}" if str(path).startswith(home) else str(path)


def _spare_tracked_files(plan: Plan, yes: bool) -> None:
    for path, items in groupby(plan.pending(), lambda item: item.entry.path):
        question = f"Git tracks {shown(path)}, and all who use it would need Pinfold. Change it?"
        if not yes and is_tracked(path) and not agrees(question):
            for item in items:
                item.leave("skipped", "git tracks this file; --yes changes it too")


def _take_in(plan: Plan, intake: Intake, asking: Asking, fix_versions: bool) -> None:
    edit, wanted = intake.edit, {item.server for item in plan.pending()}
    candidates = [candidate for name, candidate in plan.candidates.items() if name in wanted]
    outcomes = try_out(intake, candidates, asking, fix_versions)
    ensure_personal(edit)
    for candidate, outcome in zip(candidates, outcomes, strict=True):
        print_outcome(candidate, outcome)
        if outcome.pinned:
            intake.accept(candidate, outcome)
            grant_new_server(edit, candidate.name, outcome.pinned.pin, [PERSONAL], None)
            continue
        message, help = obstacle(candidate, outcome)
        why = f"{message}: {help if outcome.missing else 'add --sign-in'}, and adopt it again"
        for item in plan.pending():
            if item.server == candidate.name:
                item.leave("failed", message.partition("\n")[0] if outcome.error else why)
    granted = granted_servers(edit.before.draft, Caller(PERSONAL, (PERSONAL,)))
    for name, offer in edit.before.offers.items():
        if name in wanted and name not in granted:
            grant_new_server(edit, name, offer.pin, [PERSONAL], None)


def _print_items(plan: Plan, detail: Callable[[Item], str]) -> None:
    width = min(max((len(item.entry.name) for item in plan.items), default=0), 30)
    for (client, path, route), items in groupby(
        plan.items, lambda item: (item.entry.client, item.entry.path, item.entry.route[:-2])
    ):
        project = f", project {shown(route[1])}" if route else ""
        say(f"{client.title}: {shown(path)}{project}", bold=True)
        for item in items:
            is_renamed = item.server not in (None, item.entry.name) and item.state != "failed"
            state = f"{item.state} as {item.server}" if is_renamed else item.state
            line = f"  {item.entry.name:{width}}  {': '.join(filter(None, [state, detail(item)]))}"
            say(line.replace("\n", "\\n"), _COLOURS.get(item.state))
    for error in plan.unreadable:
        warn(f"{error.message}; it is left out")


def _say_what_is_next(plan: Plan) -> None:
    states = [item.state for item in plan.items]
    if "failed" in states:
        say("\nWhat failed stays as it was, and does not go through Pinfold.")
    if "adopted" in states:
        say(
            "\nNext: restart the clients. `pinfold journal list` then shows their calls,\n"
            "`pinfold permissions` narrows what they may do, and `pinfold adopt --undo` goes back."
        )
    elif "failed" not in states:
        _say_nothing_to_do(plan)


def _say_nothing_to_do(plan: Plan) -> None:
    if plan.items:
        say("\nThere is nothing to adopt.")
    else:
        say(
            "No client here has an MCP server. Add one with `pinfold server add` or `pinfold wrap`."
        )


def _target(item: Item) -> str:
    return target_of(without_secrets(candidate_of(item.entry)[0].entry, lambda *_: HIDDEN))


def _as_data(plan: Plan, edit: PolicyEdit) -> Json:
    entries = [
        {
            "client": item.entry.client.name,
            "file": str(item.entry.path),
            "project": item.entry.project and str(item.entry.project),
            "name": item.entry.name,
            "server": item.server,
            "state": item.state,
            "why": item.why or None,
            "target": _target(item) if item.state in ("to adopt", "adopted") else None,
        }
        for item in plan.items
    ]
    unreadable = [error.message for error in plan.unreadable]
    return {"policies": str(edit.folder), "entries": entries, "unreadable": unreadable}
