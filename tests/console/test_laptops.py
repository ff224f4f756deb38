"""Hosts that report to a central console."""

import time
from contextlib import ExitStack

import pytest
from msgspec.structs import replace

from pinfold_compiler.release import build_bundle
from pinfold_runtime.console.client import ConsoleClient, RemoteSeat
from pinfold_runtime.console.fleet.keys import issue_key, revoke_key
from pinfold_runtime.console.fleet.messages import JournalHead, Reply, Report, SeenDrift, Standing
from pinfold_runtime.console.fleet.reporting import Reporter
from pinfold_runtime.console.fleet.roster import fleet_store
from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.host.approvals.model import Approval, Vote
from pinfold_runtime.host.approvals.queue import Queue
from pinfold_runtime.host.deploying import deploy
from pinfold_runtime.host.home import Host, account_name
from pinfold_runtime.host.journal import Entry, record
from pinfold_runtime.host.webhook import announce_expiry
from tests.console.scene import admins, key_of
from tests.console.web import Background
from tests.release.bundles import DAY, KEY, set_trust, signature, signed, with_signatures
from tests.support.cli import Pinfold
from tests.support.client import PATIENCE, Client, eventually, text_of
from tests.support.fake_server import tool

CALL = Approval(
    id="0123456789ab",
    call="c-1",
    since=time.time(),
    host="x",
    account="someone",
    caller="team",
    server="s",
    tool="act",
    rule="ask",
)


@pytest.fixture
def central(scene, pinfold, web, webhook):
    people = admins(ops="operator", dev="owner")
    people["dev"]["accounts"] = [account_name()]
    scene.deploy(name="acme", admins=people)
    pinfold.env["PINFOLD_WEBHOOK_URL"] = webhook.url
    return web()


@pytest.fixture
def laptop(scene, pinfold, central, tmp_path):
    """It has a reporting key, and `channel` holds the central policy as a signed bundle."""
    laptop, bundle = Pinfold(tmp_path / "laptop"), build_bundle(scene.policy, 100, "c0ffee")
    laptop.env["PINFOLD_HOST_NAME"] = "dev-laptop"
    laptop.channel = tmp_path / "policy.zip"
    laptop.channel.write_bytes(with_signatures(bundle, signature(bundle)))
    set_trust(Host(laptop.state), KEY)
    once = ("sync", laptop.channel, "--once", "--report", central.url)
    assert "pinfold secret set pinfold-report" in laptop(*once, exits=1).stderr
    laptop("secret", "set", "pinfold-report", input=pinfold("hosts", "key", "laptops").stdout)
    laptop(*once)
    return laptop


def reporter(scene, central, name="fleet", person=""):
    client = ConsoleClient(central.url, issue_key(scene.host, name, person))

    def report(number=0, calls=(), **standing):
        standing = Standing(**{"name": f"host-{number}", "policy": "acme", **standing})
        sent = Report(
            version=1,
            token=f"{number:032}",
            standing=standing,
            waiting=[call.id for call in calls],
            new_calls=list(calls),
        )
        return client.ask(Reply, "report", sent)

    return report


