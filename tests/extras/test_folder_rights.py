import contextlib
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pinfold_compiler.lint import lint
from pinfold_runtime.core.callers import Caller
from pinfold_runtime.core.folders import Rights
from pinfold_runtime.core.policy import Folder
from pinfold_runtime.files import disk
from tests.extras.files_server import ALL, Files, contents, document, plant
from tests.support.deployment import grant
from tests.support.policies import compiled

SECRET = "hunter2"


@pytest.fixture
def root(tmp_path):
    plant(tmp_path, {"outside/key": SECRET, "project-2/key": SECRET})
    return plant(tmp_path / "project", {"a.txt": "plain", "app/b": "b", "app/secrets/key": SECRET})


@pytest.fixture
def files(root):
    return Files({root: ALL, root / "app/secrets": []})


def guardrail(folder, tools, mode="deny"):
    when = f'has(args.path) && args.path.within("{folder}")'
    return {
        "guardrails": {"keep-out": {"server": "files", "tools": tools, "when": when, "mode": mode}}
    }


def assert_out_of_reach(files, root, path):
    before = contents(root.parent / "outside"), contents(root)
    for tool, args in [
        ("read", {"path": path}),
        ("list", {"path": os.path.dirname(path)}),
        ("search", {"path": path, "text": SECRET}),
        ("write", {"path": path, "content": "x"}),
        ("edit", {"path": path, "old_text": SECRET, "new_text": "x"}),
        ("delete", {"path": path}),
        ("move", {"source": path, "destination": root / "loot"}),
        ("move", {"source": root / "a.txt", "destination": path}),
    ]:
        files.refused(tool, **args)
    assert (contents(root.parent / "outside"), contents(root)) == before


@pytest.mark.parametrize(
    "way",
    [
        *("app/secrets/key", "app//secrets/./key", "app/SECRETS/key", "app/\u017fecrets/key"),
        *("../outside/key", "../project-2/key", "app/../app/secrets/key"),
        *("out/key", "in/key", "in/../secrets/key", "out/../outside/key", "out/new/file"),
    ],
)
def test_no_spelling_or_link_leaves_the_rights(root, files, way):
    (root / "out").symlink_to(root.parent / "outside")
    (root / "in").symlink_to("app/secrets")
    assert_out_of_reach(files, root, f"{root}/{way}")


@pytest.mark.parametrize("path", ["a.txt", "~/a.txt", "", "/a\0b", "C:\\a"])
def test_a_path_must_be_absolute(files, path):
    assert files.decide("read", path=path).mode == "deny"


def test_a_link_is_followed_within_the_rights_and_deleted_as_itself(root, files):
    (root / "good").symlink_to("a.txt")
    (root / "bad").symlink_to(root.parent / "outside/key")
    assert files.ok("read", path=root / "good") == "plain"
    files.refused("write", path=root / "bad", content="x")
    files.ok("delete", path=root / "bad")
    assert (root.parent / "outside/key").read_text() == SECRET


def test_search_and_list_show_nothing_past_the_rights(root, files):
    (root / "out").symlink_to(root.parent / "outside")
    (root / "key").symlink_to(root.parent / "outside/key")
    assert files.ok("search", path=root, text=SECRET) == "[no matches]"
    assert files.ok("search", path=root, text="key") == "[no matches]"
    assert files.ok("list", path=root / "app") == "b (1 bytes)"


def test_search_reaches_a_folder_that_is_opened_again(root):
    plant(root, {"app/secrets/public/note": SECRET})
    inner = root / "app/secrets/public"
    files = Files({root: ["read"], root / "app/secrets": [], inner: ["read"]})
    assert files.ok("search", path=root, text=SECRET) == f"{inner}/note:1: {SECRET}"


def test_a_parent_of_a_carve_out_stays(root, files):
    assert "all that is in" in files.refused("delete", path=root / "app")
    files.refused("delete", path=root / "APP")
    files.refused("move", source=root / "app", destination=root / "open")
    (root / "app").rename(root / "other")
    files.refused("move", source=root / "other", destination=root / "app")


def test_a_move_gains_no_right(root):
    files = Files({root: ALL, root / "app": ["write", "delete"]})
    assert "no read right" in files.refused("move", source=root / "app/b", destination=root / "b")


def test_entries_add_up_and_the_decision_names_the_one_that_allowed(root):
    folders = {
        "mine": {"to": "bot", "paths": {str(root): ["write"], f"{root}/app": []}},
        "ours": {"to": "team", "paths": {f"{root}/app": ["read", "delete"]}},
    }
    files = Files({}, folders=folders)
    assert files.decide("read", path=root / "app/b").rule == "folders/ours"
    assert files.decide("write", path=root / "x", content="").rule == "folders/mine"
    files.refused("write", path=root / "app/x", content="")
    files.ok("move", source=root / "app/b", destination=root / "b")


