"""Lays out figures as bars with their intervals. The page draws them in plain HTML, which fits any width."""

from collections.abc import Sequence
from typing import NamedTuple

from torchtare.model.results import Interval


class Mark(NamedTuple):
    label: str
    value: Interval
    figure: str
    """The value in words."""
    aside: str = ""
    tone: str = ""
    """The class that colours it."""
    limit: float | None = None
    """Its threshold or its budget."""
    dots: Sequence[float] = ()
    diamonds: Sequence[float] = ()


class Plot(NamedTuple):
    marks: Sequence[Mark]
    caption: str
    zero: float
    """The value that the bars start from."""
    left: float
    right: float

    def place(self, value: float) -> float:
        """A percentage of the plot's width."""
        return round(100 * min(1, max(0, (value - self.left) / (self.right - self.left))), 2)


def laid_out(marks: Sequence[Mark], caption: str, zero: float = 1) -> Plot | None:
    """One wide interval must not squeeze all the bars, so it is cut off at the edge. Its figures stand beside it."""
    if not marks:
        return None
    points = [zero, *(each.value.estimate for each in marks), *(each.limit for each in marks if each.limit)]
    ends = [*points, *(end for each in marks for end in (*each.value, *each.dots, *each.diamonds))]
    reach = max(0.02 * max(points), max(points) - min(points))
    left, right = max(min(points) - reach, min(ends)), min(max(points) + reach, max(ends))
    return Plot(marks, caption, zero, left - reach / 50, right + reach / 50)
