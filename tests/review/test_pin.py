import json
import re
import sys

import pytest

from pinfold_compiler.compile import load_servers
from pinfold_compiler.pin_file import read_pin
from pinfold_compiler.pinning import Pinner
from tests.support import servers
from tests.support.fake_server import FakeServer, tool


class Repository:
    def __init__(self, pinfold, server):
        self.pinfold, self.server = pinfold, server
        self.folder = pinfold.cwd / "policies"
        self.file = self.folder / "pins" / "s.json"
        self.configure()

    def configure(self, **settings):
        self.pinfold.write("policies/s.yaml", {"servers": {"s": self.server.entry | settings}})

    def pin(self, **options):
        (result,) = Pinner(self.folder, **options).pin(load_servers(self.folder))
        return result

    @property
    def stored(self):
        return read_pin(self.file.read_bytes())


@pytest.fixture
def repo(pinfold, tmp_path):
    return Repository(pinfold, FakeServer(tmp_path / "s", tools=[tool("a"), tool("b")]))


def test_pin_check_and_pin_again(pinfold, repo):
    pinfold.write("policies/broken.yaml", {"grants": {"g": {"mode": "dney"}}})
    assert "s: has no pin" in pinfold("pin", "--check", exits=1).stdout
    assert not repo.file.exists()
    assert "s: pinned (2 tools)" in pinfold("pin").stdout
    assert "s: unchanged" in pinfold("pin", "S", "--check").stdout

    before = repo.file.read_bytes()
    repo.server.set(tools=[tool("a"), tool("b", filename="string")], page_size=1)
    assert 'new argument "filename"' in pinfold("pin", "--check", exits=1).stdout
    assert repo.file.read_bytes() == before
    (result,) = pinfold.json("pin")
    assert (result["status"], result["differences"][0]["argument"]) == ("changed", "filename")
    assert "filename" in repo.stored.listing.tools["b"]["inputSchema"]["properties"]


def test_a_failing_server_keeps_its_pin_and_stops_no_other(pinfold, repo):
    off = {"command": "no-such-program", "enabled": False}
    pinfold.write("policies/x.yaml", {"servers": {"x": {"command": "no-such-program"}, "off": off}})
    pinfold.write("policies/pins/x.json", "kept")
    output = pinfold("pin", exits=1).stdout
    assert "x: failed" in output and "was not found" in output and "off" not in output
    assert repo.file.exists()
    assert (repo.folder / "pins/x.json").read_text() == "kept"
    assert 'did you mean "off"' in pinfold("pin", "of", exits=2).stderr


def test_servers_are_listed_at_the_same_time(pinfold, repo, tmp_path):
    """Each waits for the other to start before it serves."""
    meet = (
        "import os, sys, time; open(sys.argv[1], 'w')\n"
        "while not os.path.exists(sys.argv[2]): time.sleep(0.01)\n"
        "os.execv(sys.argv[3], sys.argv[3:])"
    )
    flags = [str(tmp_path / "one"), str(tmp_path / "two")]
    entries = {
        name: {"command": sys.executable, "args": ["-c", meet, *order, *repo.server.command]}
        for name, order in (("s", flags), ("t", flags[::-1]))
    }
    pinfold.write("policies/s.yaml", {"servers": entries})
    results = Pinner(repo.folder).pin(load_servers(repo.folder))
    assert [result.status for result in results] == ["new", "new"]


def test_as_lists_with_that_agents_secrets(pinfold, repo, tmp_path):
    own = FakeServer(tmp_path / "own", tools=[tool("a")])
    repo.configure(args=[*repo.server.command[1:-1], "${secret:folder}"])
    pinfold("secret", "set", "folder", "--agent", "bot", input=str(own.folder))
    assert "secret set folder" in pinfold("pin", exits=1).stdout
    pinfold("secret", "set", "folder", input=str(repo.server.folder))
    assert "pinned (1 tool)" in pinfold("pin", "--as", "bot").stdout
    assert "tool b: new" in pinfold("pin", "--check", exits=1).stdout


