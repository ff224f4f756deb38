import sys
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pinfold.options import example, new_command
from pinfold.separator import Separated, after_separator
from pinfold_runtime.core.errors import PinfoldError, UsageError
from pinfold_runtime.host.home import Host

if TYPE_CHECKING:
    from pinfold_compiler.importing.candidate import Candidate

app = new_command()


@app.command(
    cls=Separated,
    epilog=example(
        "pinfold wrap -- npx -y @modelcontextprotocol/server-filesystem /srv",
        "pinfold wrap --env TRACKER_TOKEN -- tracker-server",
    ),
    options_metavar="[OPTIONS] -- COMMAND...",
)
def wrap(
    context: typer.Context,
    name: Annotated[
        str | None, typer.Option(help="Its name in the policy. Default: from the command.")
    ] = None,
    env: Annotated[
        list[str] | None,
        typer.Option("--env", "-e", metavar="NAME[=VALUE]", help="Set or pass on a variable."),
    ] = None,
    floating: Annotated[
        bool, typer.Option("--floating", help="Leave the package's version as given.")
    ] = False,
    policies: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The policy folder. Default: your personal one."),
    ] = None,
) -> None:
    """Guard one server with no set-up: pin it on first use, then enforce and journal on stdio."""
    from pinfold.run import run
    from pinfold_compiler.importing.given import Flags, command_candidate, customise
    from pinfold_runtime.gate.catalog import Scope

    if not (command := after_separator(context)):
        raise UsageError("no command is given", "write `pinfold wrap -- COMMAND...`")
    candidate, host = command_candidate(command), Host()
    customise([candidate], name, Flags(env=tuple(env or ())))
    if (server := _enforced_as(host, candidate)) is None:
        from pinfold.wrapping import take_in

        with redirect_stdout(sys.stderr):  # the client takes all on stdout for MCP
            server = take_in(host, candidate, policies, name is not None, not floating)
    run("personal", Scope(server))


def _enforced_as(host: Host, candidate: "Candidate") -> str | None:
    from pinfold_compiler.importing.sameness import find_same
    from pinfold_runtime.host.activation import load_active

    with suppress(PinfoldError):
        known = {name: server.launch for name, server in load_active(host).policy.servers.items()}
        return find_same(candidate.launch, known, host, candidate.name)
    return None
