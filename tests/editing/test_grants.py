import itertools
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pinfold_compiler.compile import compile_folder
from pinfold_compiler.edit.granting import Terms, grant
from pinfold_compiler.edit.policy_edit import PolicyEdit
from pinfold_compiler.edit.revoking import revoke
from pinfold_compiler.edit.selection import Selection
from pinfold_compiler.folder import read_folder
from pinfold_compiler.release import apply_policy
from pinfold_runtime.core.decision import Target
from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.host.home import Host
from pinfold_runtime.host.journal.query import Reader
from pinfold_runtime.report.reach import Survey, all_callers
from tests.editing.conftest import FS, GIT, write_policy
from tests.support.client import Client


def test_grant_writes_a_rule_and_says_what_can_be_called(pinfold, folder):
    pinfold("grant", "FS", "read_file", "--to", "team")
    shown = pinfold("grant", "fs", "list_files", "--to", "team").stdout
    assert (folder / "grants.yaml").read_text() == (
        "grants:\n  team-fs:\n    to: [team]\n    server: fs\n"
        "    tools: [read_file, list_files]\n    mode: approve\n"
    )
    assert "team can now call 2 tools on fs:\n  approve: list_files, read_file" in shown
    assert "pinfold apply" in shown
    assert "Nothing to change" in pinfold("grant", "fs", "list_files", "--to", "team").stdout


def test_grant_refuses_what_it_cannot_write(refused):
    assert "--mode" in refused("grant", "fs", "read_file", "--to", "public", exits=2)
    assert 'did you mean "read_file"' in refused("grant", "fs", "read_fil", "--to", "team")
    assert "grants.yaml:6" in refused("grant", "fs", "read_file", "--to", "team", "--when", "a(")


@pytest.mark.parametrize(
    ("selection", "to", "terms", "message"),
    [
        (Selection("fs", ("x*",)), "team", Terms(), "no tool that matches"),
        (Selection("gti"), "team", Terms(), 'no server "gti"'),
        (Selection("git", classes=("write",)), "team", Terms(), "selects nothing"),
        (Selection("fs"), "taem", Terms(), "no audience or agent"),
        (Selection("fs"), "team", Terms(expires="2020-01-01"), "in the past"),
        (Selection("fs"), "team", Terms(expires="soon"), "not a duration"),
        (Selection("fs"), "team", Terms(when=" "), "empty"),
    ],
)
def test_bad_grants(folder, selection, to, terms, message):
    with pytest.raises(PinfoldError, match=message):
        grant(PolicyEdit(folder), selection, to, terms)


def test_snapshot_writes_names_and_an_agent_takes_its_audiences_mode(pinfold, folder):
    pinfold("grant", "fs", "delete_*", "--to", "bot", "--snapshot", "--expires", "7d")
    rule = compile_folder(folder).source.grants["bot-fs"]
    assert (rule.tools, rule.mode) == (("delete_file", "delete_folder"), "approve")
    assert rule.expires.endswith("Z")


def test_grant_says_when_another_rule_decides(pinfold, folder):
    write_policy(folder, rails="guardrails: {careful: {class: destructive, mode: deny}}")
    assert '"careful" says deny' in pinfold("grant", "fs", "--to", "personal").stderr
    report = pinfold.json("grant", "fs", "read_file", "--to", "personal", "--mode", "confirm")
    assert '"personal-fs" says allow' in report["warnings"][0]
    assert report["can_call"]["personal"]["read_file"] == "allow"


@pytest.mark.parametrize("scope", [("--server", "fs"), ()])
def test_grant_from_a_refused_call(pinfold, folder, refused, scope):
    apply_policy(Host(), compile_folder(folder).valid_policy())
    with Client(pinfold, "--as", "bot", *scope) as client:
        for name in ("write_file", "*"):
            assert "error" in client.call(name if scope else f"fs__{name}")
    with closing(Reader(Host())) as journal:
        named, glob = (record for record in journal.records() if record.kind == "decision")
    report = pinfold.json("grant", "--from-call", named.call)
    assert report["can_call"] == {"bot": {"write_file": "approve"}}
    assert "on no server" in refused("grant", "--from-call", glob.seq)


def revoked(folder, rules, selection, to="team"):
    edit = PolicyEdit(write_policy(folder, grants="grants:\n" + rules))
    revoke(edit, selection, to)
    edit.save()
    return read_folder(folder).get("grants.yaml", b"").decode().removeprefix("grants:\n")


