"""Pinfold beside mcp-proxy on HTTP, with a key, a condition on every call and the journal on.

python -m benchmarks.serve [--rounds 5] [--agents 1000]

It measures `serve` in front of a stdio server, `run` in front of an HTTP server, and the memory
that idle agents cost. (A file named http.py here would hide Python's own `http`.)
"""

import argparse
import compileall
import contextlib
import json
import resource
import shlex
import socket
import statistics
import sys
import tempfile
from pathlib import Path

import psutil

from benchmarks import mcpbench
from benchmarks.stdio import CONDITION
from tests.support.cli import PINFOLD, Pinfold
from tests.support.deployment import deploy, entry, grant
from tests.support.serving import Serve, agent
from tests.support.tools import ROOT, python_program

KEY = "the-benchmarks-key"


def host_with(folder, server, agents):
    pinfold = Pinfold(folder)
    pinfold("secret", "set", "token", input="a-secret-to-look-for-in-every-result")
    where = "headers" if "url" in server else "env"
    servers = {"echo": {**server, where: {"Token": "${secret:token}"}}}
    deploy(pinfold, servers, agents=agents, grants={"calls": grant("echo", when=CONDITION)})
    return pinfold


def targets(scratch, upstream):
    peer, url = python_program("mcp-proxy", "mcp-proxy==0.13.0"), "http://127.0.0.1:{port}/mcp"
    peer = shlex.join([peer, "--log-level", "WARNING"])  # by default it logs every call
    agents = {"bot": agent(KEY)}
    local = host_with(scratch / "local", entry(mcpbench.ECHO_COMMAND), agents)
    remote = host_with(scratch / "remote", {"url": upstream}, agents)
    return [
        mcpbench.Target("peer-serve", f"{peer} --host 127.0.0.1 --port {{port}} -- {{echo}}", url),
        mcpbench.Target(
            "pinfold-serve",
            shlex.quote(PINFOLD) + " serve --listen 127.0.0.1:{port}",
            f"{url}/echo",
            KEY,
            {"PINFOLD_HOME": str(local.state)},
        ),
        mcpbench.Target("peer-remote", f"{peer} --transport streamablehttp {upstream}"),
        mcpbench.Target(
            "pinfold-remote",
            shlex.join([PINFOLD, "run", "--as", "bot", "--server", "echo"]),
            env={"PINFOLD_HOME": str(remote.state)},
        ),
    ]


def print_ratios(samples):
    print("\n| | mcp-proxy | Pinfold | Times better |\n|---|---|---|---|")
    for side, title in [("serve", "`serve`"), ("remote", "Towards an HTTP server")]:
        for label, key in [
            ("added median latency, ms", "small_p50_ms"),
            ("calls per second, 32 in flight", "burst_per_s"),
            ("added time on a 1 MB result, ms", "large_p50_ms"),
        ]:
            direct, peer, ours = (
                statistics.median(sample[key] for sample in samples[name])
                for name in ("direct-http", f"peer-{side}", f"pinfold-{side}")
            )
            if key != "burst_per_s":
                peer, ours = peer - direct, ours - direct
            ratio = ours / peer if key == "burst_per_s" else peer / ours
            print(f"| {title}: {label} | {peer:.4g} | {ours:.5g} | {ratio:.1f} |")


def connect_agent(serve, key, stack):
    """Shake hands, list, call once, and stay: on a kept connection and a standing stream."""
    transport = mcpbench.HttpTransport(f"{serve.url}/mcp/echo", key)
    client = mcpbench.Client(stack.enter_context(contextlib.closing(transport)))
    client.handshake()
    client.calls(1, mcpbench.TIMEOUT_S)
    stream = stack.enter_context(mcpbench.connect(serve.url))
    stream.sendall(transport._head.replace(b"POST", b"GET", 1) + b"\r\n")
    if not stream.recv(12, socket.MSG_WAITALL | socket.MSG_PEEK).startswith(b"HTTP/1.1 200"):
        raise mcpbench.BenchError("the standing stream was refused")


def print_idle_memory(scratch, server, count, *options):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    pinfold = host_with(scratch, server, {f"a{n}": agent(f"key-{n}") for n in range(count)})
    with Serve(pinfold, *options) as serve, contextlib.ExitStack() as stack:
        memory = []
        for number in range(count):
            connect_agent(serve, f"key-{number}", stack)
            if number in (0, count - 1):
                memory.append(psutil.Process(serve.process.pid).memory_info().rss / 2**20)
    one, many = memory
    kind = "remote" if "url" in server else "local"
    print(f"Idle agents of a {kind} server: one {one:.0f} MiB, {count} {many:.0f} MiB", end="")
    print(f" ({many / one:.2f} times)")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=1.5)
    parser.add_argument("--agents", type=int, default=1000)
    options = parser.parse_args()
    for source in ("cli", "runtime"):  # as an installed copy has, and the peer's does
        compileall.compile_dir(ROOT / source, quiet=1)
    port = mcpbench.free_port()
    upstream = f"http://127.0.0.1:{port}/mcp"
    with (
        tempfile.TemporaryDirectory() as folder,
        mcpbench.spawn([*mcpbench.ECHO_COMMAND, "--port", port], {}, sys.stderr.buffer),
    ):
        scratch = Path(folder)
        mcpbench.connect(upstream).close()
        if options.rounds:
            out = scratch / "out"
            mcpbench.run(targets(scratch, upstream), options.rounds, options.seconds, out)
            samples = json.loads((out / "samples.json").read_text())
            for name, rounds in samples.items():  # the peer hangs now and then; Pinfold may not
                if len(rounds) < (1 if name.startswith("peer") else options.rounds):
                    sys.exit((out / f"{name}.log").read_text()[-2000:] or f"{name} failed")
            print_ratios(samples)
        if options.agents > 1:
            print_idle_memory(scratch / "idle", {"url": upstream}, options.agents)
            # A thousand server processes would not fit a small machine, so they stop early.
            local = entry(mcpbench.ECHO_COMMAND)
            print_idle_memory(scratch / "idle-local", local, options.agents, "--idle", "1s")


if __name__ == "__main__":
    main()
