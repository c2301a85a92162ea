"""Decides what an undecided row means for the run."""

import math
from typing import Literal

from torchtare.engine.series import Series
from torchtare.model.plan import HEAD
from torchtare.model.results import GRAVE_THRESHOLDS, Doubt, Row


def of(row: Row, series: Series, more_seconds: float) -> Doubt | None:
    """`more_seconds` is the forecast of the time that the row's group still needs."""
    group, measurement = series.group, series.measurement
    missed: Literal["asked", "default"] | None = None
    if measurement.horizon and not series.reached_horizon(row.state):
        missed = "asked" if measurement.horizon.asked else "default"
    if row.regressed:
        return None
    may_wait = not all(measurement.programs[key].inspection.only_computes for key in measurement.keys(row.state))
    if row.counted and may_wait and (row.change or row.budget):  # No amount of counting would rule out a longer wait.
        return Doubt(not group.tolerates_doubt, 0)
    # Steps can be faster because their work was put off until exit, which only a long trial would show.
    if not (row.undecided or missed == "asked" or (missed and row.verdict == "faster")):
        return None
    is_grave = missed is not None or _most_thresholds(row, series) >= GRAVE_THRESHOLDS
    return Doubt(missed == "asked" or (is_grave and not group.tolerates_doubt), more_seconds, missed)


def _most_thresholds(row: Row, series: Series) -> float:
    """The largest slowdown that an undecided interval holds, in thresholds. Of a budget or limit, it is the excess."""
    own = {reading.name: reading.threshold for reading in row.readings}
    highs = [(each.change.high, own.get(each.name, row.threshold)) for each in row.checks if each.verdict == "unsure"]
    if row.verdict == "unsure" and row.change:
        highs.append((row.change.high, row.threshold))
    if row.budget == "unsure":
        found = series.overhead(row.state)
        highs.append((found.interval.high / found.limit if found and found.limit else math.inf, row.threshold))
    for reading in row.readings:
        if reading.limit and reading.standing == "unsure":
            highs.append((reading.sides[HEAD].high / reading.limit if reading.sides else math.inf, row.threshold))
    return max((high - 1) / threshold for high, threshold in highs)
