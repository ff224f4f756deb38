import asyncio

import pytest

from pinfold.edits import callable_tools
from pinfold.permissions.editor import Editor
from pinfold.permissions.question import Question
from pinfold_compiler.compile import compile_folder, load_policy
from pinfold_compiler.edit.permissions import Grid
from pinfold_compiler.edit.policy_edit import PolicyEdit
from pinfold_compiler.folder import read_folder
from pinfold_runtime.core.errors import PinfoldError
from tests.editing.conftest import GIT, POLICY, write_policy
from tests.support.policies import policy_files, tool, write_files

RULES = """
    grants:
      all: {to: [personal, team], server: fs, tools: "*", prompts: "*", mode: allow}
      some: {to: public, server: fs, tools: read_file, mode: allow, when: 'args.path == "a"'}
    guardrails:
      careful: {class: destructive, mode: confirm}
"""


@pytest.fixture
def rules(folder):
    return write_policy(folder, rules=RULES)


def after(folder, keys, server="fs"):
    """The heading, the details, and whether a question is open."""

    async def drive():
        editor = Editor(folder, Grid(compile_folder(folder)), server)
        async with editor.run_test(size=(80, 24)) as pilot:
            await pilot.pause()
            for key in keys.split():
                await pilot.press(key)
                await pilot.pause()
            screen = next(s for s in editor.screen_stack[::-1] if not isinstance(s, Question))
            texts = (str(part.render()) for part in screen.query("#heading, #detail"))
            return "\n".join(texts), isinstance(editor.screen, Question)

    return asyncio.run(drive())


def test_unsaved_shows_only_after_a_real_change(rules):
    assert "unsaved" in after(rules, "space")[0]
    shown, _ = after(rules, "space space m m m o o")
    assert "unsaved" not in shown
    assert "for personal: confirm\ngrant all (rules.yaml:3): allow\nguardrail careful" in shown


def test_enter_never_grants_everything_or_saves(rules):
    before = read_folder(rules)
    shown, is_asking = after(rules, "a enter", "git")
    assert is_asking and "unsaved" not in shown
    assert after(rules, "a y s enter", "git")[1]
    assert after(rules, "space q enter")[1]
    assert read_folder(rules) == before


def test_saving_writes_what_the_grid_shows(rules):
    keys = "enter down down space down m right o right slash l i s t enter space c s y"
    assert "unsaved" not in after(rules, keys, None)[0]
    policy = load_policy(rules)
    assert callable_tools(policy, "personal", "fs") == {
        "delete_file": "confirm",
        "delete_folder": "confirm",
        "read_file": "approve",
        "write_file": "allow",
    }
    assert not any("team" in rule.to for rule in policy.grants.values())
    assert callable_tools(policy, "public", "fs") == {
        "list_files": "confirm",
        "read_file": "allow (conditional)",
    }


def test_a_new_mode_never_drops_a_condition(rules):
    column = Grid(compile_folder(rules)).column("fs", "public")
    with pytest.raises(PinfoldError, match="terms"):
        column.cycle("read_file")
    column.switch_off(["read_file"])
    column.switch_on(["read_file"], "allow")
    assert not column.is_changed


def test_a_tool_named_like_a_glob_grants_only_itself(tmp_path):
    tools = {"fs": [tool("*"), tool("other")], "git": GIT}
    folder = write_files(tmp_path / "p", policy_files({"pinfold.yaml": POLICY}, tools))
    edit = PolicyEdit(folder)
    grid = Grid(edit.before)
    grid.column("fs", "team").switch_on(["*"], "allow")
    grid.write(edit)
    assert callable_tools(edit.check().draft, "team", "fs") == {"*": "allow"}


def test_it_needs_a_terminal(refused):
    assert "pinfold grant" in refused("permissions", exits=2)
