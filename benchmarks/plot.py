"""The README's plot of accuracy against time."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

Point = tuple[float, float]
"""(latency in ms, δ1)."""


def save_plot(
    path: Path,
    presets: Mapping[str, Point],
    others: Mapping[str, Point],
    peers: Mapping[str, Point],
) -> None:
    figure = Figure(figsize=(6.4, 3.4), layout='constrained')
    axes = figure.subplots()
    for points, style in ((presets, 'C0o-'), (others, 'C0o'), (peers, 'C1s')):
        axes.plot(*zip(*points.values(), strict=True), style)
        for name, point in points.items():
            axes.annotate(name, point, (0, 7), textcoords='offset points', ha='center')
    axes.set(xlabel='milliseconds for a VGA frame', ylabel='δ1 on NYU', ylim=(0.7, 0.93))
    axes.margins(x=0.2)
    axes.set_xlim(left=0)
    axes.spines[['top', 'right']].set_visible(False)
    axes.grid(alpha=0.3)
    with matplotlib.rc_context({'svg.fonttype': 'none', 'svg.hashsalt': ''}):
        figure.savefig(path, metadata={'Date': None})