def test_a_plain_grant_adds_no_right(root):
    files = Files({root / "app": ["read"]}, grants={"all": grant("files")})
    files.refused("read", path=root / "a.txt")
    assert files.decide("delete", path=root / "app/b").cause == "not-granted"


def test_folders_are_made_only_where_writing_is_allowed(root):
    files = Files({root / "x/y": ALL})
    files.refused("write", path=root / "x/y/z", content="")
    assert not (root / "x").exists()


def test_the_policy_may_name_a_folder_by_a_link(root, tmp_path):
    (tmp_path / "alias").symlink_to(root)
    (root / "hidden").symlink_to("app/secrets")
    files = Files({tmp_path / "alias": ALL, tmp_path / "alias/hidden": []})
    assert files.ok("read", path=root / "a.txt") == "plain"
    assert_out_of_reach(files, root, f"{root}/app/secrets/key")
    files.refused("delete", path=root / "hidden")


def test_a_link_on_a_path_within_a_writable_one_carries_no_rights(root):
    (root / "public").symlink_to(root.parent / "outside")
    assert_out_of_reach(Files({root: ALL, root / "public": ALL}), root, f"{root}/public/key")


def test_a_granted_folder_cannot_be_replaced_by_a_link(root, tmp_path):
    (root / "out").symlink_to(tmp_path / "outside")
    scratch = plant(tmp_path / "scratch", {"x": ""})
    files = Files({root: ALL, scratch: ALL})
    files.ok("delete", path=scratch)
    assert "put a link" in files.refused("move", source=root / "out", destination=scratch)
    files.ok("move", source=root / "out", destination=scratch / "out")


@pytest.mark.parametrize(("source", "destination"), [("app/out", "v1/out"), ("app", "v1")])
def test_no_link_is_put_on_the_way_to_a_path_of_another_caller(root, source, destination):
    (root / "app/out").symlink_to(root.parent / "outside")
    (root.parent / "current").symlink_to(root / "v1/out")
    folders = {
        "mine": {"to": "bot", "paths": {str(root): ALL}},
        "theirs": {"to": "other", "paths": {f"{root.parent}/current": ["read"]}},
    }
    files = Files({}, folders=folders, agents={n: {"audiences": "team"} for n in ("bot", "other")})
    refusal = files.refused("move", source=root / source, destination=root / destination)
    assert "put a link" in refusal


def test_a_guardrails_exception_cannot_be_led_elsewhere(root):
    (root / "here").symlink_to(root)
    when = f'!args.path.within("{root}/open")'
    rule = {"server": "files", "tools": "write", "when": when, "mode": "deny"}
    files = Files({root: ALL}, guardrails={"only-there": rule})
    assert "put a link" in files.refused("move", source=root / "here", destination=root / "open")


def test_edit_without_read_tells_nothing_and_lint_says_so(root):
    files, path = Files({root: ["edit"]}), root / "a.txt"
    answers = {files.refused("edit", path=path, old_text=t, new_text=t) for t in ("plain", "x")}
    assert ["no read right" in answer for answer in answers] == [True]
    blind = document({root: ["edit"]})
    assert [f.message for f in lint(compiled(blind, {}), 0)] == ["`edit` works only with `read`"]
    blind["folders"]["more"] = {"to": "team", "paths": {str(root.parent): ["read"]}}
    assert not lint(compiled(blind, {}), 0)


def test_a_key_file_outside_the_state_folder_is_closed(root, monkeypatch):
    monkeypatch.setenv("PINFOLD_KEY_FILE", str(root / "app/secrets/key"))
    files = Files({root: ALL})
    files.refused("read", path=root / "app/secrets/key")
    files.refused("delete", path=root / "app")


def test_the_hosts_state_is_closed_whatever_the_policy_says(root, tmp_path):
    files = Files({tmp_path: ALL, tmp_path / "state/inner": ALL, "/proc": ["read"]})
    plant(files.host.folder(), {"inner/key": "of the host"})
    (root / "way").symlink_to(files.host.home)
    assert_out_of_reach(files, root, f"{root}/way/inner/key")
    assert files.ok("search", path=tmp_path, text="of the host") == "[no matches]"
    assert "state" not in files.ok("list", path=tmp_path)
    files.refused("delete", path=tmp_path)
    files.refused("read", path=f"/proc/{os.getpid()}/environ")


def swap_for_link(path, target):
    path.rename(path.with_name(f"was-{path.name}"))
    path.symlink_to(target)


