"""Writing, verifying and pruning, on both stores."""

import hashlib
import json
import time
from contextlib import closing

import pytest

from pinfold_runtime.host.database import StoreError
from pinfold_runtime.host.home import Host
from pinfold_runtime.host.journal import Journal, blocks, floods, record, upkeep
from pinfold_runtime.host.journal.query import Filter, Reader
from pinfold_runtime.host.journal.settings import Settings
from pinfold_runtime.host.journal.verifying import verify_journal
from pinfold_runtime.host.secrets import set_secret
from tests.journal.samples import decision, fill, outcome
from tests.support.client import eventually


def faults(reader, anchors=()):
    verdict = verify_journal(reader, anchors)
    found = [*verdict.faults, *(fault for chain in verdict.chains for fault in chain.faults)]
    assert verdict.ok == (not found)
    return [fault.message for fault in found]


def lines(reader):
    return [line for (line,) in reader.database.execute("SELECT line FROM journal ORDER BY id")]


def rewrite(reader, seq, old, new):
    """Edit a record, and mend every hash from there on, as the documented format says."""
    stored = lines(reader)
    previous = json.loads(stored[seq - 2])["hash"]
    stored[seq - 1] = stored[seq - 1].replace(old, new)
    for number, line in enumerate(stored[seq - 1 :], seq):
        body = line[: line.rindex(',"hash"')]
        previous = hashlib.sha256((previous + body).encode()).hexdigest()
        line = f'{body},"hash":"{previous}"}}'
        reader.database.execute("UPDATE journal SET line = ? WHERE id = ?", (line, number))


def test_writers_of_one_host_share_one_chain(host, journal, reader):
    with closing(Journal(host)) as other:
        for number in range(20):
            (journal, other, other)[number % 3].append([decision(number), outcome(number)])
    journal.append([decision(number) for number in range(700)])
    assert [record.seq for record in reader.records()] == list(range(1, 741))
    assert faults(reader) == []


def test_no_secret_reaches_the_index(journal, reader):
    journal.set_known_secrets(["Zq7Xk9Vb3"])
    fill(journal, 600, lambda number: decision(number, name="https://example.com/Zq7Xk9Vb3"))
    [(terms,)] = reader.database.execute("SELECT terms FROM journal_blocks")
    assert ("example.com/[redacted]" in terms, "Zq7" in terms, faults(reader)) == (True, False, [])


def test_a_failed_append_stores_nothing_and_the_next_goes_on(journal, reader):
    journal.append([decision()])
    reader.database.execute("ALTER TABLE journal RENAME TO away")
    with pytest.raises(StoreError):
        journal.append([decision(), decision()])
    reader.database.execute("ALTER TABLE away RENAME TO journal")
    journal.append([decision()])
    assert (len(lines(reader)), faults(reader)) == (2, [])


def test_a_deleted_journal_stops_the_writing(tmp_path):
    with closing(Journal(Host())) as journal:
        (tmp_path / "state" / "journal.db").unlink()
        with pytest.raises(StoreError, match="deleted or replaced"):
            eventually(lambda: journal.append([decision()]))


def test_a_single_event_is_redacted_with_the_hosts_secrets(host, reader):
    set_secret(host, "tracker", "Zq7Xk9Vb3")
    record(host, decision(reason="it said Zq7Xk9Vb3"))
    assert next(reader.records()).reason == "it said [redacted]"


@pytest.mark.parametrize(
    ("statements", "expected"),
    [
        (["UPDATE journal SET line = replace(line, 'bot', 'ann') WHERE id = 4"], ["4 was altered"]),
        (["UPDATE journal SET line = replace(line, 'hash', 'hush') WHERE id = 9"], ["9 was alt"]),
        (["UPDATE journal SET line = 'junk' WHERE id = 4"], ["4 was altered", "5 was altered"]),
        (["DELETE FROM journal WHERE id = 4"], ["record 4 is missing"]),
        (["DELETE FROM journal WHERE id < 3"], ["records 1 to 2 are missing"]),
        (
            [f"UPDATE journal SET id = {a} WHERE id = {b}" for a, b in ((0, 4), (4, 5), (5, 0))],
            ["4 is out of order: it is numbered 5", "5 is out of order", "6 was altered"],
        ),
        (
            [
                "UPDATE journal_chains SET pruned = 2, pruned_hash ="
                " (SELECT substr(line, length(line) - 65, 64) FROM journal WHERE id = 2)"
            ],
            ["up to 2 are gone, and no prune says so"],
        ),
    ],
)
def test_tampering_is_reported_by_number(journal, reader, statements, expected):
    fill(journal, 9)
    for statement in statements:
        reader.database.execute(statement)
    found = faults(reader)
    assert len(found) == len(expected), found
    assert all(part in message for part, message in zip(expected, found, strict=True)), found


def test_damage_stops_neither_writing_nor_listing(journal, reader):
    fill(journal, 9)
    reader.database.execute("UPDATE journal SET line = '{junk' WHERE id = 4")
    fill(journal, 600)
    assert [r.seq for r in reader.records() if r.kind == "damaged"] == [4]
    assert len(list(reader.records(Filter(caller="bot")))) == 608


def test_an_index_that_hides_records_is_reported(journal, reader):
    fill(journal, 600)
    reader.database.execute("UPDATE journal_blocks SET terms = replace(terms, 'bot', 'ann')")
    assert "the index of records 1 to" in faults(reader)[0]


