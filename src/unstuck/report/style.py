"""One look for every figure."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import matplotlib
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import (
    FuncFormatter,
    LogLocator,
    MaxNLocator,
    NullFormatter,
    PercentFormatter,
)

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
BLUE, ORANGE, GREEN, VERMILION = "#0072B2", "#E69F00", "#009E73", "#D55E00"
PURPLE, SKY, BLACK, GREY = "#CC79A7", "#56B4E9", "#222222", "#999999"
PALETTE = (BLUE, ORANGE, GREEN, VERMILION, PURPLE, SKY, BLACK, GREY)
# Protocols that share a colour never share a panel of curves.
POLICY_COLOURS = {
    "continue": BLUE,
    "iterate": BLUE,
    "restart-fresh": GREEN,
    "restart-informed": ORANGE,
    "agent-decides": PURPLE,
    "reset": VERMILION,
    "fresh": GREEN,
    "informed": ORANGE,
    "replan": PURPLE,
    "stop": GREY,
    "reset-fixed": BLACK,
    "reset-luby": SKY,
    "branch-select": BLACK,
    "branch-select-continue": SKY,
    "branch-distill": "#882255",
    "best-of-n": BLACK,
    "breaks": SKY,
    "board": "#999933",
    "communication": "#882255",
}

STYLE: dict[Any, Any] = {
    "font.size": 9.5,
    "axes.titlesize": 10.5,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#ececec",
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "text.parse_math": False,  # a name may hold dollar signs
}


@contextmanager
def panels(
    columns: int = 2, rows: int = 1, height: float = 3.5
) -> Iterator[tuple[Figure, list[Axes]]]:
    """A figure in the house style. It is not pyplot's, so Jupyter does not show it twice."""
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(9.6, height * rows), layout="constrained")
        yield figure, list(figure.subplots(rows, columns, squeeze=False).flat)


def colour(index: int, of: int) -> str:
    """A colour for each of a few things; one for all when there are too many to tell apart."""
    return PALETTE[index] if of <= len(PALETTE) else BLUE


def policy_colour(name: str) -> str:
    return POLICY_COLOURS.get(name, BLACK)


def label_axes(axes: Axes, x: str, y: str, *, log_x: bool = False, log_y: bool = False) -> None:
    """Call it after drawing, since the ticks depend on the range."""
    axes.set(xlabel=x, ylabel=y)
    if log_x:
        axes.set_xscale("log")
    if log_y:
        axes.set_yscale("log")
    _plain_ticks(axes.xaxis, log_x)
    _plain_ticks(axes.yaxis, log_y)


def as_chance(axes: Axes) -> None:
    axes.set_ylim(-0.02, 1.02)
    axes.yaxis.set_major_formatter(PercentFormatter(1))


def shade_interval(axes: Axes, table: pd.DataFrame, x: str, name: str, shade: str) -> None:
    low, high = table[f"{name}_low"], table[f"{name}_high"]
    axes.fill_between(table[x], low, high, color=shade, alpha=0.15, lw=0)


def reference_lines(axes: Axes, lines: Mapping[str, float]) -> None:
    for (name, level), dashes in zip(lines.items(), ("--", ":", "-.") * len(lines), strict=False):
        axes.axhline(level, color=BLACK, lw=0.9, ls=dashes, label=f"{name}: {level:,g}")


def _plain_ticks(axis: Axis, log: bool) -> None:
    if log:
        low, high = sorted(axis.get_view_interval())
        if high < 5 * low:
            axis.set_major_locator(MaxNLocator(5))
        else:
            axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
        axis.set_minor_formatter(NullFormatter())
    axis.set_major_formatter(FuncFormatter(lambda value, _: _compact(value)))


def _compact(value: float) -> str:
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "K")):
        if abs(value) >= max(size, 1e4):
            return f"{value / size:,.6g}{suffix}"
    return f"{value:,.6g}"
