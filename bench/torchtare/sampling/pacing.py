"""How long to warm up, how many steps make a turn, and how many turns make a process."""

import itertools
import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from torchtare.model.samples import Slice, cost
from torchtare.stats.costs import elapsed

MIN_WARM_UP = 3
"""The fewest steps of a warm-up. FSDP settles its order of prefetching in the first two."""

# The rest is in seconds.
_SHORT_TURN = 0.0012
"""A shared machine changes speed within milliseconds, and only neighbours this close see the same one."""
_LONG_TURN = 0.02
"""The turn where there is a device, a thread or a child process, whose work does not stop with the steps."""
_LONG_STEP = 0.002
"""In a step this long, refilling the caches is too small a part to be worth a second step in each turn."""
_PROBE_SLICE, _PROBE, _LONGEST_PROBE = 0.01, 0.12, 2.0
_SHORTEST_PROCESS, _LONGEST_PROCESS = 0.1, 0.3
_LONGEST_AFTER_A_SLOW_START = 2.0
_LONGEST_MEASURED = 3.0
_WANTED_TURNS = 15
_BRIEF_SHARE = 0.25
_ROOM_FOR_A_TURN = 3
"""Turns and their number are stretched at random, and an extra phase may add half as many again."""


@dataclass(frozen=True)
class Rhythm:
    """What a case and its feature say of how their costs recur."""

    period: int = 1
    slice: float = 0

    def whole(self, steps: int) -> int:
        return math.ceil(steps / self.period) * self.period


@dataclass(frozen=True)
class Pace:
    warm_up: int
    seconds: float
    """The time of one warm step, with any set-up before it."""
    alone: bool
    """Whether the stepping thread does all the work."""
    fewest_steps: int = 0
    """The steps that a process needs in order to meet a rare event."""
    period: int = 1
    """The steps from one stall to the next, where the dry run found any."""
    start_up: float = 0
    """The seconds that a fresh process takes to get ready."""
    aside: float = 0
    """The share of `seconds` that goes to the set-up, off the clock."""
    most_steps: float = math.inf
    """The steps that a script has, once it has been seen to end."""

    @property
    def timed_seconds(self) -> float:
        return self.seconds * (1 - self.aside)

    def steps(self, stretch: float = 1) -> int:
        """The steps of one turn."""
        steps = max(1, round(stretch * (_SHORT_TURN if self.alone else _LONG_TURN) / self.seconds))
        return max(steps, 2 if stretch < 1.2 else 3) if self.leads else steps

    @property
    def leads(self) -> bool:
        """Whether the start of a turn is clocked apart, to see what the cold caches cost."""
        return self.alone and self.seconds < _LONG_STEP

    def stretch(self, seconds: float, rhythm: Rhythm) -> int:
        """The steps, in whole periods, that last so long and meet whatever is known to recur."""
        lasting = math.ceil(max(seconds, rhythm.slice) / self.seconds)
        return rhythm.whole(Rhythm(self.period).whole(max(lasting, self.fewest_steps)))

    def runs(self, steps: int, seconds: float = _PROBE_SLICE) -> list[int]:
        """Cut so many steps into runs that are short against any timeout."""
        size = max(1, round(seconds / self.seconds))
        return [min(size, steps - done) for done in range(0, steps, size)]


class Effort(NamedTuple):
    """What earlier replicates have shown about how long to time the next."""

    seconds: float = 0
    """The length that narrows the interval most quickly. It can only lengthen a process."""
    brief: bool = False
    """Whether meeting more processes matters more than timing each well, as when the interval is narrow enough."""


class Turn(NamedTuple):
    steps: int
    lead_steps: int = 0
    at_least: float = 0


