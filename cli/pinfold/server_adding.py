"""What `server add` does once it knows which servers are meant."""

import sys
from contextlib import nullcontext, redirect_stdout

import typer
from msgspec import Struct

from pinfold.adding import Asking, obstacle, print_outcome, try_out
from pinfold.edits import conclude, usual_next_step
from pinfold.output import print_json, say
from pinfold_compiler.clients.snippets import snippet_candidates
from pinfold_compiler.edit.granting import PERSONAL, grant_new_server
from pinfold_compiler.edit.policy_edit import PolicyEdit
from pinfold_compiler.importing.candidate import Candidate
from pinfold_compiler.importing.given import MAX_SNIPPET_BYTES, command_candidate, target_candidates
from pinfold_compiler.importing.intake import Intake
from pinfold_compiler.importing.probe import Outcome
from pinfold_compiler.model import GrantMode
from pinfold_compiler.pin_file import pin_name, render_pin
from pinfold_compiler.pinning import Pinner
from pinfold_compiler.servers import server_setup
from pinfold_runtime.core.errors import PinfoldError, UsageError
from pinfold_runtime.core.values import Json


class Granting(Struct, frozen=True):
    to_personal: bool
    to_all: bool
    mode: GrantMode | None


def named_servers(
    words: list[str], command: list[str] | None
) -> tuple[str | None, list[Candidate]]:
    """The name that was given, if any, and the servers."""
    if command == [] or len(words) > (1 if command else 2):
        help = "write `server add NAME -- COMMAND...`, `server add NAME URL` or `server add linear`"
        raise UsageError("it is not clear which server is meant", help)
    if command:
        return next(iter(words), None), [command_candidate(command)]
    name, target = (None, None, *words)[-2:]
    if target not in (None, "-"):
        return name, target_candidates(target or "")
    if sys.stdin.isatty():
        typer.echo("Paste the snippet, then press Ctrl-D.", err=True)
    content = sys.stdin.buffer.read(MAX_SNIPPET_BYTES + 1)
    if not content.strip() or len(content) > MAX_SNIPPET_BYTES:
        help = "give a command after --, a URL, a well-known name, or a snippet of at most 1 MiB"
        raise UsageError("no server is given", help)
    return name, snippet_candidates(content)


def add_servers(
    intake: Intake,
    candidates: list[Candidate],
    asking: Asking,
    granting: Granting,
    fix_versions: bool,
    as_json: bool,
) -> None:
    outcomes = try_out(intake, candidates, asking, fix_versions)
    with redirect_stdout(sys.stderr) if as_json else nullcontext():
        reports = [
            _take(intake, *pair, granting) for pair in zip(candidates, outcomes, strict=True)
        ]
    if any(report["written"] for report in reports):
        intake.save()
        if not as_json:
            say()
        next_step = _next_step(intake.edit, reports, granting)
        conclude(intake.edit, as_json, report={"servers": reports}, next_step=next_step)
    elif as_json:
        print_json({"files": [], "servers": reports})
    else:
        say("\nNothing was changed.")
    if not all(report["written"] for report in reports):
        raise typer.Exit(1)


def pin_first(edit: PolicyEdit, name: str) -> None:
    """Only if it has never been pinned: renewing a pin is for `pin`, which shows the drift."""
    if edit.file(pin_name(name)) is None:
        setup = server_setup(edit.before.source.servers[name])
        [result] = Pinner(edit.folder, write=False).pin({name: setup})
        if result.pin is None:
            cause = result.advice[0]
            raise PinfoldError(f"{name} stays off: {cause.message}", cause.help)
        edit.put_file(pin_name(name), render_pin(result.pin))


def _next_step(edit: PolicyEdit, reports: list[Json], granting: Granting) -> str | None:
    if steps := [report["next"] for report in reports if report["next"]]:
        return "; ".join(steps)
    if not (new := [report["name"] for report in reports if report["new"] and report["written"]]):
        return None
    name = "NAME" if new[1:] else new[0]
    if not granting.to_personal:
        return f"`pinfold grant {name} --to AUDIENCE` opens it."
    command = f"pinfold run --as {PERSONAL} --server {name}"
    return f"{usual_next_step(edit.folder)}\nA client then starts it as: {command}"


def _take(intake: Intake, candidate: Candidate, outcome: Outcome, granting: Granting) -> Json:
    edit, name = intake.edit, candidate.name
    is_new, is_ready = not edit.has("servers", name), outcome.status == "ready"
    print_outcome(candidate, outcome)
    report: Json = {
        "name": name,
        "status": outcome.status,
        "new": is_new,
        "changed": [],
        "next": "",
    }
    # A server that works is never replaced by one that does not.
    report["written"] = is_ready or (is_new and outcome.status != "failed")
    message, help = ("", "") if is_ready else obstacle(candidate, outcome)
    if not report["written"]:
        if not outcome.error:
            say(f"  help: {help if outcome.missing else 'add --sign-in'}, and add it again")
        return report | {"error": message}
    report["changed"] = intake.accept(candidate, outcome)
    if not is_ready:
        say("  written, but switched off until then")
        report["next"] = f"{help}, then `pinfold server enable {name}`"
    if not is_new:
        changes = [*report["changed"], *(f"the secret {secret}" for secret in candidate.secrets)]
        say(f"  updated {', '.join(changes)}; its grants stay" if changes else "  as it was")
        if edit.entry("servers", name).get("enabled") is False:
            report["next"] = f"`pinfold server enable {name}` switches it on"
    if granting.to_all or (is_new and granting.to_personal):
        audiences = [PERSONAL, *edit.names("audiences")] if granting.to_all else [PERSONAL]
        grant_new_server(edit, name, outcome.pin, audiences, granting.mode)
    return report
