"""Plots as PNG, for mail clients, which show no SVG."""

import io
import logging
from typing import Any

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle

from harness.reporter.chart import Chart
from harness.reporter.palette import GRID, MUTED, ROUND, STROKES, WARMUP

WIDTH, HEIGHT = 580, 170  # as shown; drawn at twice that for sharp screens
_LEFT, _BOTTOM, _RIGHT, _TOP = 0.125, 0.15, 0.985, 0.97
_DASHES: dict[str, Any] = {"mean": (0, (1, 2)), "limit": (0, (5, 3)), "peak": (0, (1, 2))}

logging.getLogger("matplotlib.font_manager").setLevel(logging.ERROR)  # "building the font cache"


def draw(chart: Chart) -> bytes:
    """Straight on the figure: the chart has its ticks already, and an Axes would take most of the time.

    The title and the legend are text in the mail, where they stay readable on a phone.
    """
    figure = Figure(figsize=(WIDTH / 100, HEIGHT / 100), dpi=200, facecolor="white")

    def x(share: float) -> float:
        return _LEFT + share * (_RIGHT - _LEFT)

    def y(share: float) -> float:
        return _BOTTOM + share * (_TOP - _BOTTOM)

    frame = Rectangle((_LEFT, _BOTTOM), _RIGHT - _LEFT, _TOP - _BOTTOM, fill=False, edgecolor=GRID, linewidth=0.8)
    if chart.warmup:
        figure.add_artist(Rectangle((_LEFT, _BOTTOM), x(chart.warmup) - _LEFT, _TOP - _BOTTOM, color=WARMUP, lw=0))
    figure.add_artist(frame)
    text: dict[str, Any] = {"color": MUTED, "fontsize": 9.5, "parse_math": False, "usetex": False}
    for share, label in chart.y_ticks:
        figure.add_artist(Line2D([_LEFT, _RIGHT], [y(share)] * 2, color=GRID, linewidth=0.6))
        figure.text(_LEFT - 0.01, y(share), label, ha="right", va="center", **text)
    for share, label in chart.x_ticks:
        figure.text(x(share), _BOTTOM - 0.04, label, ha="right" if share > 0.96 else "center", va="top", **text)
    for share in chart.rounds:
        figure.add_artist(Line2D([x(share)] * 2, [_BOTTOM, _TOP], color=ROUND, linewidth=0.5))
    for stroke in chart.strokes:
        line = Line2D(
            [x(share) for share, _ in stroke.points],
            [y(share) for _, share in stroke.points],
            color=STROKES[stroke.kind],
            linestyle=_DASHES.get(stroke.kind, "solid"),
            linewidth=4 if stroke.kind == "fit" else 1.3,
        )
        figure.add_artist(line).set_clip_path(frame)
    image = io.BytesIO()
    FigureCanvasAgg(figure).print_png(image, metadata={"Software": None})  # type: ignore[no-untyped-call]
    return image.getvalue()
