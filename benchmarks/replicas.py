"""`serve` on PostgreSQL beside SQLite, and what it takes to size a fleet.

python -m benchmarks.replicas [--seconds 3] [--agents 200]

PostgreSQL runs on this machine with its default, durable settings.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import psutil
import psycopg

from benchmarks import mcpbench
from benchmarks.stdio import CONDITION
from pinfold_runtime.host.home import Host
from pinfold_runtime.host.secrets import set_secret
from tests.support.cli import Pinfold
from tests.support.deployment import deploy, entry, grant
from tests.support.replicas import Replicas
from tests.support.serving import Serve, agent
from tests.support.stores import PostgresServer, free_port

MANY = 10**9


def prepared(folder, server, agents):
    pinfold = Pinfold(folder)
    pinfold("secret", "set", "token", input="a-secret-to-look-for-in-every-result")
    bots = {f"bot-{number}": agent(f"key-{number}") for number in range(agents)}
    deploy(pinfold, {"echo": server}, agents=bots, grants={"all": grant("echo", when=CONDITION)})
    return pinfold


def connected(stack, url, number):
    transport = mcpbench.HttpTransport(f"{url}/mcp/echo", f"key-{number}")
    client = mcpbench.Client(stack.enter_context(closing(transport)))
    client.handshake()
    client.calls(1, 20)
    return client


def cpu_seconds(pids, with_children=False):
    processes = [psutil.Process(pid) for pid in pids]
    if with_children:
        processes += [child for process in processes for child in process.children()]
    return sum(sum(process.cpu_times()[:4]) for process in processes)


def measure(label, url, servers, agents, seconds, database=None):
    def spent():
        ours = cpu_seconds(server.process.pid for server in servers)
        return ours, cpu_seconds([database.pid], with_children=True) if database else 0

    with ExitStack() as stack, ThreadPoolExecutor(agents) as pool:
        clients = [connected(stack, url, number) for number in range(agents)]
        before = spent()
        alone = clients[0].calls(MANY, seconds)
        between, began = spent(), time.perf_counter()
        bursts = pool.map(lambda client: client.calls(MANY, seconds, 32), clients)
        count = sum(map(len, bursts))
        rate, after = count / (time.perf_counter() - began), spent()
    costs = [
        f"{(between[side] - before[side]) / len(alone) * 1e6:.0f} / "
        f"{(after[side] - between[side]) / count * 1e6:.0f}"
        for side in (0, 1)
    ]
    print(f"| {label} | {statistics.median(alone):.2f} | {rate:,.0f} | {' | '.join(costs)} |")


def print_footprint(url):
    with psycopg.connect(url) as connection:
        [(size, calls)] = connection.execute(
            """SELECT pg_total_relation_size('journal') + pg_total_relation_size('journal_blocks'),
            (SELECT COUNT(*) / 2 FROM journal)"""
        )
    print(f"\nDatabase: {size / calls:,.0f} bytes a call.")


def print_cost_of_agents(stack, folder, count):
    """With a remote server, so that an agent costs no process."""
    port = free_port()
    echo = stack.enter_context(subprocess.Popen([*mcpbench.ECHO_COMMAND, "--port", str(port)]))
    stack.callback(echo.terminate)
    mcpbench.connect(f"http://127.0.0.1:{port}").close()
    remote = {"url": f"http://127.0.0.1:{port}/mcp", "headers": {"X-Key": "${secret:token}"}}
    pinfold = prepared(folder, remote, count + 1)
    serve = stack.enter_context(Serve(pinfold))
    process, first = psutil.Process(serve.process.pid), connected(stack, serve.url, count)
    memory = process.memory_info().rss
    for number in range(count):
        connected(stack, serve.url, number)
    each = (process.memory_info().rss - memory) / count
    print(f"A replica: {memory >> 20} MiB, and {each / 1024:,.0f} KiB for each connected agent.")
    set_secret(Host(pinfold.state), "other", "a change that every replica takes up")
    pause = max(first.calls(5, 20))
    print(f"Setting a secret pauses a replica of {count} agents for {pause:.0f} ms.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=3)
    parser.add_argument("--agents", type=int, default=200)
    options = parser.parse_args()
    echo = entry(mcpbench.ECHO_COMMAND, env={"TOKEN": "${secret:token}"})
    print("| | Median, ms | Calls/s | Pinfold's CPU, µs a call | PostgreSQL's |")
    print("| | one in flight | 32 for each agent | alone / in a burst | alone / in a burst |")
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        with Serve(prepared(scratch / "sqlite", echo, 1)) as serve:
            measure("One replica, SQLite", serve.url, [serve], 1, options.seconds)

        database = stack.enter_context(PostgresServer(durable=True))
        url = os.environ["PINFOLD_DATABASE_URL"] = database.new_database()
        os.environ["PINFOLD_KEY_FILE"] = str(scratch / "shared.key")
        pinfold = prepared(scratch / "postgres", echo, 6)
        with Serve(pinfold) as serve:
            measure("One replica, PostgreSQL", serve.url, [serve], 1, options.seconds, database)
        with Replicas(pinfold) as replicas:
            servers = replicas.running.values()
            label = "Three behind nginx, six agents"
            measure(label, replicas.plain_url, servers, 6, options.seconds, database)
            print_footprint(url)

        os.environ["PINFOLD_DATABASE_URL"] = database.new_database()
        print_cost_of_agents(stack, scratch / "agents", options.agents)


if __name__ == "__main__":
    main()
