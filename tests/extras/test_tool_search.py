import json

import pytest

from pinfold_runtime.gate.addons.tool_index import ToolIndex
from tests.support.client import eventually, text_of
from tests.support.deployment import deploy, grant
from tests.support.fake_server import tool

DESCRIPTIONS = {
    "createInvoice": "Bills a customer.",
    "list_invoices": "Shows the invoices of a customer.",
    "void-invoice": "Cancels an invoice.",
    "export_ledger": "Writes all bookings to a directory.",
    "payroll": "Shows the salaries.",
}
TOOLS = [{**tool(name, sum="number"), "description": text} for name, text in DESCRIPTIONS.items()]
SEARCH, CALL = "pinfold_search_tools", "pinfold_call_tool"


@pytest.mark.parametrize(
    ("query", "first"),
    [
        ("create an invoice", "createInvoice"),
        ("cancelling invoices", "void-invoice"),
        ("FOLDER", "export_ledger"),
        ("list_invoices", "list_invoices"),
        ('salary" OR * NEAR( \0 name:', "payroll"),
        ("天気 ?", None),
    ],
)
def test_ranking(query, first):
    odd = {"name": "odd", "description": 7, "inputSchema": {"properties": {"x": True}}}
    ranked = ToolIndex((one, "books") for one in [*TOOLS, odd]).ranked(query)
    assert ranked[:1] == ([first] if first else [])


def found(client, query, **more):
    answer = json.loads(text_of(client.call(SEARCH, query=query, **more)))
    return [one["name"] for one in answer["tools"]]


def set_up(pinfold, fake, above=3, **sections):
    books, other = fake("books", tools=TOOLS), fake("other")
    deploy(
        pinfold,
        {"books": {**books.entry, "description": "The firm's accounts"}, "other": other.entry},
        audiences={"team": {"tool_search": {"above": above}}},
        grants={"b": grant("books", **{"except": "payroll"}), "o": grant("other")},
        **sections,
    )
    return books


def test_a_big_toolset_is_searched_within_the_grants(pinfold, fake, run):
    set_up(pinfold, fake, guardrails={"no": {"tools": "export_ledger", "mode": "deny"}})
    client = run(server=None)
    search, call = client.request("tools/list")["result"]["tools"]
    assert (search["name"], call["name"]) == (SEARCH, CALL)
    assert "- books (3 tools): The firm's accounts\n- other (1 tool): act" in search["description"]
    assert found(client, "bill a customer", limit=1) == ["books__createInvoice"]
    assert found(client, "payroll salaries ledger") == []
    assert found(client, "", server="books", offset=2) == ["books__void-invoice"]
    assert "do not fit" in text_of(client.call(SEARCH, query=1))
    pinfold("quarantine", "hold", "books")
    assert found(client, "invoice") == []
    assert client.tools() == ["other__act"]
    eventually(lambda: client.heard("notifications/tools/list_changed"))


def test_each_call_is_decided_and_journalled_as_the_tool_that_it_names(pinfold, fake, run):
    guardrails = {
        "small": {"server": "books", "when": "has(args.sum) && args.sum > 9", "mode": "deny"}
    }
    books = set_up(pinfold, fake, guardrails=guardrails)
    client = run(server=None)
    client.call(CALL, name="books__createInvoice", arguments={"sum": 1})
    denied = client.call(CALL, name="books__createInvoice", arguments={"sum": 10})
    assert 'Guardrail "small"' in text_of(denied)
    for name in ("books__payroll", "books__none", CALL):
        assert client.call(CALL, name=name)["error"]["message"] == f"Unknown tool: {name}"
    assert "do not fit" in text_of(client.call(CALL, name="books__createInvoice", sum=1))
    assert [c["params"]["arguments"] for c in books.received()] == [{"sum": 1}]
    decisions = pinfold.json("journal", "list", "--kind", "decision", "--tool", "createInvoice")
    assert sorted(record["decision"] for record in decisions) == ["allow", "deny"]


def test_an_agents_own_setting_comes_first_and_the_threshold_is_exclusive(pinfold, fake, run):
    set_up(pinfold, fake, agents={"bot": {"audiences": "team", "tool_search": {"above": 5}}})
    assert len(run(server=None, caller="bot").tools()) == 5
