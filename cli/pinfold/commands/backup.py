"""`pinfold backup`: save and restore a host's state."""

from pathlib import Path
from typing import Annotated

import typer

from pinfold.options import example, new_command
from pinfold.output import say, warn
from pinfold.passphrases import ask_passphrase
from pinfold_runtime.host.database import database_url
from pinfold_runtime.host.home import Host

app = new_command("Save and restore this host's trust, bundle, secrets and journal.")

File = Annotated[Path, typer.Argument(metavar="FILE", help="The backup.")]


@app.command(epilog=example("pinfold backup create /mnt/backups/pinfold.backup"))
def create(file: File) -> None:
    """Write the state to a file, encrypted with PINFOLD_PASSPHRASE or a passphrase you type."""
    from pinfold_runtime.host.backup.create import create_backup

    host = Host()
    create_backup(host, file, ask_passphrase("the backup", is_new=True))
    say(f"Saved {host.home} to {file}.", "green")
    if database_url(host.home):
        warn("this holds only the host's files and keys: back up PostgreSQL with pg_dump")


@app.command(epilog=example("pinfold backup restore /mnt/backups/pinfold.backup"))
def restore(
    file: File,
    replace: Annotated[
        bool,
        typer.Option("--replace", help="Move present state aside. Its floor and signers stay."),
    ] = False,
) -> None:
    """Bring the state back from a backup. Stop Pinfold on this host first."""
    from pinfold_runtime.host.backup.restore import restore_backup

    host = Host()
    aside = restore_backup(host, file, ask_passphrase("the backup"), replace)
    say(f"Restored {host.home}.", "green")
    if aside:
        say(f"What it replaced is in {aside}.")
    say("Next: `pinfold status`, and deploy the newest bundle.")
