"""What `results` adds to a call through `pinfold run`, and what a page costs.

python -m benchmarks.results
"""

import re
import tempfile
from pathlib import Path

from benchmarks.files import call, median_ms
from tests.support.cli import Pinfold
from tests.support.client import Client
from tests.support.deployment import deploy
from tests.support.fake_server import FakeServer


def main():
    with tempfile.TemporaryDirectory() as scratch:
        pinfold, server = Pinfold(Path(scratch)), FakeServer(Path(scratch) / "s")
        results = {"shorten_above": "32KiB", "save_files": True}
        deploy(
            pinfold, {"s": server.entry}, agents={"bot": {"audiences": "team", "results": results}}
        )
        print(
            "| Result, B | Passed whole, ms | With results, ms | Last page, ms |\n|---|---|---|---|"
        )
        with Client(pinfold, "--as", "team") as plain, Client(pinfold, "--as", "bot") as cutting:
            for size, rounds in ((100, 300), (1_000_000, 30), (10_000_000, 7)):
                whole, cut = (
                    median_ms(rounds, call, c, "s__act", size=size) for c in (plain, cutting)
                )
                remark = cutting.call("s__act", size=size)["result"]["content"][-1]["text"]
                page = "-"
                if kept := re.search(r'id "(\w+)"', remark):
                    last = {"id": kept[1], "offset": size - 32768}
                    page = f"{median_ms(100, call, cutting, 'pinfold_read_result', **last):.2f}"
                print(f"| {size} | {whole:.2f} | {cut:.2f} | {page} |")


if __name__ == "__main__":
    main()
