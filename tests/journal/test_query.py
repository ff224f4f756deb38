import itertools
import random
import time

import pytest

from pinfold_runtime.core.errors import UsageError
from pinfold_runtime.host.journal import Entry
from pinfold_runtime.host.journal.query import Filter
from tests.journal.samples import decision, fill, outcome


def test_every_filter_finds_what_a_plain_scan_finds(journal, reader, turn_clock):
    chance = random.Random(1)
    values = {
        "caller": ["bot", 'a "b"', "é"],
        "server": ["fs", "git"],
        "name": ["read", "read_all"],
        "decision": ["allow", "deny"],
    }

    def make(number):
        return decision(
            number, **{f: chance.choices(v, [200, 1, 1][: len(v)])[0] for f, v in values.items()}
        )

    for day in (-3, -1, -2, 0):  # a clock can be set back
        turn_clock(day)
        fill(journal, 450, make)
    everything, moment = list(reader.records()), time.time() - 1.5 * 86_400
    for chosen in itertools.product(*([None, *each[1:]] for each in values.values())):
        wanted = {field: value for field, value in zip(values, chosen, strict=True) if value}
        matches = [r for r in everything if all(getattr(r, f) == v for f, v in wanted.items())]
        assert list(reader.records(Filter(**wanted))) == matches
        later = [r for r in matches if r.time >= moment]
        assert list(reader.records(Filter(**wanted, since=moment), backwards=True)) == later[::-1]
    assert len(list(reader.records(Filter(until=moment)))) == 900


def test_a_value_inside_the_arguments_matches_no_filter(journal, reader):
    journal.append([decision(arguments={"caller": "ann", "kind": "prune"})])
    assert reader.page(Filter(caller="ann")).records == []


def test_pages_neither_skip_nor_repeat_while_records_arrive(journal, reader):
    fill(journal, 1200)
    seen, cursor = [], None
    while cursor or not seen:
        page = reader.page(Filter(caller="bot"), 170, cursor)
        seen, cursor = seen + [record.seq for record in page.records], page.older
        fill(journal, 100)
    assert seen == list(range(1200, 0, -1))
    with pytest.raises(UsageError):
        reader.page(cursor="junk")


def test_following_gives_each_new_match_once(journal, reader):
    fill(journal, 3)
    cursor, seen = reader.now(), []
    fill(journal, 700, lambda n: decision(n, decision="deny" if n % 100 == 0 else "allow"))
    for _ in range(5):
        records, cursor = reader.newer(Filter(decision="deny"), cursor, limit=3)
        seen += [record.arguments["n"] for record in records]
    assert seen == list(range(0, 700, 100))


def test_a_call_is_found_with_its_late_outcome(journal, reader):
    fill(journal, 1100)
    journal.append([outcome(7)])
    assert [(r.seq, r.kind) for r in reader.call("call-7")] == [(8, "decision"), (1101, "outcome")]
    assert reader.story("1101") == reader.story("call-7") == Filter(call="call-7")


def test_connections_are_paired_with_their_ends(journal, reader):
    events = [("a", "opened"), ("b", "opened"), ("a", "closed")]
    journal.append([Entry(kind="connection", connection=id, decision=what) for id, what in events])
    assert [(c.id, c.closed and c.closed.seq) for c in reader.connections()] == [
        ("b", None),
        ("a", 3),
    ]


def test_calls_and_errors_are_counted_by_day_and_server(journal, reader, turn_clock):
    for day in (-40, -1):
        turn_clock(day)
        fill(journal, 600)
    journal.append([decision(server="git", decision="deny"), outcome(decision="error"), outcome()])
    turn_clock(0)
    assert [(d.server, d.calls, d.refused, d.errors) for d in reader.daily()] == [
        ("fs", 600, 0, 1),
        ("git", 1, 1, 0),
    ]
