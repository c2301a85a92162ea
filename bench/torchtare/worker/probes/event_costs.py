"""Runs steps with a feature's events kept and dropped in turn, inside one process."""

import random
from collections.abc import Callable

from torchtare.feature import Feature
from torchtare.model.samples import ClockedRound, Slice


def rounds(feature: Feature, time_steps: Callable[[], Slice], count: int) -> list[ClockedRound]:
    """Each round runs the steps both ways, in a random order, so that nothing which recurs can favour one way."""
    draw = random.Random()  # The workload may be using the global generator.
    pieces: list[Slice] = []
    found: list[ClockedRound] = []
    with feature._clocked() as clock:
        clock(time_steps, False)  # The first call warms the clocking up.
        while len(found) < count:
            turns = {}
            for drop in draw.sample([False, True], 2):
                turns[drop] = clock(lambda: pieces.append(time_steps()), drop), pieces[-1]
            (kept, kept_steps), (dropped, dropped_steps) = turns[False], turns[True]
            found.append(ClockedRound(kept, dropped, kept_steps, dropped_steps))
    return found
