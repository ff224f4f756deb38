import asyncio

import pytest
from mcp import Client as OfficialClient
from mcp import StdioServerParameters
from mcp.types import ElicitResult

from tests.support.cli import PINFOLD
from tests.support.client import MODERN, text_of
from tests.support.deployment import grant
from tests.support.fake_server import tool

ASKS = {"elicitation": {}}


def asking(scene, action="accept", **options):
    return scene.run(capabilities=ASKS, answer=lambda _: {"action": action}, **options)


def retry(client, asked, action="accept", **arguments):
    [key] = asked["inputRequests"]
    answers = {"requestState": asked["requestState"], "inputResponses": {key: {"action": action}}}
    return client.request("tools/call", {"name": "act", "arguments": arguments, **answers})


@pytest.mark.parametrize("mode", ["legacy", MODERN])
def test_the_official_client_is_asked_in_both_generations(scene, pinfold, mode):
    scene.deploy("confirm", rule={"reason": "It is live."})
    prompts = []

    async def answer(context, params):
        prompts.append(params.message)
        return ElicitResult(action="accept" if "yes" in params.message else "decline")

    async def converse():
        args = ["run", "--as", "team", "--server", "s"]
        server = StdioServerParameters(command=PINFOLD, args=args, env=pinfold.env)
        async with OfficialClient(server, mode=mode, elicitation_callback=answer) as client:
            return [await client.call_tool("act", {"say": word}) for word in ("yes\u200b", "no")]

    assert [result.is_error for result in asyncio.run(converse())] == [False, True]
    assert scene.sent() == [{"say": "yes\u200b"}]
    assert 'say: "yes\\u200b"' in prompts[0] and "Rule ask: It is live." in prompts[0]
    assert [r.decision for r in scene.records(kind="approval")] == ["confirmed", "declined"]


@pytest.mark.parametrize("action", ["decline", "cancel", "ACCEPT", None])
def test_only_accept_sends(scene, action):
    scene.deploy("confirm")
    assert "not sent" in text_of(asking(scene, action).call("act"))
    assert scene.sent() == []


def test_an_answer_is_bound_to_its_call_and_good_once(scene):
    scene.deploy("confirm")
    client = scene.run(version=MODERN, capabilities=ASKS)
    asked = client.call("act", n=1)["result"]
    assert "error" in retry(client, asked, n=2)
    unasked = {"name": "act", "inputResponses": {"confirm": {"action": "accept"}}}
    assert client.request("tools/call", unasked)["result"]["resultType"] == "input_required"
    assert retry(client, asked, n=1)["result"]["resultType"] == "complete"
    assert "error" in retry(client, asked, n=1)
    assert scene.sent() == [{"n": 1}]


def test_a_confirmation_does_not_satisfy_a_policy_that_now_wants_approval(scene):
    scene.deploy("confirm")
    client = scene.run(version=MODERN, capabilities=ASKS)
    asked = client.call("act")["result"]
    scene.deploy("approve")
    answers = {"confirm": {"action": "accept"}}
    again = {"name": "act", "arguments": {}, "inputResponses": answers}
    client.start("tools/call", {**again, "requestState": asked["requestState"]})
    assert scene.waiting()[0].mode == "approve" and scene.sent() == []


@pytest.mark.parametrize("why", ["no elicitation", "only URLs", "fails", "too long", "workflow"])
def test_a_client_that_cannot_ask_falls_back_to_the_queue(scene, why):
    workflows = {"nightly": {"agent": "bot", "servers": ["s"]}}
    scene.deploy("confirm", agents={"bot": {"audiences": "team"}}, workflows=workflows)
    capabilities = {"no elicitation": {}, "only URLs": {"elicitation": {"url": {}}}}.get(why, ASKS)
    options = ["--workflow", "nightly"] if why == "workflow" else []
    client = scene.run(*options, caller="bot", capabilities=capabilities)
    call = client.start_call("act", text="x" * (70_000 if why == "too long" else 1))
    if why == "fails":
        question = client.wait_for(lambda m: m.get("method") == "elicitation/create")
        error = {"code": -32601, "message": "Method not found"}
        client.write({"jsonrpc": "2.0", "id": question["id"], "error": error})
    assert scene.approve_next().mode == ("approve" if why == "workflow" else "confirm")
    assert "isError" not in client.response(call)["result"]
    assert len(client.heard("elicitation/create")) == (why == "fails")


def test_remember_covers_that_caller_and_tool_under_those_rules(scene, pinfold):
    scene.server.set(tools=[tool(n, force="boolean", n="integer") for n in ("act", "other")])
    scene.deploy(
        grants={"ask": grant("s", "confirm", remember="1h")},
        guardrails={"each-time": {"mode": "confirm", "when": "has(args.force)"}},
        agents={"bot": {"audiences": "team"}},
    )

    def is_asked(client, name="act", **arguments):
        before = len(client.heard("elicitation/create"))
        assert "isError" not in client.call(name, **arguments)["result"]
        return len(client.heard("elicitation/create")) > before

    client = asking(scene)
    assert is_asked(client, force=True) and is_asked(client, force=True)
    assert is_asked(client, n=1) and not is_asked(client, n=2)
    assert "for 1h" in client.heard("elicitation/create")[-1]["params"]["message"]
    assert not is_asked(asking(scene))
    assert is_asked(client, force=True) and is_asked(client, "other")
    assert is_asked(asking(scene, caller="bot"))

    assert "team → s/act" in pinfold("approvals", "forget").stdout
    assert is_asked(client) and not is_asked(client)
    scene.queue.store.execute("UPDATE remembered SET expires = expires - 3600")
    assert is_asked(client)


def test_a_yes_stays_with_its_servers_folder_and_environment(scene, pinfold, monkeypatch):
    monkeypatch.setenv("TARGET", "staging")
    scene.deploy("confirm", rule={"remember": "1h"}, entry={"env": {"DB": "${env:TARGET}"}})

    def is_asked(target, cwd):
        pinfold.env["TARGET"] = target
        client = asking(scene, cwd=cwd)
        assert "isError" not in client.call("act", path=".")["result"]
        return bool(client.heard("elicitation/create"))

    assert is_asked("staging", pinfold.cwd) and not is_asked("staging", pinfold.cwd)
    assert is_asked("staging", pinfold.user_home)
    assert is_asked("production", pinfold.cwd)
