"""The GPU's own time for a step. It shows a slower kernel even while the host keeps the GPU waiting."""

import math
import statistics
from collections.abc import Collection
from dataclasses import replace

from torchtare.metrics import readings
from torchtare.metrics.quantity import MOST_REPLICATES_FOR_A_FINDING, Quantity
from torchtare.model.plan import BASE, HEAD, Group
from torchtare.model.protocol import TimeDevice
from torchtare.model.results import Reading, Row
from torchtare.model.samples import Process
from torchtare.sampling.participants import Participant
from torchtare.sampling.turns import ExtraPhase, Turns
from torchtare.stats import verdicts
from torchtare.stats.intervals import Risk, interval
from torchtare.stats.series import Paired, Series
from torchtare.verify.lineup import Lineup

WAITS = "the step waits for the GPU, or launches more than its queue holds, so the host's time cannot be left out"
_SHARE_OF_A_TURN = 0.25
"""Each step waits behind a kernel that is several times as long as itself."""
_RESOLUTION_SECONDS = 2e-6
"""A smaller change in a step is no more than the jitter of the two events around it."""


class DeviceTime(Quantity):
    name = "device"

    def ways_to_fail(self, group: Group, *, is_gate: bool) -> int:
        return len(group.selected) if is_gate and self.name in group.fail_on and _applies(group) else 0

    def extra_phase(self, lineup: Lineup) -> ExtraPhase | None:
        seen = lineup.measurement.synchronizing

        def phase(turns: Turns) -> None:
            _time(turns, [each for each in turns.participants if not seen[each.side, each.state].blocks])

        return phase if _applies(lineup.group) else None

    def undecided(self, series: Series, states: tuple[str, ...]) -> Collection[str]:
        """Unless it can fail the run, it gets more replicates only while a slowdown looks likely."""
        has_room = len(series.measurement.replicates) < MOST_REPLICATES_FOR_A_FINDING
        return [
            state
            for state in states
            if len(changes := series.changes(state, _times(series))) > 1
            and not verdicts.change_is_decided(changes, self._risk(series), threshold := _threshold(series, state))
            and (self.name in series.group.fail_on or (has_room and statistics.geometric_mean(changes) > 1 + threshold))
        ]

    def added_to(self, row: Row, series: Series) -> Row:
        if not _applies(series.group):
            return row
        times, can_fail = _times(series), self.name in series.group.fail_on
        values = {side: own for side in (BASE, HEAD) if len(own := times.values((side, row.state))) > 1}
        sides = {side: interval(own, series.risk.alone) for side, own in values.items() if side in row.sides}
        found = Reading(self.name, _threshold(series, row.state), sides)
        if row.change and len(changes := series.changes(row.state, times)) > 1:
            change = interval(changes, self._risk(series))
            found = replace(found, change=change, verdict=verdicts.verdict(change, found.threshold))
        elif row.change and can_fail:
            found = replace(found, sides={}, verdict="unsure", notes=[WAITS])
        elif HEAD not in sides:
            return row
        return readings.added(row, found, can_fail=can_fail)

    def _risk(self, series: Series) -> Risk:
        return series.risk if self.name in series.group.fail_on else series.risk.alone


def _applies(group: Group) -> bool:
    return group.name.device == "cuda" and not group.first_step


def _time(turns: Turns, participants: list[Participant]) -> None:
    schedules = {each: turns.short_schedule(each) for each in participants}
    taken: dict[Participant, list[int]] = {each: [] for each in participants}
    for index in range(min(map(len, schedules.values()), default=0)):
        for each in turns.one_round(participants):
            steps = turns.rhythm.whole(math.ceil(_SHARE_OF_A_TURN * schedules[each][index].steps))
            taken[each] += each.ask(TimeDevice(steps, each.pace.seconds))
    for each, times in taken.items():
        turns.results[each] = replace(turns.results[each], device=times)


def _times(series: Series) -> Paired:
    def mean(process: Process) -> float | None:
        return max(1, statistics.fmean(process.device)) / 1e9 if process.device else None

    return Paired(series.measurement.replicates, mean)


def _threshold(series: Series, state: str) -> float:
    usual = statistics.geometric_mean(_times(series).values((BASE, state)) or [math.inf])
    return max(series.group.threshold, _RESOLUTION_SECONDS / usual)
