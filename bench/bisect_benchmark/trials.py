"""The experiments, and the history that each trial's seed gives."""

import random
from dataclasses import dataclass, field
from typing import NamedTuple

COMMITS = 64
PERCENT = 10
KINDS = ("dispatch", "training", "memory")
RUNS = {"one": 20, "two": 10, "hidden": 5}
"""One slow commit, two, and one whose parent is broken, so that only a range can be named."""
_BROKEN = 3
_FIRST_PROBES = (COMMITS // 4, COMMITS // 2, 3 * COMMITS // 4)


@dataclass(frozen=True)
class Trial:
    experiment: str
    seed: int


@dataclass(frozen=True)
class Result:
    """Commits go by their number in the history, from 1."""

    code: int
    seconds: float
    gate_code: int
    gate_seconds: float
    named: list[int] = field(default_factory=list)
    ranges: list[list[int]] = field(default_factory=list)
    explained: int = 0
    """How many of the named commits came with the planted function among their causes."""
    comparisons: int = 0


class History(NamedTuple):
    kind: str
    slow: tuple[int, ...]
    broken: tuple[int, ...]


def history(trial: Trial) -> History:
    """One broken commit lies where halving the range soon leads, since most others would never be met."""
    draw = random.Random(f"{trial.experiment} {trial.seed}")
    first = 2 if trial.experiment == "hidden" else 1
    slow = sorted(draw.sample(range(first, COMMITS + 1), 2 if trial.experiment == "two" else 1))
    # No tool can name a commit that is broken or whose parent is, and 'hidden' has a known range of two.
    free = [each for each in range(1, COMMITS) if not any(0 <= culprit - each <= first for culprit in slow)]
    broken = [slow[0] - 1] if trial.experiment == "hidden" else []
    broken.append(draw.choice([each for each in _FIRST_PROBES if each in free]))
    broken += draw.sample([each for each in free if each not in broken], _BROKEN - len(broken))
    return History(KINDS[trial.seed % len(KINDS)], tuple(slow), tuple(sorted(broken)))
