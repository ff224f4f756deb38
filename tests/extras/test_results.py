import asyncio
import base64
import json
import re
import time

import pytest
from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client

from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.policy import Results
from pinfold_runtime.gate.addons.results import keep_expiring
from pinfold_runtime.host.home import Host
from pinfold_runtime.host.results import Content, Origin, ResultStore, result_store
from tests.support.cli import PINFOLD
from tests.support.client import text_of
from tests.support.deployment import deploy
from tests.support.fake_server import tool
from tests.support.policies import compiled

READ = "pinfold_read_result"


def set_up(pinfold, server, **results):
    agents = {name: {"audiences": "team"} for name in ("bot", "other")}
    workflows = {"nightly": {"agent": "bot", "servers": "s"}}
    audiences = {"team": {"results": results}}
    deploy(pinfold, {"s": server.entry}, audiences=audiences, agents=agents, workflows=workflows)


def saying(text, **more):
    return {"content": [{"type": "text", "text": text}], **more}


def onward(response):
    found = re.search(r'id "(\w+)" and offset (\d+)', response["result"]["content"][1]["text"])
    return found and {"id": found[1], "offset": int(found[2])}


def pages(client, response):
    yield text_of(response)
    while arguments := onward(response):
        response = client.call(READ, **arguments)
        yield text_of(response)


def test_long_text_is_cut_and_only_its_agent_pages_through_it(pinfold, fake, run):
    set_up(pinfold, fake(), shorten_above="100B")
    client, text = run(caller="bot"), "aé漢😀\n" * 40
    assert client.tools() == ["act", READ]
    assert client.call("act", result=saying("\n" * 100))["result"] == saying("\n" * 100)
    first = client.call("act", result=saying(text, isError=True))
    assert first["result"]["isError"] is True
    client.close()
    read = list(pages(run(caller="bot"), first))
    assert "".join(read) == text
    assert max(len(page.encode()) for page in read) <= 100
    assert "No result" in text_of(run(caller="other").call(READ, **onward(first)))


def test_a_secret_is_masked_before_it_can_be_cut_in_two(pinfold, fake, run):
    pinfold("secret", "set", "token", input="swordfish-1234")
    set_up(pinfold, fake(), shorten_above="100B")
    client = run()
    first = client.call("act", result=saying("x" * 95 + "swordfish-1234" + "y" * 50))
    assert "".join(pages(client, first)) == "x" * 95 + "[secret]" + "y" * 50


def test_structured_content_is_cut_too_and_not_lost(pinfold, fake, run):
    set_up(pinfold, fake(), shorten_above="100B")
    client, rows = run(), {"rows": list(range(100))}
    first = client.call("act", result=saying("100 rows", structuredContent=rows))
    assert "structuredContent" not in first["result"]
    said, structured = "".join(pages(client, first)).split("\n")
    assert (said, json.loads(structured)) == ("100 rows", rows)
    twice = saying("z" * 150, structuredContent={"content": "z" * 150})
    assert "".join(pages(client, client.call("act", result=twice))) == "z" * 150


def test_the_sdk_client_takes_a_cut_result_of_a_tool_with_an_output_schema(pinfold, fake):
    schema = {"type": "object", "required": ["content"]}
    set_up(pinfold, fake(tools=[{**tool("act"), "outputSchema": schema}]), shorten_above="1KB")
    result = saying("z" * 5000, structuredContent={"content": "z" * 5000})
    args = ["run", "--as", "team", "--server", "s"]

    async def call():
        server = StdioServerParameters(command=PINFOLD, args=args, env=pinfold.env)
        async with stdio_client(server) as streams, ClientSession(*streams) as session:
            await session.initialize()
            await session.list_tools()
            return await session.call_tool("act", {"result": result})

    assert asyncio.run(call()).content[0].text == "z" * 1000


