"""Limits that go while no line of the access matrix moves."""

import pytest

from pinfold_compiler.diff import diff_policies
from tests.review.example import TOOLS, document, policy
from tests.support.policies import compiled, listing, tool

ADMINS = {"admins": {"sec": {"role": "operator", "accounts": "sec"}, "lead": {"role": "owner"}}}
IN_BOTH = {"agents.bot.audiences": ["team", "ops"]}
ONLY_TEAM = {"agents.bot.audiences": "team"}
NO_DOCS = {"server": "fs", "resources": "doc://*", "mode": "deny"}
ISSUER = {"url": "https://id.example", "client_id": "x", "audiences": {"a": "team", "b": "ops"}}
REQUESTS = {"audiences.ops.may_request": False, "audiences.team.may_request": True}


def directions(before, changes):
    ungranted = {"grants": {}} | before
    diff = diff_policies(policy(ungranted), policy(ungranted | changes))
    return [(change.direction, change.path) for change in diff.settings]


@pytest.mark.parametrize(
    ("before", "changes", "path"),
    [
        ({}, {"guardrails.ask.remember": "1h"}, "guardrails.ask"),
        (
            {**ADMINS, "guardrails.ask": {"mode": "approve", "approvers": "sec"}},
            {"guardrails.ask": {"mode": "approve"}},
            "guardrails.ask",
        ),
        ({"guardrails.docs": NO_DOCS}, {"guardrails.docs.except": "doc://a/*"}, "guardrails.docs"),
        (IN_BOTH | {"guardrails.ask.to": "ops"}, ONLY_TEAM, "agents.bot.audiences"),
        (IN_BOTH | REQUESTS, ONLY_TEAM, "agents.bot.audiences"),
        (
            {"issuers.id": ISSUER} | REQUESTS,
            {"issuers.id.audiences.b": None},
            "issuers.id.audiences.b",
        ),
        (ADMINS, {"admins.sec.accounts": None}, "admins.sec.accounts"),
        (ADMINS, {"admins.sec": None}, "admins.sec"),
    ],
)
def test_a_lost_limit_is_wider(before, changes, path):
    assert directions(before, changes) == [("wider", path)]


@pytest.mark.parametrize(
    ("before", "changes", "found"),
    [
        (IN_BOTH, ONLY_TEAM, [("narrower", "agents.bot.audiences")]),
        (ADMINS, {"admins.lead": None}, [("narrower", "admins.lead")]),
        ({"guardrails.ask.remember": "1h"}, {"guardrails.ask.remember": "1m"}, []),
        (
            {"guardrails.docs": NO_DOCS, "guardrails.docs.except": "doc://a/*"},
            {"guardrails.docs.except": "doc://a/b/*"},
            [],
        ),
    ],
)
def test_other_removals_are_not(before, changes, found):
    assert directions(before, changes) == found


def test_a_repin_that_leaves_a_guardrail_unmatched_on_one_of_its_servers():
    source = document({"grants": {}, "servers.db": {"command": "db-server"}})
    before, after = (
        compiled(source, {"fs": listing(tools), "db": listing(TOOLS)}).valid_policy()
        for tools in (TOOLS, [*TOOLS[:2], tool("remove", kind="write")])
    )
    (lost,) = diff_policies(before, after).settings
    assert lost.direction == "wider" and lost.note.endswith("on fs/delete")


def test_a_title_within_a_constant_is_no_prose():
    def with_constant(value):
        schema = {"type": "object", "properties": {"page": {"const": value}}}
        return policy(tools=[TOOLS[0] | {"inputSchema": schema}, *TOOLS[1:]])

    assert diff_policies(with_constant({"title": "a"}), with_constant({})).is_wider
