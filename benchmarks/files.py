"""The built-in server through `pinfold run`: search beside `grep -r`, and calls beside the
reference filesystem server.

python -m benchmarks.files [--files 100000] [--rounds 3]
"""

import argparse
import random
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from tests.support.cli import Pinfold
from tests.support.client import Client, text_of
from tests.support.deployment import deploy, entry, grant
from tests.support.servers import filesystem

NEEDLE = "a rare phrase"


def plant(root, count):
    choose = random.Random(0)
    words = ["".join(choose.choices("abcdefghijklmnopqrstuvwxyz", k=7)) for _ in range(2000)]
    lines = [" ".join(choose.choices(words, k=8)) + "\n" for _ in range(2000)]
    for number in range(count):
        folder = root / f"d{number // 1000}" / f"d{number // 20}"
        folder.mkdir(parents=True, exist_ok=True)
        text = "".join(choose.choices(lines, k=choose.randint(1, 60)))
        (folder / f"f{number}.txt").write_text(text + NEEDLE * (number % (count // 10) == 0))


def median_ms(rounds, work, *args, **options):
    times = []
    for _ in range(rounds):
        began = time.perf_counter()
        work(*args, **options)
        times.append(time.perf_counter() - began)
    return statistics.median(times) * 1000


def call(client, tool, **arguments):
    response = client.call(tool, **arguments)
    client.messages.clear()
    assert not response["result"].get("isError"), response
    return text_of(response)


def print_searches(client, trees, rounds):
    print("| Files | Search, ms | grep -rniF, ms | Ping meanwhile, ms |\n|---|---|---|---|")
    for count, tree in trees.items():
        arguments = {"path": str(tree), "text": NEEDLE}
        assert call(client, "files__search", **arguments).count(NEEDLE) == 10
        ours = median_ms(rounds, call, client, "files__search", **arguments)
        grep = median_ms(rounds, subprocess.check_output, ["grep", "-rniF", NEEDLE, tree])
        running = client.start_call("files__search", **arguments)
        ping = median_ms(20, client.request, "ping")
        client.response(running)
        print(f"| {count} | {ours:.0f} | {grep:.0f} | {ping:.2f} |")


def print_calls(client, tree):
    file, folder = str(tree / "d0/d0/f1.txt"), str(tree / "d0/d1")
    print("\n| Call | files, ms | Reference server behind Pinfold, ms |\n|---|---|---|")
    for ours, theirs, arguments in [
        ("read", "read_text_file", {"path": file}),
        ("list", "list_directory_with_sizes", {"path": folder}),
        ("write", "write_file", {"path": file, "content": "x" * 2000}),
    ]:
        names = (f"files__{ours}", f"fs__{theirs}")
        times = [median_ms(200, call, client, name, **arguments) for name in names]
        print(f"| {ours} | {times[0]:.2f} | {times[1]:.2f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        pinfold, root = Pinfold(Path(scratch)), Path(scratch) / "trees"
        trees = {count: root / str(count) for count in (options.files // 10, options.files)}
        for count, tree in trees.items():
            plant(tree, count)
        paths = {str(root): ["read", "write"], f"{trees[options.files]}/d1/d21": []}
        no_keys = {"server": "files", "tools": "read", "when": 'args.path.endsWith(".key")'}
        deploy(
            pinfold,
            {"fs": entry(filesystem(root))},
            grants={"fs": grant("fs")},
            folders={"trees": {"to": "team", "paths": paths}},
            guardrails={"no-keys": {**no_keys, "mode": "deny"}},
        )
        with Client(pinfold, "--as", "team") as client:
            print_searches(client, trees, options.rounds)
            print_calls(client, trees[options.files])


if __name__ == "__main__":
    main()
