"""The slowest steps of a row, which its mean hides."""

from dataclasses import replace

from torchtare.metrics.quantity import Quantity
from torchtare.model.plan import HEAD
from torchtare.model.protocol import TimeEachStep
from torchtare.model.results import Row, Tail
from torchtare.model.samples import Process, Spread
from torchtare.sampling import long_runs
from torchtare.sampling.turns import ExtraPhase, Turns
from torchtare.stats.costs import cost
from torchtare.stats.intervals import FIRST_LOOK
from torchtare.stats.series import Series
from torchtare.verify.lineup import Lineup

_MOST_SECONDS, _MOST_STEPS = 0.025, 500
"""What one process spends on steps that are clocked one by one."""
_SECONDS_IN_ONE_REQUEST = 1.0


class TailTime(Quantity):
    name = "tail"

    def extra_phase(self, lineup: Lineup) -> ExtraPhase | None:
        """The long runs give the tail where they can. Elsewhere, a feature's first processes clock single steps."""
        from_long_runs = lineup.group.horizon and all(map(long_runs.clocks_each_step, lineup.dry_runs))
        is_early = len(lineup.measurement.replicates) < FIRST_LOOK
        return _clock_each_step if lineup.group.feature and is_early and not from_long_runs else None

    def added_to(self, row: Row, series: Series) -> Row:
        if spreads := [run.spread for run in series.long_runs(row.state) if run.side == HEAD and run.spread]:
            return replace(row, tail=_slowest_of(spreads))
        if series.group.first_step or not series.group.feature:
            return row
        return replace(row, tail=tail(series.processes(HEAD, row.state)))


def tail(processes: list[Process]) -> Tail | None:
    spreads = [process.spread for process in processes if process.spread]
    for process in processes:
        if all(piece.steps == 1 for piece in process.slices):
            spreads.append(Spread(process.steps, list(map(cost, process.slices))))
    return _slowest_of(spreads) if spreads else None


def _slowest_of(spreads: list[Spread]) -> Tail:
    """The 99th percentile is by nearest rank, so with under 100 steps it is the longest step."""
    steps = sum(spread.steps for spread in spreads)
    slowest = sorted((each for spread in spreads for each in spread.slowest), reverse=True)
    return Tail(slowest[steps // 100] / 1e9, slowest[0] / 1e9, steps)


def _clock_each_step(turns: Turns) -> None:
    for participant in turns.one_round([each for each in turns.participants if each.side == HEAD]):
        process, pace = turns.results[participant], participant.pace
        if any(piece.steps > 1 for piece in process.slices):  # Turns of single steps show the tail already.
            steps = pace.stretch(min(_MOST_SECONDS, _MOST_STEPS * pace.seconds), turns.rhythm)
            runs = (participant.ask(TimeEachStep(run)) for run in pace.runs(steps, _SECONDS_IN_ONE_REQUEST))
            turns.results[participant] = replace(process, spread=Spread.of([each for run in runs for each in run]))
