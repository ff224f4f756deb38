"""Write docs/commands.md from the commands' own help."""

import inspect
from pathlib import Path

import typer

from pinfold.app import app

PAGE = Path(__file__).resolve().parents[1] / "docs" / "commands.md"
INTRODUCTION = """\
# Commands

`python scripts/command_reference.py` writes this page from the code. `pinfold COMMAND --help`
shows the same. Exit 0 is success, 1 a finding or refusal, 2 misuse.

`pinfold --install-completion` sets up completion for bash, zsh, fish or PowerShell, and
`pinfold --show-completion` prints the script. It completes commands and options, and the servers,
tools and audiences of the policy.
"""


def commands(command=None, context=None):
    """The context of every command and group, in the order of the help."""
    if command is None:
        command = typer.main.get_command(app)
        context = typer.Context(command, info_name="pinfold")
    for name in command.list_commands(context) if is_group(command) else ():
        child = command.get_command(context, name)
        if not child.hidden:
            yield (inner := typer.Context(child, info_name=name, parent=context))
            yield from commands(child, inner)


def is_group(command):
    return hasattr(command, "list_commands")


def examples(command):
    lines = (command.epilog or "").splitlines()
    return [line.removeprefix("Example: ") for line in lines if line.startswith("Example: ")]


def render():
    contexts = list(commands())
    panels = {}
    for context in contexts:
        if context.parent.parent is None:
            link = f"[{context.info_name}](#pinfold-{context.info_name})"
            panels.setdefault(context.command.rich_help_panel, []).append(link)
    rows = [f"| {panel} | {', '.join(links)} |" for panel, links in panels.items()]
    index = "\n".join(["| To | Commands |", "|---|---|", *rows])
    return "\n\n".join([INTRODUCTION.strip(), index, *map(_section, contexts)]) + "\n"


def _section(context):
    command, path = context.command, context.command_path
    parts = [f"{'#' * len(path.split())} {path}", _text(inspect.cleandoc(command.help))]
    if not is_group(command):
        usage = " ".join([path, *command.collect_usage_pieces(context)])
        parts.append(f"```\n{usage}\n```")
    if rows := [_row(each, context) for each in command.params if not each.hidden]:
        parts.append("\n".join(["| Argument | Meaning |", "|---|---|", *rows]))
    if lines := examples(command):
        parts.append("\n".join(["```sh", *lines, "```"]))
    return "\n\n".join(parts)


def _row(parameter, context):
    is_option = parameter.param_type_name == "option"
    words = [", ".join([*parameter.opts, *parameter.secondary_opts])] if is_option else []
    if not (is_option and parameter.is_flag):
        words.append(parameter.make_metavar(context))
    notes = [parameter.help or ""]
    if is_option and parameter.required:
        notes.append("Required.")
    if is_option and parameter.multiple and "Repeatable" not in notes[0]:
        notes.append("Repeatable.")
    if parameter.default not in (None, False, "", (), []) and parameter.default is not True:
        notes.append(f"Default: `{getattr(parameter.default, 'value', parameter.default)}`.")
    cells = (f"`{' '.join(words)}`", _text(" ".join(filter(None, notes))))
    return "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in cells) + " |"


def _text(help):
    """Outside code, Markdown would take these for emphasis, tags or formulas."""
    parts = help.split("`")
    for index in range(0, len(parts), 2):
        for char in "*<$":
            parts[index] = parts[index].replace(char, f"\\{char}")
    return "`".join(parts)


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
