"""`pinfold build`: from the policy folder to an unsigned bundle."""

import time
from pathlib import Path
from typing import Annotated

import typer

from pinfold.options import AsJson, Policies, example, new_command
from pinfold.output import print_json, say, warn
from pinfold_runtime.core.statement import MAX_SERIAL

app = new_command()


@app.command(epilog=example("pinfold build -o acme.pinfold"))
def build(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The bundle.")],
    serial: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=0,
            max=MAX_SERIAL,
            help="Default: the commit's time, or now for uncommitted work.",
        ),
    ] = None,
    policies: Policies = None,
    as_json: AsJson = False,
) -> None:
    """Lint, test and compile the policy into a bundle. Writes nothing if either fails."""
    from pinfold_compiler.compile import checked_policy
    from pinfold_compiler.folder import find_policy_folder
    from pinfold_compiler.provenance import commit_of
    from pinfold_compiler.release import build_bundle
    from pinfold_runtime.core.bundle import pack
    from pinfold_runtime.core.statement import decode_statement
    from pinfold_runtime.core.trust import CLOCK_SKEW
    from pinfold_runtime.host.atomic import write_atomically

    folder = find_policy_folder(policies)
    policy = checked_policy(folder)
    commit = commit_of(folder)
    if serial is None:
        serial = commit.time if commit else int(time.time())
    bundle = build_bundle(policy, serial, commit.id if commit else None)
    write_atomically(output, pack(bundle))
    if serial > time.time() + CLOCK_SKEW:
        warn(f"hosts refuse serial {serial} for now: read as a Unix time, it is in the future")
    if as_json:
        print_json(decode_statement(bundle.statement).release)
        return
    origin = f"commit {commit.id[:12]}" if commit else "uncommitted work"
    say(f'Built {output}: "{policy.name}", serial {serial}, from {origin}.', "green")
    say(f"Next: pinfold sign {output} --key PREFIX.key (or --keyless)")
