import itertools
import random
import time
from collections import Counter

import pytest

from pinfold_compiler.traffic.replay import replay
from pinfold_runtime.core.callers import caller_named
from pinfold_runtime.core.decision import Evaluator, Situation, Target
from pinfold_runtime.core.policy import encode_policy
from pinfold_runtime.core.values import sha256
from pinfold_runtime.host.journal.records import Record
from tests.review import test_diff_model as model
from tests.review.example import TOOLS, commit, grant, policy
from tests.support.client import Client
from tests.support.deployment import deploy, entry
from tests.support.fake_server import FakeServer
from tests.support.fake_server import tool as live_tool
from tests.support.policies import tool

REMOTE = {"servers.fs": {"url": "https://fs.example/mcp"}}
DOCS = {"grants.reads.when": 'args.path.within("/docs")'}
HIDDEN = {"arguments": {"path": "[redacted]"}, "redacted": ("/arguments/path",)}


def record(under, name="read", caller="bot", args=None, **fields):
    """The decision that the gate would record."""
    evaluator, args = Evaluator(under), args or {"path": "/docs/a"}
    permit = evaluator.permit(caller_named(under, caller), Target("fs", name))
    decision = evaluator.decide(permit, args, Situation(fields.get("time", 0)))
    recorded = {
        "server": "fs",
        "method": "tools/call",
        "arguments": args,
        "decision": decision.mode,
        "rule": decision.rule,
        "detail": {"cause": decision.cause} if decision.mode == "deny" else None,
        "bundle": sha256(encode_policy(under)),
    }
    return Record(kind="decision", caller=caller, name=name, **recorded | fields)


def outcomes(before, after, *records):
    result = replay(before, after, records, time.time())
    return [(g.recorded, g.proposed, g.calls) for g in result.changed + result.unknown]


def test_only_the_calls_that_a_condition_now_refuses_change():
    before, after = policy(), policy({"grants.reads.when": 'args.path.endsWith(".md")'})
    records = [record(before, args={"path": path}) for path in ("/a.md", "/b", "/c")]
    assert outcomes(before, after, *records) == [("allow", "deny", 2)]


@pytest.mark.parametrize(
    ("change", "proposed"),
    [
        ({"agents.bot": None}, "deny"),
        ({"agents.bot.audiences": []}, "deny"),
        ({"servers.fs.enabled": False}, "deny"),
        ({"grants.reads.expires": "2020-01-01"}, "deny"),
        ({"guardrails.ask": {"mode": "approve"}}, "approve"),
        ({"guardrails.ask": {"mode": "deny", "tools": "read", "when": "args.lines > 1"}}, "deny"),
    ],
)
def test_other_changes_that_reach_a_call(change, proposed):
    assert outcomes(policy(), policy(change), record(policy())) == [("allow", proposed, 1)]


def test_a_new_schema_can_refuse_a_call():
    strict = [tool("read", {"path": "string", "lines": "integer"}), *TOOLS[1:]]
    assert outcomes(policy(), policy(tools=strict), record(policy())) == [("allow", "deny", 1)]


def test_a_condition_reads_the_time_of_the_call():
    after = policy({"grants.reads.when": "now.getHours() < 12"})
    records = [record(policy(), time=hour * 3600.0) for hour in (9, 10, 15)]
    assert outcomes(policy(), after, *records) == [("allow", "deny", 1)]


def test_a_redacted_value_matters_only_to_a_condition_that_reads_it():
    before = policy()
    hidden = record(before, **HIDDEN)
    reading = policy({"grants.reads.when": 'args.path != "/etc"'})
    (group,) = replay(before, reading, [hidden], 0).unknown
    assert "redacted" in group.depends_on
    other = policy({"grants.reads.when": "has(args.lines)"})
    assert outcomes(before, other, hidden) == [("allow", "deny", 1)]


def test_what_stands_in_for_a_number_does_not_break_the_schema():
    before, after = policy(), policy({"grants.reads.mode": "confirm"})
    hidden = {"arguments": {"path": "/a", "lines": "[redacted]"}, "redacted": ("/arguments/lines",)}
    assert outcomes(before, after, record(before, **hidden)) == [("allow", "confirm", 1)]


def test_a_path_on_a_local_server_is_unknown_but_not_on_a_remote_one():
    outside = {"args": {"path": "/etc/a"}}
    (group,) = replay(policy(), policy(DOCS), [record(policy(), **outside)], 0).unknown
    assert (group.depends_on, group.without_links) == ("the host's files", "deny")
    remote = policy(REMOTE)
    assert outcomes(remote, policy(REMOTE | DOCS), record(remote, **outside)) == [
        ("allow", "deny", 1)
    ]


