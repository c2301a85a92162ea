"""The slowest steps of a row, which its mean hides."""

from collections.abc import Sequence
from dataclasses import replace

from torchtare.metrics.quantity import Quantity
from torchtare.model.plan import BASE, HEAD
from torchtare.model.protocol import TimeEachStep
from torchtare.model.results import Row, Tail
from torchtare.model.samples import LongRun, Process, ProgramRun, Spread, cost
from torchtare.sampling import long_runs
from torchtare.sampling.turns import ExtraPhase, Turns
from torchtare.stats.intervals import FIRST_LOOK
from torchtare.stats.series import Series
from torchtare.verify.lineup import Lineup

LONGER_TAIL = (
    "its p99 was much longer than the base's in the long runs; 'p99' in 'fail_on' measures that and fails on it"
)
_RATIO_TO_WARN_OF = 1.5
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
        in_programs = [run for each in series.measurement.programs.get(row.state, []) for run in each if run.spread]
        runs: Sequence[ProgramRun | LongRun] = in_programs or series.long_runs(row.state)
        spreads = {side: [run.spread for run in runs if run.side == side and run.spread] for side in (HEAD, BASE)}
        if spreads[HEAD]:
            is_checked = "p99" in series.group.fail_on or bool(in_programs)
            warnings = [] if is_checked else _longer_tail(spreads[HEAD], spreads[BASE], row)
            return replace(row, tail=_slowest_of(spreads[HEAD]), warnings=row.warnings + warnings)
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
    whole = Spread.joined(spreads)
    return Tail(whole.p99 / 1e9, whole.slowest[0] / 1e9, whole.steps)


def _longer_tail(head: list[Spread], base: list[Spread], row: Row) -> list[str]:
    """One long pair gives no interval, so only a large difference that the mean does not explain gets a warning."""
    if not (base and row.change):
        return []
    now, before = _slowest_of(head), _slowest_of(base)
    is_longer = now.p99 > _RATIO_TO_WARN_OF * max(1, row.change.estimate) * before.p99
    return [LONGER_TAIL] * (now.has_a_p99 and before.has_a_p99 and is_longer)


def _clock_each_step(turns: Turns) -> None:
    for participant in turns.one_round([each for each in turns.participants if each.side == HEAD]):
        process, pace = turns.results[participant], participant.pace
        if any(piece.steps > 1 for piece in process.slices):  # Turns of single steps show the tail already.
            steps = pace.stretch(min(_MOST_SECONDS, _MOST_STEPS * pace.seconds), turns.rhythm)
            runs = (participant.ask(TimeEachStep(run)) for run in pace.runs(steps, _SECONDS_IN_ONE_REQUEST))
            turns.results[participant] = replace(process, spread=Spread.of([each for run in runs for each in run]))
