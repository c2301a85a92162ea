"""Whether the instrumentation itself got dearer: the head's overhead over the base's."""

from dataclasses import replace

from torchtare.metrics.quantity import Quantity
from torchtare.model.plan import BASE, HEAD
from torchtare.model.results import Row
from torchtare.stats import overheads
from torchtare.stats.intervals import interval
from torchtare.stats.series import Series


class OverheadChange(Quantity):
    """Whatever slows both states of one side alike cancels in it, such as another torch or another parent."""

    name = "overhead_change"

    def added_to(self, row: Row, series: Series) -> Row:
        baseline = series.baseline
        if baseline is None or baseline == row.state:
            return row
        change, usual, overhead = (
            series.change(row.state),
            series.change(baseline),
            series.overhead_ratio(HEAD, row.state),
        )
        if not (change and usual and overhead):
            return row
        ratios = series.steps.ratios_of_ratios(*(((side, row.state), (side, baseline)) for side in (HEAD, BASE)))
        if len(ratios) < 2 or any(each.contradicted for each in (change, usual, overhead)):
            return replace(row, overhead_change=overheads.quotient(change.of_steps, usual.of_steps))
        return replace(row, overhead_change=interval(ratios, series.risk.alone))
