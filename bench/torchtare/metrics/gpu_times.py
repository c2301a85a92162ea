"""What the host's time and the device's time have in common. A gate reports both, and fails on those in `fail_on`."""

import statistics
from collections.abc import Collection

from torchtare.metrics.quantity import MOST_REPLICATES_FOR_A_FINDING, Quantity
from torchtare.model.plan import Group
from torchtare.stats import verdicts
from torchtare.stats.intervals import Risk
from torchtare.stats.series import Paired, Series


class GpuTime(Quantity):
    def applies_to(self, group: Group) -> bool:
        return group.name.device == "cuda"

    def times(self, series: Series) -> Paired:
        raise NotImplementedError

    def threshold(self, series: Series, state: str) -> float:
        return series.group.threshold

    def risk(self, series: Series) -> Risk:
        return series.risk if self.name in series.group.fail_on else series.risk.alone

    def ways_to_fail(self, group: Group, *, is_gate: bool) -> int:
        return len(group.selected) if is_gate and self.name in group.fail_on and self.applies_to(group) else 0

    def undecided(self, series: Series, states: tuple[str, ...]) -> Collection[str]:
        """Unless it can fail the run, it gets more replicates only while a slowdown looks likely."""
        times, has_room = self.times(series), len(series.measurement.replicates) < MOST_REPLICATES_FOR_A_FINDING
        return [
            state
            for state in states
            if len(changes := series.changes(state, times)) > 1
            and not verdicts.change_is_decided(changes, self.risk(series), threshold := self.threshold(series, state))
            and (self.name in series.group.fail_on or (has_room and statistics.geometric_mean(changes) > 1 + threshold))
        ]
