"""What an edit costs beside `pinfold lint`, and adopting from a client file of a given size.

python -m benchmarks.editing
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.workload import write_policy
from pinfold_compiler.clients.files import ConfigText
from pinfold_compiler.clients.rewiring import rewire, undo
from pinfold_compiler.compile import compile_folder
from pinfold_runtime.host.home import Host

ROUNDS = 3


def command_seconds(original, work, arguments):
    times = []
    for _ in range(ROUNDS):
        shutil.rmtree(work, ignore_errors=True)
        shutil.copytree(original, work)
        command = [sys.executable, "-m", "pinfold", *arguments, "--policies", work]
        start = time.perf_counter()
        subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True)
        times.append(time.perf_counter() - start)
    return min(times)


def edits(scratch, size):
    folder = scratch / size
    write_policy(folder, size)
    policy = compile_folder(folder).valid_policy()
    rule = next(rule for rule in policy.grants.values() if rule.to[0] in policy.audiences)
    server, to = next(iter(rule.tools)), rule.to[0]
    commands = {
        "lint": ["lint"],
        "grant": ["grant", server, "--class", "read", "--to", to, "--mode", "allow"],
        "revoke": ["revoke", server, "--to", to],
        "server rename": ["server", "rename", server, "renamed"],
        "server list": ["server", "list", "--offline"],
    }
    return {
        name: command_seconds(folder, scratch / "work", words) for name, words in commands.items()
    }


def client_file(scratch, projects):
    """Shaped like Claude Code's, which keeps each project's history beside its servers."""
    history = [{"display": f"request {number} " * 8, "pasted": {}} for number in range(50)]
    servers = {f"s{number}": {"command": "serve", "args": [str(number)]} for number in range(10)}
    data = {"projects": {f"/p{n}": {"history": history} for n in range(projects)}, "runs": 1}
    path, host = scratch / "client.json", Host()
    path.write_text(json.dumps(data | {"mcpServers": servers}, indent=2))
    start = time.perf_counter()
    wired = {("mcpServers", name): {"command": "pinfold", "args": ["run"]} for name in servers}
    rewire(host, ConfigText.read(path), wired)
    middle = time.perf_counter()
    path.write_text(path.read_text().replace('"runs": 1', '"runs": 2'))
    list(undo(host))
    return {"wire 10 entries": middle - start, "undo after an edit": time.perf_counter() - middle}


def table(title, usual, large):
    print(f"\n{title:22}{'usual, s':>10}{'10x, s':>10}{'growth':>8}")
    for name, seconds in usual.items():
        print(f"{name:22}{seconds:10.2f}{large[name]:10.2f}{large[name] / seconds:8.1f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        os.environ["PINFOLD_HOME"] = str(scratch / "state")
        os.environ["PYTHON_KEYRING_BACKEND"] = "keyring.backends.fail.Keyring"
        table("command", edits(scratch, "usual"), edits(scratch, "large"))
        table("0.4 MB client file", client_file(scratch, 50), client_file(scratch, 500))
