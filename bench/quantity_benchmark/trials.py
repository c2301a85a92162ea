"""The experiments, and their targets."""

import statistics
from dataclasses import dataclass
from typing import NamedTuple

RUNS = {"p99": 10, "peak_memory": 10, "start_up": 10, "identical": 30}
"""Each but the last is named after the quantity that it makes worse."""
_LEAST_SHARE_RIGHT = {"identical": 29 / 30}


@dataclass(frozen=True)
class Trial:
    experiment: str
    seed: int


@dataclass(frozen=True)
class Result:
    code: int
    seconds: float
    slower: list[str]
    """The checks that were slower in any row, with `step` for the mean step."""
    ratio: float | None
    """The change that the gate read for the planted quantity."""


class Score(NamedTuple):
    experiment: str
    runs: int
    right: int
    passed: int
    ratio: float | None
    seconds: float

    @property
    def met(self) -> bool | None:
        """It is None while trials are missing, unless those so far have already missed the target."""
        full = max(RUNS[self.experiment], self.runs)
        if (self.right + full - self.runs) / full < _LEAST_SHARE_RIGHT.get(self.experiment, 9 / 10):
            return False
        return True if self.runs == full else None


def is_right(trial: Trial, result: Result) -> bool:
    """Identical sides may be left undecided, but a gate that breaks has not shown that it raises no alarm."""
    if trial.experiment == "identical":
        return result.code in (0, 4)
    return result.code == 1 and trial.experiment in result.slower


def scores(results: dict[Trial, Result]) -> list[Score]:
    found = []
    for experiment in RUNS:
        if own := {trial: result for trial, result in results.items() if trial.experiment == experiment}:
            ratios = [result.ratio for result in own.values() if result.ratio]
            found.append(
                Score(
                    experiment,
                    runs=len(own),
                    right=sum(is_right(*each) for each in own.items()),
                    passed=sum(result.code == 0 for result in own.values()),
                    ratio=statistics.median(ratios) if ratios else None,
                    seconds=statistics.median(result.seconds for result in own.values()),
                )
            )
    return found
