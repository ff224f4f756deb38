from typing import Annotated, Literal

import typer

from pinfold.options import AsJson, Policies, example, new_command
from pinfold.output import moment, print_json, print_table, say, warn
from pinfold_runtime.host.home import Host

app = new_command("Answer the agents that have asked for more access.")

Id = Annotated[str, typer.Argument(help="From `pinfold requests list`.")]


@app.command("list", epilog=example("pinfold requests list --all"))
def list_requests(
    closed_too: Annotated[bool, typer.Option("--all", help="Also those already answered.")] = False,
    as_json: AsJson = False,
) -> None:
    """List the open requests, oldest first. The reasons are the agents' own words."""
    from pinfold_runtime.host.access_requests import AccessRequests

    found = AccessRequests(Host()).listed(closed_too)
    if as_json:
        return print_json(found)
    if not found:
        return say("No request is waiting.")
    rows = [(r.id, moment(r.time), r.caller, r.state, r.subject, r.reason) for r in found]
    print_table(("ID", "WHEN", "FROM", "STATE", "ASKS FOR", "REASON"), rows)
    return say("\nNext: pinfold requests accept ID, or pinfold requests dismiss ID")


@app.command(epilog=example("pinfold requests accept 3f9a1c07be --mode allow --expires 30d"))
def accept(
    id: Id,
    mode: Annotated[
        Literal["allow", "confirm", "approve"] | None,
        typer.Option(help="Default: the audience's default_mode, or else approve."),
    ] = None,
    expires: Annotated[
        str | None, typer.Option(metavar="WHEN", help="A last day, or a duration such as 7d.")
    ] = None,
    to: Annotated[
        str | None, typer.Option(metavar="NAME", help="Grant it to this audience or agent instead.")
    ] = None,
    server: Annotated[
        str | None, typer.Option(metavar="NAME", help="Correct the server's name.")
    ] = None,
    tool: Annotated[
        str | None, typer.Option(metavar="NAME", help="Grant this tool instead.")
    ] = None,
    base: Annotated[str, typer.Option(metavar="REF", help="Where the branch starts.")] = "HEAD",
    branch: Annotated[
        str | None, typer.Option(metavar="NAME", help="Default: pinfold/request-ID.")
    ] = None,
    pin: Annotated[bool, typer.Option(help="Contact a new server, to pin its tools.")] = True,
    policies: Policies = None,
    as_json: AsJson = False,
) -> None:
    """Commit the change on a new branch. Nothing is granted until that is merged and deployed."""
    from msgspec.structs import replace

    from pinfold.reports import print_lines
    from pinfold_compiler.accepting import Answer, propose
    from pinfold_compiler.diff import diff_lines
    from pinfold_compiler.folder import find_policy_folder
    from pinfold_runtime.host.access_requests import AccessRequests

    store = AccessRequests(Host())
    asked = store.waiting(id)
    request = replace(asked, server=(server or asked.server).lower(), tool=tool or asked.tool)
    answer = Answer(to=to, base=base, branch=branch, mode=mode, expires=expires, pin=pin)
    made = propose(find_policy_folder(policies), request, answer)
    store.close(id, "accepted", branch=made.branch)
    if as_json:
        about = {"branch": made.branch, "commit": made.commit, "files": made.files}
        return print_json({"id": id, **about, "warnings": made.notes})
    say(f"Committed {', '.join(made.files)} on the branch {made.branch}.\n")
    print_lines(diff_lines(made.diff))
    for note in made.notes:
        warn(note)
    return say(f"\nNext: git push origin {made.branch}, and open a pull request.")


@app.command(epilog=example("pinfold requests dismiss 3f9a1c07be"))
def dismiss(id: Id) -> None:
    """Close a request and change nothing."""
    from pinfold_runtime.host.access_requests import AccessRequests

    AccessRequests(Host()).close(id, "dismissed")
    say(f"Request {id} is dismissed.")
