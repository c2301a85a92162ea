"""The first step of a row whose later steps do next to nothing, so that comparing those would prove little."""

import functools
import math
import random
import statistics
from dataclasses import replace

from torchtare.errors import SetupError
from torchtare.metrics.quantity import Quantity
from torchtare.model.results import UNKNOWN, Check, Row
from torchtare.model.samples import Unmeasured
from torchtare.sampling import samplers
from torchtare.sampling.participants import ParticipantFailed
from torchtare.stats import verdicts
from torchtare.stats.costs import per_step
from torchtare.stats.intervals import FIRST_LOOK, interval, looks, replicates_to_narrow
from torchtare.stats.series import Paired, Series
from torchtare.verify import dry_run
from torchtare.verify.lineup import Lineup


class FirstStepCost(Quantity):
    """Only a dry run shows which rows need this check, so it uses the share of the risk that its row already has."""

    name = "first_step"

    def wants_follow_up(self, series: Series) -> bool:
        return any(_is_open(series, state) for state in series.measurement.fading)

    def follow_up(self, lineup: Lineup, series: Series, seconds: float) -> None:
        """Bring each undecided row to its next look."""
        for state in sorted(series.measurement.fading):
            if _is_open(series, state):
                done = len(_changes(series, state))
                for _ in range(next(size for size in looks() if size > done) - done):
                    if not _is_compared(series, state):
                        break
                    _add_replicate(lineup, state)

    def added_to(self, row: Row, series: Series) -> Row:
        if row.state not in series.measurement.fading or row.change is None:
            return row
        changes = _changes(series, row.state)
        change = interval(changes, series.risk) if len(changes) > 1 else UNKNOWN
        return replace(row, checks=[*row.checks, Check(self.name, change, verdicts.verdict(change, row.threshold))])


def seconds_to_decide(series: Series, state: str) -> float:
    """About how much longer the row's first step needs, if its estimate and its scatter stay as they are."""
    measurement, changes, limit = series.measurement, _changes(series, state), 1 + series.group.threshold
    if state not in measurement.fading or not _is_open(series, state):
        return 0
    if len(changes) < 2:
        return FIRST_LOOK * measurement.seconds_in_replicates / len(measurement.replicates)
    estimate = statistics.geometric_mean(changes)
    distance = abs(math.log(estimate if estimate > limit else estimate / limit))
    # A slowdown has to hold at one more look.
    needed = math.sqrt(2) * replicates_to_narrow(changes, series.risk, distance)
    return measurement.seconds_in_first_steps / len(measurement.first_steps) * max(2, needed - len(changes))


def _changes(series: Series, state: str) -> list[float]:
    measurement = series.measurement
    cost = functools.partial(per_step, metric=measurement.metric)
    return series.changes(state, Paired(measurement.first_steps, cost))


def _is_compared(series: Series, state: str) -> bool:
    return state not in series.measurement.unmeasured and state not in series.measurement.uncompared


def _is_open(series: Series, state: str) -> bool:
    if not _is_compared(series, state) or not series.changes(state):
        return False
    changes = _changes(series, state)
    return len(changes) < FIRST_LOOK or not verdicts.change_is_decided(changes, series.risk, series.group.threshold)


def _add_replicate(lineup: Lineup, state: str) -> None:
    """Raises OutOfTime."""
    measurement, context, leader = lineup.measurement, lineup.context, lineup.leader
    participants = lineup.participants((state,))
    overlap = dry_run.can_overlap([lineup.dry_runs[each] for each in participants], lineup.group.timeout)
    conditions = samplers.Conditions(leader.cores, leader.rhythm, random.Random(), context.deadline, overlap)
    sample: samplers.Sampler = samplers.first_steps
    if measurement.metric == "instructions":
        sample, group = samplers.counted, replace(lineup.group, first_step=True)
        participants = [replace(each, setup=replace(each.setup, group=group)) for each in participants]
    began = context.deadline.now()
    try:
        if lineup.needs_fresh_parents:  # Replicates from the same parents would all share one bias.
            lineup.renew_parents(participants, -1 - len(measurement.first_steps))
        measurement.first_steps.append(lineup.within_the_gpu(sample, participants, conditions))
    except ParticipantFailed as broken:
        lineup.after_failure(broken)
    except SetupError as error:
        measurement.drop((state,), Unmeasured("failed", str(error)))
    measurement.seconds_in_first_steps += context.deadline.now() - began
