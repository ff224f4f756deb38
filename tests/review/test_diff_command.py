import csv
import io
import re

from tests.review.example import POLICY, TOOLS, commit, grant, write_policy
from tests.support.policies import tool

WIDER = {"grants.new": grant("team", "write")}


def test_formats_and_exit_codes(pinfold):
    write_policy(pinfold)
    commit(pinfold)
    assert pinfold("diff", "--fail-on", "any").stdout == "No change in access.\n"
    write_policy(pinfold, WIDER)
    assert "team, bot · fs/write   WIDER   deny → allow" in pinfold("diff").stdout
    markdown = pinfold("diff", "--format", "markdown", "--fail-on", "wider", exits=1).stdout
    assert "- `team, bot` · `fs/write`: **deny → allow**" in markdown
    data = pinfold.json("diff")
    assert data["wider"] and data["access"][0]["rules_after"][0]["name"] == "new"
    write_policy(pinfold, {"grants.all": None})
    assert "narrower" in pinfold("diff", "--fail-on", "wider").stdout


def test_a_base_with_no_policy_or_no_commit(pinfold):
    pinfold.git("init", "-q")
    write_policy(pinfold)
    unborn = pinfold("diff").stdout
    pinfold.git("commit", "-q", "--allow-empty", "-m", "empty")
    assert "deny → allow" in unborn and pinfold("diff").stdout == unborn


def test_a_base_with_errors_is_compared_with_a_caveat(pinfold):
    write_policy(pinfold, {"guardrails.ask.mode": "dney"})
    commit(pinfold)
    assert "dney" in pinfold("diff", exits=1).stderr
    write_policy(pinfold)
    assert "may be incomplete" in pinfold("diff", "--fail-on", "wider", exits=1).stdout


def test_three_dots_compare_with_the_branch_point(pinfold):
    write_policy(pinfold)
    commit(pinfold)
    pinfold.git("branch", "topic")
    write_policy(pinfold, WIDER)
    commit(pinfold)
    pinfold.git("checkout", "-q", "topic")
    assert "narrower" in pinfold("diff", "main").stdout
    assert "No change" in pinfold("diff", "main...", env={"GIT_DIR": ".git"}).stdout
    assert "the work tree: main..." in pinfold("diff", "main...HEAD", exits=2).stderr


def test_a_guardrail_lost_in_a_submodule_is_wider(pinfold):
    write_policy(pinfold, {"guardrails.ask": None})
    shared = pinfold.write("policies/shared/ask.yaml", {"guardrails": POLICY["guardrails"]})
    for step in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "guardrails"]):
        pinfold.git("-C", shared.parent, *step)
    commit(pinfold)
    assert "No change" in pinfold("diff").stdout
    shared.unlink()
    assert "ops · fs/delete   WIDER   confirm → allow" in pinfold("diff").stdout
    (shared.parent / ".git").rename(pinfold.cwd / "elsewhere")
    assert "git submodule update" in pinfold("diff", exits=1).stderr


def test_a_shallow_clone_is_told_a_fetch_that_works(pinfold, tmp_path):
    write_policy(pinfold)
    commit(pinfold)
    pinfold.git("checkout", "-q", "-b", "topic")
    write_policy(pinfold, WIDER)
    commit(pinfold)
    pinfold.git("clone", "-q", "--depth", "1", pinfold.cwd.as_uri(), tmp_path / "clone")
    pinfold.cwd = tmp_path / "clone"
    message = pinfold("diff", "origin/main", exits=2).stderr
    assert "shallow" in message
    pinfold.git(*re.search(r"`git (fetch .*?)`", message)[1].split())
    assert "WIDER" in pinfold("diff", "origin/main").stdout


def test_outside_a_repository(pinfold):
    write_policy(pinfold)
    ceiling = {"GIT_CEILING_DIRECTORIES": str(pinfold.cwd.parent)}
    assert "git init" in pinfold("diff", exits=2, env=ceiling).stderr


def test_the_access_matrix(pinfold):
    write_policy(pinfold, {"grants.new": grant("bot", "write", when='args.path == "/a"')})
    assert [line.split() for line in pinfold("access").stdout.splitlines()[:4]] == [
        ["SERVER", "TOOL", "CLASS", "ops", "team", "bot"],
        ["fs", "delete", "destructive", "confirm", "-", "-"],
        ["fs", "read", "read", "allow", "allow", "allow"],
        ["fs", "write", "write", "allow", "-", "allow*"],
    ]
    (row,) = pinfold.json("access", "--as", "bot", "--server", "FS", "--tool", "w*")["rows"]
    assert row["access"] == {"bot": {"mode": "allow", "conditional": True, "rules": ["new"]}}
    _, only = pinfold("access", "--as", "team", "--granted").stdout.splitlines()
    assert only.split() == ["fs", "read", "read", "allow", "reads", "(allow)"]
    assert 'did you mean "team"' in pinfold("access", "--as", "teem", exits=2).stderr


def test_a_tools_name_stays_text_in_a_spreadsheet(pinfold):
    write_policy(pinfold, tools=[*TOOLS, tool('=SUM(1,"2")'), tool("z;=1+1")])
    rows = list(csv.reader(io.StringIO(pinfold("access", "--format", "csv").stdout)))
    assert rows[:3] == [
        ["server", "tool", "class", "ops", "team"],
        ["fs", '\'=SUM(1,"2")', "read", "allow", "allow"],
        ["fs", "delete", "destructive", "confirm", "deny"],
    ]
    assert rows[-1][1] == "z;'=1+1"


def test_folders_workflows_and_settings_are_listed(pinfold):
    write_policy(
        pinfold,
        {
            "folders.docs": {"to": "team", "paths": {"/srv/docs": ["read"]}},
            "workflows.nightly": {"agent": "bot", "servers": "fs"},
            "audiences.team.may_request": True,
        },
    )
    lines = [line.split() for line in pinfold("access").stdout.splitlines()]
    assert ["files", "read", "read", "-", "allow*"] in lines
    assert ["docs", "/srv/docs", "read", "team"] in lines
    assert ["nightly", "bot", "fs"] in lines and ["bot", "-", "-", "yes"] in lines
    assert pinfold.json("access", "--as", "ops")["folders"] == []


def test_a_looser_scope_is_wider(pinfold):
    def changes(scope):
        write_policy(pinfold, {"scopes": {"teams": scope}})
        return [(c["direction"], c["path"]) for c in pinfold.json("diff")["settings"]]

    write_policy(pinfold, {"scopes": {"teams": {"audiences": ["team"]}}})
    commit(pinfold)
    assert changes({"audiences": ["team", "ops"]}) == [("wider", "scopes.teams.audiences")]
    assert changes({"servers": ["fs"]}) == [
        ("narrower", "scopes.teams.servers"),
        ("wider", "scopes.teams.audiences"),
    ]
