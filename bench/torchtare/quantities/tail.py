"""The slowest steps of a row, which its mean hides."""

from dataclasses import replace

from torchtare.engine.quantity import Quantity
from torchtare.engine.series import Series
from torchtare.engine.trial import Extra, LiveTrial, clocks_each_step
from torchtare.model.plan import HEAD
from torchtare.model.protocol import TimeEachStep
from torchtare.model.results import Row, Tail
from torchtare.model.samples import Spread
from torchtare.stats.estimates import FIRST_TRIALS

_MOST_SECONDS, _MOST_STEPS = 0.04, 500
"""What one process spends on steps that are clocked one by one."""


class TailTime(Quantity):
    name = "tail"

    def extra(self, series: Series) -> Extra | None:
        """A long trial gives the tail where it can. Elsewhere, a feature's first short trials clock single steps."""
        group, measurement = series.group, series.measurement
        is_given = measurement.horizon and all(map(clocks_each_step, measurement.programs.values()))
        is_wanted = group.feature and not (is_given or group.first_step) and len(series.trials()) < FIRST_TRIALS
        return _clock_each_step if is_wanted else None

    def added_to(self, row: Row, series: Series) -> Row:
        short, check, long = (series.processes((HEAD, row.state), kind) for kind in ("short", "check", "long"))
        for processes in ([each for each in short if each.program], long + check, short):
            if spreads := [each.spread for each in processes if each.spread]:
                whole = Spread.joined(spreads)
                return replace(row, tail=Tail(whole.p99 / 1e9, whole.slowest[0] / 1e9, whole.steps))
        return row


def _clock_each_step(trial: LiveTrial) -> None:
    for member in (each for each in trial.members if each.samples.side == HEAD):
        pace = member.program.pace
        runs = pace.runs(pace.steps_in(min(_MOST_SECONDS, _MOST_STEPS * pace.seconds)), seconds=1)
        member.samples.spread = Spread.of([each for steps in runs for each in member.ask(TimeEachStep(steps))])
