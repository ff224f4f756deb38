"""docs/first-change.md, followed step by step."""

import os
import re
from pathlib import Path

from tests.review.test_init import run
from tests.support import servers
from tests.support.client import Client
from tests.support.tools import ROOT

GUIDE = (ROOT / "docs" / "first-change.md").read_text(encoding="utf-8")
BLOCK = re.compile(r"(?:`(policies/\S+)`:\n\n)?^```(yaml|console)\n(.*?)^```", re.S | re.M)


def test_the_guide_prints_what_it_says(pinfold):
    server = Path(servers.git()[0])
    pinfold.env["PATH"] += os.pathsep + str(server.parent)
    for path, language, body in BLOCK.findall(GUIDE):
        if language == "yaml":
            pinfold.write(path, body)
            continue
        for command, expected in re.findall(r"^\$ (.*)\n((?:[^$].*\n|\n)*?)(?=\$|\Z)", body, re.M):
            done = run(pinfold, "bash", "-c", f"exec 2>&1; {command}")
            pattern = ".*".join(map(re.escape, expected.split("…\n")))
            assert re.fullmatch(pattern, done.stdout, re.S), f"$ {command}\n{done.stdout}"
            assert done.returncode == ("error[" in expected), f"$ {command}\n{done.stdout}"
    with Client(pinfold, "--as", "team", "--server", "git") as client:
        listed = client.request("tools/list")["result"]["tools"]
        assert [tool["name"] for tool in listed] == ["git_log", "git_show"]
        call = {"name": "git_log", "arguments": {"repo_path": str(pinfold.cwd)}}
        assert "No grant allows" in str(client.request("tools/call", call))
