"""`folders` in the policy, and through the real commands."""

import pytest

from pinfold_compiler.diff import diff_policies
from pinfold_compiler.lint import lint
from pinfold_compiler.testing import run_tests
from tests.extras.files_server import ALL, document, plant
from tests.support.client import MODERN, eventually, text_of
from tests.support.deployment import deploy, grant
from tests.support.policies import compiled, tool


def findings(policy, listings=None):
    return [(f.id, f.message) for f in lint(compiled(policy, listings or {}), now=0)]


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("docs", "does not start with /"),
        ("~/docs", "does not start with /"),
        ("/srv/*.txt", "no glob"),
        ("/srv/../etc", "`..`"),
        ("/srv/${env:X}", "placeholder"),
        ("${host:home}x", "does not start with /"),
        ("/srv ", "white space"),
    ],
)
def test_a_path_that_can_be_misread_is_an_error(path, words):
    ((id, message),) = findings(document({path: ["read"]}))
    assert id == "bad-value" and words in message


def test_lint_finds_what_gives_nothing_or_clashes():
    assert findings(document({"/a": ALL, "/a/b": []})) == []
    assert findings(document({"/a": ALL, "/A/": []}))[0][0] == "duplicate-key"
    assert findings(document({"/a": []})) == [("matches-nothing", '"work" gives no right')]
    plain = document({"/a": ["read"]}, grants={"g": grant("files", "approve")})
    assert findings(plain) == [("matches-nothing", 'a grant gives nothing on "files"')]
    own = document({"/a": ALL}, servers={"files": {"command": "x"}})
    assert findings(own, {"files": [tool("t")]})[0][0] == "duplicate-name"


def test_the_policys_tests_see_the_rights():
    def case(path, expect, **more):
        call = {"as": "bot", "server": "files", "tool": "read", "args": {"path": path}}
        return {**call, "expect": expect, **more}

    home = {"host": {"home": "/home/me"}}
    tests = {
        "in": case("/srv/x", "allow", rule="folders/work", **home),
        "carved": case("/srv/secrets/x", "deny", **home),
        "home": case("/home/me/notes/x", "allow", **home),
        "no home known": case("/srv/x", "deny"),
    }
    paths = {"/srv/": ["read"], "/srv/secrets": [], "${host:home}/notes": ["read"]}
    compilation = compiled(document(paths, tests=tests), {})
    results = run_tests(compilation.valid_policy(), compilation.source.tests)
    assert [result.passed for result in results] == [True] * 4


@pytest.mark.parametrize(
    ("before", "after", "directions"),
    [
        ({"/a": ALL}, {"/a": ALL, "/a/s": []}, {"narrower"}),
        ({"/a": ALL, "/a/s": []}, {"/a": ALL}, {"wider"}),
        ({"/a": ALL, "/b": ["read"]}, {"/a": ALL}, {"narrower"}),
        ({"/a": ALL}, {"/a": ALL, "/b": ["read"]}, {"wider"}),
        ({"/a": ALL}, {"/a/": ALL, "/a/b": ALL}, {"neutral"}),
        ({"/a": ALL}, {"/a/b": ALL}, {"narrower", "neutral"}),
        ({"/home": ALL, "${host:home}/.ssh": []}, {"/home": ALL}, {"wider"}),
    ],
)
def test_diff_counts_what_paths_inherit(before, after, directions):
    policies = [compiled(document(paths), {}).valid_policy() for paths in (before, after)]
    assert {change.direction for change in diff_policies(*policies).settings} == directions


def deploy_folders(pinfold, paths, **sections):
    policy = document(paths, **sections)
    return deploy(pinfold, {}, **{k: v for k, v in policy.items() if k not in ("version", "name")})


def test_an_agent_works_in_its_folder_and_a_person_undoes_it(pinfold, run, tmp_path):
    root = plant(tmp_path / "project", {"a.txt": "old", "secrets/key": "hunter2"})
    deploy_folders(pinfold, {root: ALL, root / "secrets": []})
    client = run(caller="bot", server=None, version=MODERN)
    listed = client.request("tools/list")["result"]["tools"]
    assert [t["name"].removeprefix("files__") for t in listed] == sorted(
        [*ALL, "list", "move", "search"]
    )
    assert all(t["description"].endswith(f"Works in: {root}") for t in listed)
    assert text_of(client.call("files__read", path=f"{root}/a.txt")) == "old"
    assert "no read right" in text_of(client.call("files__read", path=f"{root}/secrets/key"))
    client.call("files__write", path=f"{root}/a.txt", content="new")
    client.call("files__delete", path=f"{root}/none")
    client.close()

    (item,) = pinfold.json("files", "trash")
    assert item["id"] in pinfold("files", "trash", "--agent", "bot").stdout
    assert "in the trash" in pinfold("files", "restore", item["id"]).stdout
    assert (root / "a.txt").read_text() == "old"
    assert "no item" in pinfold("files", "restore", "../state.db", exits=1).stderr
    audit = pinfold.json("files", "audit")
    assert [(a["action"], a["outcome"]) for a in audit] == [
        *(("restore", "ok"), ("delete", "error"), ("write", "ok")),
        *(("read", "denied"), ("read", "ok")),
    ]
    assert audit[2]["call"] == item["call"]
    changes = pinfold("files", "audit", "--changes", "--path", root / "a.txt").stdout
    assert len(changes.splitlines()) == 3
    assert "Removed 1 item" in pinfold("files", "purge", "--older-than", "0s").stdout
    assert "folders/work" in pinfold("access", "--as", "bot").stdout
    args = f'{{"path": "{root}/a.txt"}}'
    assert (
        "folders/work" in pinfold("explain", "--as", "bot", "files", "read", "--args", args).stdout
    )


def test_approvals_apply_and_a_new_bundle_takes_rights_away_at_once(pinfold, run, tmp_path):
    root = plant(tmp_path / "project", {"old/a": "a", "b": "b"})
    when = f'has(args.path) && args.path.within("{root}/old")'
    guardrails = {"ask": {"class": "destructive", "when": when, "mode": "approve"}}
    deploy_folders(pinfold, {root: ALL}, guardrails=guardrails)
    client = run(caller="bot", server="files")
    held = client.start_call("delete", path=f"{root}/old")
    (waiting,) = eventually(lambda: pinfold.json("approvals", "list"))
    assert (root / "old").exists()
    pinfold("approvals", "approve", waiting["id"])
    assert text_of(client.response(held)).startswith("Deleted.")
    deploy_folders(pinfold, {root: ["read"], root / "b": []})
    assert client.call("read", path=f"{root}/b")["result"]["isError"]
    assert client.tools() == ["list", "read", "search"]


def test_edits_that_come_together_are_all_kept(pinfold, run, tmp_path):
    root = plant(tmp_path / "project", {"f": " ".join(f"<{n}>" for n in range(20))})
    deploy_folders(pinfold, {root: ALL})
    clients = [run(caller="bot", server="files") for _ in range(2)]
    calls = [
        clients[n % 2].start_call("edit", path=f"{root}/f", old_text=f"<{n}>", new_text=f"{n}")
        for n in range(20)
    ]
    for n, call in enumerate(calls):
        clients[n % 2].response(call)
    assert (root / "f").read_text().split() == list(map(str, range(20)))