def probe(time: Callable[[int], Slice], rhythm: Rhythm) -> Pace:
    """Run a step that is past MIN_WARM_UP until most of what was seen is steady."""
    pieces: list[Slice] = []
    steps, goal = 1, _PROBE
    while True:
        pieces.append(time(steps))
        steps = max(1, min(steps * 10, round(_PROBE_SLICE / _per_step(pieces[-1]))))
        spent = sum(piece.wall + piece.aside for piece in pieces) / 1e9
        if spent < goal or len(pieces) < 2:
            continue
        steady = statistics.median(map(_per_step, pieces[len(pieces) // 2 :]))
        settled = next(index for index, piece in enumerate(pieces) if _per_step(piece) <= 2 * steady)
        if settled <= len(pieces) / 2 - 1 or spent > _LONGEST_PROBE:
            warm_up = MIN_WARM_UP + sum(piece.steps for piece in pieces[:settled])
            aside = sum(piece.aside for piece in pieces) / max(1, sum(map(elapsed, pieces)))
            if alone(pieces):
                return Pace(warm_up, steady, alone=not rhythm.slice, aside=aside)
            # Sized by the step's undisturbed time. A turn of under 5 ms of its own work would never
            # give up the GIL, and a busy thread would then run only while the clock does not.
            return Pace(warm_up, max(min(map(_per_step, pieces)), steady / 8), alone=False, aside=aside)
        goal *= 2


def warm_up(pace: Pace, rhythm: Rhythm, stretch: float) -> list[int]:
    """The runs of steps that make a fresh process ready, and a turn's worth more where steps are short.

    A stretch from 1 to 3 also picks the place in a stall's period where timing starts.
    """
    extra = (pace.steps(stretch) if pace.steps() > 1 else 0) + int(pace.period * (stretch - 1) / 2)
    return [1] * MIN_WARM_UP + pace.runs(rhythm.whole(pace.warm_up + extra) - MIN_WARM_UP)


def slowest(paces: Sequence[Pace]) -> Pace:
    return Pace(
        warm_up=max(pace.warm_up for pace in paces),
        seconds=max(pace.seconds for pace in paces),
        alone=all(pace.alone for pace in paces),
        fewest_steps=max(pace.fewest_steps for pace in paces),
        period=max(pace.period for pace in paces),
        start_up=max(pace.start_up for pace in paces),
        aside=min(pace.aside for pace in paces),
        most_steps=min(pace.most_steps for pace in paces),
    )


def in_step(paces: dict[str, Pace]) -> dict[str, Pace]:
    """States of a like speed run the same steps, so that what recurs in the workload hits them alike."""
    fastest = min(pace.seconds for pace in paces.values())
    alike = {state: pace for state, pace in paces.items() if pace.seconds < 2 * fastest}
    shared = paces | dict.fromkeys(alike, slowest(list(alike.values())))
    all_alone = all(pace.alone for pace in paces.values())
    return {state: replace(pace, alone=all_alone) for state, pace in shared.items()}


def rounds(paces: Sequence[Pace], rhythm: Rhythm, effort: Effort | None = None) -> int:
    """A process is timed for about as long as it took to start, since turns do not average out its layout."""
    turn = max(rhythm.slice, statistics.fmean(pace.steps() * pace.seconds for pace in paces))
    start_up = max(pace.start_up for pace in paces)
    wanted = max(_WANTED_TURNS, max(_SHORTEST_PROCESS, start_up) / turn)
    # start_up is infinite when each replicate needs a new parent. Longer processes would not lessen its bias.
    longest = max(_LONGEST_PROCESS, min(start_up / 4, _LONGEST_AFTER_A_SLOW_START) if start_up < math.inf else 0)
    needed = max(
        max(rhythm.period, pace.period, pace.fewest_steps) / max(pace.steps(), rhythm.slice / pace.seconds)
        for pace in paces
    )
    usual = min(wanted, longest / turn)
    if effort:
        usual = _BRIEF_SHARE * usual if effort.brief else max(usual, min(effort.seconds, _LONGEST_MEASURED) / turn)
    room = min((pace.most_steps - 2 * (pace.warm_up + pace.steps(3))) / pace.steps(_ROOM_FOR_A_TURN) for pace in paces)
    return math.ceil(max(2, needed, min(usual, room)))


def turns(pace: Pace, rhythm: Rhythm, stretches: Sequence[float]) -> list[Turn]:
    """One turn for each round. They add up to whole periods, and a turn of no steps is skipped."""
    sizes = [pace.steps(stretch) for stretch in stretches]
    if rhythm.slice:
        return [Turn(rhythm.whole(size), 0, rhythm.slice) for size in sizes]
    planned, period = sum(sizes), max(rhythm.period, pace.period)
    total = max(1, round(planned / period)) * period
    ends = [end * total // planned for end in itertools.accumulate(sizes, initial=0)]
    sizes = [end - start for start, end in itertools.pairwise(ends)]
    return [Turn(size, max(1, size // 4) if pace.leads and size > 1 else 0) for size in sizes]


def _per_step(piece: Slice) -> float:
    return max(1, elapsed(piece)) / piece.steps / 1e9


def alone(pieces: Sequence[Slice]) -> bool:
    usages = [piece.usage for piece in pieces if piece.usage]
    others = sum(usage.process_cpu - usage.thread_cpu for usage in usages)
    return len(usages) == len(pieces) and others < 0.005 * sum(map(cost, pieces))
