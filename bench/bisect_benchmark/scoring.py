"""Holds the results against the targets."""

import statistics
from typing import NamedTuple

from bisect_benchmark.trials import RUNS, Result, Trial, history

LEAST_SHARE_RIGHT = {"one": 19 / 20, "two": 9 / 10}
MOST_GATES = {"one": 8}
"""The most time for any one bisection, as a multiple of the gate beside it."""


class Score(NamedTuple):
    experiment: str
    runs: int
    right: int
    wrong: int
    """The commits that were named and are innocent."""
    named: int
    explained: int
    seconds: float
    gate_seconds: float
    usual_gates: float
    most_gates: float

    @property
    def met(self) -> bool | None:
        """It is None while trials are missing, unless those so far have already missed a target."""
        full = RUNS[self.experiment]
        can_be_right = self.right + max(0, full - self.runs)
        if self.wrong or can_be_right / max(full, self.runs) < LEAST_SHARE_RIGHT.get(self.experiment, 1):
            return False
        if self.most_gates > MOST_GATES.get(self.experiment, self.most_gates):
            return False
        return True if self.runs >= full else None


def is_right(trial: Trial, result: Result) -> bool:
    slow = list(history(trial).slow)
    if trial.experiment == "hidden":
        return (result.code, result.named, result.ranges) == (4, [], [[slow[0] - 1, slow[0]]])
    return (result.code, result.named) == (1, slow)


def scores(results: dict[Trial, Result]) -> list[Score]:
    found = []
    for experiment in RUNS:
        if own := {trial: result for trial, result in results.items() if trial.experiment == experiment}:
            gates = [result.seconds / result.gate_seconds for result in own.values()]
            found.append(
                Score(
                    experiment,
                    runs=len(own),
                    right=sum(is_right(*each) for each in own.items()),
                    wrong=sum(len(set(result.named) - set(history(trial).slow)) for trial, result in own.items()),
                    named=sum(len(result.named) for result in own.values()),
                    explained=sum(result.explained for result in own.values()),
                    seconds=statistics.median(result.seconds for result in own.values()),
                    gate_seconds=statistics.median(result.gate_seconds for result in own.values()),
                    usual_gates=statistics.median(gates),
                    most_gates=max(gates),
                )
            )
    return found