@pytest.mark.parametrize("swapped", ["door", "door/key"])
@pytest.mark.parametrize("tool", ["read", "search", "edit", "write"])
def test_a_link_swapped_in_after_the_last_check_leads_nowhere(
    root, files, monkeypatch, swapped, tool
):
    plant(root, {"door/key": "harmless"})
    target, reach = root.parent / swapped.replace("door", "outside"), disk.reach

    @contextlib.contextmanager
    def reach_after_a_swap(path, *args):
        if path.startswith(str(root)):
            swap_for_link(root / swapped, target)
        with reach(path, *args) as spot:
            yield spot

    monkeypatch.setattr(disk, "reach", reach_after_a_swap)
    more = {
        "search": {"text": "hunt"},
        "edit": {"old_text": SECRET, "new_text": ""},
        "write": {"content": ""},
    }
    files.refused(tool, path=root / "door/key", **more.get(tool, {}))
    assert contents(root.parent / "outside") == {"key": SECRET.encode()}


@pytest.mark.parametrize("mode", ["deny", "approve"])
def test_a_link_swapped_in_after_the_decision_meets_the_guardrail(root, mode):
    plant(root, {"door/key": "harmless"})
    files = Files({root: ALL}, **guardrail(root / "app/secrets", "read", mode))
    files.after_the_decision = lambda: swap_for_link(root / "door", root / "app/secrets")
    assert "keep-out" in files.refused("read", path=root / "door/key")


@pytest.mark.parametrize("mode", ["deny", "approve"])
@pytest.mark.parametrize("tools", ["read", "search", "*"])
def test_search_does_not_slip_past_a_guardrail(root, tools, mode):
    files = Files({root: ALL}, **guardrail(root / "app/secrets", tools, mode))
    found = files.ok("search", path=root, text=SECRET)
    assert found == files.ok("search", path=root, text="absent")
    assert "a.txt:1" in files.ok("search", path=root, text="plain")


@pytest.mark.parametrize("tools", ["read", "edit", "delete", "*"])
@pytest.mark.parametrize("source", ["app", "app/secrets/key"])
def test_a_move_does_not_slip_past_a_guardrail(root, tools, source):
    files = Files({root: ALL}, **guardrail(root / "app/secrets", tools, "approve"))
    assert "keep-out" in files.refused("move", source=root / source, destination=root / "open")
    files.ok("move", source=root / "app/b", destination=root / "b")


def test_an_edit_does_not_tell_what_a_guarded_file_holds(root):
    files, key = Files({root: ALL}, **guardrail(root / "app/secrets", "read")), "app/secrets/key"
    answers = {
        files.refused("edit", path=root / key, old_text=t, new_text=t) for t in ("hunt", "x")
    }
    assert len(answers) == 1


def test_a_move_does_not_write_where_a_guardrail_forbids(root):
    files = Files({root: ALL}, **guardrail(root / "new/secrets", "write"))
    assert "keep-out" in files.refused("move", source=root / "app", destination=root / "new")


def test_deleting_a_parent_needs_the_consent_that_its_contents_need(root):
    files = Files({root: ALL}, **guardrail(root / "app/secrets", "delete", "approve"))
    assert "keep-out" in files.refused("delete", path=root / "app")
    assert files.decide("delete", path=root / "app/secrets").mode == "approve"
    files.ok("delete", path=root / "app/secrets")
    files.ok("delete", path=root / "app")


@pytest.mark.parametrize("link", ["links/current", "links", "stable"])
def test_a_guardrail_is_not_undone_by_removing_the_link_that_it_goes_through(root, link):
    (root / "links").mkdir()
    (root / "links/current").symlink_to("../stable")
    (root / "stable").symlink_to("app")
    files = Files({root: ALL}, **guardrail(root / "links/current/secrets", "read"))
    files.refused("delete", path=root / link)
    files.refused("move", source=root / link, destination=root / "aside")
    files.refused("move", source=root / "a.txt", destination=root / link)
    files.refused("read", path=root / "app/secrets/key")


PATHS = st.lists(st.sampled_from("ab"), max_size=3).map(lambda parts: "/" + "/".join(parts))
ENTRIES = st.dictionaries(PATHS, st.sets(st.sampled_from(ALL)).map(tuple), max_size=4)


@settings(max_examples=200)
@given(st.lists(ENTRIES, max_size=3), PATHS)
def test_rights_agree_with_a_plain_model(entries, path):
    def holds(folder, inner):
        return f"{inner}/".startswith(folder.rstrip("/") + "/")

    def model(at):
        tops = [(e, max((p for p in e if holds(p, at)), key=len, default=None)) for e in entries]
        return {right for entry, top in tops if top for right in entry[top]}

    folders = {str(n): Folder(to=("bot",), paths=paths) for n, paths in enumerate(entries)}
    rights = Rights(folders, Caller("bot", ()), home=None)
    assert rights.at(path) == model(path)
    below = [inner for entry in entries for inner in entry if holds(path, inner)]
    assert rights.throughout(path) == model(path).intersection(*map(model, below))
