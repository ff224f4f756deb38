"""Consent under `pinfold serve`."""

import json
import socket

import pytest

from pinfold_runtime.core.errors import PinfoldError
from tests.console.scene import admins
from tests.remote.test_oidc import Provider
from tests.support.client import MODERN, eventually, text_of
from tests.support.serving import LEGACY, Serve, agent

ASKS = {"elicitation": {}}


@pytest.fixture
def served(scene, pinfold):
    agents = {"bot": agent("bot-key"), "desk": agent("desk-key", interactive=True)}
    scene.deploy("confirm", agents=agents)
    with Serve(pinfold) as server:
        yield server


def test_only_an_interactive_agent_confirms_its_own_calls(scene, served):
    desk = served.agent("desk-key", capabilities=ASKS)
    stream = desk.start(desk.calling("act", n=1))
    question = stream.wait_for("elicitation/create")
    desk.post({"jsonrpc": "2.0", "id": question["id"], "result": {"action": "accept"}})
    stream.wait_for_end()

    bot = served.agent("bot-key", capabilities=ASKS)
    stream = bot.start(bot.calling("act", n=2))
    assert scene.approve_next().mode == "approve"
    assert len(stream.wait_for_end().messages) == 1
    assert scene.sent() == [{"n": 1}, {"n": 2}]


@pytest.mark.parametrize("version", [LEGACY, MODERN])
def test_a_dropped_connection_closes_its_request_or_keeps_its_answer(scene, served, version):
    bot = served.agent("bot-key", version=version)

    def connect_and_call():
        body = json.dumps(bot.calling("act", sleep=2))
        headers = {"mcp-protocol-version": version, "mcp-method": "tools/call", "mcp-name": "act"}
        headers |= {"host": served.address, "content-type": "application/json", **bot.headers}
        lines = ["POST /mcp/s HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items())]
        connection = socket.create_connection(served.address.split(":"))
        connection.sendall("\r\n".join([*lines, f"content-length: {len(body)}", "", body]).encode())
        return connection

    with connect_and_call():
        scene.waiting()
    scene.waiting(0)
    assert scene.sent() == []
    with connect_and_call():
        approval = scene.approve_next()
        eventually(scene.sent)
    eventually(lambda: scene.queue.get(approval.id).state == "kept")
    assert "sleep" in text_of(bot.call("act", sleep=2)) and len(scene.sent()) == 1


def test_nobody_approves_a_call_made_with_their_own_token(scene, pinfold):
    people = admins(ops="operator", dev="operator")
    people["dev"]["accounts"] = ["subject-17"]
    pinfold.env["no_proxy"] = "*"
    with Provider() as provider:
        issuer = {"url": provider.origin, "client_id": "pinfold", "audiences": {"eng": "team"}}
        scene.deploy(admins=people, issuers={"corp": issuer})
        with Serve(pinfold) as server:
            person = server.agent(provider.token(sub="subject-17", groups=["eng"]))
            stream = person.start(person.calling("act"))
            with pytest.raises(PinfoldError, match="their own call"):
                scene.approve_next(by="dev")
            scene.approve_next(by="ops")
            stream.wait_for_end()
    assert scene.sent() == [{}]
