"""Compares the results with the targets."""

import math
import statistics
from collections.abc import Iterator
from typing import NamedTuple

from peer_benchmark.log import Results
from peer_benchmark.trials import ASV, OURS, Result


class Score(NamedTuple):
    work: str
    target: str
    reached: str
    met: bool | None
    """Whether the target was met, or None if there are too few runs to tell."""


class Tally:
    """The results whose trials have the given values."""

    def __init__(self, results: Results, **values: object) -> None:
        self.results: list[Result] = [
            result for trial, result in results.items() if all(getattr(trial, key) == values[key] for key in values)
        ]

    def __len__(self) -> int:
        return len(self.results)

    def count(self, verdict: str) -> int:
        return sum(result.verdict == verdict for result in self.results)

    def of(self, verdict: str) -> str:
        return f"{self.count(verdict)} of {len(self)}"

    def values(self, field: str) -> list[float]:
        return [value for result in self.results if (value := getattr(result, field)) is not None] or [math.nan]

    def median(self, field: str = "seconds") -> float:
        return statistics.median(self.values(field))


def scores(results: Results) -> list[Score]:
    """Returns the scores of the experiments that ran."""
    unit = Tally(results, tool=ASV).median()
    return [score for score in _scores(results, unit) if " of 0" not in score.reached and "nan" not in score.reached]


def _scores(results: Results, unit: float) -> Iterator[Score]:
    def ours(experiment: str, **values: object) -> Tally:
        return Tally(results, tool=OURS, experiment=experiment, **values)

    def timed(work: str, tally: Tally, most: float) -> Score:
        seconds, slowest = tally.median(), max(tally.values("seconds"))
        share = "" if math.isnan(unit) else f" = {seconds / unit:.2f} T"
        reached = f"{seconds:.1f} s{share}; slowest {slowest:.0f} s"
        return Score(work, f"median time at most {most:g} T", reached, seconds <= most * unit if share else None)

    same, slow = ours("peers", percent=0), ours("peers", percent=5)
    work = "Identical sides, 3% threshold"
    yield _alarms(work, same, 1, 100)
    yield _at_least(work, "passes", same, "not slower", 95, 100)
    yield timed(work, same, 0.5)
    work, mean = "+5%, 3% threshold", statistics.fmean(slow.values("figure"))
    yield _at_least(work, "found", slow, "slower", 57, 60)
    yield timed(work, slow, 0.5)
    yield Score(work, "mean estimate within 0.5 points", f"{mean:+.2f}%", abs(mean - 5) <= 0.5)
    for work, name, percent, alarms, found, runs, most in (
        ("Those two, both cores busy", "busy", 5, 1, 27, 30, 2),
        ("+2%, 1% threshold", "fine", 2, 1, 18, 20, 3),
        ("+5%, separate interpreters", "interpreters", 5, 1, 18, 20, 3),
        ("+1% by instructions, 0.5% threshold", "instructions", 1, 0, 5, 5, 8),
    ):
        yield _alarms(work, ours(name, percent=0), alarms, runs)
        yield _at_least(work, "found", ours(name, percent=percent), "slower", found, runs)
        yield timed(work, ours(name), most)
    for form, how in (("stall", "as one stall in 200 steps"), ("sleep", "as sleep"), ("thread", "by a thread")):
        tally = ours("hidden", form=form)
        score = _at_least(f"+10% {how}", "found", tally, "slower", 9, 10)
        yield score._replace(reached=f"{score.reached}; read as {tally.median('figure'):+.1f}%")
    cost = ours("harness").median("figure")
    yield Score("The harness's own cost in a step", "under 50 ns", f"{cost:.0f} ns", cost < 50)
    work, few, many = "100 rows against 10", ours("scale", rows=10), ours("scale", rows=100)
    for field, name, most_times, scale, symbol in (
        ("seconds", "time", 15, 1, "s"),
        ("memory", "memory", 1.5, 1e6, "MB"),
    ):
        large, small = many.median(field) / scale, few.median(field) / scale
        reached = f"{large / small:.2f} times: {large:.0f} and {small:.0f} {symbol}"
        yield Score(work, f"at most {most_times} times the {name}", reached, large <= most_times * small)
    yield _alarms(work, many, 0, 5)


def _alarms(work: str, tally: Tally, most: int, runs: int) -> Score:
    """Scores false alarms. An error counts as one, because it would also fail the build."""
    alarms = tally.count("slower") + tally.count("error")
    met = alarms <= most if len(tally) >= runs or alarms > most else None
    target = f"false alarms: {f'at most {most}' if most else 'none'} in {runs}"
    return Score(work, target, f"{alarms} of {len(tally)}", met)


def _at_least(work: str, word: str, tally: Tally, verdict: str, least: int, runs: int) -> Score:
    misses = len(tally) - tally.count(verdict)
    met = misses <= runs - least if len(tally) >= runs or misses > runs - least else None
    return Score(work, f"{word} in {least} of {runs}", tally.of(verdict), met)
