"""The manual stays true: its links lead somewhere, its commands parse and its YAML loads."""

import re
import shlex
from itertools import takewhile

import pytest

from pinfold_compiler.document import Document
from scripts.command_reference import PAGE, is_group, render
from tests.onboarding.test_help import COMMANDS, SHELL_SYNTAX
from tests.support.tools import ROOT

PAGES = [ROOT / "README.md", *sorted(set((ROOT / "docs").glob("*.md")) - {PAGE})]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)
    return [text for language, text in found if language in languages]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_the_command_reference_is_current():
    assert PAGE.read_text("utf-8") == render(), "run: python scripts/command_reference.py"


def test_the_readme_leads_to_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


@each_page
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text("utf-8"))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


@each_page
def test_commands_parse_and_yaml_loads(page):
    for text in blocks(page, "yaml"):
        alternatives = text.splitlines() if text.startswith("when:") else [text]
        assert not any(Document("", page.name, each.encode()).faults for each in alternatives), text
    script = "\n".join(blocks(page, "sh", "console", "bash", "")).replace("\\\n", " ")
    for line in re.findall(r"(?m)(?:^|^\$ |\| )(pinfold [a-z].*)", script):
        words = list(
            takewhile(lambda word: word not in SHELL_SYNTAX, shlex.split(line, comments=True))
        )
        length = 3 if is_group(COMMANDS[" ".join(words[:2])].command) else 2
        context = COMMANDS[" ".join(words[:length])]
        context.command.make_context(context.info_name, words[length:], parent=context.parent)
