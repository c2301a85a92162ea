"""Looks for a stall that recurs too seldom for a timed process of the usual length to meet it."""

import statistics
from collections.abc import Callable, Sequence

from torchtare.model.samples import Slice
from torchtare.stats.costs import cost

_WINDOW = 256
"""Steps."""
_RUN = 0.001
"""Seconds. Short enough that a stall worth a per cent or two stands out of its run."""
_COVERED_ANYWAY = 0.02


def find_period(time: Callable[[int], Slice], seconds_per_step: float, allowance: float) -> int | None:
    """About how many steps apart the stalls are. One that does not come again was the machine's, or a one-off."""
    if not _COVERED_ANYWAY < _WINDOW * seconds_per_step <= allowance:
        return None
    size = max(1, round(_RUN / seconds_per_step))
    costs: list[int] = []
    for _ in range(2):
        costs += [cost(time(size)) for _ in range(_WINDOW // size + 1)]
        if size == 1 and (period := _regular(costs)):
            return period
        usual = statistics.median(costs)
        # Far above the machine's own changes of speed, and worth a per cent of the window.
        bar = max(3 * usual, usual + 0.01 * usual * _WINDOW / size)
        stalls = [index for index, each in enumerate(costs) if each > bar]
        onsets = [index for index in stalls if index - 1 not in stalls]
        if len(onsets) != 1:
            break
    return round(size * (onsets[-1] - onsets[0]) / (len(onsets) - 1)) if len(onsets) > 1 else None


def _regular(costs: Sequence[int]) -> int | None:
    """The period of a step that is slow every time. The machine's stalls can be as large, but keep no count."""
    excess = [each / max(1, statistics.median(costs[max(0, at - 3) : at + 4])) - 1 for at, each in enumerate(costs)]
    for period in range(3, len(costs) // 3 + 1):
        bar = max(0.25, 0.0125 * period)
        # Most of them, since the machine can speed one up.
        if any(sorted(excess[first::period])[len(costs) // period // 4] > bar for first in range(period)):
            return period
    return None
