"""`pinfold keygen`: a key pair for signing bundles."""

import os
from pathlib import Path
from typing import Annotated

import typer

from pinfold.options import example, new_command
from pinfold.output import say
from pinfold.passphrases import VARIABLE, ask_passphrase
from pinfold_runtime.core.errors import UsageError

app = new_command()


@app.command(epilog=example("pinfold keygen ~/keys/acme --passphrase"))
def keygen(
    prefix: Annotated[str, typer.Argument(metavar="PREFIX", help="Writes PREFIX.key, PREFIX.pub.")],
    passphrase: Annotated[
        bool, typer.Option("--passphrase", help=f"Encrypt the key. Setting {VARIABLE} does too.")
    ] = False,
) -> None:
    """Make a key pair for signing bundles. Never overwrites one."""
    from pinfold_compiler.keys import SigningKey

    if not os.path.basename(prefix):
        raise UsageError("the prefix names no file", f"write it like {prefix}acme")
    private, public = Path(f"{prefix}.key"), Path(f"{prefix}.pub")
    is_encrypted = passphrase or bool(os.environ.get(VARIABLE))
    key = SigningKey()
    key.save(private, public, ask_passphrase(str(private), is_new=True) if is_encrypted else None)
    say(f"Wrote {key.public.name}.", "green")
    say(f"  {private}  signs bundles{' (encrypted)' if is_encrypted else ''}: keep it out of git")
    say(f"  {public}  goes to each host: pinfold trust add --policy NAME --key {public}")
