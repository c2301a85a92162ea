"""What an undecided row means for the run, and how much more time would decide it."""

import math
from dataclasses import replace
from typing import Literal

from torchtare.metrics import first_step, horizon, instructions, programs
from torchtare.metrics.quantity import Quantity
from torchtare.model.plan import HEAD
from torchtare.model.results import GRAVE_THRESHOLDS, Doubt, Interval, Row
from torchtare.stats.intervals import FIRST_LOOK, replicates_to_narrow
from torchtare.stats.ratios import FIRST_LONG_LOOK, Ratio
from torchtare.stats.series import Series


class RemainingDoubt(Quantity):
    """It reads the verdicts of the other quantities, and so comes last."""

    name = "doubt"

    def added_to(self, row: Row, series: Series) -> Row:
        group, missed = series.group, _missed_horizon(series, row.state)
        # Steps can be faster because their work was put off until exit, which only a long run would show.
        needs_its_horizon = missed == "asked" or (missed and row.verdict == "faster")
        may_wait = instructions.UNTRUSTED in row.warnings and (row.change or row.budget)
        if may_wait and not row.regressed:  # No amount of counting would rule out a longer wait.
            return replace(row, doubt=Doubt(not group.tolerates_doubt, 0))
        if row.regressed or not (row.undecided or needs_its_horizon):
            return row
        grave = missed is not None or _most_thresholds(row, series) >= GRAVE_THRESHOLDS
        seconds = _seconds_to_decide(row, series) + first_step.seconds_to_decide(series, row.state)
        seconds += programs.seconds_to_decide(series, row)
        if any((check.name, check.verdict) == ("residue", "unsure") for check in row.checks):
            seconds += 2 * series.measurement.seconds_in_replicates
        if missed or series.measurement.horizon_share < 1:  # The first long pairs get half of the time that is left.
            seconds += 2 * horizon.seconds_for_the_first_pairs(series)
        return replace(row, doubt=Doubt(missed == "asked" or (grave and not group.tolerates_doubt), seconds, missed))


def _missed_horizon(series: Series, state: str) -> Literal["asked", "default"] | None:
    if series.group.horizon is None or series.reached_horizon(state):
        return None
    return "asked" if series.group.horizon.asked else "default"


def _most_thresholds(row: Row, series: Series) -> float:
    """The largest slowdown that an undecided interval holds, in thresholds. Of a budget or limit, it is the excess."""
    own = {reading.name: reading.threshold for reading in row.readings}
    highs = [
        (check.change.high, own.get(check.name, row.threshold)) for check in row.checks if check.verdict == "unsure"
    ]
    if row.verdict == "unsure" and row.change:
        highs.append((row.change.high, row.threshold))
    if row.budget == "unsure":
        overhead = series.overhead_ratio(HEAD, row.state)
        highs.append(
            (overhead.of_steps.high / overhead.limit if overhead and overhead.limit else math.inf, row.threshold)
        )
    for reading in row.readings:
        if reading.limit and reading.standing == "unsure":
            highs.append((reading.sides[HEAD].high / reading.limit if reading.sides else math.inf, row.threshold))
    return max((high - 1) / threshold for high, threshold in highs)


def _seconds_to_decide(row: Row, series: Series) -> float:
    """It assumes that the estimate and the scatter stay as they are."""
    change, overhead = series.change(row.state), series.overhead_ratio(HEAD, row.state)
    open_ratios = [change if row.change else None, overhead if row.budget == "unsure" else None]
    return max((_seconds_for(each, series, is_change=each is change) for each in open_ratios if each), default=0)


def _seconds_for(ratio: Ratio, series: Series, *, is_change: bool) -> float:
    measurement, floor = series.measurement, ratio.floor
    found: Interval = ratio.of_total(floor) if is_change else ratio.of_steps
    limit = ratio.limit or 1
    # A change past its threshold is decided once its interval leaves out no change, and anything else at its limit.
    distance = abs(math.log(found.estimate / (1 if is_change and found.estimate > limit else limit)))
    if ratio.contradicted or (is_change and ratio.exit_matters(floor)):
        each = measurement.seconds_in_long_runs / sum(map(len, measurement.long_runs.values()))
        needed = max(FIRST_LONG_LOOK + 2, replicates_to_narrow(ratio.long_ratios, ratio.risk, distance))
        return each * max(2, needed - len(ratio.long))
    each = measurement.seconds_in_replicates / len(measurement.replicates)
    # A slowdown has to hold at one more look.
    needed = math.ceil(math.sqrt(2) * max(FIRST_LOOK, replicates_to_narrow(ratio.short, ratio.risk, distance)))
    return each * max(2, needed - len(ratio.short))
