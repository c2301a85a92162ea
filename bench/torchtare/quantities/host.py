"""Holds the host's time to enqueue a step against the time until the device has finished it."""

import statistics
from collections.abc import Iterable, Iterator
from dataclasses import replace

from torchtare.engine.programs import Member
from torchtare.engine.quantity import MOST_TRIALS_FOR_A_FINDING
from torchtare.engine.series import Need, Series, Trial, ratio
from torchtare.engine.trial import Extra, LiveTrial
from torchtare.model.plan import BASE, HEAD
from torchtare.model.protocol import TimeHost
from torchtare.model.results import Check, Enqueue, Interval, Row
from torchtare.model.samples import Host, Key, Synchronizing
from torchtare.quantities.gpu_times import GpuTime
from torchtare.stats import verdicts

UNCLOCKED = (
    "its host time includes waiting for the device: the step reads a value back, its launches block, "
    "or it launches more than the queue holds"
)
HOST_SLOWER = "the host takes longer to enqueue it than on the base; 'fail_on: [memory, host]' makes that fail the gate"
_HOST_BOUND_SHARE = 0.9
"""The host's share of a step from which the device is mostly waiting for it."""


class HostTime(GpuTime):
    name = "host"

    def read(self, trial: Trial, key: Key) -> float | None:
        return _own_time(trial, key)

    def needs(self, series: Series, state: str) -> Iterator[Need]:
        """A row goes on while its host overhead is large but unproven, as it would report none hidden."""
        yield from super().needs(series, state)
        overhead, pair = _overhead(series, state), series.states(state)
        if overhead and pair and len(series.trials(*pair)) < MOST_TRIALS_FOR_A_FINDING / 2:
            yield from [Need(pair, "short", 1)] * verdicts.is_suspect(overhead, series.group.threshold)

    def extra(self, series: Series) -> Extra | None:
        return (lambda trial: time_hosts(trial, trial.members)) if self.applies_to(series.group) else None

    def added_to(self, row: Row, series: Series) -> Row:
        if not (self.applies_to(series.group) and any(each.hosts for each in series.processes((HEAD, row.state)))):
            return row
        baseline, own = series.baseline if series.baseline != row.state else None, _seen(series, row.state)
        host = _against(baseline, row, series) if baseline else _alone(row.state, series, _step(row))
        warnings, checks = [UNCLOCKED] * own.unclocked, []
        if baseline:
            warnings += _more("it adds a synchronization", own, _seen(series, baseline), f"in '{baseline}'")
        if change := self.change(series, row.state):
            warnings += _more("the head adds a synchronization", own, _seen(series, row.state, BASE), "on the base")
            verdict = verdicts.verdict(change.interval, row.threshold)
            host = replace(host, change=change.interval, verdict=verdict)
            if change.limit:
                checks = [Check(self.name, change.interval, verdict)]
            elif verdict == "slower" and row.verdict != "slower":
                warnings.append(HOST_SLOWER)
        return replace(row, host=host, warnings=row.warnings + warnings, checks=row.checks + checks)


def time_hosts(trial: LiveTrial, members: Iterable[Member]) -> None:
    """Has the processes take turns again, with the host's own time clocked, and sums it for each rank."""
    for member, steps in trial.turns(members):
        ranks = member.ask(TimeHost(steps))
        earlier = member.samples.hosts or [Host(0, 0, 0, 0)] * len(ranks)
        member.samples.hosts = [Host(*map(sum, zip(*both, strict=True))) for both in zip(earlier, ranks, strict=True)]


def _own_time(trial: Trial, key: Key) -> float | None:
    """The host's own time for a step, on the slowest rank."""
    return max((host.own / host.steps for host in trial.processes[key].hosts), default=None)


def _seen(series: Series, state: str, side: str = HEAD) -> Synchronizing:
    return series.measurement.programs[side, state].inspection.synchronizing or Synchronizing(0, 0, blocks=False)


def _overhead(series: Series, state: str) -> Interval | None:
    """The host's time in a state over that in the baseline, on the head."""
    pair = series.states(state)
    found = pair and series.estimate(ratio(_own_time, pair))
    return found.interval if found else None


def _step(row: Row) -> float:
    return row.sides[HEAD].per_step.estimate


def _alone(state: str, series: Series, step: float) -> Enqueue:
    """The figures come from shares of the step within each process, so that they fit the time that the row shows."""

    def share(field: str) -> float:
        return statistics.fmean(
            max(getattr(host, field) / host.steps / 1e9 for host in hosts) / trial.per_step[HEAD, state]
            for trial in series.trials((HEAD, state))
            if (hosts := trial.processes[HEAD, state].hosts)
        )

    own, waited, seen = share("own"), share("waited"), _seen(series, state)
    found = Enqueue(own * step, waited * step, seen.per_step, None, None)
    if seen.unclocked:
        return found
    if seen.per_step:  # What the host does after a wait always shows, so there is no headroom to speak of.
        return replace(found, bound="device" if waited > own else "host")
    if own >= _HOST_BOUND_SHARE:
        return replace(found, bound="host", headroom=0)
    return replace(found, bound="device", headroom=(1 - own) * step)


def _against(baseline: str, row: Row, series: Series) -> Enqueue:
    found, exposed = _alone(row.state, series, _step(row)), row.sides[HEAD].overhead
    overhead = _overhead(series, row.state)
    if exposed is None or overhead is None:
        return found
    usual_step = _step(row) / exposed.estimate
    usual = _alone(baseline, series, usual_step)
    if found.bound is None or usual.bound is None:
        return replace(found, overhead=overhead)
    hidden = usual.seconds * (overhead.estimate - 1) - max(0, _step(row) - usual_step)
    can_hide = usual.bound == "device" and overhead.low > 1
    return replace(found, overhead=overhead, hidden=max(0, hidden) if can_hide else 0)


def _more(what: str, found: Synchronizing, usual: Synchronizing, where: str) -> list[str]:
    if found.per_step > 1.1 * usual.per_step or found.per_step >= usual.per_step + 1:
        return [f"{what}: {found.per_step:.3g} a step, against {usual.per_step:.3g} {where}"]
    return [f"{what}: the host blocks behind queued work, and not {where}"] * (found.blocks and not usual.blocks)
