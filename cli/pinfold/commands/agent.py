"""`pinfold agent`: the keys with which agents reach `pinfold serve`."""

from typing import Annotated

import typer

from pinfold import key_issuing
from pinfold.completing import complete_callers
from pinfold.options import AsJson, Policies, example, new_command

app = new_command("Make and end the keys of agents.")

Name = Annotated[
    str, typer.Argument(metavar="NAME", help="The agent.", autocompletion=complete_callers)
]


@app.command(epilog=example("pinfold agent key release-bot --audience team > key.txt"))
def key(
    name: Name,
    audiences: Annotated[
        list[str] | None,
        typer.Option(
            "--audience",
            metavar="NAME",
            help="Set its audiences. Creates the agent if it is absent.",
            autocompletion=complete_callers,
        ),
    ] = None,
    replace: key_issuing.Replace = False,
    policies: Policies = None,
) -> None:
    """Print a new key alone on stdout, and write its digest into the policy."""
    settings = {"audiences": audiences} if audiences else {}
    key_issuing.issue_key(policies, "agents", name, settings, replace)


@app.command(epilog=example("pinfold agent retire release-bot"))
def retire(
    name: Name,
    all_keys: key_issuing.All = False,
    policies: Policies = None,
    as_json: AsJson = False,
) -> None:
    """Finish a rotation: end every key of the agent but the newest."""
    key_issuing.retire(policies, "agents", name, all_keys, as_json)
