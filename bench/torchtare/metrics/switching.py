"""What it costs to enter and leave `active`, and the residue: how much slower steps stay once it has been left."""

import contextlib
import functools
import statistics
from collections.abc import Collection
from dataclasses import replace

from torchtare.errors import in_one_line
from torchtare.metrics import compile_path, readings
from torchtare.metrics.quantity import MOST_REPLICATES_FOR_A_FINDING, Quantity
from torchtare.model import protocol
from torchtare.model.plan import BASE, HEAD, Group
from torchtare.model.results import Interval, Reading, Row, Switching
from torchtare.model.samples import Cycle, Process
from torchtare.sampling.pacing import Rhythm
from torchtare.sampling.participants import Participant, ParticipantFailed
from torchtare.sampling.turns import ExtraPhase, Turns
from torchtare.stats import verdicts
from torchtare.stats.costs import seconds_per_step
from torchtare.stats.intervals import FIRST_LOOK, interval
from torchtare.stats.series import Key, Paired, Series
from torchtare.verify.lineup import Lineup

RESIDUE = "residue: the step stays slower after the feature has stopped"
_RECOMPILES = "changed path: switching it on or off makes compiled code recompile"
_LONG_STAY_SECONDS, _PAIRS_OF_STAYS = 0.04, 3
_COLD_CACHE_SECONDS = 0.0005
"""Any code can lose this much for having last run long ago."""


class SwitchingCost(Quantity):
    name = "residue"

    def ways_to_fail(self, group: Group, *, is_gate: bool) -> int:
        return int(is_gate and self.name in group.fail_on and "active" in group.selected)

    def probe(self, lineup: Lineup) -> None:
        head, measurement = lineup.leader, lineup.measurement
        if "active" not in measurement.alive(lineup.group.selected):
            return
        after = lineup.group.states[-2]
        can_stop = head.survey.can_stop and not head.unavailable(after) and head.launch(after) == head.launch("active")
        measurement.can_leave_active = can_stop and not (lineup.group.first_step or measurement.at_compile_time)
        if not measurement.can_leave_active:
            return
        on_head, *on_base = lineup.participants(("active",))
        try:
            with compile_path.warmed_up(lineup, on_head) as active:
                _switch(lineup, active, after)
        except ParticipantFailed as broken:
            lineup.after_failure(broken)
        if on_base and HEAD in measurement.compilations_afterwards:
            with contextlib.suppress(ParticipantFailed), compile_path.warmed_up(lineup, on_base[0]) as active:
                active.ask(protocol.LeaveState())
                _go_on(lineup, active, after)

    def extra_phase(self, lineup: Lineup) -> ExtraPhase | None:
        measurement, can_fail = lineup.measurement, self.name in lineup.group.fail_on
        wanted = len(measurement.replicates) < FIRST_LOOK or self.name in measurement.in_doubt
        after, sides = measurement.state_after_active, (HEAD, BASE) if can_fail else (HEAD,)
        return functools.partial(_time_the_residue, after, sides) if after and wanted else None

    def undecided(self, series: Series, states: tuple[str, ...]) -> Collection[str]:
        """A residue that cannot fail the run gets more processes only while one past the threshold is in doubt."""
        residue, changes = _residue(series), _changes(series)
        in_doubt = residue is not None and residue.low <= 1 and residue.estimate > 1 + series.group.threshold
        has_room = len(series.measurement.replicates) < MOST_REPLICATES_FOR_A_FINDING
        is_open = len(changes) > 1 and not verdicts.change_is_decided(changes, series.risk, series.group.threshold)
        both = series.group.states[-2:]
        return both if (in_doubt and has_room) or (is_open and set(both) <= set(states)) else ()

    def added_to(self, row: Row, series: Series) -> Row:
        if row.state != "active":
            return row
        residue = _residue(series)
        stays_slower = residue is not None and verdicts.verdict(residue, series.group.threshold) == "slower"
        found = switching(series.measurement.cycles, row.own_events)
        row = replace(row, warnings=row.warnings + [RESIDUE] * stays_slower, switching=found, residue=residue)
        if not (self.name in series.group.fail_on and row.change and series.measurement.can_leave_active):
            return row
        return readings.added(row, _reading(series), can_fail=True)


