"""How long to warm up, how many steps make a slice, and how many rounds make a process."""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from torchtare.model.samples import Slice
from torchtare.stats.costs import cost

SLICE = 0.010
"""Seconds. Short enough that neighbours see the same machine; long against refilling the caches."""

MIN_WARM_UP = 3
"""Steps. FSDP settles its order of prefetching in the first two."""

_PROBE, _LONGEST_PROBE = 0.12, 2.0
_SHORTEST_PROCESS, _LONGEST_PROCESS, _WANTED_STEPS = 0.15, 0.4, 250


@dataclass(frozen=True)
class Pace:
    warm_up: int
    seconds: float
    """For one step, once it is warm."""

    @property
    def steps(self) -> int:
        return max(1, round(SLICE / self.seconds))


def probe(time: Callable[[int], Slice]) -> Pace:
    """Run a step that is past MIN_WARM_UP until most of what was seen is steady."""
    pieces: list[Slice] = []
    steps, goal = 1, _PROBE
    while True:
        pieces.append(time(steps))
        steps = min(steps * 10, Pace(0, _per_step(pieces[-1])).steps)
        spent = sum(piece.wall for piece in pieces) / 1e9
        if spent < goal or len(pieces) < 2:
            continue
        steady = statistics.median(map(_per_step, pieces[len(pieces) // 2 :]))
        settled = next(index for index, piece in enumerate(pieces) if _per_step(piece) <= 1.3 * steady)
        if settled <= len(pieces) / 2 - 1 or spent > _LONGEST_PROBE:
            return Pace(MIN_WARM_UP + sum(piece.steps for piece in pieces[:settled]), steady)
        goal *= 2


def warm_up(pace: Pace, lead_in: float) -> list[int]:
    """The runs of steps that make a fresh process ready, ending in `lead_in` slices to settle its memory."""
    rest = pace.warm_up - MIN_WARM_UP + (int(lead_in * pace.steps) if pace.steps > 1 else 0)
    return [1] * MIN_WARM_UP + [min(pace.steps, rest - done) for done in range(0, rest, pace.steps)]


def slowest(paces: Sequence[Pace]) -> Pace:
    return Pace(max(pace.warm_up for pace in paces), max(pace.seconds for pace in paces))


def in_step(paces: dict[str, Pace]) -> dict[str, Pace]:
    """States of a like speed run the same steps, so that what recurs in the workload hits them alike."""
    fastest = min(pace.seconds for pace in paces.values())
    alike = {state: pace for state, pace in paces.items() if pace.seconds < 2 * fastest}
    return paces | dict.fromkeys(alike, slowest(list(alike.values())))


def rounds(paces: Sequence[Pace]) -> int:
    quickest = min(paces, key=lambda pace: pace.seconds)
    seconds = min(max(_WANTED_STEPS * quickest.seconds, _SHORTEST_PROCESS), _LONGEST_PROCESS)
    return max(2, math.ceil(seconds / (quickest.steps * quickest.seconds)))


def _per_step(piece: Slice) -> float:
    return max(1, cost(piece)) / piece.steps / 1e9
