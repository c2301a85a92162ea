"""Whether the instrumentation itself got dearer: the head's overhead over the base's."""

from dataclasses import replace

from torchtare.engine.quantity import Quantity
from torchtare.engine.series import Series, Trial
from torchtare.model.plan import BASE, HEAD
from torchtare.model.results import Row
from torchtare.stats import overheads
from torchtare.stats.intervals import FEWEST_TRIALS


class OverheadChange(Quantity):
    """Whatever slows both states of one side alike cancels in it, such as another torch or another parent."""

    name = "overhead_change"

    def added_to(self, row: Row, series: Series) -> Row:
        state, baseline = row.state, series.baseline or row.state
        change, usual = series.change(state), series.change(baseline)
        if not (change and usual) or baseline == state:
            return row

        def of_a_trial(trial: Trial) -> float:
            head, base = (trial.per_step[side, state] / trial.per_step[side, baseline] for side in (HEAD, BASE))
            return head / base

        found = series.estimate(of_a_trial)
        if not found or len(found.short) < FEWEST_TRIALS or change.is_long or usual.is_long:
            return replace(row, overhead_change=overheads.quotient(change.interval, usual.interval))
        return replace(row, overhead_change=found.interval)
