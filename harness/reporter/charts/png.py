"""Plots as PNG, for mail clients, which show no SVG. Import it only to draw one: matplotlib is slow to load."""

import io
import logging

from harness.reporter.charts.chart import Chart
from harness.reporter.charts.palette import GRID, MUTED, ROUND, STROKES, WARMUP

# It tells of building its cache of fonts, and of a home that it cannot write to. Neither is the user's concern.
logging.getLogger("matplotlib").setLevel(logging.ERROR)

from matplotlib import style  # noqa: E402
from matplotlib.figure import Figure  # noqa: E402

WIDTH, HEIGHT = 580, 170  # as shown
_SCALE, _DPI = 2, 72  # twice the pixels, for sharp screens; a point is then one pixel as shown
_DASHES = {"mean": ":", "peak": ":", "limit": "--"}


def draw(chart: Chart) -> bytes:
    """The title and the legend are text in the mail, where they stay readable on a phone."""
    with style.context("default"):  # not the matplotlibrc of the project under test
        figure = Figure(figsize=(WIDTH / _DPI, HEIGHT / _DPI))
        axes = figure.add_axes((72 / WIDTH, 26 / HEIGHT, 1 - 94 / WIDTH, 1 - 33 / HEIGHT), xlim=(0, 1), ylim=(0, 1))
        for axis, ticks in ((axes.xaxis, chart.x_ticks), (axes.yaxis, chart.y_ticks)):
            axis.set_ticks([share for share, _ in ticks], [label for _, label in ticks])
        axes.tick_params(length=0, pad=6, labelsize=12, labelcolor=MUTED)
        axes.spines[:].set_color(GRID)
        axes.grid(axis="y", color=GRID, linewidth=1)
        axes.set_axisbelow(True)
        axes.axvspan(0, chart.warmup or 0, color=WARMUP, linewidth=0, zorder=0)
        axes.vlines(chart.rounds, 0, 1, color=ROUND, linewidth=0.5)
        for stroke in (stroke for stroke in chart.strokes if stroke.points):
            width = 5.5 if stroke.kind == "fit" else 1.5
            xs, ys = zip(*stroke.points, strict=True)
            axes.plot(xs, ys, _DASHES.get(stroke.kind, "-"), color=STROKES[stroke.kind], linewidth=width)
        file = io.BytesIO()
        figure.savefig(file, format="png", dpi=_SCALE * _DPI, metadata={"Software": None})
    return file.getvalue()