@pytest.mark.parametrize(
    ("before", "selection", "after"),
    [
        ("tools: [read_file, list_files]", {"tools": ("read_file",)}, "tools: [list_files]"),
        ('tools: "*"', {"tools": ("read_file",)}, 'tools: "*", except: [read_file]'),
        ('tools: "*"', {"tools": ("delete_*",)}, 'tools: "*", except: [delete_*]'),
        ('tools: "*"', {"classes": ("destructive",)}, 'tools: "*", class: [read, write]'),
        ("class: [read, write]", {"classes": ("write",)}, "class: [read]"),
        ("class: read", {"tools": ("read_file",)}, "class: read, except: [read_file]"),
        ('class: read, prompts: "*"', {"classes": ("read",)}, 'prompts: "*"'),
        ('resources: "*"', {"resources": ("a://b/*",)}, 'resources: "*", except: [a://b/*]'),
    ],
)
def test_revoke_narrows_a_rule(folder, before, selection, after):
    line = "  g: {{to: team, server: fs, mode: allow, {}}}  # why\n".format
    assert revoked(folder, line(before), Selection("fs", **selection)) == line(after)


def test_revoke_removes_a_spent_rule_and_warns_of_its_test(pinfold, folder):
    rules = """
        grants: {g: {to: team, server: fs, tools: list_files, mode: allow}}
        tests: {lists: {as: team, server: fs, tool: list_files, expect: allow, rule: g}}
    """
    write_policy(folder, grants=rules)
    done = pinfold("revoke", "fs", "list_files", "--to", "team")
    assert "team can now call nothing on fs" in done.stdout
    assert "these tests fail, which stops a release: lists" in done.stderr


def test_revoke_names_the_rule_that_it_cannot_change(pinfold, folder, refused):
    write_policy(folder, grants="grants: {g: {to: team, server: fs, class: read, mode: allow}}")
    command = ("revoke", "fs", "read_file", "--to", "bot")
    assert 'grants.yaml:1:10: "g" gives it to all of team' in refused(*command)
    assert pinfold.json(*command, "--deny")["can_call"] == {"bot": {"list_files": "allow"}}


def test_a_failed_write_leaves_every_file(folder):
    edit = PolicyEdit(folder)
    edit.add("audiences", "ops", {}, "a.yaml")
    edit.add("audiences", "dev", {}, "z/b.yaml")
    (folder / "z").write_text("in the way")
    with pytest.raises(PinfoldError, match="cannot write"):
        edit.save()
    assert not (folder / "a.yaml").exists()


def test_an_edit_made_meanwhile_is_not_overwritten(folder):
    edit = PolicyEdit(folder)
    edit.entry("audiences", "public")["description"] = "anyone"
    with (folder / "pinfold.yaml").open("a") as file:
        file.write("# mine\n")
    with pytest.raises(PinfoldError, match="changed meanwhile"):
        edit.save()


def some_of(*choices):
    return st.lists(st.sampled_from(choices), min_size=1, max_size=3, unique=True)


PATTERNS = ("*", "*_file", "delete_*", "read_file", "write_file", "delete_file")
CLASSES = some_of("read", "write", "destructive")
RULES = st.fixed_dictionaries(
    {
        "to": some_of("team", "public", "bot"),
        "server": st.sampled_from([["fs"], ["fs", "git"], ["git", "FS"]]),
        "mode": st.sampled_from(["allow", "approve"]),
    },
    optional={
        "tools": some_of(*PATTERNS),
        "class": CLASSES,
        "prompts": some_of("*", "review"),
        "except": some_of("delete_folder", "list_*"),
    },
).filter(lambda rule: rule.keys() & {"tools", "class", "prompts"})


def access(policy):
    survey = Survey(policy, all_callers(policy), None)
    targets = [Target("fs", name) for name in FS.tools] + [Target("git", n) for n in GIT.tools]
    targets += [Target("fs", name, "prompt") for name in FS.prompts]
    pairs = itertools.product(["team", "public"], targets)
    return {pair: survey.reach(*pair).loosest for pair in pairs}


@settings(max_examples=120)
@given(
    st.lists(RULES, min_size=1, max_size=3),
    st.just([]) | some_of(*PATTERNS),
    st.just([]) | CLASSES,
    st.sampled_from([(), (), ("review",)]),
)
def test_revoke_ends_just_the_access_that_it_names(rules, tools, classes, prompts):
    selection = Selection("fs", tuple(tools), tuple(classes), prompts)
    with tempfile.TemporaryDirectory() as folder:
        grants = {"grants": {f"g{number}": rule for number, rule in enumerate(rules)}}
        edit = PolicyEdit(write_policy(Path(folder), grants=grants))
    revoke(edit, selection, "team")
    named = selection.resolved(edit.before.offers["fs"])
    lost = [Target("fs", name) for name in named.tools.get("fs", ())]
    lost += [Target("fs", name, "prompt") for name in named.prompts.get("fs", ())]
    expected = access(edit.before.valid_policy()) | {("team", t): "deny" for t in lost}
    assert access(edit.compile().valid_policy()) == expected
