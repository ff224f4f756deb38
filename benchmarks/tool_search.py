"""Tool search through `pinfold run`: how often a right tool is in the top five, and bytes saved.

    python -m benchmarks.tool_search LISTINGS [--misses tuning]

LISTINGS is a folder of PACKAGE@VERSION.json files, each with a server's `tools`. The queries in
tool_queries.tsv are model-labelled, and were written for the versions in SERVERS.
"""

import argparse
import json
import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from tests.support.cli import Pinfold
from tests.support.client import Client, text_of
from tests.support.deployment import deploy
from tests.support.fake_server import FakeServer

SERVERS = {
    "fetch": "mcp-server-fetch@2026.10.24",
    "git": "mcp-server-git@2026.10.19",
    "time": "mcp-server-time@2026.10.19",
    "playwright": "playwright-mcp@0.0.88",
    "everything": "server-everything@2026.8.31",
    "fs": "server-filesystem@2026.8.31",
    "github": "server-github@2025.4.8",
}


def read_queries():
    sets = defaultdict(list)
    for line in Path(__file__).with_name("tool_queries.tsv").read_text("utf-8").splitlines():
        if not line.startswith("#"):
            name, query, tools = line.split("\t")
            sets[name].append((query, set(tools.split())))
    return sets


def serve(folder, listings, copies):
    """With `copies`, each server lists its tools that many times, under numbered names."""
    pinfold, servers = Pinfold(folder), {}
    for name, file in SERVERS.items():
        tools = json.loads((listings / f"{file}.json").read_bytes())["tools"]
        tools += [{**t, "name": f"{t['name']}_{n}"} for n in range(1, copies) for t in tools]
        servers[name] = FakeServer(folder / name, tools=tools).entry
    agents = {"searcher": {"audiences": "team", "tool_search": {"above": 15}}}
    deploy(pinfold, servers, agents=agents)
    return pinfold


def size(value):
    return len(json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode())


def search(client, query):
    began = time.perf_counter()
    response = client.call("pinfold_search_tools", query=query)
    seconds = time.perf_counter() - began
    client.messages.clear()
    names = [tool["name"].partition("__")[2] for tool in json.loads(text_of(response))["tools"]]
    return names, len(text_of(response).encode()), seconds


def print_accuracy(client, sets, misses):
    print("| Queries | Count | First | Top five |\n|---|---|---|---|")
    for name, queries in sets.items():
        answers = [(query, right, search(client, query)[0]) for query, right in queries]
        first, five = (sum(bool(r & set(a[:n])) for _, r, a in answers) for n in (1, 5))
        print(
            f"| {name} | {len(queries)} | {first / len(queries):.1%} | {five / len(queries):.1%} |"
        )
        for query, right, names in answers if name == misses else ():
            if right.isdisjoint(names):
                print(f"  {query}: wanted {sorted(right)}, got {names}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("listings", type=Path)
    parser.add_argument("--misses", metavar="SET", help="print the queries of this set that miss")
    options, sets, rows = parser.parse_args(), read_queries(), []
    for copies in (1, 5, 50):
        with tempfile.TemporaryDirectory() as scratch:
            pinfold = serve(Path(scratch), options.listings, copies)
            with Client(pinfold, "--as", "team") as plain:
                whole = plain.request("tools/list")["result"]["tools"]
            with Client(pinfold, "--as", "searcher") as client:
                short = size(client.request("tools/list")["result"]["tools"])
                _, sizes, times = zip(*(search(client, q) for q, _ in sets["tuning"]), strict=True)
                if copies == 1:
                    print_accuracy(client, sets, options.misses)
        rows.append(
            f"| {len(whole)} | {size(whole)} | {short} | {1 - short / size(whole):.1%} "
            f"| {statistics.median(sizes):.0f} | {times[0] * 1000:.0f} "
            f"| {statistics.median(times) * 1000:.1f} |"
        )
    print(
        "\n| Tools | Listing, B | With search, B | Saved | One answer, B | First, ms | Then, ms |"
    )
    print("|---" * 7 + "|", *rows, sep="\n")


if __name__ == "__main__":
    main()
