"""The GPU's own time for a step. It shows a slower kernel even while the host keeps the GPU waiting."""

import math
import statistics
from dataclasses import replace

from torchtare.metrics import readings
from torchtare.metrics.gpu_times import GpuTime
from torchtare.model.plan import BASE, HEAD, Group
from torchtare.model.protocol import TimeDevice
from torchtare.model.results import Reading, Row
from torchtare.model.samples import Process
from torchtare.sampling.participants import Participant
from torchtare.sampling.turns import ExtraPhase, Turns
from torchtare.stats import verdicts
from torchtare.stats.intervals import interval
from torchtare.stats.series import Paired, Series
from torchtare.verify.lineup import Lineup

WAITS = "the step waits for the GPU, or launches more than its queue holds, so the host's time cannot be left out"
_SHARE_OF_A_TURN = 0.25
"""Each step waits behind a kernel that is several times as long as itself."""
_RESOLUTION_SECONDS = 2e-6
"""A smaller change in a step is no more than the jitter of the two events around it."""


class DeviceTime(GpuTime):
    name = "device"

    def applies_to(self, group: Group) -> bool:
        return super().applies_to(group) and not group.first_step

    def times(self, series: Series) -> Paired:
        return Paired(series.measurement.replicates, _mean_seconds)

    def threshold(self, series: Series, state: str) -> float:
        usual = statistics.geometric_mean(self.times(series).values((BASE, state)) or [math.inf])
        return max(series.group.threshold, _RESOLUTION_SECONDS / usual)

    def extra_phase(self, lineup: Lineup) -> ExtraPhase | None:
        seen = lineup.measurement.synchronizing

        def phase(turns: Turns) -> None:
            _time(turns, [each for each in turns.participants if not seen[each.side, each.state].blocks])

        return phase if self.applies_to(lineup.group) else None

    def added_to(self, row: Row, series: Series) -> Row:
        if not self.applies_to(series.group):
            return row
        times, can_fail = self.times(series), self.name in series.group.fail_on
        values = {side: own for side in (BASE, HEAD) if len(own := times.values((side, row.state))) > 1}
        sides = {side: interval(own, series.risk.alone) for side, own in values.items() if side in row.sides}
        found = Reading(self.name, self.threshold(series, row.state), sides)
        if row.change and len(changes := series.changes(row.state, times)) > 1:
            change = interval(changes, self.risk(series))
            found = replace(found, change=change, verdict=verdicts.verdict(change, found.threshold))
        elif row.change and can_fail:
            found = replace(found, sides={}, verdict="unsure", notes=[WAITS])
        elif HEAD not in sides:
            return row
        return readings.added(row, found, can_fail=can_fail)


def _time(turns: Turns, participants: list[Participant]) -> None:
    taken: dict[Participant, list[int]] = {each: [] for each in participants}
    for each, steps in turns.short_rounds(participants):
        fewer = turns.rhythm.whole(math.ceil(_SHARE_OF_A_TURN * steps))
        taken[each] += each.ask(TimeDevice(fewer, each.pace.seconds))
    for each, times in taken.items():
        turns.results[each] = replace(turns.results[each], device=times)


def _mean_seconds(process: Process) -> float | None:
    return max(1, statistics.fmean(process.device)) / 1e9 if process.device else None