def test_an_anchor_catches_a_rewritten_shortened_or_replaced_history(journal, reader):
    fill(journal, 9)
    anchors = reader.heads()
    fill(journal, 3)
    assert faults(reader, anchors) == []
    rewrite(reader, 4, "bot", "ann")
    assert faults(reader) == []
    assert "record 9 differs from its anchor" in faults(reader, anchors)[0]
    reader.database.execute("DELETE FROM journal WHERE id > 3")
    assert "the history ends at 3: it was shortened" in faults(reader, anchors)[0]
    reader.database.execute("DELETE FROM journal_chains")
    assert "it was replaced" in faults(reader, anchors)[0]


def test_pruning_past_an_anchor_is_no_way_around_it(host, journal, reader):
    fill(journal, 3)
    old = reader.heads()
    fill(journal, 3)
    new = reader.heads()
    upkeep.prune(host, before=time.time() + 1)
    assert "vouches for nothing" in faults(reader, old)[0]
    assert faults(reader, old + new) == []


def test_pruning_keeps_the_rest_verifiable_and_the_counts(host, journal, reader, turn_clock):
    turn_clock(-10)
    fill(journal, 700, lambda number: decision(number, caller="former"))
    turn_clock(0)
    fill(journal, 700)
    counts, week_ago = reader.daily(), time.time() - 7 * 86_400
    assert upkeep.prune(host, before=week_ago, dry_run=True) == 700
    assert upkeep.prune(host, before=week_ago, by="ann") == 700
    assert upkeep.prune(host, before=week_ago) == 0
    fill(journal, 1)
    assert (len(lines(reader)), faults(reader)) == (702, [])
    assert [r.caller for r in reader.records(Filter(kind="prune"))] == ["ann"]
    assert [day.calls for day in reader.daily()] == [counts[0].calls, counts[1].calls + 1]
    assert "former" not in str(reader.database.execute("SELECT terms FROM journal_blocks"))


def test_a_writer_that_slept_through_a_prune_goes_on_at_the_head(host, journal, reader):
    fill(journal, 2)
    with closing(Journal(host)) as other:
        fill(other, 5)
    upkeep.prune(host, before=time.time() + 1)
    journal.append([decision()])
    assert ([r.seq for r in reader.records()], faults(reader)) == ([8, 9], [])


def test_the_size_cap_holds(host, reader):
    upkeep.change_settings(host, Settings(max_size=10**6))
    with closing(Journal(host)) as journal:
        fill(journal, 2000, lambda number: decision(number, arguments={"text": "word " * 400}))
    assert 500_000 < sum(map(len, lines(reader))) < 10**6 + 2 * blocks.BLOCK_SIZE
    assert faults(reader) == []


def test_retention_prunes_even_a_small_journal(host, journal, reader, turn_clock):
    turn_clock(-40)
    fill(journal, 5)
    turn_clock(0)
    upkeep.change_settings(host, Settings(retention=30 * 86_400))
    record(host, decision())
    assert [r.kind for r in reader.records()] == ["settings", "decision", "prune"]
    assert faults(reader) == []


def test_a_running_writer_takes_up_whole_results(host, journal, reader):
    result = {"text": "word " * 1000}

    def is_kept_whole():
        journal.append([outcome(result=result)])
        return reader.page(limit=1).records[0].result.text == json.dumps(result)

    assert not is_kept_whole()
    upkeep.change_settings(host, Settings(whole_results=True))
    eventually(is_kept_whole)


def test_a_flood_of_refusals_is_counted_and_crowds_nothing_out(host, reader):
    junk = {"text": "word " * 700}
    with closing(Journal(host)) as journal:
        fill(journal, 3000, lambda n: decision(n, name=f"t{n}", decision="deny", arguments=junk))
        journal.append([decision(), decision(caller="other", decision="deny")])
    stored = list(reader.records(Filter(kind="decision", caller="bot", decision="deny")))
    counted = sum(r.detail["count"] for r in reader.records(Filter(kind="flood")))
    assert len(stored) + counted == 3000
    assert sum(map(len, lines(reader))) < floods.ALLOWANCE * 1.05
    assert reader.page(Filter(decision="allow")).records
    assert reader.page(Filter(caller="other")).records


def test_hosts_of_one_database_have_a_chain_each(shared_store, tmp_path, monkeypatch):
    journals = []
    for name in ("a", "b"):
        monkeypatch.setenv("PINFOLD_HOST_NAME", name)
        journals.append(Journal(Host(tmp_path / name)))
    for number in range(6):
        journals[number % 2].append([decision(number)])
    with closing(Reader(Host(tmp_path / "console"))) as reader:
        assert [(head.host, head.seq) for head in reader.heads()] == [("a", 3), ("b", 3)]
        first = reader.page(limit=4)
        records = first.records + reader.page(limit=4, cursor=first.older).records
        assert sorted(r.arguments["n"] for r in records) == list(range(6))
        assert [r.time for r in records] == sorted((r.time for r in records), reverse=True)
        assert [r.arguments["n"] for r in reader.records(Filter(host="b"))] == [1, 3, 5]
        with reader.database.transaction(reader.chains("a")[0].id):
            journals[1].append([decision() for _ in range(600)])  # it does not wait for a
        assert faults(reader) == []
