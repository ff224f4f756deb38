import asyncio
import json
import subprocess
import sys

import pytest
from mcp import Client, StdioServerParameters
from mcp.types import ElicitResult

from pinfold_runtime.host.approvals.queue import Queue
from pinfold_runtime.host.journal.query import Filter, Reader
from tests.support.cli import PINFOLD
from tests.support.client import MODERN, PATIENCE, eventually
from tests.support.deployment import deploy, grant
from tests.support.fake_server import tool
from tests.support.serving import Agent, agent

HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}}
PIPED = "".join(
    json.dumps({"jsonrpc": "2.0", **message}) + "\n"
    for message in [
        {"id": 1, "method": "initialize", "params": HELLO},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "ping"},
    ]
)


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_a_stdio_client_goes_on_through_a_restart_and_a_new_key(pinfold, fake, serve, mode):
    routed = tool("routed", region="string")
    routed["inputSchema"]["properties"]["region"]["x-mcp-header"] = "Region"
    entry = {**fake(tools=[tool("act"), routed]).entry, "client_features": ["elicitation"]}
    deploy(pinfold, {"s": entry}, agents={"bot": agent("first")})
    serving, key_file = serve(), pinfold.write("key", "\ufefffirst\r\n")
    arguments = ["connect", f"{serving.url}/mcp/s", "--key-file", str(key_file)]
    question = {"message": "Sure?", "requestedSchema": {"type": "object", "properties": {}}}

    async def decline(context, params):
        return ElicitResult(action="decline")

    def restart_with_a_new_key():
        serving.close()
        key_file.write_text("second")
        deploy(pinfold, {"s": entry}, agents={"bot": agent("second")})
        serve(listen=serving.address)

    async def converse():
        bridge = StdioServerParameters(command=PINFOLD, args=arguments, env=pinfold.env)
        async with Client(bridge, mode=mode, elicitation_callback=decline) as client:
            assert [each.name for each in (await client.list_tools()).tools] == ["act", "routed"]
            assert "eu" in (await client.call_tool("routed", {"region": "eu"})).content[0].text
            await asyncio.to_thread(restart_with_a_new_key)
            asked = await client.call_tool("act", {"ask": "elicitation/create", "params": question})
            assert "decline" in asked.content[0].text

    asyncio.run(converse())


def test_piped_requests_are_answered_in_full_or_told_why_not(pinfold, fake, serve, scripted):
    deploy(pinfold, {"s": fake().entry}, agents={"bot": agent("the-key")})
    url = f"{serve().url}/mcp"
    pinfold.env["HTTP_PROXY"] = scripted.origin
    pinfold("secret", "set", "mine", input="the-key")
    output = pinfold("connect", url, "--secret", "mine", input=PIPED).stdout
    assert [(m["id"], "result" in m) for m in map(json.loads, output.splitlines())] == [
        (1, True),
        (2, True),
    ]
    refused = pinfold("connect", url, input=PIPED, env={"PINFOLD_AGENT_KEY": "wrong"})
    assert (
        "does not accept the key" in json.loads(refused.stdout.splitlines()[0])["error"]["message"]
    )
    assert scripted.seen == []
    assert "PINFOLD_AGENT_KEY" in pinfold("connect", url, exits=2).stderr
    assert "unencrypted" in pinfold("connect", "http://mcp.example.com/mcp", exits=2).stderr


@pytest.mark.parametrize("version", ["2025-11-25", MODERN])
def test_a_waiting_call_is_cancelled_when_the_clients_input_ends(
    pinfold, host, fake, serve, version
):
    server = fake()
    grants = {"ask": grant("s", "approve")}
    deploy(pinfold, {"s": server.entry}, agents={"bot": agent("the-key")}, grants=grants)
    url, queue = f"{serve().url}/mcp/s", Queue(host)
    call = json.dumps(Agent(url, None, version, greet=False).calling("act", id=9))
    lines = ("" if version == MODERN else PIPED) + call + "\n"
    # Without its cancellation, this bridge would wait for as long as the call does.
    patient = "from pinfold_runtime.front import bridge; bridge._DRAIN_SECONDS = 600"
    done = subprocess.run(
        [
            sys.executable,
            "-c",
            f"{patient}; import pinfold.__main__ as m; m.main()",
            "connect",
            url,
        ],
        env={**pinfold.env, "PINFOLD_AGENT_KEY": "the-key"},
        input=lines,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
        check=True,
    )
    assert "progress" not in done.stdout
    eventually(lambda: list(Reader(host).records(Filter(kind="approval", decision="closed"))))
    assert queue.waiting() == [] and server.received() == []
