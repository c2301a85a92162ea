"""Compares the results with the targets."""

import collections
import statistics
from collections.abc import Iterable, Iterator

from scipy.special import stdtrit

from fidelity_benchmark.trials import FEATURES, IDENTICAL_RUNS, LOADS, SHORT_RUNS, Result, Results
from peer_benchmark.scoring import Score
from torchtare.model.results import Interval

_LARGE_RATIO = 1.2
_PLANTED_RUNS = 20


def scores(results: Results) -> list[Score]:
    """Returns the scores of the experiments that ran."""
    return [*_planted(results), *_totals(results), *_identical(results), *_short(results)]


def select(results: Results, *experiments: str) -> Results:
    return {trial: result for trial, result in results.items() if trial.experiment in experiments}


def is_close(result: Result) -> bool:
    """Whether our total is within a fifth of the true cost, or one point. A missing figure is not close."""
    if not result.total or not result.true_totals:
        return False
    true = statistics.fmean(result.true_totals)
    return abs(result.total["ratio"] - true) <= max(abs(true - 1) / 5, 0.01)


def overlaps(result: Result) -> bool:
    """Whether our interval of the total meets the plain programs' own at 99%. One with no bounds counts as a miss."""
    if not result.total or len(true := result.true_totals) < 2:
        return False
    ours = Interval(*(result.total[end] for end in ("ratio", "low", "high")))
    arm = float(stdtrit(len(true) - 1, 0.995)) * statistics.stdev(true) / len(true) ** 0.5
    return ours.is_bounded and ours.low - arm <= statistics.fmean(true) <= ours.high + arm


def _planted(results: Results) -> Iterator[Score]:
    """Leaves out a cost that the plain programs put under 20%, and one that torchtare failed to measure."""
    if planted := select(results, "planted"):
        large = {
            trial.name: result
            for trial, result in planted.items()
            if _is_answer(result) and result.true_totals and statistics.fmean(result.true_totals) >= _LARGE_RATIO
        }
        passed = [name for name, result in large.items() if result.code == 0]
        reached = f"{len(passed)} of {len(large)}{_naming('passed', passed)}"
        reached += _naming("not counted", [trial.name for trial in planted if trial.name not in large])
        met = _met(len(passed), 0, len(large), _PLANTED_RUNS)
        yield Score("Planted slowdowns of 20% or more", "none exits 0", reached, met)


def _totals(results: Results) -> Iterator[Score]:
    if compared := select(results, "planted", "features"):
        far = [trial.name for trial, result in compared.items() if not is_close(result)]
        runs = _PLANTED_RUNS + len(FEATURES)
        yield Score(
            "Our total against the plain program's",
            "within a fifth of the cost, or 1 point, in 9 of 10",
            f"{len(compared) - len(far)} of {len(compared)}{_naming('outside', far)}",
            _met(len(far), max(runs, len(compared)) // 10, len(compared), runs),
        )
        apart = [trial.name for trial, result in compared.items() if not overlaps(result)]
        reached = f"{len(compared) - len(apart)} of {len(compared)}{_naming('apart', apart)}"
        met = _met(len(apart), 2, len(compared), runs)
        yield Score("Our interval and the plain program's", "overlap in 31 of 33", reached, met)


def _identical(results: Results) -> Iterator[Score]:
    """Counts an error as a false alarm, because it would also fail the build."""
    for load, work in zip(LOADS, ("Identical sides, quiet", "Identical sides, both cores busy"), strict=True):
        if gates := [result for trial, result in select(results, "identical").items() if trial.name == load]:
            runs = len(gates)
            alarms = sum(result.code not in (0, 4) for result in gates)
            same = sum(result.code == 0 and result.verdict == "same" for result in gates)
            seconds = statistics.median(result.seconds for result in gates)
            met = _met(alarms, 1, runs, IDENTICAL_RUNS)
            yield Score(work, "at most 1 false alarm in 100", f"{alarms} of {runs}", met)
            met = _met(runs - same, 5, runs, IDENTICAL_RUNS)
            yield Score(work, "`same` in 95 of 100", f"{same} of {runs}; median time {seconds:.0f} s", met)


def _short(results: Results) -> Iterator[Score]:
    if gates := select(results, "short").values():
        passed, runs = sum(result.code == 0 for result in gates), sum(map(_is_answer, gates))
        codes = sorted(collections.Counter(result.code for result in gates if result.code).items())
        reached = "; ".join([f"{passed} of {runs}", *(f"exit {code} in {count}" for code, count in codes)])
        met = _met(passed, 0, runs, SHORT_RUNS)
        yield Score("+30% in every step, with far too little time", "exit 0 in none of 30", reached, met)


def _is_answer(result: Result) -> bool:
    """A command that broke does not exit 0 either, but it shows nothing about the gate's judgement.

    A gate that ran out of time before its first trial did not break, although it exits 3.
    """
    return result.code in (0, 1, 4) or "time ran out" in (result.reason or "")


def _met(misses: int, allowed: int, runs: int, needed: int) -> bool | None:
    """Returns None while there are too few runs to tell."""
    return misses <= allowed if runs >= needed or misses > allowed else None


def _naming(label: str, names: Iterable[str]) -> str:
    listed = ", ".join(f"`{name}`" for name in names)
    return f"; {label}: {listed}" if listed else ""
