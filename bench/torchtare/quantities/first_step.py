"""The first step of a row whose later steps do next to nothing, so that comparing those would prove little."""

from collections.abc import Iterable
from dataclasses import replace

from torchtare.engine.quantity import Quantity
from torchtare.engine.series import Need, Series, Trial, ratio
from torchtare.model.results import Check, Row
from torchtare.model.samples import Key
from torchtare.stats import verdicts
from torchtare.stats.estimates import Estimate


class FirstStep(Quantity):
    """Only an inspection shows which rows need this check, so it uses the share of the risk that its row has."""

    name = "first_step"

    def needs(self, series: Series, state: str) -> Iterable[Need]:
        found = _change(series, state)
        return series.needs(series.measurement.keys(state), found) if found else ()

    def added_to(self, row: Row, series: Series) -> Row:
        if not (found := _change(series, row.state)):
            return row
        check = Check(self.name, found.interval, verdicts.verdict(found.interval, row.threshold))
        return replace(row, checks=[*row.checks, check])


def _change(series: Series, state: str) -> Estimate | None:
    def first(trial: Trial, key: Key) -> float | None:
        process = trial.processes[key]
        return process.first and replace(process, slices=[process.first]).per_step(series.measurement.metric)

    pair = series.sides(state)
    fades = pair and any(series.measurement.programs[key].inspection.fades for key in pair)
    return series.estimate(ratio(first, pair), can_fail=True) if pair and fades else None
