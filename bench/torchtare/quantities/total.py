"""The total, which adds to the steps what a program puts off until its end, and how far a row has looked."""

import statistics
from collections.abc import Iterator
from dataclasses import replace

from torchtare.engine.quantity import Quantity
from torchtare.engine.series import Need, Pair, Reader, Series, Trial
from torchtare.model.plan import HEAD
from torchtare.model.results import Check, Coverage, Row
from torchtare.model.samples import Key, Process, cost
from torchtare.quantities.step import horizon_needs
from torchtare.stats import verdicts
from torchtare.stats.estimates import Estimate
from torchtare.stats.intervals import FEWEST_TRIALS

RAN_OUT = "its horizon was cut because the workload ran out of input; make the input repeat, as with itertools.cycle"
CUT = "its horizon was cut to fit the time; raise --time to look for costs that come later"
NO_LONG_TRIAL = "time ran out before it could run for long, so costs that come later were not looked for"
NEVER_ENDS = (
    "its process does not end by itself, as when a thread or a child is never stopped, so its exit was cut short"
)
STOPPED = (
    "the program was stopped at the horizon, so its code after the loop was not measured; "
    "to include that, give it a --horizon that it ends within"
)
BY_THE_CLOCK = (
    "it may fire by the clock, which ran on while other processes had the core, so its cost may be overstated; "
    "set 'slice' to many times its interval"
)
_NOISE_OF_A_TEARDOWN = 1 / 3
"""Two interpreters take their modules apart at different moments, so their times differ by up to this share."""


class Total(Quantity):
    name = "total"

    def needs(self, series: Series, state: str) -> Iterator[Need]:
        sides, states, step = series.sides(state), series.states(state), series.change(state)
        if sides and step and (found := _change(series, state)):
            has_failed = verdicts.verdict(step.interval, step.threshold) == "slower"
            seen = found.long or series.values(_total(sides), "check")
            if has_failed and seen and statistics.geometric_mean(seen) <= step.interval.estimate:
                return  # The row fails for its steps, and its exit makes that no worse.
            yield from horizon_needs(series, sides, found, _total(sides))
            yield from series.needs(sides, replace(found, limit=None) if has_failed else found) if found.is_long else ()
        elif states and (found := series.over_the_horizon(_total(states))) and found.is_long:
            # Nothing is decided by this figure, and its trials are the dearest, so it gets the fewest that bound it.
            yield from [Need(states, "long", FEWEST_TRIALS - len(found.long))] * (len(found.long) < FEWEST_TRIALS)

    def added_to(self, row: Row, series: Series) -> Row:
        if series.measurement.horizon is None:
            return row
        keys, states = series.measurement.keys(row.state), series.states(row.state)
        trials = series.trials(*keys, kind="long") or series.trials(*keys, kind="check")
        pilot = [trials[0].processes[key] for key in keys] if trials else []
        covered = Coverage(min((each.steps for each in pilot), default=0), min(map(_seconds, pilot), default=0))
        row = replace(row, horizon=covered, warnings=row.warnings + _warnings(series, trials, pilot))
        if trials and (change := _change(series, row.state)):
            # A horizon that was cut makes a fixed cost at exit look larger, so the total then has further to go.
            step, share = series.change(row.state), trials[0].share
            margin = row.threshold * (1 / share - 1) if change.is_long and step and not step.is_long else 0
            complete = series.reached_horizon(row.state)
            verdict = verdicts.verdict(change.interval, row.threshold, margin=margin, complete=complete)
            row = replace(row, checks=[*row.checks, Check(self.name, change.interval, verdict)])
        overhead = states and series.over_the_horizon(_total(states))
        return replace(row, total_overhead=overhead.interval) if overhead and overhead.long else row


class ClockDriven(Quantity):
    """It warns of rare events that may go by the clock, unless a long trial has run them as a program would."""

    name = "clock"

    def added_to(self, row: Row, series: Series) -> Row:
        found, pair = series.measurement.programs[HEAD, row.state].inspection, series.states(row.state)
        is_rare = found.tells_the_time and 0 < found.events_per_step < 0.5 and found.pace.period == 1
        if not (is_rare and pair) or series.group.slice:
            return row
        is_true = any(not trial.processes[pair[0]].took_turns for trial in series.trials(*pair, kind="long"))
        return row if is_true else replace(row, warnings=[*row.warnings, BY_THE_CLOCK])


def _change(series: Series, state: str) -> Estimate | None:
    sides = series.sides(state)
    return sides and series.over_the_horizon(_total(sides), 1 + series.group.threshold)


def _total(pair: Pair) -> Reader:
    """The interpreter's own teardown is left out of both, apart from what one of them adds to it.

    A short trial has no exit, so its total is its steps. So it is where neither process ever ended.
    """

    def read(trial: Trial) -> float:
        both = [trial.processes[key] for key in pair]
        teardowns = [each.teardown for each in both if each.teardown is not None]
        if not teardowns:
            return trial.per_step[pair[0]] / trial.per_step[pair[1]]
        usual = min(teardowns)

        def total(key: Key) -> float:
            own = trial.processes[key]
            added = (own.teardown or usual) - usual
            at_the_end = (own.wind_down or 0) + (added if added > _NOISE_OF_A_TEARDOWN * usual else 0)
            return trial.per_step[key] + own.scale * at_the_end / 1e9 / own.steps

        over, under = map(total, pair)
        return over / under

    return read


def _seconds(process: Process) -> float:
    return sum(map(cost, process.slices)) / 1e9


def _warnings(series: Series, trials: list[Trial], pilot: list[Process]) -> list[str]:
    horizon = series.measurement.horizon
    if not trials:
        return [NO_LONG_TRIAL]
    applies = {
        NEVER_ENDS: any(each.teardown is None for each in pilot),
        RAN_OUT: series.measurement.most_steps is not None,
        CUT: trials[0].share < 1 and not (horizon and horizon.asked),
        STOPPED: series.group.is_a_program and trials[0].kind == "long" and not all(each.is_whole for each in pilot),
    }
    return [warning for warning in applies if applies[warning]]
