"""The GPU's own time for a step. It shows a slower kernel even while the host keeps the GPU waiting."""

import math
import statistics
from dataclasses import replace

from torchtare.engine.quantity import with_reading
from torchtare.engine.series import Series, Trial
from torchtare.engine.trial import Extra, LiveTrial
from torchtare.model.plan import BASE, HEAD
from torchtare.model.protocol import TimeDevice
from torchtare.model.results import Reading, Row
from torchtare.model.samples import Key
from torchtare.quantities.gpu_times import GpuTime
from torchtare.stats import verdicts
from torchtare.stats.intervals import FEWEST_TRIALS, interval

WAITS = "the step waits for the GPU, or launches more than its queue holds, so the host's time cannot be left out"
_SHARE_OF_A_TURN = 0.25
"""Each step waits behind a kernel that is several times as long as itself."""
_RESOLUTION_SECONDS = 2e-6
"""A smaller change in a step is no more than the jitter of the two events around it."""


class DeviceTime(GpuTime):
    name = "device"

    def read(self, trial: Trial, key: Key) -> float | None:
        times = trial.processes[key].device
        return max(1, statistics.fmean(times)) / 1e9 if times else None

    def threshold(self, series: Series, state: str) -> float:
        usual = statistics.geometric_mean(self._values(series, (BASE, state)) or [math.inf])
        return max(series.group.threshold, _RESOLUTION_SECONDS / usual)

    def extra(self, series: Series) -> Extra | None:
        return _time_devices if self.applies_to(series.group) else None

    def added_to(self, row: Row, series: Series) -> Row:
        if not self.applies_to(series.group):
            return row
        values, can_fail = (
            {side: self._values(series, (side, row.state)) for side in row.sides},
            self.name in series.group.fail_on,
        )
        sides = {side: interval(own, series.risk.alone) for side, own in values.items() if len(own) >= FEWEST_TRIALS}
        found = Reading(self.name, self.threshold(series, row.state), sides)
        if change := self.change(series, row.state):
            found = replace(found, change=change.interval, verdict=verdicts.verdict(change.interval, found.threshold))
        elif row.change and can_fail:
            found = replace(found, sides={}, verdict="unsure", notes=[WAITS])
        elif HEAD not in sides:
            return row
        return with_reading(row, found, can_fail=can_fail)

    def _values(self, series: Series, key: Key) -> list[float]:
        return series.values(lambda trial: self.read(trial, key))


def _time_devices(trial: LiveTrial) -> None:
    free = (each for each in trial.members if (seen := each.program.inspection.synchronizing) and not seen.blocks)
    for member, steps in trial.turns(free):
        pace = member.program.pace
        fewer = steps if pace.period > 1 else math.ceil(_SHARE_OF_A_TURN * steps)
        member.samples.device += member.ask(TimeDevice(fewer, pace.seconds))
