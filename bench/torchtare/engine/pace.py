"""How quickly a program steps, and how long it needs to warm up."""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from torchtare.model.samples import Slice, cost, elapsed

MIN_WARM_UP = 3
"""The fewest steps of a warm-up. FSDP settles its order of prefetching in the first two."""
_SECONDS_IN_A_REQUEST, _SECONDS_TO_PROBE, _MOST_SECONDS_TO_PROBE = 0.01, 0.12, 2.0
_LIKE_SPEED = 2
STRAY_SHARE_OF_THREADS, REAL_SHARE_OF_THREADS = 0.005, 0.2


@dataclass(frozen=True)
class Pace:
    warm_up: int
    seconds: float
    """The time of one warm step, with any set-up before it."""
    period: int = 1
    """The steps after which a recurring cost repeats."""
    fewest_steps: int = 1
    """The steps that a process needs in order to meet a rare event."""
    start_up: float = 0
    """The seconds that a fresh process takes to get ready."""

    def whole(self, steps: int) -> int:
        return math.ceil(steps / self.period) * self.period

    def steps_in(self, seconds: float) -> int:
        """The steps, in whole periods, that last so long and meet whatever is known to recur."""
        return self.whole(max(self.fewest_steps, math.ceil(seconds / self.seconds)))

    def runs(self, steps: int, seconds: float = _SECONDS_IN_A_REQUEST) -> list[int]:
        """Cuts so many steps into runs that are short against any timeout."""
        size = max(1, round(seconds / self.seconds))
        return [min(size, steps - done) for done in range(0, steps, size)]


def probe(time: Callable[[int], Slice], period: int) -> Pace:
    """Runs a step that is past MIN_WARM_UP until most of what was seen is steady."""
    pieces: list[Slice] = []
    steps, goal = 1, _SECONDS_TO_PROBE
    while True:
        pieces.append(time(steps))
        steps = max(1, min(steps * 10, round(_SECONDS_IN_A_REQUEST / per_step(pieces[-1]))))
        spent = sum(piece.wall + piece.aside for piece in pieces) / 1e9
        if spent < goal or len(pieces) < 2:
            continue
        steady = statistics.median(map(per_step, pieces[len(pieces) // 2 :]))
        settled = next(index for index, piece in enumerate(pieces) if per_step(piece) <= 2 * steady)
        if settled <= len(pieces) / 2 - 1 or spent > _MOST_SECONDS_TO_PROBE:
            return Pace(MIN_WARM_UP + sum(piece.steps for piece in pieces[:settled]), steady, period)
        goal *= 2


def in_step(paces: dict[str, list[Pace]]) -> dict[str, Pace]:
    """Gives the sides of a state one pace, and states of a like speed too, so that what recurs hits them alike."""
    slowest = {state: max(each.seconds for each in own) for state, own in paces.items()}
    alike = [state for state in paces if slowest[state] < _LIKE_SPEED * min(slowest.values())]
    # The first process of a run also imports parts of torch, so the quickest shows what the next will take.
    start_up = min(each.start_up for own in paces.values() for each in own)

    def shared(states: Sequence[str]) -> Pace:
        own = [each for state in states for each in paces[state]]
        return Pace(
            max(each.warm_up for each in own),
            max(each.seconds for each in own),
            math.lcm(*(each.period for each in own)),
            max(each.fewest_steps for each in own),
            start_up,
        )

    return {state: shared(alike if state in alike else [state]) for state in paces}


def per_step(piece: Slice) -> float:
    return max(1, elapsed(piece)) / piece.steps / 1e9


def share_of_other_threads(pieces: Sequence[Slice]) -> float:
    """Their share of the steps' time. It is 1 where the scheduler's account cannot tell, as with a child process."""
    usages = [piece.usage for piece in pieces if piece.usage]
    others = sum(usage.process_cpu - usage.thread_cpu for usage in usages)
    return others / max(1, sum(map(cost, pieces))) if len(usages) == len(pieces) else 1