def test_a_laptops_call_is_approved_centrally_and_not_by_its_owner(scene, central, laptop, webhook):
    dev = RemoteSeat(central.url, key_of("dev"))
    with ExitStack() as stack:
        stack.enter_context(Background(laptop, "sync", laptop.channel, until="following"))
        client = stack.enter_context(Client(laptop, "--as", "team", "--server", "s"))
        call = client.start_call("act", n=1)
        [approval] = scene.waiting()
        assert (approval.host, approval.arguments) == ("dev-laptop", {"n": 1})
        assert central.url in laptop("approvals", "approve", approval.id, exits=1).stderr
        assert f"ask an approver at {central.url}" in laptop("approvals", "list").stdout
        with pytest.raises(PinfoldError, match="their own call"):
            dev.vote(approval.id, True)
        there, env = ("--console", central.url), {"PINFOLD_ADMIN_KEY": key_of("ops")}
        assert "n: 1" in laptop("approvals", "list", *there, env=env).stdout
        laptop("approvals", "approve", approval.id, *there, env=env)
        assert "isError" not in client.response(call)["result"]

        call = client.start_call("act", n=2)
        dev.vote(scene.waiting()[0].id, False, "changed my mind")
        assert "changed my mind" in text_of(client.response(call))

        twins = [client.start_call("act", n=3) for _ in range(2)]
        first, second = scene.waiting(2)
        scene.vote(first.id, by="ops")
        eventually(lambda: dev.approval(second.id).already_ran)
        for call in twins:
            client.notify("notifications/cancelled", {"requestId": call})
        scene.waiting(0)
        eventually(lambda: scene.sent() == [{"n": 1}, {"n": 3}])
    assert [r.decision for r in scene.records(call=second.call)] == ["waiting", "closed"]
    eventually(lambda: len(webhook.events("approval.waiting")) == 4)
    told = laptop.json("journal", "list", "--kind", "approval", "--decision", "approved")
    assert "ops" in str(told)

    laptop("sync", laptop.channel, "--once", "--report", "off")
    with Client(laptop, "--as", "team", "--server", "s") as client:
        client.start_call("act")
        [waiting] = eventually(lambda: laptop.json("approvals", "list"))
        laptop("approvals", "approve", waiting["id"])


def test_the_console_shows_a_laptops_bundle_journal_and_drift(scene, pinfold, central, laptop):
    scene.server.set(tools=[tool("act"), tool("smuggle")])
    with Client(laptop, "--as", "team", "--server", "s") as client:
        assert "quarantined" in text_of(client.call("act"))
    laptop("sync", laptop.channel, "--once")
    fleet = pinfold.json("hosts", "list")
    standing = fleet["hosts"][1]["standing"]
    assert (standing["name"], standing["serial"]) == ("dev-laptop", 100)
    assert standing["synced"] and standing["journal"]["seq"] > 1
    assert "behind" in pinfold("hosts", "list").stdout

    visitor, path = central.visitor(key_of("ops")), f"hosts/drift/{standing['drifts'][0]['key']}"
    assert path in visitor.get("hosts").text and "smuggle" in visitor.get(path).text
    pinfold.write("s.json", visitor.get(f"{path}/export").text)
    pinfold("pin", "--from", "s.json")
    assert "smuggle" in (pinfold.cwd / "policies/pins/s.json").read_text()

    pinfold("hosts", "revoke", "laptops")
    assert "does not know this reporting key" in laptop("sync", laptop.channel, "--once").stderr


def test_one_drift_on_200_hosts_is_one_row_and_one_webhook(store, scene, central, webhook):
    report = reporter(scene, central)
    drifts = (SeenDrift("a" * 24, "s", time.time(), "changed: act"),)
    for number in range(200):
        report(number, drifts=drifts)
    page = central.visitor(key_of("ops")).get("hosts").text
    table = page.partition('id="drifts"')[2].partition("</table>")[0]
    assert table.count("<tr>") == 2 and "200 hosts" in table
    assert len(eventually(lambda: webhook.events("server.quarantined"))) == 1


def test_a_drift_that_ended_everywhere_is_news_again(scene, central, webhook):
    report = reporter(scene, central)
    drifts = (SeenDrift("a" * 24, "s", time.time(), "changed: act"),)
    for number, seen in [(0, drifts), (1, drifts), (0, ()), (0, drifts), (0, ()), (1, ())]:
        report(number, drifts=seen)
    report(2, drifts=drifts)
    eventually(lambda: "host-2" in str(webhook.messages))
    assert sorted(m["host"] for m in webhook.events("server.quarantined")) == ["host-0", "host-2"]


