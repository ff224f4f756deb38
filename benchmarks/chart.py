"""Draw docs/performance.svg from the first table of docs/performance.md.

python -m benchmarks.chart
"""

import math
import re
from html import escape
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"
ROW = re.compile(r"^\| (.+?) \| .+ \| \**([\d.]+)\** \| ([\d.]+) \|$", re.MULTILINE)
LEFT, PER_DOUBLING, ROW_HEIGHT, TOP = 330, 75, 26, 34


def x_of(ratio):
    return round(LEFT + PER_DOUBLING * math.log2(ratio))


def draw(rows):
    height = TOP + ROW_HEIGHT * len(rows) + 8
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 760 {height}" '
        'font-family="sans-serif" font-size="13">',
        f'<rect width="760" height="{height}" fill="#fff"/>',
        f'<text x="{LEFT}" y="20">Times better (log scale). The line is the goal.</text>',
    ]
    for number, (label, ratio, goal) in enumerate(rows):
        y, end, mark = TOP + ROW_HEIGHT * number, x_of(float(ratio)), x_of(float(goal))
        colour = "#0f766e" if float(ratio) >= float(goal) else "#b45309"
        name = escape(label.replace("`", ""))
        parts += [
            f'<text x="{LEFT - 10}" y="{y + 13}" text-anchor="end">{name}</text>',
            f'<rect x="{LEFT}" y="{y}" width="{end - LEFT}" height="17" fill="{colour}"/>',
            f'<path d="M{mark} {y - 3}v23" stroke="#000" stroke-width="2"/>',
            f'<text x="{max(end, mark) + 8}" y="{y + 13}">{ratio}</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])


if __name__ == "__main__":
    table = (DOCS / "performance.md").read_text("utf-8").split("\n## ")[1]
    (DOCS / "performance.svg").write_text(draw(ROW.findall(table)), "utf-8")
