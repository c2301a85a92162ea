"""Looks for a stall that recurs too seldom for a timed process of the usual length to meet it.

A period that is too long costs time. One that is too short ends every process before its first stall, and the row
passes. So of all that recurs in the same steps, the longest period counts.
"""

import itertools
import statistics
from collections.abc import Callable, Sequence

from torchtare.model.samples import Slice, cost

_WINDOW_STEPS = 256
_RUN_SECONDS = 0.001
"""A run is short enough that a stall worth a per cent or two stands out of its run."""
_SECONDS_THAT_ANY_PROCESS_COVERS = 0.02
_ALIKE_FACTOR = 3
"""Stalls within this factor may have one cause, on a machine that changes speed."""


def find_period(time: Callable[[int], Slice], seconds_per_step: float, allowance: float) -> int | None:
    """About how many steps apart the rarest stalls are. One that does not come again is taken for a one-off."""
    if not _SECONDS_THAT_ANY_PROCESS_COVERS < _WINDOW_STEPS * seconds_per_step <= allowance:
        return None
    size = max(1, round(_RUN_SECONDS / seconds_per_step))
    window = _WINDOW_STEPS // size + 1
    costs: list[float] = []
    for _ in range(2):
        costs += [cost(time(size)) for _ in range(window)]
        regular, rest = _without_regular(costs) if size == 1 else (0, costs)
        stalls = _large(rest, window)
        gaps = _gaps(_like_the_largest(stalls), len(costs)) if stalls else []
        if max([regular, *gaps]) <= window / 4:
            break  # A stall that came fewer than four times may be chance, so a second window follows.
    return size * max(regular, _recurrence(stalls, len(costs), window)) or None


def _large(costs: Sequence[float], window: int) -> dict[int, float]:
    """The time that each stall adds, by the run in which it starts."""
    usual = statistics.median(costs)
    # Far above the machine's own changes of speed, and worth a per cent of the window.
    bar = usual * max(3, 1 + 0.01 * window)
    streaks = [list(runs) for slow, runs in itertools.groupby(range(len(costs)), lambda at: costs[at] > bar) if slow]
    return {runs[0]: sum(costs[at] - usual for at in runs) for runs in streaks}


def _like_the_largest(stalls: dict[int, float]) -> list[int]:
    largest = max(stalls.values())
    return [at for at, added in stalls.items() if added * _ALIKE_FACTOR >= largest]


def _gaps(onsets: Sequence[int], watched: int) -> list[int]:
    """The gaps between the stalls, with those before the first and after the last."""
    return [later - earlier for earlier, later in itertools.pairwise([0, *onsets, watched])]


def _recurrence(stalls: dict[int, float], watched: int, window: int) -> int:
    """The longest gap between the largest stalls that keep coming. The machine's own would shorten a mean."""
    for largest in sorted(stalls.values(), reverse=True):
        onsets = _like_the_largest({at: added for at, added in stalls.items() if added <= largest})
        before, *between, after = _gaps(onsets, watched)
        if between and max(before, after) <= max(window, *between):
            return max(before, *between, after)
    return 0


def _without_regular(costs: Sequence[float]) -> tuple[int, list[float]]:
    """The longest period of a step that is slow every time, and the costs as they would be without such steps.

    The machine's stalls can be as large, but keep no count.
    """
    longest, rest = 0, list(costs)
    levels = [each / max(1, statistics.median(costs[max(0, at - 3) : at + 4])) for at, each in enumerate(costs)]
    for period in range(3, len(costs) // 3 + 1):
        for first in range(period):
            steps = levels[first::period]
            # Most of them, since the machine can speed one up.
            if sorted(steps)[len(costs) // period // 4] > 1 + max(0.25, 0.0125 * period):
                longest, level = period, statistics.median(steps)
                for at in range(first, len(costs), period):
                    if levels[at] < _ALIKE_FACTOR * level:
                        levels[at] /= level
                        rest[at] /= level
    return longest, rest
