"""`pinfold admin`: the keys with which people sign in to the console."""

from typing import Annotated, Literal

import typer

from pinfold import key_issuing
from pinfold.options import AsJson, Policies, example, new_command

app = new_command("Make and end the keys of the console's admins.")

Name = Annotated[str, typer.Argument(metavar="NAME", help="The admin.")]


@app.command(epilog=example("pinfold admin key on-call --role operator"))
def key(
    name: Name,
    role: Annotated[
        Literal["viewer", "operator", "owner"] | None,
        typer.Option(help="Default: the admin's own, or operator for a new one."),
    ] = None,
    replace: key_issuing.Replace = False,
    policies: Policies = None,
) -> None:
    """Print a new key alone on stdout, and write its digest into the policy."""
    key_issuing.issue_key(policies, "admins", name, {"role": role} if role else {}, replace)


@app.command(epilog=example("pinfold admin retire on-call --all"))
def retire(
    name: Name,
    all_keys: key_issuing.All = False,
    policies: Policies = None,
    as_json: AsJson = False,
) -> None:
    """Finish a rotation: end every key of the admin but the newest."""
    key_issuing.retire(policies, "admins", name, all_keys, as_json)
