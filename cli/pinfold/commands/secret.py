"""`pinfold secret`: the values behind `${secret:NAME}`."""

import sys
from typing import Annotated

import typer

from pinfold.completing import complete_callers
from pinfold.credentials import checked_agent, warn_of_unknown_agent
from pinfold.options import AsJson, example, new_command
from pinfold.output import moment, print_json, print_table, say
from pinfold_runtime.core.errors import PinfoldError, UsageError
from pinfold_runtime.host import secrets
from pinfold_runtime.host.home import Host

app = new_command("Keep the values behind ${secret:NAME}, encrypted on this host.")

Name = Annotated[str, typer.Argument(metavar="NAME", help="The NAME in ${secret:NAME}.")]
Agent = Annotated[
    str | None,
    typer.Option(
        "--agent",
        metavar="NAME",
        callback=checked_agent,
        autocompletion=complete_callers,
        help="This agent's own value, not the shared one.",
    ),
]


@app.command(
    "set",
    epilog=example("pinfold secret set tracker", "pinfold secret set tracker < token.txt"),
    # Taken here because the parser's own refusal would print the value.
    context_settings={"allow_extra_args": True},
)
def set_secret(context: typer.Context, name: Name, agent: Agent = None) -> None:
    """Store a value from a prompt or standard input. Servers that use it reconnect."""
    if context.args:
        raise UsageError(
            "a value on the command line would stay in the shell's history",
            "give the name alone; the value comes from a prompt or from standard input",
        )
    secrets.check_secret_name(name)
    secrets.set_secret(Host(), name, _read_value(name), agent)
    warn_of_unknown_agent(agent)
    say(f"Stored ${{secret:{name}}}" + (f" for {agent}." if agent else "."))


@app.command("list", epilog=example("pinfold secret list --json"))
def list_secrets(as_json: AsJson = False) -> None:
    """Show the names, and the origin that each is bound to. Never the values."""
    stored = secrets.list_secrets(Host())
    if as_json:
        print_json(
            [
                {"name": s.name, "agent": s.agent or None, "origin": s.origin, "set_at": s.set_at}
                for s in stored
            ]
        )
    elif stored:
        print_table(
            ("NAME", "AGENT", "BOUND TO", "SET"),
            [(s.name, s.agent or "all", s.origin or "not yet", moment(s.set_at)) for s in stored],
        )
    else:
        say("This host has no secrets. Add one with `pinfold secret set NAME`.")


@app.command("remove", epilog=example("pinfold secret remove tracker"))
def remove_secret(name: Name, agent: Agent = None) -> None:
    """Delete a value. Servers that use it stop."""
    secrets.remove_secret(Host(), name, agent)
    say(f"Removed ${{secret:{name}}}" + (f" for {agent}." if agent else "."))


def _read_value(name: str) -> str:
    if sys.stdin.isatty():
        return str(typer.prompt(f"Value of {name}", hide_input=True, err=True)).strip()
    data = sys.stdin.buffer.read(2 * secrets.MAX_SECRET_BYTES)
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n").strip()
    except UnicodeDecodeError:
        raise PinfoldError(
            "the value is not UTF-8 text", "save it as UTF-8, or encode binary data as Base64"
        ) from None