def test_the_hosts_home_is_unknown():
    after = policy(REMOTE | {"grants.reads.when": "args.path.startsWith(host.home)"})
    assert outcomes(policy(REMOTE), after, record(policy(REMOTE))) == [("allow", "unknown", 1)]


def test_an_unknown_condition_that_cannot_matter_leaves_the_call_known():
    after = policy(DOCS | {"grants.also": grant("bot", "read")})
    assert outcomes(policy(), after, record(policy())) == []


def test_the_recorded_decision_tells_how_an_unchanged_condition_came_out():
    before, after = policy(DOCS), policy(DOCS | {"grants.reads.mode": "approve"})
    through_a_link = record(before, decision="deny", detail={"cause": "unmatched"})
    assert outcomes(before, after, record(before), through_a_link) == [("allow", "approve", 1)]
    assert outcomes(before, after, record(before, bundle="older")) == [("allow", "unknown", 1)]


def test_a_call_that_nobody_approved_would_now_go_through():
    before = policy()
    declined = record(before, "delete", "ops", decision="deny")
    assert outcomes(before, policy({"guardrails.ask": None}), declined) == [
        ("no consent", "allow", 1)
    ]
    assert outcomes(before, policy({"guardrails.ask.mode": "approve"}), declined) == []


def test_an_earlier_change_shows_only_when_there_is_no_other():
    earlier = {"grants.reads.mode": "approve"}
    base, old_call = policy(earlier), record(policy())
    assert outcomes(base, policy(earlier | {"grants.all": None}), old_call) == []
    assert outcomes(base, base, old_call) == [("allow", "approve", 1)]


def test_generated_changes_replay_as_the_evaluator_decides():
    """With an argument hidden, a call may be unknown, but never wrong."""
    choose, before, seen = random.Random(2), model.BASE, Counter()
    for _ in range(70):
        after = model.edited(choose, before)
        calls = list(itertools.product(model.CALLERS, "ab", model.CALLS[1:], [False, True]))
        for caller, name, args, is_hidden in choose.sample(calls, 8):
            was, now = (record(p, name, caller, args, time=model.NOW) for p in (before, after))
            if is_hidden:
                was.arguments, was.redacted = {"n": "[redacted]"}, ("/arguments/n",)
            result = replay(before, after, [was], model.NOW)
            if result.unknown:
                assert is_hidden
            else:
                proposed = result.changed[0].proposed if result.changed else was.decision
                assert proposed == now.decision, (was, before, after)
            seen[is_hidden, bool(result.changed), bool(result.unknown)] += 1
        before = after
    assert seen[True, True, False] and seen[True, False, True] and seen[False, True, False]


def test_real_traffic_through_the_gate_the_export_and_the_command(pinfold, tmp_path):
    server = FakeServer(tmp_path / "s", tools=[live_tool("get", key="string"), live_tool("put")])
    servers = {"fs": entry(server.command)}
    deploy(pinfold, servers, grants={"gets": grant("team", "get")})
    commit(pinfold)
    with Client(pinfold, "--as", "team") as client:
        for name, key in [("get", "a"), ("get", "b"), ("get", "ghp_" + "x" * 36), ("put", "a")]:
            client.request("tools/call", {"name": f"fs__{name}", "arguments": {"key": key}})
    pinfold("quarantine", "hold", "fs")
    with Client(pinfold, "--as", "team") as client:
        client.request("tools/call", {"name": "fs__get", "arguments": {"key": "a"}})
    pinfold("keygen", tmp_path / "audit")
    pinfold("journal", "export", "--key", tmp_path / "audit.key", "-o", tmp_path / "export")

    grants = {"gets": grant("team", "get", when='args.key == "a"'), "puts": grant("team", "put")}
    deploy(pinfold, servers, grants=grants)
    lines = pinfold("diff", "--replay", tmp_path / "export").stdout.splitlines()[-4:]
    assert "4 calls" in lines[0] and "2 would change, 1 unknown. Left out: 1" in lines[0]
    assert [line.split("   ")[:3] for line in lines[1:]] == [
        ["  team · fs/put", "deny → allow", "1 call"],
        ["  team · fs/get", "allow → deny", "1 call"],
        ["  team · fs/get", "allow → unknown", "1 call"],
    ]
    assert len(pinfold.json("diff", "--replay", tmp_path / "export")["replay"]["changed"]) == 2
    markdown = pinfold("diff", "--replay", tmp_path / "export", "--format", "markdown").stdout
    assert "### Replay" in markdown
    assert "not a journal record" in pinfold("diff", "--replay", server.command[3], exits=1).stderr
