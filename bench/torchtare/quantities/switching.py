"""What it costs to enter and leave `active`, and the residue: how much slower steps stay once it has been left."""

import functools
import statistics
from collections.abc import Iterator
from dataclasses import replace

from torchtare.engine.programs import ProgramFailed
from torchtare.engine.quantity import MOST_TRIALS_FOR_A_FINDING, Quantity, with_reading
from torchtare.engine.series import Need, Reader, Series, Trial, ratio
from torchtare.engine.trial import Extra, Length, LiveTrial
from torchtare.model import protocol
from torchtare.model.plan import BASE, HEAD, Group
from torchtare.model.results import Interval, Reading, Row, Switching
from torchtare.model.samples import Cycle, Key
from torchtare.stats import verdicts
from torchtare.stats.estimates import FIRST_TRIALS, Estimate
from torchtare.stats.intervals import FEWEST_TRIALS

RESIDUE = "residue: the step stays slower after the feature has stopped"
_COLD_CACHE_SECONDS = 0.0005
"""Any code can lose this much for having last run long ago."""


class SwitchingCost(Quantity):
    name = "residue"

    def ways_to_fail(self, group: Group, *, is_gate: bool) -> int:
        return int(is_gate and self.name in group.fail_on and "active" in group.selected)

    def needs(self, series: Series, state: str) -> Iterator[Need]:
        """A residue that cannot fail the run gets more trials only while one past the threshold is in doubt."""
        keys = _keys(series) if state == "active" else ()
        done = len(series.trials(*keys))
        if len(keys) > 2:
            change = _change(series)
            yield from series.needs(keys, change) if change or done < MOST_TRIALS_FOR_A_FINDING else ()
        elif keys and done < MOST_TRIALS_FOR_A_FINDING and (found := _residue(series)):
            yield from [Need(keys, "short", 1)] * verdicts.is_suspect(found, series.group.threshold)

    def extra(self, series: Series) -> Extra | None:
        keys = _keys(series)
        is_wanted = keys and (len(series.trials(*keys)) < FIRST_TRIALS or any(self.needs(series, "active")))
        return functools.partial(_time_the_residue, keys) if is_wanted else None

    def added_to(self, row: Row, series: Series) -> Row:
        if row.state != "active":
            return row
        residue, costs = _residue(series), series.measurement.programs[HEAD, row.state].inspection.costs
        stays_slower = residue is not None and verdicts.verdict(residue, row.threshold) == "slower"
        warnings = row.warnings + costs.warnings + [RESIDUE] * stays_slower
        row = replace(row, warnings=warnings, switching=switching(costs.cycles, row.own_events), residue=residue)
        if not (self.name in series.group.fail_on and row.change and costs.can_leave):
            return row
        if not (change := _change(series)):
            control = series.group.states[-2]
            why = f"it needs the '{control}' row too, and a step that goes on after 'active' on both sides"
            return with_reading(row, Reading(self.name, row.threshold, verdict="unsure", notes=[why]), can_fail=True)
        sides = {side: found for side in (BASE, HEAD) if (found := _residue(series, side))}
        verdict = verdicts.verdict(change.interval, row.threshold)
        return with_reading(row, Reading(self.name, row.threshold, sides, change.interval, verdict), can_fail=True)


def switching(cycles: list[Cycle], events_per_step: float | None) -> Switching | None:
    """The figures are medians. Leaving takes a fixed time, and a further time for each event since entering."""
    if not cycles:
        return None
    enter = statistics.median(cycle.enter for cycle in cycles) / 1e9
    leave = statistics.median(cycle.leave for cycle in cycles[1:] or cycles if not cycle.steps) / 1e9
    long = [cycle for cycle in cycles if cycle.steps]
    if not long:
        return Switching(enter, leave, None, None)
    more = statistics.median(cycle.leave for cycle in long) / 1e9 - leave
    per_step = more / long[0].steps if more > _COLD_CACHE_SECONDS else 0
    return Switching(enter, leave, per_step, per_step / events_per_step if events_per_step else None)


def _keys(series: Series) -> tuple[Key, ...]:
    """For each side that measures the residue, its `active` program and then its control, which was never active."""
    measurement, states = series.measurement, series.group.states[:-3:-1]
    if states[0] != "active" or measurement.alive(series.group.selected)[:-3:-1] != states:
        return ()
    sides = (HEAD, BASE) if "residue" in series.group.fail_on and all(map(series.sides, states)) else (HEAD,)
    goes_on = [side for side in sides if measurement.programs[side, "active"].inspection.costs.goes_on]
    return tuple((side, state) for side in goes_on for state in states) if HEAD in goes_on else ()


def _time_the_residue(keys: tuple[Key, ...], trial: LiveTrial) -> None:
    """Each active process goes on in its control's state, and the two then take half as many steps again."""
    members, timed = {each.program.key: each for each in trial.members}, []
    for active, control in zip(map(members.get, keys[::2]), map(members.get, keys[1::2]), strict=True):
        if active and control and not (active.samples.is_whole or control.samples.is_whole):
            active.ask(protocol.CountEvents())  # Counting empties a profile, which leaving would otherwise export.
            active.ask(protocol.LeaveState())
            active.program = replace(active.program, pace=control.program.pace)
            try:
                active.ask(protocol.EnterState(control.program.state))
                active.warm_up()
                timed += [active, control]
            except ProgramFailed:  # A step that cannot outlive the feature has no residue, and keeps its row.
                trial.members.remove(active)
    length = Length(max(2, timed[-1].samples.steps // 2) if timed else 0)
    for member, slices in trial.take_steps(dict.fromkeys(timed, length)).items():
        member.samples.afterwards = slices


def _of_a_side(series: Series, side: str) -> Reader:
    def afterwards(trial: Trial, key: Key) -> float | None:
        return replace(trial.processes[key], slices=trial.processes[key].afterwards).per_step("time")

    return ratio(afterwards, ((side, "active"), (side, series.group.states[-2])))


def _residue(series: Series, side: str = HEAD) -> Interval | None:
    found = series.estimate(_of_a_side(series, side))
    return found.interval if found and len(found.short) >= FEWEST_TRIALS else None


def _change(series: Series) -> Estimate | None:
    """The head's residue over the base's."""
    of_each = ratio(lambda trial, key: _of_a_side(series, key[0])(trial), ((HEAD, ""), (BASE, "")))
    return series.estimate(of_each, can_fail=True)
