import time
from enum import StrEnum
from typing import Annotated

import typer

from pinfold.options import AsJson, Policies, example, new_command
from pinfold.output import print_json, say

app = new_command()


class Format(StrEnum):
    text = "text"
    json = "json"
    sarif = "sarif"
    github = "github"


@app.command(epilog=example("pinfold lint --strict", "pinfold lint --format sarif > lint.sarif"))
def lint(
    policies: Policies = None,
    format: Annotated[Format, typer.Option(help="How to print the findings.")] = Format.text,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on warnings too.")] = False,
    prove: Annotated[
        bool, typer.Option("--prove", help="Also prove conditions and grants needless. Slower.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Check the policy against its pins. Starts no server."""
    from pinfold_compiler import formats
    from pinfold_compiler.compile import compile_folder
    from pinfold_compiler.findings import errors_among
    from pinfold_compiler.folder import find_policy_folder
    from pinfold_compiler.lint import lint as find
    from pinfold_runtime.report.words import counted

    findings = find(compile_folder(find_policy_folder(policies)), time.time(), prove)
    errors = len(errors_among(findings))
    if as_json or format == Format.json:
        print_json(formats.as_json(findings))
    elif format == Format.sarif:
        print_json(formats.as_sarif(findings))
    elif not findings:
        say("no findings", "green")
    else:
        if format == Format.github:
            print(formats.as_github(findings))
        else:
            typer.echo(formats.as_text(findings, typer.style) + "\n")
        say(f"{counted(errors, 'error')}, {counted(len(findings) - errors, 'warning')}", bold=True)
    if errors or (strict and findings):
        raise typer.Exit(1)
