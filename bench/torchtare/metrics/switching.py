"""What it costs to enter and leave `active`, and the residue: how much slower steps stay once it has been left."""

import functools
import statistics
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

from torchtare.metrics import compile_path
from torchtare.metrics.quantity import MOST_REPLICATES_FOR_A_FINDING, Quantity
from torchtare.model import protocol
from torchtare.model.plan import HEAD
from torchtare.model.results import Interval, Row, Switching
from torchtare.model.samples import Cycle, Replicate
from torchtare.process.launcher import in_one_line
from torchtare.sampling.pacing import Rhythm
from torchtare.sampling.participants import Participant, ParticipantFailed
from torchtare.sampling.turns import ExtraPhase, Turns
from torchtare.stats import verdicts
from torchtare.stats.costs import seconds_per_step
from torchtare.stats.intervals import FIRST_LOOK, interval
from torchtare.stats.series import Series
from torchtare.verify.lineup import Lineup

RESIDUE = "residue: the step stays slower after the feature has stopped"
_RECOMPILES = "changed path: switching it on or off makes compiled code recompile"
_LONG_STAY_SECONDS, _PAIRS_OF_STAYS = 0.04, 3
_COLD_CACHE_SECONDS = 0.0005
"""Any code can lose this much for having last run long ago."""


class SwitchingCost(Quantity):
    name = "residue"

    def probe(self, lineup: Lineup) -> None:
        head, measurement = lineup.leader, lineup.measurement
        if "active" not in measurement.alive(lineup.group.selected):
            return
        after = lineup.group.states[-2]
        can_stop = head.survey.can_stop and not head.unavailable(after) and head.launch(after) == head.launch("active")
        if can_stop and not (lineup.group.first_step or measurement.at_compile_time):
            try:
                with compile_path.warmed_up(lineup, lineup.participants(("active",))[0]) as active:
                    _switch(lineup, active, after)
            except ParticipantFailed as broken:
                lineup.after_failure(broken)

    def extra_phase(self, lineup: Lineup) -> ExtraPhase | None:
        measurement = lineup.measurement
        wanted = len(measurement.replicates) < FIRST_LOOK or self.name in measurement.in_doubt
        after = measurement.state_after_active
        return functools.partial(_time_the_residue, after) if after and wanted else None

    def undecided(self, series: Series, states: tuple[str, ...]) -> Collection[str]:
        """A residue cannot fail a run, so it gets more processes only while one past the threshold is in doubt."""
        residue = _residue(series)
        in_doubt = residue is not None and residue.low <= 1 and residue.estimate > 1 + series.group.threshold
        has_room = len(series.measurement.replicates) < MOST_REPLICATES_FOR_A_FINDING
        return series.group.states[-2:] if in_doubt and has_room else ()

    def added_to(self, row: Row, series: Series) -> Row:
        if row.state != "active":
            return row
        residue = _residue(series)
        stays_slower = residue is not None and verdicts.verdict(residue, series.group.threshold) == "slower"
        found = switching(series.measurement.cycles, row.own_events)
        return replace(row, warnings=row.warnings + [RESIDUE] * stays_slower, switching=found, residue=residue)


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
        set_up_again = active.ask(protocol.EnterState(after))
        active.ask(protocol.RunSteps(1))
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


def _time_the_residue(after: str, turns: Turns) -> None:
    """The active process goes on in the state `after`, and takes turns with one that was never in any other."""
    heads = {each.state: each for each in turns.participants if each.side == HEAD}
    if not (active := heads.get("active")) or not (control := heads.get(after)):
        return
    active.ask(protocol.LeaveState())
    try:
        active.ask(protocol.EnterState(after))
        for steps in turns.warm_up(control):
            active.ask(protocol.TimeSteps(steps))
    except ParticipantFailed:  # A step that cannot outlive the feature has no residue, and keeps its row.
        turns.participants.remove(active)
        return
    for participant, slices in turns.take(dict.fromkeys((active, control), turns.short_schedule(control))).items():
        turns.results[participant] = replace(turns.results[participant], afterwards=slices)


def _residue(series: Series) -> Interval | None:
    ratios = list(filter(None, map(_residue_in, series.measurement.replicates)))
    return interval(ratios, series.risk.alone) if len(ratios) > 1 else None


def _residue_in(replicate: Replicate) -> float | None:
    after = defaultdict(list)
    for process in replicate:
        if process.afterwards:
            after[process.state == "active"].append(seconds_per_step(replace(process, slices=process.afterwards)))
    return statistics.fmean(after[True]) / statistics.fmean(after[False]) if after else None