def test_text_over_the_quota_is_cut_and_says_so(pinfold, fake, run):
    set_up(pinfold, fake(), shorten_above="100B", quota="1KB")
    assert "could not be kept" in run().call("act", size=2000)["result"]["content"][1]["text"]


def test_returned_files_are_saved_by_call_and_run(pinfold, fake, run):
    set_up(pinfold, fake(), save_files=True)
    picture = base64.b64encode(b"\x89PNG\0").decode()
    result = {
        "content": [
            {"type": "image", "mimeType": "image/png", "data": picture},
            {"type": "resource", "resource": {"uri": "file:///../../.bashrc", "text": "é"}},
            {"type": "audio", "mimeType": "audio/wav", "data": 5},
        ]
    }
    client = run("--workflow", "nightly", caller="bot")
    assert client.tools() == ["act"]
    assert client.call("act", result=result)["result"] == result
    client.close()
    kept = pinfold.json("results", "list", "--workflow", "nightly")
    (decision,) = pinfold.json("journal", "list", "--kind", "decision")
    assert {(k["call"], k["run"]) for k in kept} == {(decision["call"], decision["connection"])}
    pinfold("results", "save", "--run", decision["connection"], "-o", "out")
    saved = {path.name[9:]: path.read_bytes() for path in (pinfold.cwd / "out").iterdir()}
    assert saved == {"act.png": b"\x89PNG\0", "bashrc.bin": "é".encode()}
    assert decision["call"] in pinfold("results", "list", "--call", decision["call"]).stdout
    assert "no such result" in pinfold("results", "save", "abc", exits=1).stderr
    assert len(pinfold.json("journal", "list", "--kind", "result")) == 2


@pytest.fixture
def shelf(store):
    return ResultStore(Host())


def keep(shelf, caller, *sizes, **limits):
    contents = [Content("file", "x/y", bytes(n % 251 for n in range(size))) for size in sizes]
    return shelf.keep(Origin(caller, "r", "", "c", "s", "t"), contents, Results(**limits))


def test_the_quota_takes_only_the_same_callers_oldest(shelf):
    (theirs,) = keep(shelf, "other", 1000, quota=2500)
    ours = [keep(shelf, "bot", 1000, quota=2500)[0] for _ in range(3)]
    assert shelf.listed() == [ours[2], ours[1], theirs]
    together = keep(shelf, "bot", 2000, 2000, 500, quota=2600)
    assert [one.size for one in together] == [2000, 500]
    assert shelf.listed(caller="bot") == together[::-1]


def test_ranges_cross_chunks_and_time_ends_it(shelf, monkeypatch):
    (kept,) = keep(shelf, "bot", 600_000, keep=60)
    wanted = bytes(n % 251 for n in range(262_000, 530_000))
    assert b"".join(shelf.read(kept, 262_000, 530_000)) == wanted
    later = time.time() + 61
    monkeypatch.setattr(time, "time", lambda: later)
    assert shelf.find(kept.id) is None
    shelf.expire()
    monkeypatch.undo()
    assert shelf.find(kept.id) is None


def test_an_item_is_deleted_though_nothing_is_kept_after_it(shelf):
    (kept,) = keep(shelf, "bot", 10, keep=0.3)
    host = Host()
    result_store(host)

    async def read_until_gone():
        expiring = asyncio.create_task(keep_expiring(host, every=0.05))
        while not expiring.done():
            list(shelf.read(kept))
            await asyncio.sleep(0.02)

    with pytest.raises(PinfoldError, match="no longer kept"):
        asyncio.run(asyncio.wait_for(read_until_gone(), 60))


@pytest.mark.parametrize("results", [{"shorten_above": "1MB", "quota": "1KB"}, {"keep": "0s"}])
def test_lint_refuses_limits_under_which_nothing_is_kept(results):
    policy = {"version": 1, "name": "t", "audiences": {"team": {"results": results}}}
    assert [finding.id for finding in compiled(policy, {}).findings] == ["bad-value"]
