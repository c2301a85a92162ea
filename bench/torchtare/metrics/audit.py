"""Finds what time per step misses, in processes that are not timed: memory kept, and what the compiler did."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from torchtare.model.jobs import Compilation
from torchtare.model.samples import Growth
from torchtare.sampling import pacing
from torchtare.sampling.context import OutOfTime
from torchtare.sampling.participants import Member, Player

GLANCE, STARE = 0.2, 2.0
"""The seconds of steps for which memory has to keep growing: to be reported, and to fail a gate."""

_FIRST_STRETCH = 0.03
_FEWEST_STEPS = 4
_SLACK, _CLEAR = 600, 8192
"""Bytes. Free lists and malloc's own caches mostly move by less than the one in a stretch, and stay under the other."""
_PLENTY = 64 << 20


class Findings(NamedTuple):
    growth: Growth | None
    compilation: Compilation | None
    """With the calls of compiled graphs in one warm step."""


@contextlib.contextmanager
def warm(member: Member, rhythm: pacing.Rhythm, *, compiles: bool) -> Iterator[Player]:
    with contextlib.ExitStack() as stack:
        player = Player(member, stack)
        if compiles:
            player.ask("watch_compiler")
        player.get_ready(pacing.warm_up(member.pace, rhythm, 1) if member.pace.warm_up else [1])
        yield player


def examine(
    member: Member, rhythm: pacing.Rhythm, patience: float, has_time: Callable[[], bool], *, compiles: bool
) -> Findings:
    """Raises MemberFailed or OutOfTime."""
    if not has_time():
        raise OutOfTime
    with warm(member, rhythm, compiles=compiles) as player:
        growth = _growth(player, rhythm, patience) if member.pace.warm_up else None
        compilation = in_one_step(player) if compiles else None
        player.finish([])
    return Findings(growth, compilation)


def in_one_step(player: Player) -> Compilation:
    before: Compilation = player.ask("compilation")
    player.ask("run", 1)
    after: Compilation = player.ask("compilation")
    return replace(after, graph_calls=after.graph_calls - before.graph_calls)


def _growth(player: Player, rhythm: pacing.Rhythm, patience: float) -> Growth | None:
    """Stretches double for as long as each adds memory, so that a cache or a bounded buffer gets to fill.

    Both sides take the same steps, and so meet a buffer's reallocations alike.
    """
    pace = player.member.pace
    steps = first = rhythm.whole(max(_FEWEST_STEPS, pace.stretch(_FIRST_STRETCH, rhythm)))
    player.ask("memory")  # The first reading makes what the later ones reuse.
    if (before := player.ask("memory")) is None:
        return None
    while True:
        for run in pace.runs(steps):
            player.ask("run", run)
        added = (after := player.ask("memory")) - before
        if added <= _SLACK:
            return Growth(steps, 0)
        if steps > first and (2 * steps * pace.seconds > (patience if added > _CLEAR else STARE) or added > _PLENTY):
            return Growth(steps, added if added > _CLEAR else 0)
        before, steps = after, 2 * steps
