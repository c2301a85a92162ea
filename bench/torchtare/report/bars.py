"""Lays out ratios as bars with their intervals. The page draws them in plain HTML, which fits any width."""

from collections.abc import Sequence
from typing import NamedTuple

from torchtare.model.results import Interval
from torchtare.report import units


class Mark(NamedTuple):
    label: str
    ratio: Interval
    aside: str = ""
    tone: str = ""
    """The class that colours it."""
    limit: float | None = None
    """Its threshold or its budget, as a ratio."""


class Bar(NamedTuple):
    """Each place is a percentage of the plot's width."""

    mark: Mark
    figure: str
    zero: float
    estimate: float
    low: float
    high: float
    limit: float | None


class Plot(NamedTuple):
    bars: list[Bar]
    caption: str


def laid_out(marks: Sequence[Mark], caption: str) -> Plot | None:
    """One wide interval must not squeeze all the bars, so it is cut off at the edge. Its figures stand beside it."""
    if not marks:
        return None
    points = [1, *(each.ratio.estimate for each in marks), *(each.limit for each in marks if each.limit)]
    reach = max(0.02, max(points) - min(points))
    left = max(min(points) - reach, min(*points, *(each.ratio.low for each in marks))) - reach / 50
    right = min(max(points) + reach, max(*points, *(each.ratio.high for each in marks))) + reach / 50

    def place(ratio: float) -> float:
        return round(100 * min(1, max(0, (ratio - left) / (right - left))), 2)

    def bar(mark: Mark) -> Bar:
        estimate, low, high = map(place, mark.ratio)
        return Bar(mark, units.ratio(mark.ratio), place(1), estimate, low, high, mark.limit and place(mark.limit))

    return Plot(list(map(bar, marks)), caption)
