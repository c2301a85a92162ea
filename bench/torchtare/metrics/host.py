"""Holds the host's time to enqueue a step against the time until the device has finished it."""

import statistics
from collections.abc import Collection
from dataclasses import replace

from torchtare.metrics.gpu_times import GpuTime
from torchtare.model.plan import BASE, HEAD
from torchtare.model.protocol import TimeHost
from torchtare.model.results import Check, Enqueue, Interval, Row
from torchtare.model.samples import Host, Measurement, Process, Synchronizing
from torchtare.sampling.participants import Participant
from torchtare.sampling.turns import ExtraPhase, Turns
from torchtare.stats import verdicts
from torchtare.stats.costs import seconds_per_step
from torchtare.stats.intervals import FIRST_LOOK, interval
from torchtare.stats.series import Paired, Series
from torchtare.verify.lineup import Lineup

UNCLOCKED = (
    "its host time includes waiting for the device: the step reads a value back, its launches block, "
    "or it launches more than the queue holds"
)
HOST_SLOWER = "the host takes longer to enqueue it than on the base; 'fail_on: [memory, host]' makes that fail the gate"
_HOST_BOUND_SHARE = 0.9
"""The host's share of a step from which the device is mostly waiting for it."""


class HostTime(GpuTime):
    name = "host"

    def times(self, series: Series) -> Paired:
        return _host_times(series)

    def extra_phase(self, lineup: Lineup) -> ExtraPhase | None:
        return (lambda turns: time_hosts(turns, turns.participants)) if self.applies_to(lineup.group) else None

    def undecided(self, series: Series, states: tuple[str, ...]) -> Collection[str]:
        """A row does not stop early while its host overhead is large but unproven, as it would report none hidden."""
        wanted, baseline = set(super().undecided(series, states)), series.baseline
        if baseline and self.applies_to(series.group) and len(series.measurement.replicates) < FIRST_LOOK:
            for state in states:
                overhead = _overhead(series, state, baseline)
                if overhead and overhead.low <= 1 and overhead.estimate > 1 + series.group.threshold:
                    wanted |= {state, baseline}
        return wanted

    def added_to(self, row: Row, series: Series) -> Row:
        group, measurement, times = series.group, series.measurement, _host_times(series)
        seen = measurement.synchronizing
        if (HEAD, row.state) not in seen or not times.values((HEAD, row.state)):
            return row
        baseline = series.baseline if series.baseline != row.state else None
        host = _against(baseline, row, measurement, series) if baseline else _alone(row.state, measurement, _step(row))
        own = seen[HEAD, row.state]
        warnings = [UNCLOCKED] * own.unclocked
        if baseline:
            warnings += _more("it adds a synchronization", own, seen[HEAD, baseline], f"in '{baseline}'")
        checks = []
        if row.change and len(changes := series.changes(row.state, times)) > 1:
            warnings += _more("the head adds a synchronization", own, seen[BASE, row.state], "on the base")
            change = interval(changes, self.risk(series))
            verdict = verdicts.verdict(change, group.threshold)
            host = replace(host, change=change, verdict=verdict)
            if self.name in group.fail_on:
                checks = [Check(self.name, change, verdict)]
            elif verdict == "slower" and row.verdict != "slower":
                warnings.append(HOST_SLOWER)
        return replace(row, host=host, warnings=row.warnings + warnings, checks=row.checks + checks)


def time_hosts(turns: Turns, participants: list[Participant]) -> None:
    """Have the participants take turns again, with the host's own time clocked, and sum it for each rank."""
    taken: dict[Participant, list[list[Host]]] = {each: [] for each in participants}
    for each, steps in turns.short_rounds(participants):
        taken[each].append(each.ask(TimeHost(steps)))
    for each, rounds in taken.items():
        summed = [Host(*map(sum, zip(*rank, strict=True))) for rank in zip(*rounds, strict=True)]
        turns.results[each] = replace(turns.results[each], hosts=summed)


def _host_times(series: Series) -> Paired:
    """The host's own time for a step, on the slowest rank."""
    return Paired(
        series.measurement.replicates,
        lambda process: max((host.own / host.steps for host in process.hosts), default=None),
    )


def _overhead(series: Series, state: str, baseline: str) -> Interval | None:
    """The host's time in a state over that in the baseline, on the head."""
    ratios = _host_times(series).ratios((HEAD, state), (HEAD, baseline))
    return interval(ratios, series.risk.alone) if len(ratios) > 1 else None


def _step(row: Row) -> float:
    return row.sides[HEAD].per_step.estimate


def _alone(state: str, measurement: Measurement, step: float) -> Enqueue:
    """The figures come from shares of the step within each process, so that they fit the time that the row shows."""

    def share(field: str) -> float:
        def of(process: Process) -> float | None:
            return max(
                (getattr(host, field) / host.steps / 1e9 / seconds_per_step(process) for host in process.hosts),
                default=None,
            )

        return statistics.fmean(Paired(measurement.replicates, of).values((HEAD, state)))

    own, waited, seen = share("own"), share("waited"), measurement.synchronizing[HEAD, state]
    found = Enqueue(own * step, waited * step, seen.per_step, None, None)
    if seen.unclocked:
        return found
    if seen.per_step:  # What the host does after a wait always shows, so there is no headroom to speak of.
        return replace(found, bound="device" if waited > own else "host")
    if own >= _HOST_BOUND_SHARE:
        return replace(found, bound="host", headroom=0)
    return replace(found, bound="device", headroom=(1 - own) * step)


def _against(baseline: str, row: Row, measurement: Measurement, series: Series) -> Enqueue:
    found, exposed = _alone(row.state, measurement, _step(row)), row.sides[HEAD].overhead
    overhead = _overhead(series, row.state, baseline)
    if exposed is None or overhead is None:
        return found
    usual_step = _step(row) / exposed.estimate
    usual = _alone(baseline, measurement, usual_step)
    if found.bound is None or usual.bound is None:
        return replace(found, overhead=overhead)
    hidden = usual.seconds * (overhead.estimate - 1) - max(0, _step(row) - usual_step)
    can_hide = usual.bound == "device" and overhead.low > 1
    return replace(found, overhead=overhead, hidden=max(0, hidden) if can_hide else 0)


def _more(what: str, found: Synchronizing, usual: Synchronizing, where: str) -> list[str]:
    if found.per_step > 1.1 * usual.per_step or found.per_step >= usual.per_step + 1:
        return [f"{what}: {found.per_step:.3g} a step, against {usual.per_step:.3g} {where}"]
    return [f"{what}: the host blocks behind queued work, and not {where}"] * (found.blocks and not usual.blocks)