def _reading(series: Series) -> Reading:
    threshold, changes = series.group.threshold, _changes(series)
    if len(changes) < 2:
        control = series.group.states[-2]
        why = f"it needs the '{control}' row too, and a step that goes on after 'active' on both sides"
        return Reading(SwitchingCost.name, threshold, verdict="unsure", notes=[why])
    sides = {side: found for side in (BASE, HEAD) if (found := _residue(series, side))}
    change = interval(changes, series.risk)
    return Reading(SwitchingCost.name, threshold, sides, change, verdicts.verdict(change, threshold))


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


def _switch(lineup: Lineup, active: Participant, after: str) -> None:
    """Leave `active`, go on in the state `after`, and then enter and leave `active` several times.

    Only a failure before the process has first left `active` is the row's failure.
    """

    def graphs() -> int:
        return active.ask(protocol.ReadCompilation()).graphs if lineup.compiles else 0

    measurement, graphs_before = lineup.measurement, graphs()
    active.ask(protocol.CountEvents())
    enter, leave = active.ask(protocol.LeaveState())
    measurement.cycles = [Cycle(enter, 0, leave)]
    try:
        set_up_again = _go_on(lineup, active, after)
        recompiled = not set_up_again and graphs() > graphs_before
        active.ask(protocol.LeaveState())
    except ParticipantFailed as broken:
        cause = in_one_line(broken.error)
        measurement.warn(("active",), f"no residue was measured: the step fails after 'active' ({cause})")
        return
    measurement.warn(("active",), *[_RECOMPILES] * recompiled)
    measurement.state_after_active = after
    try:
        measurement.cycles += _stays(active, lineup.leader.rhythm)
    except ParticipantFailed:  # Some features can be started only once in a process.
        return


def _go_on(lineup: Lineup, stopped: Participant, after: str) -> bool:
    """Take a step in the state `after`. Returns whether the workload had to be set up again."""
    set_up_again = stopped.ask(protocol.EnterState(after))
    stopped.ask(protocol.RunSteps(1))
    if lineup.compiles:
        lineup.measurement.compilations_afterwards[stopped.side] = compile_path.watch(stopped)
    return set_up_again


def _stays(participant: Participant, rhythm: Rhythm) -> list[Cycle]:
    """Short and long stays in turn. A first one, which is not kept, shows that the feature records again."""
    long = participant.pace.stretch(_LONG_STAY_SECONDS, rhythm)
    found = []
    for index, steps in enumerate([long, *[0, long] * _PAIRS_OF_STAYS]):
        participant.ask(protocol.EnterState("active"))
        for run in participant.pace.runs(steps):
            participant.ask(protocol.RunSteps(run))
        silent = index == 0 and participant.ask(protocol.CountEvents()) == 0
        enter, leave = participant.ask(protocol.LeaveState())
        if silent:
            return []
        found.append(Cycle(enter, steps, leave))
    return found[1:]


def _time_the_residue(after: str, sides: tuple[str, ...], turns: Turns) -> None:
    """Each active process goes on in the state `after`, and takes turns with one that was never in any other."""
    everyone = {(each.side, each.state): each for each in turns.participants}
    timed: list[Participant] = []
    for side in sides:
        if not (active := everyone.get((side, "active"))) or not (control := everyone.get((side, after))):
            continue
        active.ask(protocol.LeaveState())
        try:
            active.ask(protocol.EnterState(after))
            for steps in turns.warm_up(control):
                active.ask(protocol.TimeSteps(steps))
            timed += [active, control]
        except ParticipantFailed:  # A step that cannot outlive the feature has no residue, and keeps its row.
            turns.participants.remove(active)
    for participant, slices in (
        turns.take(dict.fromkeys(timed, turns.short_schedule(timed[1]))).items() if timed else ()
    ):
        turns.results[participant] = replace(turns.results[participant], afterwards=slices)


def _afterwards(series: Series) -> Paired:
    def seconds(process: Process) -> float | None:
        return seconds_per_step(replace(process, slices=process.afterwards)) if process.afterwards else None

    return Paired(series.measurement.replicates, seconds)


def _stopped_and_control(series: Series, side: str) -> tuple[Key, Key]:
    return (side, "active"), (side, series.measurement.state_after_active or "")


def _residue(series: Series, side: str = HEAD) -> Interval | None:
    ratios = _afterwards(series).ratios(*_stopped_and_control(series, side))
    return interval(ratios, series.risk.alone) if len(ratios) > 1 else None


def _changes(series: Series) -> list[float]:
    """The head's residue over the base's, in each replicate that has both."""
    if "active" in series.measurement.uncompared:
        return []
    return _afterwards(series).ratios_of_ratios(*(_stopped_and_control(series, side) for side in (HEAD, BASE)))