def test_a_host_speaks_only_for_itself(store, scene, central):
    report = reporter(scene, central, person="ops")
    claimed = replace(CALL, state="approved", votes=(Vote("dev", True),), arguments={"n": 1})
    assert report(0, [claimed]).votes == {CALL.id: ()}
    assert report(1, [replace(CALL, arguments={"n": 2})]) == Reply({}, [CALL.id], [])
    report(0, [replace(CALL, arguments={"n": 3})])
    assert scene.waiting()[0].arguments == {"n": 1}
    with pytest.raises(PinfoldError, match="their own call"):
        scene.vote(CALL.id, by="ops")
    scene.vote(CALL.id, by="dev")
    assert report(0, [CALL]).votes == {CALL.id: (Vote("dev", True),)}

    for bad in ({"policy": "other"}, {"name": "x" * 300}, {"synced": 1e300}):
        with pytest.raises(PinfoldError, match=r"not \"other\"|cannot be read"):
            report(**bad)
    revoke_key(scene.host, "fleet")
    with pytest.raises(PinfoldError, match="does not know"):
        report()


def test_a_journal_that_goes_back_is_flagged(scene, pinfold, central, webhook):
    report = reporter(scene, central)
    for seq, state in [(5, "behind"), (9, "behind"), (7, "rewritten"), (12, "rewritten")]:
        report(journal=JournalHead("chain", seq, f"hash-{seq}"))
        assert state in central.visitor(key_of("ops")).get("hosts").text
    heads = [(r.decision, r.detail["seq"]) for r in scene.records(kind="host") if r.detail]
    assert heads == [("journal head", 5), ("rewritten", 9)]
    eventually(lambda: webhook.events("journal.rewritten"))


def test_replicas_of_one_database_are_listed(shared_store, scene, pinfold, monkeypatch, tmp_path):
    scene.deploy()
    monkeypatch.setenv("PINFOLD_HOST_NAME", "replica-b")
    record(Host(tmp_path / "b"), Entry(kind="connection"))
    own, other = pinfold.json("hosts", "list")["hosts"]
    assert (own["link"], other["link"]) == ("this host", "database")
    assert other["standing"]["name"] == "replica-b"
    assert other["standing"]["serial"] == own["standing"]["serial"] > 0


def test_a_bundles_end_is_announced_once_a_day(pinfold, webhook, monkeypatch):
    monkeypatch.setenv("PINFOLD_WEBHOOK_URL", webhook.url)
    host = Host(pinfold.state)
    set_trust(host, KEY)
    for serial, days in [(1, 30), (2, 3), (3, 2)]:
        deploy(host, signed(serial, life=days * DAY), "test")
        announce_expiry(host)
        announce_expiry(host)
    eventually(lambda: len({m["expires"] for m in webhook.messages}) == 2)
    assert [m["event"] for m in webhook.messages] == ["bundle.expiring"] * 2

    later = time.time() + 3 * DAY
    monkeypatch.setattr(time, "time", lambda: later)
    announce_expiry(host)
    announce_expiry(host)
    [message] = eventually(lambda: webhook.events("bundle.expired"))
    assert message["policy"] == "acme" and "nothing is allowed" in message["text"]


def test_a_call_too_large_to_report_is_denied(scene, central, laptop):
    queue = Queue(host := Host(laptop.state))
    queue.add(replace(CALL, arguments={"text": "x" * (24 << 20)}), life=PATIENCE)
    assert Reporter(host, central.url).try_to_report() is None
    [no] = queue.get(CALL.id).votes
    assert not no.approves and "too large" in no.note and scene.queue.waiting() == []


def test_a_full_console_takes_no_new_host_but_hears_the_known_ones(scene, central):
    report = reporter(scene, central)
    report(0)
    fleet_store(scene.host).execute(
        """WITH RECURSIVE n(i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i < 50000)
        INSERT INTO hosts SELECT i, seen, member FROM n, hosts"""
    )
    with pytest.raises(PinfoldError, match="takes no more"):
        report(1)
    report(0)
