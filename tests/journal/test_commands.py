"""`pinfold journal`, on what a real enforcer wrote."""

import json
import shutil
import subprocess
from contextlib import closing

import pytest

from pinfold_compiler.keys import SigningKey
from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.host.home import Host
from pinfold_runtime.host.journal import Journal
from pinfold_runtime.host.journal.attestation import anchor
from pinfold_runtime.host.journal.exporting import export
from pinfold_runtime.host.journal.exports import export_filter, read_export
from pinfold_runtime.host.journal.query import Filter, Reader
from pinfold_runtime.host.journal.verifying import read_anchors, verify_export
from tests.journal.samples import decision, fill
from tests.support import servers
from tests.support.cli import PINFOLD
from tests.support.client import Client
from tests.support.deployment import deploy, entry, grant

KEY = SigningKey()


@pytest.fixture
def written():
    with closing(Journal(Host())) as journal:
        fill(journal, 9, lambda n: decision(n, decision="deny" if n % 4 == 1 else "allow"))
        yield journal


def exported(folder, **filters):
    with closing(Reader(Host())) as reader:
        export(reader, Filter(**filters), folder, KEY.sign, KEY.public.name)
    return folder


def faults(folder, anchors=()):
    verdict = verify_export(folder, KEY.public, anchors)
    return [f.message for f in (*verdict.faults, *verdict.chains[0].faults)]


def test_a_session_can_be_listed_shown_and_verified(pinfold):
    rule = grant("time", tools="get_current_time", when='args.timezone == "UTC"')
    deploy(pinfold, {"time": entry(servers.time())}, grants={"utc-only": rule})
    pinfold("secret", "set", "word", input="Zq7Xk9Vb3")
    with Client(pinfold, "--as", "team", "--server", "time") as client:
        client.call("get_current_time", timezone="UTC")
        client.call("get_current_time", timezone="\x1b[2J Zq7Xk9Vb3")

    listed = pinfold("journal", "list").stdout
    assert 'time/get_current_time  [utc-only]  {"timezone":"UTC"}' in listed
    assert "activation" in listed
    assert "\x1b" not in listed
    filters = ("--agent", "team", "--server", "TIME", "--tool", "get_current_time", "--since", "1h")
    [refused] = pinfold.json("journal", "list", *filters, "--decision", "deny")
    assert refused["arguments"] == {"timezone": "\x1b[2J [redacted]"}
    assert not any(b"Zq7Xk9Vb3" in file.read_bytes() for file in pinfold.state.glob("journal*"))

    [done] = pinfold.json("journal", "list", "--kind", "outcome")
    call = pinfold.json("journal", "show", done["seq"])
    assert [(r["kind"], r["decision"]) for r in call] == [("decision", "allow"), ("outcome", "ok")]
    assert done["result"]["digest"] in pinfold("journal", "show", done["call"]).stdout
    [connection] = pinfold.json("journal", "connections")
    assert (connection["opened"]["caller"], connection["closed"]["decision"]) == ("team", "closed")
    assert pinfold("journal", "show", connection["id"]).stdout.count("get_current_time") >= 3
    assert "verified" in pinfold("journal", "verify").stdout


def test_follow_prints_records_as_they_come(pinfold, written):
    command = [PINFOLD, "journal", "list", "-f", "-n", "1", "--decision", "deny", "--json"]
    with subprocess.Popen(command, env=pinfold.env, stdout=subprocess.PIPE) as follower:
        try:
            assert json.loads(follower.stdout.readline())["seq"] == 6
            written.append([decision(), decision(decision="deny")])
            assert json.loads(follower.stdout.readline())["seq"] == 11
        finally:
            follower.terminate()


def test_an_export_verifies_elsewhere_with_only_the_public_key(pinfold, written, tmp_path):
    made = pinfold.json("journal", "export", "-o", "report")
    public = shutil.copy(made["public_key"], tmp_path)
    elsewhere = {"PINFOLD_HOME": str(tmp_path / "elsewhere")}
    done = pinfold("journal", "verify", "report", "--key", public, env=elsewhere)
    assert "verified 9 records" in done.stdout
    pinfold("keygen", "other")
    done = pinfold("journal", "verify", "report", "--key", "other.pub", exits=1)
    assert "was not signed by" in done.output
    assert "already exists" in pinfold("journal", "export", "-o", "report", exits=2).output


