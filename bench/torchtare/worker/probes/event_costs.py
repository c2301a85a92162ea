"""Runs steps with a feature's events kept and dropped in turn, inside one process."""

import random
import time
from collections.abc import Callable

from torchtare.feature import Feature, Step
from torchtare.model.samples import ClockedRound


def rounds(
    feature: Feature, step: Step, steps: int, count: int, now: Callable[[], int] = time.perf_counter_ns
) -> list[ClockedRound]:
    """Each round runs so many steps both ways, in a random order, so that nothing which recurs can favour one way."""
    draw = random.Random()  # The workload may be using the global generator.
    lasted = 0

    def run_steps() -> None:
        nonlocal lasted
        start = now()
        for _ in range(steps):
            step()
        lasted = now() - start

    found: list[ClockedRound] = []
    with feature._clocked() as clock:
        for _ in range(count + 1):
            turns = {drop: (clock(run_steps, drop), lasted) for drop in draw.sample([False, True], 2)}
            (kept, whole), (dropped, _) = turns[False], turns[True]
            found.append(ClockedRound(kept, dropped, whole))
    return found[1:]  # The first round warms the clocking up.
