"""Whether a state made `torch.compile` take another path than its baseline did."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

from torchtare.metrics.quantity import Quantity
from torchtare.model import protocol
from torchtare.model.jobs import Compilation
from torchtare.model.plan import HEAD
from torchtare.model.results import Row
from torchtare.sampling import pacing
from torchtare.sampling.participants import Participant
from torchtare.stats.series import Series
from torchtare.verify.lineup import Lineup


class CompilePath(Quantity):
    """It starts no process. The probe of memory calls `note` in its own."""

    name = "path"

    def added_to(self, row: Row, series: Series) -> Row:
        found = series.measurement.compilations
        baseline = next(iter(found), row.state)
        if row.state == baseline or row.state not in found:
            return row
        return replace(row, warnings=row.warnings + differences(baseline, found[baseline], found[row.state]))


@contextlib.contextmanager
def warmed_up(lineup: Lineup, participant: Participant, cores: Sequence[int] = ()) -> Iterator[Participant]:
    """Start a process for a probe. It is never timed, so the compiler can be watched in it."""
    with participant.started(cores or lineup.leader.cores) as started:
        if lineup.compiles:
            started.ask(protocol.WatchCompiler())
        started.get_ready([1] if lineup.group.first_step else pacing.warm_up(started.pace, lineup.leader.rhythm, 1))
        yield started


def note(lineup: Lineup, warm: Participant) -> None:
    """Keep what the compiler has done on the head so far, with the calls of compiled graphs in one more step."""
    if lineup.compiles and warm.side == HEAD:
        before = warm.ask(protocol.ReadCompilation())
        warm.ask(protocol.RunSteps(1))
        after = warm.ask(protocol.ReadCompilation())
        in_one_step = replace(after, graph_calls=after.graph_calls - before.graph_calls)
        lineup.measurement.compilations.setdefault(warm.state, in_one_step)


def differences(baseline: str, usual: Compilation, found: Compilation) -> list[str]:
    """The warnings for a state whose compilation differs from the baseline's."""
    said = []
    if usual.graph_calls and not found.graph_calls:
        said.append(f"compiled code runs eagerly, and not in '{baseline}'")
    elif found.graph_calls < usual.graph_calls and found.breaks >= usual.breaks:
        said.append(f"some compiled code runs eagerly: a step calls {found.graph_calls} of {usual.graph_calls} graphs")
    if found.breaks > usual.breaks:
        said.append(f"it causes graph breaks: {found.breaks}, against {usual.breaks} in '{baseline}'")
    if found.recompiles > usual.recompiles:
        said.append(f"it causes recompiles: {found.recompiles}, against {usual.recompiles} in '{baseline}'")
    return [f"changed path: {each}" for each in said]
