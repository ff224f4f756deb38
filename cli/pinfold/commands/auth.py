"""`pinfold auth`: OAuth sign-ins to remote servers."""

import contextlib
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

import typer

from pinfold.completing import complete_callers, complete_servers
from pinfold.credentials import checked_agent, warn_of_unknown_agent
from pinfold.options import AsJson, Policies, example, new_command
from pinfold.output import moment, print_json, print_table, say
from pinfold_runtime.core.callers import Caller
from pinfold_runtime.core.errors import PinfoldError, UsageError
from pinfold_runtime.core.policy import Launch
from pinfold_runtime.host.home import Host

app = new_command()


@app.command(
    epilog=example("pinfold auth tracker", "pinfold auth tracker --agent release-bot --no-browser")
)
def auth(
    server: Annotated[
        str | None,
        typer.Argument(
            metavar="[SERVER]",
            autocompletion=complete_servers,
            help="Without it, list this host's sign-ins.",
        ),
    ] = None,
    agent: Annotated[
        str | None,
        typer.Option(
            "--agent",
            metavar="NAME",
            callback=checked_agent,
            autocompletion=complete_callers,
            help="This agent's own sign-in, not the shared one.",
        ),
    ] = None,
    no_browser: Annotated[
        bool, typer.Option("--no-browser", help="Only print the address to open.")
    ] = False,
    sign_out: Annotated[
        bool, typer.Option("--sign-out", help="Revoke the tokens and remove them from this host.")
    ] = False,
    policies: Policies = None,
    as_json: AsJson = False,
) -> None:
    """Sign in to a remote server with OAuth. Agents never see the tokens."""
    if server is None:
        if sign_out or agent:
            raise UsageError("no server is named", "run `pinfold auth SERVER`")
        _list_sign_ins(as_json)
        return
    import asyncio

    from pinfold_runtime.upstream.transport import Endpoint

    name = server.lower()
    launch = _launch(name, policies, is_optional=sign_out)
    endpoint = Endpoint(name, launch, Host(), Caller(agent, ()) if agent else None)

    from pinfold.signing_in import Terminal
    from pinfold_runtime.upstream import sign_in

    whose = f" for {agent}" if agent else ""
    report: dict[str, object] = {"server": name, "agent": agent}
    if sign_out:
        report["revoked"] = revoked = asyncio.run(sign_in.sign_out(endpoint))
        outcome = "revoked the tokens" if revoked else "did not confirm that it revoked the tokens"
        summary = f"Signed out of {name}{whose}. The issuer {outcome}."
    else:
        warn_of_unknown_agent(agent)
        tokens = asyncio.run(sign_in.sign_in(endpoint, Terminal(name, not no_browser)))
        issuer = tokens.authorization_server.issuer
        report |= {"issuer": issuer, "scopes": tokens.scopes}
        scopes = f", with the scopes {' '.join(tokens.scopes)}" if tokens.scopes else ""
        summary = f"Signed in to {name}{whose} at {urlsplit(issuer).netloc}{scopes}."
    if as_json:
        print_json(report)
    else:
        say(summary, "green")


def _launch(name: str, policies: Path | None, is_optional: bool) -> Launch:
    """From the policy folder, since signing in comes before pinning; else from the bundle."""
    from pinfold_compiler.compile import load_servers
    from pinfold_compiler.folder import find_policy_folder
    from pinfold_runtime.host.activation import NoBundle, load_active

    launches: dict[str, Launch] = {}
    try:
        folder = find_policy_folder(policies)
    except UsageError:
        if policies:
            raise
    else:
        launches = {name: setup.launch for name, setup in load_servers(folder).items()}
    if name not in launches and not policies:
        with contextlib.suppress(NoBundle):
            active = load_active(Host()).policy
            launches |= {name: server.launch for name, server in active.servers.items()}
    if name not in launches and not is_optional:
        remote = ", ".join(sorted(n for n, launch in launches.items() if not launch.is_local)[:20])
        raise PinfoldError(
            f'there is no server "{name}" in the policy folder or the active bundle',
            f"the remote servers are: {remote}" if remote else "add it with `pinfold server add`",
        )
    return launches.get(name, Launch())


def _list_sign_ins(as_json: bool) -> None:
    from pinfold_runtime.host.sign_ins import list_sign_ins

    stored = list_sign_ins(Host())
    if as_json:
        print_json(stored)
    elif stored:
        print_table(
            ("SERVER", "AGENT", "STATE", "ISSUER", "SINCE"),
            [
                (s.server, s.agent or "all", s.state, s.issuer or "", moment(s.since))
                for s in stored
            ],
        )
    else:
        say("This host has no sign-ins. Add one with `pinfold auth SERVER`.")