def test_anchors_prune_and_settings(pinfold, written):
    pinfold("keygen", "audit")
    first = pinfold("journal", "anchor", "--key", "audit.key").stdout
    assert pinfold.json("journal", "settings", "--retention", "90d")["retention"] == 90 * 86_400
    second = pinfold("journal", "anchor", "--key", "audit.key").stdout
    pinfold.write("anchors", "\ufeff" + first + json.dumps(json.loads(second), indent=2) + "\r\n")
    assert "Pruned 10 records" in pinfold("journal", "prune", "--before", "0s").stdout
    verify = ("journal", "verify", "--anchor", "anchors", "--key", "audit.pub")
    assert "anchored up to record 10" in pinfold(*verify).stdout
    Reader(Host()).database.execute("DELETE FROM journal")
    assert pinfold.json(*verify, exits=1)["ok"] is False


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (lambda r: [*r[:3], r[3].replace(b"bot", b"ann"), *r[4:]], "record 4 was altered"),
        (lambda r: [*r[:3], b"\xff\n", *r[4:]], "record 4 was altered"),
        (lambda r: r[:3] + r[4:], "record 4 is missing"),
        (lambda r: r[1:], "record 1 is missing"),
        (lambda r: r[:-2], "records 8 to 9 are missing from the end"),
        (lambda r: [*r[:3], r[4], r[3], *r[5:]], "record 4 is missing or out of order"),
        (lambda r: [*r[:4], r[3], *r[4:]], "record 4 is out of order or repeated"),
        (
            lambda r: [*r[:3], b'{"seq":4,"kind":"omitted"' + r[3][-76:], *r[4:]],
            "was rewritten after signing",
        ),
    ],
)
def test_a_changed_export_is_reported_by_number(written, tmp_path, edit, expected):
    file = exported(tmp_path / "report") / "journal.jsonl"
    file.write_bytes(b"".join(edit(file.read_bytes().splitlines(keepends=True))))
    assert expected in faults(file.parent)[0]


def test_line_ends_and_a_byte_order_mark_change_nothing(written, tmp_path):
    folder = exported(tmp_path / "report")
    for file in folder.iterdir():
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    assert faults(folder) == []
    assert len(list(read_export(folder))) == 9


def test_the_page_is_signed_and_shows_text_as_text(written, tmp_path):
    written.append([decision(name="<script>\u202e", arguments={"a": "</td><img src=x>"})])
    page = exported(tmp_path / "report") / "report.html"
    text = page.read_text("utf-8")
    assert "&lt;script&gt;\\u202e" in text
    assert "<img" not in text
    page.write_text(text.replace("<b>2</b>", "<b>0</b>"), "utf-8")
    assert faults(page.parent) == ["report.html was altered after signing"]


def test_a_filtered_export_verifies_against_an_anchor(written, tmp_path):
    (tmp_path / "anchor").write_bytes(anchor(Reader(Host()).heads(), KEY.sign))
    folder = exported(tmp_path / "report", decision="deny")
    assert faults(folder, read_anchors([tmp_path / "anchor"], KEY.public)) == []
    assert [record.seq for record in read_export(folder)] == [2, 6]
    assert export_filter(folder) == Filter(decision="deny")
    assert list(read_export(folder / "journal.jsonl", kind="outcome")) == []
    with pytest.raises(PinfoldError, match="is not a signed journal anchor"):
        read_anchors([folder / "signature.sigstore.json"], KEY.public)
    with pytest.raises(PinfoldError, match=r"report\.html:1: not a journal record"):
        list(read_export(folder / "report.html", kind="decision"))


def test_an_export_of_many_hosts_has_a_file_for_each(shared_store, tmp_path):
    for name in ("a", "b"):
        with closing(Journal(Host(tmp_path / name))) as journal:
            fill(journal, 3)
    folder = exported(tmp_path / "report")
    verdict = verify_export(folder, KEY.public, [])
    assert (verdict.ok, [chain.records for chain in verdict.chains]) == (True, [3, 3])
    assert len(list(read_export(folder, kind="decision"))) == 6


def test_a_broken_chain_is_never_signed(written, tmp_path):
    Reader(Host()).database.execute("DELETE FROM journal WHERE id = 4")
    with pytest.raises(PinfoldError, match="record 4 is missing"):
        exported(tmp_path / "out" / "report")
    assert list((tmp_path / "out").iterdir()) == []
