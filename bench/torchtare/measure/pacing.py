"""How long to warm up, how many steps make a turn, and how many turns make a process."""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from torchtare.model.samples import Slice
from torchtare.stats.costs import cost

MIN_WARM_UP = 3
"""Steps. FSDP settles its order of prefetching in the first two."""

# The rest is in seconds.
_SHORT_TURN = 0.0012
"""A shared machine changes speed within milliseconds, and only neighbours this close see the same one."""
_LONG_TURN = 0.02
"""For a device, threads or child processes, whose work does not stop and start with the steps."""
_LONG_STEP = 0.004
"""From here on, refilling the caches is too small a part of a step to be worth a second step."""
_PROBE_SLICE, _PROBE, _LONGEST_PROBE = 0.01, 0.12, 2.0
_SHORTEST_PROCESS, _LONGEST_PROCESS = 0.08, 0.3
_WANTED_STEPS, _WANTED_TURNS = 250, 15


@dataclass(frozen=True)
class Pace:
    warm_up: int
    seconds: float
    """For one step, once it is warm."""
    alone: bool
    """Whether the stepping thread does all the work."""

    def turn(self, stretch: float = 1) -> tuple[int, int]:
        """The steps of a turn, and how many of them lead it."""
        steps = max(1, round(stretch * (_SHORT_TURN if self.alone else _LONG_TURN) / self.seconds))
        if not self.alone or self.seconds >= _LONG_STEP:
            return steps, 0
        steps = max(steps, 2 if stretch < 1.2 else 3)
        return steps, max(1, steps // 4)


def probe(time: Callable[[int], Slice]) -> Pace:
    """Run a step that is past MIN_WARM_UP until most of what was seen is steady."""
    pieces: list[Slice] = []
    steps, goal = 1, _PROBE
    while True:
        pieces.append(time(steps))
        steps = max(1, min(steps * 10, round(_PROBE_SLICE / _per_step(pieces[-1]))))
        spent = sum(piece.wall for piece in pieces) / 1e9
        if spent < goal or len(pieces) < 2:
            continue
        steady = statistics.median(map(_per_step, pieces[len(pieces) // 2 :]))
        settled = next(index for index, piece in enumerate(pieces) if _per_step(piece) <= 2 * steady)
        if settled <= len(pieces) / 2 - 1 or spent > _LONGEST_PROBE:
            return Pace(MIN_WARM_UP + sum(piece.steps for piece in pieces[:settled]), steady, _alone(pieces))
        goal *= 2


def warm_up(pace: Pace, stretch: float) -> list[int]:
    """The runs of steps that make a fresh process ready, and a turn's worth more where steps are short."""
    steps = pace.turn(stretch)[0]
    rest = pace.warm_up - MIN_WARM_UP + (steps if steps > 1 else 0)
    size = max(steps, round(_PROBE_SLICE / pace.seconds))
    return [1] * MIN_WARM_UP + [min(size, rest - done) for done in range(0, rest, size)]


def slowest(paces: Sequence[Pace]) -> Pace:
    warm_ups, seconds = [pace.warm_up for pace in paces], [pace.seconds for pace in paces]
    return Pace(max(warm_ups), max(seconds), all(pace.alone for pace in paces))


def in_step(paces: dict[str, Pace]) -> dict[str, Pace]:
    """States of a like speed run the same steps, so that what recurs in the workload hits them alike."""
    fastest = min(pace.seconds for pace in paces.values())
    alike = {state: pace for state, pace in paces.items() if pace.seconds < 2 * fastest}
    shared = paces | dict.fromkeys(alike, slowest(list(alike.values())))
    alone = all(pace.alone for pace in paces.values())
    return {state: replace(pace, alone=alone) for state, pace in shared.items()}


def rounds(paces: Sequence[Pace]) -> int:
    turn = statistics.fmean(pace.turn()[0] * pace.seconds for pace in paces)
    wanted = max(_WANTED_TURNS, _WANTED_STEPS / max(pace.turn()[0] for pace in paces), _SHORTEST_PROCESS / turn)
    return max(2, math.ceil(min(wanted, _LONGEST_PROCESS / turn)))


def _per_step(piece: Slice) -> float:
    return max(1, cost(piece)) / piece.steps / 1e9


def _alone(pieces: Sequence[Slice]) -> bool:
    usages = [piece.usage for piece in pieces if piece.usage]
    others = sum(usage.process_cpu - usage.thread_cpu for usage in usages)
    return len(usages) == len(pieces) and others < 0.005 * sum(map(cost, pieces))
