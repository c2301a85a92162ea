"""The quantities of a run, and the rows that they make together."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from torchtare.metrics.compile_path import CompilePath
from torchtare.metrics.device import DeviceTime
from torchtare.metrics.doubt import RemainingDoubt
from torchtare.metrics.event_cost import EventCost
from torchtare.metrics.first_step import FirstStepCost
from torchtare.metrics.horizon import LongRuns
from torchtare.metrics.host import HostTime
from torchtare.metrics.instructions import Instructions
from torchtare.metrics.memory import KeptMemory
from torchtare.metrics.overhead_change import OverheadChange
from torchtare.metrics.programs import WholePrograms
from torchtare.metrics.quantity import Quantity
from torchtare.metrics.step import StepQuantity, Time
from torchtare.metrics.stragglers import Stragglers
from torchtare.metrics.switching import SwitchingCost
from torchtare.metrics.tail import TailTime
from torchtare.metrics.unchecked import Unchecked
from torchtare.model.jobs import Combination
from torchtare.model.plan import Group, Metric
from torchtare.model.results import Row
from torchtare.model.samples import Measurement
from torchtare.stats.intervals import Risk
from torchtare.stats.series import Series


@dataclass(frozen=True)
class Quantities:
    step: StepQuantity
    """The quantity that `--metric` names. It gives a row its change, its overhead and its verdict."""
    others: tuple[Quantity, ...] = ()

    def __iter__(self) -> Iterator[Quantity]:
        return iter((self.step, *self.others))

    def rows(self, group: Group, measurement: Measurement, risk: Risk) -> list[Row]:
        series = Series(group, measurement, risk)
        return [self._row(state, series) for state in group.selected]

    def _row(self, state: str, series: Series) -> Row:
        group, why = series.group, series.measurement.unmeasured.get(state)
        status, reason = (why.status, why.reason) if why else (None, None)
        row = Row(
            group.name.without_secrets,
            state,
            group.version,
            group.threshold,
            status or "ok",
            reason,
            metric=self.step.name,
        )
        row = replace(row, members=_members(group, state), threads=group.threads)
        for quantity in () if why else self:
            row = quantity.added_to(row, series)
        return row


def _members(group: Group, state: str) -> dict[str, str]:
    members = group.feature.members if isinstance(group.feature, Combination) else ()
    return {each.name: each.nearest(state) for each in members if each.nearest(state) != each.states[0]}


BY_METRIC: dict[Metric, Quantities] = {
    # SwitchingCost has the last extra phase, since that takes a process out of `active`.
    "time": Quantities(
        Time(),
        (
            KeptMemory(),
            CompilePath(),
            HostTime(),
            DeviceTime(),
            Stragglers(),
            TailTime(),
            EventCost(),
            SwitchingCost(),
            FirstStepCost(),
            LongRuns(),
            WholePrograms(),
            OverheadChange(),
            Unchecked(),
            RemainingDoubt(),
        ),
    ),
    "instructions": Quantities(
        Instructions(),
        (
            KeptMemory(),
            CompilePath(),
            FirstStepCost(),
            WholePrograms(),
            OverheadChange(),
            Unchecked(),
            RemainingDoubt(),
        ),
    ),
}
