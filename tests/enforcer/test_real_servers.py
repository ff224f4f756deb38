"""The filesystem, everything, git and time servers, driven by the official clients."""

import asyncio
import json
import subprocess
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters
from mcp.types import ElicitResult

from tests.support import servers
from tests.support.cli import PINFOLD, Pinfold
from tests.support.deployment import deploy, entry, grant
from tests.support.tools import node, node_modules


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    pinfold = Pinfold(tmp_path_factory.mktemp("real"))
    pinfold.git("init", "-q")
    pinfold.write("docs/guide.md", "Read me.")
    pinfold.write("keys/id", "private")
    deploy(
        pinfold,
        {
            "fs": entry(servers.filesystem(pinfold.cwd)),
            "all": entry(servers.everything(), client_features=["elicitation"]),
            "git": entry(servers.git()),
            "time": entry(servers.time(), env={"TZ": "UTC"}),
        },
        grants={
            "docs": grant(
                "fs", tools="read_text_file", when=f'args.path.within("{pinfold.cwd}/docs")'
            ),
            "all": grant("all", tools="*", prompts="*", resources="*"),
            "git": grant("git", **{"class": "read"}),
            "time": grant("time"),
        },
    )
    return pinfold


def calls_for(host):
    return [
        ("fs__read_text_file", {"path": f"{host.cwd}/docs/guide.md"}),
        ("fs__read_text_file", {"path": f"{host.cwd}/docs/../keys/id"}),
        ("git__git_status", {"repo_path": str(host.cwd)}),
        ("time__get_current_time", {"timezone": "Asia/Tokyo"}),
        ("all__get-sum", {"a": 1, "b": 2.5}),
    ]


def check(tools, texts):
    assert {"fs__read_text_file", "git__git_log", "time__convert_time", "all__echo"} <= set(tools)
    assert not {"fs__write_file", "git__git_reset"} & set(tools)
    for text, wanted in zip(
        texts, ["Read me.", 'grant "docs"', "Untracked", "+09:00", "3.5"], strict=True
    ):
        assert wanted in text


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_the_python_client(host, mode):
    async def elicit(context, params):
        return ElicitResult(action="decline")

    async def drive():
        command = StdioServerParameters(command=PINFOLD, args=["run", "--as", "team"], env=host.env)
        async with Client(command, mode=mode, elicitation_callback=elicit) as client:
            assert (client.protocol_version == "2026-07-28") == (mode == "auto")
            tools = [tool.name for tool in (await client.list_tools()).tools]
            check(
                tools, [(await client.call_tool(*call)).content[0].text for call in calls_for(host)]
            )
            asked = await client.call_tool("all__trigger-elicitation-request", {})
            assert "declined" in asked.content[0].text
            assert (await client.get_prompt("all__simple-prompt")).messages
            listed = (await client.list_resources()).resources
            assert (await client.read_resource(listed[0].uri)).contents

    asyncio.run(drive())


def test_the_typescript_client(host):
    job = {"command": PINFOLD, "args": ["run", "--as", "team"], "calls": calls_for(host)}
    modules = node_modules("@modelcontextprotocol/server-everything@2026.8.31")
    argv = [node(), Path(__file__).with_name("drive.mjs"), modules, json.dumps(job)]
    seen = json.loads(subprocess.check_output(argv, env=host.env))
    check(seen["tools"], [result["content"][0]["text"] for result in seen["results"]])


def test_a_task_on_an_older_server(host):
    from tests.support.client import Client, text_of

    research = {"name": "simulate-research-query", "arguments": {"topic": "pins"}}
    with Client(host, "--as", "team", "--server", "all") as client:
        task = client.request("tools/call", {**research, "task": {}})["result"]["task"]
        handle = {"taskId": task["taskId"]}
        assert [t["taskId"] for t in client.request("tasks/list")["result"]["tasks"]] == [
            task["taskId"]
        ]
        assert "pins" in text_of(client.request("tasks/result", handle))
        assert "pins" in text_of(client.request("tools/call", research))
