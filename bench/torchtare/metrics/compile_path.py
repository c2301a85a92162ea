"""Whether `torch.compile` took a worse path: in a state than in its baseline, or on the head than on the base."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

from torchtare.metrics import readings
from torchtare.metrics.quantity import Quantity
from torchtare.model import protocol
from torchtare.model.jobs import Compilation
from torchtare.model.plan import BASE, DEFAULT_HORIZON, HEAD
from torchtare.model.results import Interval, Reading, Row
from torchtare.model.samples import Measurement
from torchtare.sampling import pacing
from torchtare.sampling.participants import Participant
from torchtare.stats.series import Series
from torchtare.verify.lineup import Lineup

_AFTERWARDS = "once the feature has stopped, "
_SECONDS_TO_WATCH = 0.03


class CompilePath(Quantity):
    """It starts no process. The probes of memory and of switching call `note` and `watch` in their own.

    The counts do not vary, so a change needs no interval and takes no share of the risk.
    """

    name = "path"

    def added_to(self, row: Row, series: Series) -> Row:
        measurement, state = series.measurement, row.state
        found = measurement.compilations
        if not (own := found.get((HEAD, state))):
            return row
        baseline = next(each for side, each in found if side == HEAD)
        said = differences(f"in '{baseline}'", found[HEAD, baseline], own)
        stopped = measurement.compilations_afterwards.get(HEAD) if state == "active" else None
        if stopped and (after := measurement.state_after_active) and (usual := found.get((HEAD, after))):
            said += [_AFTERWARDS + each for each in _eager(f"in '{after}'", usual, stopped)]
        row = replace(row, warnings=row.warnings + [f"changed path: {each}" for each in said])
        reading = _reading(measurement, state, own, is_compared=row.change is not None)
        return readings.added(row, reading, can_fail=self.name in series.group.fail_on)


def _reading(measurement: Measurement, state: str, head: Compilation, *, is_compared: bool) -> Reading:
    """Its figure is the graph breaks and recompiles. Its change also counts each graph that no longer runs."""
    base = measurement.compilations.get((BASE, state))
    sides = {
        side: Interval(*[each.breaks + each.recompiles] * 3) for side, each in ((BASE, base), (HEAD, head)) if each
    }
    if not (base and is_compared):
        return Reading(CompilePath.name, 0, sides)
    pairs, afterwards = [("", base, head)], measurement.compilations_afterwards
    if state == "active" and afterwards.keys() >= {BASE, HEAD}:
        pairs.append((_AFTERWARDS, afterwards[BASE], afterwards[HEAD]))
    notes, more = [], 0
    # Code that the base does not compile at all cannot have taken a worse path.
    for when, before, now in pairs if base.graphs else ():
        if said := differences("on the base", before, now):
            notes += [when + each for each in said if each not in notes]
            lost = before.graph_calls - now.graph_calls
            more += sum(max(0, each) for each in (now.breaks - before.breaks, now.recompiles - before.recompiles, lost))
    change = Interval(*[1 + more / (1 + base.breaks + base.recompiles)] * 3)
    return Reading(CompilePath.name, 0, sides, change, "slower" if notes else "same", notes=notes)


@contextlib.contextmanager
def warmed_up(lineup: Lineup, participant: Participant, cores: Sequence[int] = ()) -> Iterator[Participant]:
    """Start a process for a probe. It is never timed, so the compiler can be watched in it."""
    with participant.started(cores or lineup.leader.cores) as started:
        if lineup.compiles:
            started.ask(protocol.WatchCompiler())
        started.get_ready([1] if lineup.group.first_step else pacing.warm_up(started.pace, lineup.leader.rhythm, 1))
        yield started


def note(lineup: Lineup, warm: Participant) -> None:
    """Keep what the compiler has done. Both sides take the same steps, since later ones may recompile."""
    if not lineup.compiles or (warm.side, warm.state) in lineup.measurement.compilations:
        return
    pace, seconds = warm.pace, _SECONDS_TO_WATCH
    if CompilePath.name in lineup.group.fail_on:
        seconds = min(DEFAULT_HORIZON.seconds, DEFAULT_HORIZON.steps * pace.seconds, pace.most_steps / 4 * pace.seconds)
    for steps in () if lineup.group.first_step else pace.runs(pace.stretch(seconds, lineup.leader.rhythm)):
        warm.ask(protocol.RunSteps(steps))
    lineup.measurement.compilations[warm.side, warm.state] = watch(warm)


def watch(warm: Participant) -> Compilation:
    """What the compiler has done so far, with the calls of compiled graphs in one more step."""
    before = warm.ask(protocol.ReadCompilation())
    warm.ask(protocol.RunSteps(1))
    after = warm.ask(protocol.ReadCompilation())
    return replace(
        after, graph_calls=after.graph_calls - before.graph_calls, operators=after.operators - before.operators
    )


def differences(elsewhere: str, usual: Compilation, found: Compilation) -> list[str]:
    """Says how a compilation is worse than the usual one, which took place `elsewhere`."""
    said = _eager(elsewhere, usual, found)
    if found.breaks > usual.breaks:
        said.append(f"it causes graph breaks: {found.breaks}, against {usual.breaks} {elsewhere}")
    if found.recompiles > usual.recompiles:
        said.append(f"it causes recompiles: {found.recompiles}, against {usual.recompiles} {elsewhere}")
    return said


def _eager(elsewhere: str, usual: Compilation, found: Compilation) -> list[str]:
    """Fewer graphs that hold as many operators are the same code, compiled in larger pieces."""
    if usual.graph_calls and not found.graph_calls:
        return [f"compiled code runs eagerly, and not {elsewhere}"]
    if found.graph_calls < usual.graph_calls and found.operators < usual.operators and found.breaks >= usual.breaks:
        return [f"some compiled code runs eagerly: a step calls {found.graph_calls} of {usual.graph_calls} graphs"]
    return []
