"""A run's plots, as SVG."""

import contextlib
import io
import warnings
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import matplotlib.style
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from torchtare.model.plan import BASE, HEAD
from torchtare.model.results import Interval, Row
from torchtare.model.samples import Process
from torchtare.report import findings, units
from torchtare.report.text import harmless

_RED, _AMBER, _GREEN, _BLUE, _GREY = "#c4262e", "#9a6700", "#1a7f37", "#2f62ad", "#8c959f"
_STYLE = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.edgecolor": _GREY,
    "ytick.left": False,
}
_WIDTH_INCHES, _LINE_INCHES, _MARGINS_INCHES = 10.0, 0.27, 0.65
_MAX_LABEL_LENGTH = 64
_MAX_LINEAR_CHANGE = 0.1
"""Up to this change the axis is linear, and beyond it logarithmic."""
_DOTS_AND_DIAMONDS = (
    ". A dot is a short trial, and a diamond a long one. Where they disagree, the long trials give the figure"
)
_TICKS = (-0.9, -0.3, -0.1, -0.05, 0, 0.05, 0.1, 0.3, 1, 3, 10, 30, 100, 1000, 10_000, 100_000)


class Mark(NamedTuple):
    row: Row
    ratio: Interval
    word: str
    budget: float | None = None
    """The row's budget, as a fraction of its baseline."""
    threshold: float | None = None
    """It is given only where it decides the row's verdict."""


def intervals(marks: Sequence[Mark], quantity: str) -> str:
    """Plots each mark's interval against its threshold or its budget."""
    with _styled():
        axes = _axes([mark.row.id for mark in marks])
        for place, (row, ratio, word, budget, threshold) in enumerate(marks):
            estimate, low, high = (value - 1 for value in ratio)
            colour = _colour(row, word)
            if threshold is not None:
                down = 1 / (1 + threshold) - 1
                axes.barh(place, threshold - down, 1, left=down, color="#e7ecf2", gid=f"threshold-{place}")
            axes.plot([low, high], [place, place], color=colour, linewidth=2, marker="|", markersize=7)
            axes.plot(estimate, place, "o", color=colour, markersize=4)
            if budget is not None:
                axes.plot(budget, place, "|", color="black", markersize=15, markeredgewidth=1.5)
            _annotate(axes, place, f"{units.percent(ratio.estimate)}  {word}", colour)
        axes.axvline(0, color=_GREY, linewidth=0.8)
        axes.set_xscale("symlog", linthresh=_MAX_LINEAR_CHANGE)
        axes.use_sticky_edges = False
        axes.xaxis.set_major_locator(ticker.FixedLocator(_TICKS))
        axes.xaxis.set_minor_locator(ticker.NullLocator())
        axes.xaxis.set_major_formatter(lambda value, _: f"{value * 100:+,.0f}%" if value else "0")
        thresholds = sorted({mark.threshold for mark in marks if mark.threshold is not None})
        ends = " to ".join(dict.fromkeys(map(units.share, thresholds[:1] + thresholds[-1:])))
        band = f". The band is the threshold, {ends}" * bool(thresholds)
        axes.set_xlabel(quantity + band + ". An upright bar is the budget" * any(mark.budget for mark in marks))
        return _svg(axes)


def states(
    rows: Sequence[Row], short_trials: Sequence[Sequence[Process]], long_trials: Sequence[Sequence[Process]]
) -> str:
    """One group's states and sides as bars, with a dot for each short trial and a diamond for each long one."""
    bars = [(row, role) for row in rows for role in (BASE, HEAD) if role in row.sides]
    two_sides = any(role == BASE for _, role in bars)
    with _styled():
        axes = _axes([f"{row.state}, {role}" if two_sides else row.state for row, role in bars])
        for place, (row, role) in enumerate(bars):
            colour = _GREY if role == BASE else _RED if row.regressed else _BLUE
            estimate = row.sides[role].per_step.estimate
            samples, long = (_costs(trials, role, row) for trials in (short_trials, long_trials))
            axes.barh(place, estimate, 0.75, color=colour, alpha=0.25)
            name = f"{row.state}-{role}"
            axes.plot(samples, _heights(place, samples), "o", color=colour, markersize=2.5, gid=f"samples-{name}")
            axes.plot(
                long, _heights(place, long), "D", color=colour, markersize=5, fillstyle="none", gid=f"long-{name}"
            )
            _annotate(axes, place, units.cost(estimate, row), "black")
        axes.xaxis.set_major_formatter(lambda value, _: units.cost(value, rows[0]) if value else "0")
        each_step = "Instructions" if rows[0].counted else "Time"
        legend = _DOTS_AND_DIAMONDS if long_trials else ". A dot is one trial" if short_trials else ""
        axes.set_xlabel(f"{each_step} for each step{legend}")
        return _svg(axes)


def _costs(trials: Sequence[Sequence[Process]], role: str, row: Row) -> list[float]:
    own = (each for trial in trials for each in trial if (each.side, each.state) == (role, row.state))
    return [cost for each in own if (cost := each.per_step(row.metric))]


def _heights(place: int, samples: list[float]) -> list[float]:
    """Spreads the samples over the height of their bar, so that equal ones do not hide each other."""
    return [place + 0.5 * ((index + 0.5) / len(samples) - 0.5) for index in range(len(samples))]


@contextlib.contextmanager
def _styled() -> Iterator[None]:
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")  # The browser draws the text.
        yield


def _axes(labels: list[str]) -> Axes:
    axes = Figure((_WIDTH_INCHES, _MARGINS_INCHES + _LINE_INCHES * len(labels)), layout="constrained").add_subplot()
    axes.set_yticks(range(len(labels)), list(map(_shortened, labels)))
    axes.set_ylim(len(labels) - 0.5, -0.5)
    return axes


def _annotate(axes: Axes, place: int, text: str, colour: str) -> None:
    axes.text(1.01, place, text, color=colour, va="center", transform=axes.get_yaxis_transform())


def _colour(row: Row, word: str) -> str:
    if word.partition(" ")[0].isupper():
        return _RED
    return _AMBER if "unsure" in word or findings.word(row) == "accepted" else _GREEN if word == "faster" else _BLUE


def _shortened(label: str) -> str:
    shown, half = harmless(label), _MAX_LABEL_LENGTH // 2
    return shown if len(shown) <= _MAX_LABEL_LENGTH else f"{shown[: half - 1]}…{shown[-half:]}"


def _svg(axes: Axes) -> str:
    file = io.StringIO()
    assert isinstance(axes.figure, Figure)
    axes.figure.savefig(file, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return file.getvalue()[file.getvalue().index("<svg") :]
