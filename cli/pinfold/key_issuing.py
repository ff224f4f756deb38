"""What `agent key` and `admin key` share."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from pinfold_runtime.core.values import Json

Replace = Annotated[bool, typer.Option("--replace", help="End the earlier keys at once.")]
All = Annotated[bool, typer.Option("--all", help="End the newest key too.")]


def issue_key(
    policies: Path | None, section: str, name: str, settings: Json, replace: bool
) -> None:
    from pinfold.edits import begin, conclude
    from pinfold_compiler.edit.keys import add_key

    edit = begin(policies)
    key = add_key(edit, section, name, settings, replace)
    with redirect_stdout(sys.stderr):
        conclude(edit)
        print("The key is shown only this once. The policy holds its digest.")
    print(key)


def retire(policies: Path | None, section: str, name: str, all_keys: bool, as_json: bool) -> None:
    from pinfold.edits import begin, conclude
    from pinfold_compiler.edit.keys import retire_keys

    edit = begin(policies)
    retire_keys(edit, section, name, keep_newest=not all_keys)
    conclude(edit, as_json)
