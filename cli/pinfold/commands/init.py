import os
from pathlib import Path, PurePosixPath
from typing import Annotated, Literal

import typer

from pinfold.options import AsJson, example, new_command
from pinfold.output import print_json, say

app = new_command()


@app.command(epilog=example("pinfold init", "pinfold init --name acme --ci gitlab"))
def init(
    name: Annotated[
        str | None,
        typer.Option(help="The name that hosts trust the policy by. Default: the repository's."),
    ] = None,
    ci: Annotated[
        Literal["github", "gitlab", "none"], typer.Option(help="Which CI files to write.")
    ] = "github",
    source: Annotated[
        str | None,
        typer.Option(
            metavar="git+URL@COMMIT",
            help="Where CI and pre-commit get Pinfold. Default: where this copy came from.",
        ),
    ] = None,
    policies: Annotated[
        Path, typer.Option(metavar="DIR", help="The policy folder to create.")
    ] = Path("policies"),
    as_json: AsJson = False,
) -> None:
    """Write a starter policy, pre-commit hooks and CI files. Overwrites nothing."""
    from pinfold_compiler.starter import installed_source, repository_root, start_repository

    folder = Path(os.path.abspath(policies))
    repository = repository_root(folder)
    root = repository or (Path.cwd() if folder.is_relative_to(Path.cwd()) else folder.parent)
    source = source or installed_source()
    within = PurePosixPath(folder.relative_to(root).as_posix())
    files = start_repository(root, within, name, ci, source)
    if as_json:
        return print_json(files)
    for file in files:
        say(f"{file.status:8}{os.path.relpath(root / file.path)}")
    for file in files:
        if file.to_add:
            say(f"\nAdd to {file.path}:\n{file.to_add.rstrip()}")
    steps = [] if repository else ["git init"]
    steps += [
        "pinfold server add NAME -- COMMAND    add a server and pin its tools",
        "pinfold grant NAME TOOL --to team     open one of them",
        "pre-commit install                    check every commit",
    ]
    if ci == "gitlab":
        steps.append("Include .gitlab/pinfold.yml from .gitlab-ci.yml.")
    if ci != "none" and source is None:
        steps.append("Set the CI variable PINFOLD_SOURCE to git+URL@COMMIT of Pinfold.")
    return say("\nNext:\n  " + "\n  ".join(steps))
