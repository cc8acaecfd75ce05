"""Draws the summary table of docs/benchmarks.md: python -m benchmarks.chart"""

import re
from pathlib import Path

import tngraph as tg

DOCS = Path(__file__).parents[1] / "docs"

if __name__ == "__main__":
    summary = (DOCS / "benchmarks.md").read_text().split("\n## ")[1]
    rows = re.findall(r"^\| ([^|]+) \| ([^|]+) \| ([\d.]+)x \|", summary, re.MULTILINE)[::-1]
    axes, ratios = tg.new_axes(9, 0.3 * len(rows) + 0.8), [float(row[2]) for row in rows]
    colours = ["#3b7fb8" if r >= 2 else "#9aa5b1" if r >= 1 else "#d9662b" for r in ratios]
    bars = axes.barh([row[0] for row in rows], [r - 1 for r in ratios], left=1, color=colours)
    axes.bar_label(bars, [f"{ratio:g}x" for ratio in ratios], padding=3)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(
        xscale="log",
        xlim=(min(ratios) / 2, 2 * max(ratios)),
        xlabel="times the fastest peer's speed",
    )
    axes.margins(y=0.01)
    axes.figure.savefig(DOCS / "images" / "speed.png", dpi=80)