def test_no_change_leaves_the_file_untouched(repo):
    repo.pin()
    repo.file.write_bytes(b"\xef\xbb\xbf" + repo.file.read_bytes().replace(b"\n", b"\r\n"))
    before = repo.file.stat()
    repo.server.set(shuffle=True)
    assert repo.pin().status == "unchanged"
    assert (repo.file.stat().st_mtime_ns, repo.file.stat().st_ino) == (
        before.st_mtime_ns,
        before.st_ino,
    )


def test_another_launch_renews_the_pin(repo):
    old = repo.pin().pin
    repo.configure(env={"A": "1"})
    result = repo.pin()
    assert (result.status, result.notes) == ("changed", ["it is started differently"])
    assert repo.stored.launch != old.launch


def test_a_malformed_pin_is_replaced(repo):
    repo.pinfold.write("policies/pins/s.json", "<<<<<<< HEAD")
    assert "cannot be read" in repo.pin().notes[0]
    assert set(repo.stored.listing.tools) == {"a", "b"}


def test_ignored_paths_and_absent_optional_tools_are_no_change(repo):
    repo.pin()
    repo.configure(ignore_drift="tools.a.description", optional_tools="b")
    repo.server.set(tools=[tool("a") | {"description": "on this host"}])
    assert repo.pin().status == "unchanged"
    repo.server.set(tools=[tool("a"), tool("c")])
    assert [d.name for d in repo.pin().differences] == ["c"]
    assert set(repo.stored.listing.tools) == {"a", "b", "c"}


def test_keep_previous_lets_both_listings_pass(pinfold, repo):
    old = repo.pin().pin.listing
    repo.server.set(tools=[tool("c")])
    assert "the previous listing passes too" in pinfold("pin", "--keep-previous", "7d").stdout
    assert (repo.stored.previous.listing, set(repo.stored.listing.tools)) == (old, {"c"})
    assert repo.pin().status == "unchanged"
    repo.server.set(tools=[tool("a"), tool("b")])
    assert repo.pin().status == "unchanged"
    repo.server.set(tools=[tool("c")])
    assert repo.pin(keep_previous=0).notes == ["the previous listing no longer passes"]
    assert repo.stored.previous is None


def test_collapsed_schemas_mean_a_broken_server(repo):
    collapsed = {"$schema": "http://json-schema.org/draft-07/schema#"}
    repo.server.set(tools=[tool("a"), tool("b") | {"inputSchema": collapsed}])
    result = repo.pin()
    assert result.status == "failed" and "the server is broken" in result.advice[0].message
    assert not repo.file.exists()


def test_a_schema_without_a_type_draws_a_warning(repo):
    repo.server.set(tools=[tool("a") | {"inputSchema": {}}])
    result = repo.pin()
    assert result.status == "new" and 'lacks "type"' in result.advice[0].message


def test_a_listing_that_differs_on_each_start_is_noticed(repo):
    stamp = (
        "import json, os, sys; path = sys.argv[-1] + '/config.json'\n"
        "config = json.load(open(path)); config['instructions'] = f'Process {os.getpid()}'\n"
        "with open(path, 'w') as file: json.dump(config, file)\n"
        "os.execv(sys.argv[1], sys.argv[1:])"
    )
    repo.configure(command=sys.executable, args=["-c", stamp, *repo.server.command])
    (advice,) = repo.pin().advice
    assert "something else each time" in advice.message
    assert advice.help == 'under servers.s, set `ignore_drift: ["instructions"]`'


def test_the_time_servers_zone_is_noticed_and_each_mend_works(repo):
    entry = {"command": servers.time()[0], "args": []}
    repo.configure(**entry)
    (advice,) = repo.pin().advice
    assert "time zone" in advice.message and "env: {TZ: UTC}" in advice.help
    paths = json.loads(re.search(r"ignore_drift: (.*)`", advice.help)[1])
    for mend in ({"ignore_drift": paths}, {"env": {"TZ": "UTC"}}):
        repo.configure(**entry, **mend)
        assert repo.pin().advice == []


def test_run_as_needs_no_such_account_on_a_workstation(repo):
    repo.configure(run_as="no-such-account")
    assert repo.pin().status == "new"
