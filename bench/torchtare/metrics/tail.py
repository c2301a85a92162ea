"""The slowest steps of a row, which its mean hides."""

from dataclasses import replace

from torchtare.metrics.quantity import Quantity
from torchtare.model.plan import HEAD
from torchtare.model.protocol import TimeEachStep
from torchtare.model.results import Row, Tail
from torchtare.model.samples import Process, Spread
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
        return _clock_each_step if lineup.group.feature and len(lineup.measurement.replicates) < FIRST_LOOK else None

    def added_to(self, row: Row, series: Series) -> Row:
        if series.group.first_step or not series.group.feature:
            return row
        return replace(row, tail=tail(series.processes(HEAD, row.state)))


def tail(processes: list[Process]) -> Tail | None:
    """The 99th percentile is by nearest rank, so with under 100 steps it is the longest step."""
    spreads = [process.spread for process in processes if process.spread]
    for process in processes:
        if all(piece.steps == 1 for piece in process.slices):
            spreads.append(Spread(process.steps, list(map(cost, process.slices))))
    if not spreads:
        return None
    steps = sum(spread.steps for spread in spreads)
    slowest = sorted((each for spread in spreads for each in spread.slowest), reverse=True)
    return Tail(slowest[steps // 100] / 1e9, slowest[0] / 1e9, steps)


def _clock_each_step(turns: Turns) -> None:
    for participant in turns.one_round([each for each in turns.participants if each.side == HEAD]):
        process, pace = turns.results[participant], participant.pace
        if any(piece.steps > 1 for piece in process.slices):  # Turns of single steps show the tail already.
            steps = pace.stretch(min(_MOST_SECONDS, _MOST_STEPS * pace.seconds), turns.rhythm)
            runs = (participant.ask(TimeEachStep(run)) for run in pace.runs(steps, _SECONDS_IN_ONE_REQUEST))
            costs = sorted((each for run in runs for each in run), reverse=True)
            turns.results[participant] = replace(process, spread=Spread(len(costs), costs[: max(10, len(costs) // 10)]))
