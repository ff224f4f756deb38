"""What the journal costs a call, and its commands on a million records.

python -m benchmarks.journal [--records 1000000] [--postgres]
"""

import argparse
import os
import random
import statistics
import subprocess
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

import psutil

from pinfold_runtime.host.home import Host
from pinfold_runtime.host.journal import Entry, Journal
from pinfold_runtime.host.journal.exports import read_export
from pinfold_runtime.host.journal.query import Filter, Reader
from tests.support.cli import PINFOLD
from tests.support.stores import PostgresServer

RESULT = b'{"content":[{"type":"text","text":"The quarterly figures are attached."}]}'
CHANCE = random.Random(0)


def call(number, result=RESULT):
    """A call's records, among 100 agents and 500 tools on 20 servers. One in 200 is refused."""
    agent, tool = CHANCE.randrange(100), CHANCE.randrange(500)
    shared = {
        "call": f"5f3a9c01be-{number:x}",
        "connection": f"77d0e2c4aa-{number // 20_000:x}{agent:02x}",
        "caller": f"agent-{agent}",
        "audiences": ("team",),
        "server": f"server-{tool % 20}",
        "method": "tools/call",
        "name": f"tool_{tool}",
        "bundle": "sha256:" + "5e" * 32,
    }
    asked = {"kind": "decision", "arguments": {"path": f"/srv/docs/{number}.md"}, **shared}
    if CHANCE.randrange(200) == 0:
        return [Entry(**asked, decision="deny", reason="No grant allows this path.")]
    return [
        Entry(**asked, decision="allow", rule="team-reads-docs"),
        Entry(kind="outcome", decision="ok", duration_ms=1.25, result=result, **shared),
    ]


def timed(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def time_appends(journal, records):
    print("| Append | Median, µs | Mean, µs |\n|---|---|---|")

    def row(label, batches):
        each = [timed(lambda b=batch: journal.append(b)) * 1e6 / len(batch) for batch in batches]
        print(f"| {label} | {statistics.median(each):.1f} | {statistics.mean(each):.1f} |")

    def batches():
        for first in range(0, records // 2, 32):
            yield [entry for number in range(first, first + 32) for entry in call(number)]

    megabyte = b'"%b"' % (b"x" * 10**6)
    row("One decision alone", (call(-number)[:1] for number in range(1, 3000)))
    row("An outcome of 1 MB", (call(-number, megabyte)[-1:] for number in range(1, 100)))
    row("Each entry of a batch of 64", batches())


def time_queries(reader, export):
    print("\n| Query, in a running console | ms |\n|---|---|")
    for label, query in {
        "The latest 50": reader.page,
        "One agent's": lambda: reader.page(Filter(caller="agent-7")),
        "One agent's refusals": lambda: reader.page(Filter(caller="agent-7", decision="deny")),
        "One agent and tool": lambda: reader.page(Filter(caller="agent-7", name="tool_7")),
        "No match": lambda: reader.page(Filter(caller="nobody")),
        "One old call": lambda: reader.call("5f3a9c01be-1000"),
        "30 days by server": reader.daily,
        "Read an export's decisions": lambda: sum(1 for _ in read_export(export, "decision")),
    }.items():
        print(f"| {label} | {timed(query) * 1000:.1f} |")


def time_command(*args):
    began, peak = time.perf_counter(), 0
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = psutil.Popen([PINFOLD, "journal", *map(str, args)], **quiet)
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.01)
    assert process.returncode == 0, args
    shown = " ".join(arg.name if isinstance(arg, Path) else arg for arg in args)
    print(f"| `journal {shown}` | {time.perf_counter() - began:.2f} | {peak >> 20} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=1_000_000)
    parser.add_argument("--postgres", action="store_true")
    options = parser.parse_args()
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        os.environ["PINFOLD_HOME"] = str(scratch / "state")
        if options.postgres:
            server = stack.enter_context(PostgresServer(durable=True))
            os.environ["PINFOLD_DATABASE_URL"] = server.new_database()
        with closing(Journal(Host())) as journal:
            journal.set_known_secrets([os.urandom(20).hex() for _ in range(20)])
            time_appends(journal, options.records)
        print("\n| Command | Seconds | MiB |\n|---|---|---|")
        time_command("list")
        time_command("list", "--agent", "agent-7", "--decision", "deny")
        time_command("show", "10000")
        time_command("verify")
        time_command("export", "-o", scratch / "report")
        time_command("verify", scratch / "report")
        with closing(Reader(Host())) as reader:
            time_queries(reader, scratch / "report")


if __name__ == "__main__":
    main()
