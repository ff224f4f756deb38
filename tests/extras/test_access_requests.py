import re

import pytest

from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.host.access_requests import MAX_OPEN_PER_CALLER, AccessRequests, Wish
from pinfold_runtime.host.home import Host
from tests.support.client import text_of
from tests.support.deployment import deploy, grant
from tests.support.fake_server import tool

ASK = "pinfold_request_access"


@pytest.fixture
def repo(pinfold, fake):
    agents = {"bot": {"audiences": "team", "may_request": True}}
    server = fake(tools=[tool("look"), tool("change", "write")])
    deploy(pinfold, {"s": server.entry}, agents=agents, grants={"g": grant("s", tools="look")})
    pinfold.git("init", "-q", "-b", "main")
    pinfold.git("add", ".")
    pinfold.git("commit", "-qm", "Start")
    return pinfold


def filed(server="", tool="", url=""):
    return AccessRequests(Host()).file("bot", Wish(server, tool, url, "I need it"))[0]


def test_a_request_grants_nothing_and_becomes_a_branch(repo, run):
    client = run(caller="bot", server=None)
    assert client.tools() == ["s__look", ASK]
    reason = 'closes #1\nmode: allow "\x1b[2J\u2028'
    said = text_of(client.call(ASK, tool="s__change", reason=reason))
    (id,) = re.findall(r"Request (\w+) is filed", said)
    assert id in text_of(client.call(ASK, server="S", tool="change", reason="again"))
    assert "\x1b" not in repo("requests", "list").stdout
    repo.write("policies/draft.yaml", "not: [committed")

    made = repo.json("requests", "accept", id)
    assert "error" in client.call("s__change")
    assert repo.git("status", "--porcelain", "-b") == "## main\n?? policies/draft.yaml\n"
    assert "#1" not in repo.git("log", "-1", made["branch"])
    assert "already accepted" in repo("requests", "accept", id, exits=1).stderr
    assert repo.json("requests", "list") == []
    (repo.cwd / "policies/draft.yaml").unlink()
    repo.git("checkout", "-q", made["branch"])
    repo("lint", "--strict")
    (change,) = repo.json("diff", "main")["access"]
    assert (change["callers"], change["after"]) == (["bot"], "approve")
    assert [target["name"] for target in change["targets"]] == ["change"]
    events = [r["decision"] for r in repo.json("journal", "list", "--kind", "request")]
    assert sorted(events) == ["accepted", "filed"]


def test_what_holds_a_credential_or_a_pattern_is_not_filed(repo, run):
    repo("secret", "set", "token", input="swordfish-1234")
    client = run(caller="bot", server=None)
    for arguments in [
        {"url": "https://me:opensesame@mcp.example/"},
        {"url": "https://mcp.example/?key=opensesame"},
        {"url": "https://mcp.example/${secret:token}"},
        {"url": "https://mcp.example/swordfish-1234"},
        {"url": "file:///etc/passwd"},
        {"server": "s", "reason": "use Authorization: Bearer opensesame0123456789"},
        {"server": "s", "headers": {"x": "opensesame"}},
        {"server": "s", "tool": "*"},
        {"server": "s", "reason": " "},
        {"tool": "change"},
        {},
    ]:
        assert client.call(ASK, **{"reason": "why", **arguments})["result"]["isError"], arguments
    client.close()
    assert repo.json("requests", "list", "--all") == []
    assert "opensesame" not in repo("journal", "list", "--json").stdout


def test_only_who_may_ask_gets_the_tool_and_learns_nothing_by_it(repo, run):
    for client in (run(server=None), run("--dry-run", caller="bot", server=None)):
        assert client.tools() == ["s__look"]
        assert client.call(ASK, server="s", reason="why")["error"]["code"] == -32602
    client = run(caller="bot", server=None)
    answers = [text_of(client.call(ASK, server=name, reason="why")) for name in ("s", "none")]
    assert answers[0].split()[2:] == answers[1].split()[2:]


def test_a_request_that_cannot_be_met_stays_open(repo):
    id = filed("s", "chnage")
    assert 'did you mean "change"' in repo("requests", "accept", id, exits=1).stderr
    assert (
        "already grants"
        in repo(
            "requests", "accept", id, "--tool", "look", "--to", "team", "--mode", "allow", exits=1
        ).stderr
    )
    assert "exists" in repo("requests", "accept", id, "--branch", "main", exits=1).stderr
    assert repo.git("branch") == "* main\n"
    repo("requests", "dismiss", id)
    assert [r["state"] for r in repo.json("requests", "list", "--all")] == ["dismissed"]


def test_a_new_server_that_is_not_pinned_is_added_switched_off(repo):
    done = repo(
        "requests", "accept", filed(url="https://mcp.example/v1"), "--no-pin", "--branch", "b"
    )
    assert "pinfold pin mcp-example" in done.stderr
    repo.git("checkout", "-q", "b")
    repo("lint")
    assert repo.json("diff", "main")["access"] == []
    assert "https://mcp.example/v1" in repo.git("show")


def test_one_caller_cannot_flood_the_list(store):
    for number in range(MAX_OPEN_PER_CALLER):
        filed(f"s{number}")
    with pytest.raises(PinfoldError, match="file no more"):
        filed("more")
    requests = AccessRequests(Host())
    requests.close(requests.listed()[0].id, "dismissed")
    assert filed("more") == requests.listed()[-1].id


def test_a_new_server_is_contacted_only_when_accepted_and_is_then_pinned(repo, run, scripted):
    said = text_of(run(caller="bot").call(ASK, url=scripted.url, server="new", reason="why"))
    assert scripted.seen == []
    made = repo.json("requests", "accept", said.split()[1], "--mode", "allow")
    assert "pins/new.json" in made["files"]
    repo.git("checkout", "-q", made["branch"])
    repo("lint")
    assert "allow" in repo("explain", "--as", "bot", "new", "act").stdout
