import os
import shlex
import subprocess
from itertools import takewhile
from pathlib import Path

import pytest

from scripts.command_reference import commands, examples, is_group, render
from tests.support.cli import PINFOLD

COMMANDS = {context.command_path: context for context in commands()}
SHELL_SYNTAX = {"<", ">", ">>", "|", "&&", "#"}


@pytest.mark.parametrize("path", COMMANDS)
def test_every_command_has_help_and_an_example_that_parses(path):
    context = COMMANDS[path]
    command = context.command
    assert command.help
    assert [p.name for p in command.params if not p.help and not p.hidden] == []
    if is_group(command):
        return
    own = [line.partition(path)[2] for line in examples(command) if path in line]
    assert own
    for line in own:
        words = list(takewhile(lambda word: word not in SHELL_SYNTAX, shlex.split(line)))
        command.make_context(context.info_name, words, parent=context.parent)


def test_the_reference_has_every_command():
    headings = {line.lstrip("# ") for line in render().splitlines() if line.startswith("##")}
    assert headings == set(COMMANDS)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("gra", ["grant"]),
        ("server re", ["rename", "remove"]),
        ("server get g", ["git"]),
        ("grant fs --sn", ["--snapshot"]),
        ("grant fs del", ["delete_file", "delete_folder"]),
        ("revoke fs read_file --to p", ["personal", "public"]),
    ],
)
def test_bash_completes(pinfold, folder, typed, offered):
    script = f"""
        eval "$(_PINFOLD_COMPLETE=source_bash pinfold)"
        COMP_WORDS=(pinfold {typed}); COMP_CWORD={len(typed.split())}
        _pinfold_completion pinfold; echo "${{COMPREPLY[@]}}"
    """
    env = pinfold.env | {"PATH": f"{Path(PINFOLD).parent}{os.pathsep}{os.environ['PATH']}"}
    shown = subprocess.check_output(["bash", "-c", script], cwd=pinfold.cwd, env=env, text=True)
    assert shown.split() == offered
