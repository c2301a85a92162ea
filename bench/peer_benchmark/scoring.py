"""Compares the results with the targets."""

import math
import statistics
from collections.abc import Iterator
from typing import NamedTuple

from peer_benchmark.log import Results
from peer_benchmark.reports import names_the_culprit
from peer_benchmark.trials import ASV, LAUNCHED_KINDS, OURS, PLAIN, Result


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
    unit = Tally(results, tool=ASV, experiment="peers").median()
    everything = [*_scores(results, unit), *_real_scores(results), *_scores_of_commands(results)]
    return [score for score in everything if " of 0" not in score.reached and "nan" not in score.reached]


def _scores(results: Results, unit: float) -> Iterator[Score]:
    def ours(experiment: str, **values: object) -> Tally:
        return Tally(results, tool=OURS, experiment=experiment, **values)

    def timed(work: str, tally: Tally, most: float) -> Score:
        return _timed(work, tally.values("seconds"), most, unit, "T")

    same, slow = ours("peers", percent=0), ours("peers", percent=5)
    work = "Identical sides, 3% threshold"
    yield _alarms(work, same, 1, 100)
    yield _at_least(work, "passes", same, "not slower", 95, 100)
    yield timed(work, same, 0.9)
    yield _enough(work, "zero inside the interval", sum(each.holds_zero for each in same.results), len(same), 97, 100)
    work, mean = "+5%, 3% threshold", statistics.fmean(slow.values("figure"))
    yield _at_least(work, "found", slow, "slower", 57, 60)
    yield timed(work, slow, 0.7)
    yield Score(work, "mean estimate within 0.5 points", f"{mean:+.2f}%", abs(mean - 5) <= 0.5)
    for work, name, percent, alarms, found, runs, most in (
        ("Those two, both cores busy", "busy", 5, 1, 27, 30, 2),
        ("+2%, 1% threshold", "fine", 2, 1, 18, 20, 3),
        ("+1%, 0.5% threshold", "finest", 1, 1, 18, 20, 2),
        ("+5%, separate interpreters", "interpreters", 5, 1, 18, 20, 3),
        ("+1% by instructions, 0.5% threshold", "instructions", 1, 0, 5, 5, 8),
    ):
        yield _alarms(work, ours(name, percent=0), alarms, runs)
        yield _at_least(work, "found", ours(name, percent=percent), "slower", found, runs)
        yield timed(work, ours(name), most)
    work, crowded = "+70%, 10% threshold, four busy loops", ours("crowded")
    quick = sum(each.verdict == "slower" and each.seconds <= 60 for each in crowded.results)
    score = _enough(work, "found within 60 s", quick, len(crowded), 10, 10)
    yield score._replace(reached=f"{score.reached}; slowest {max(crowded.values('seconds')):.0f} s")
    work, plain = "A model of 1 GB, +10% at 5%", Tally(results, tool=PLAIN, experiment="large").median("memory")
    yield _at_least(work, "found", ours("large"), "slower", 9, 10)
    times = max(ours("large").values("memory")) / plain
    yield Score(work, "at most 2.2 times the plain program's memory", f"{times:.2f} times", times <= 2.2)
    for form, how in (("stall", "as one stall in 200 steps"), ("sleep", "as sleep"), ("thread", "by a thread")):
        tally = ours("hidden", form=form)
        score = _at_least(f"+10% {how}", "found", tally, "slower", 9, 10)
        yield score._replace(reached=f"{score.reached}; read as {tally.median('figure'):+.1f}%")
    cost = ours("harness").median("figure")
    yield Score("The harness's own cost in a step", "under 50 ns", f"{cost:.0f} ns", cost < 50)
    work, few, many = "100 rows against 10", ours("scale", rows=10), ours("scale", rows=100)
    # A gate that ends at its time limit would meet any target for time, so the ratios need gates that finished.
    unfinished = many.count("undecided") + many.count("error")
    for field, name, most_times, scale, symbol in (
        ("seconds", "time", 15, 1, "s"),
        ("memory", "memory", 1.5, 1e6, "MB"),
    ):
        large, small = many.median(field) / scale, few.median(field) / scale
        reached = f"{large / small:.2f} times: {large:.0f} and {small:.0f} {symbol}"
        met = large <= most_times * small
        if unfinished and field == "seconds":
            reached, met = f"{reached}, but {unfinished} of {len(many)} did not finish", False
        yield Score(work, f"at most {most_times} times the {name}", reached, met)
    yield _alarms(work, many, 0, 5)


def plain_seconds(results: Results, kind: str) -> float:
    """Returns F, the median time of the plain processes that ran a kind of workload to its end."""
    return statistics.median(_times(Tally(results, tool=PLAIN, kind=kind)))


def _times(tally: Tally, *, less_horizon: bool = False) -> list[float]:
    """Returns the times of the commands that worked, so that one which breaks at once meets no target for time."""
    worked = [result for result in tally.results if result.verdict != "error"]
    return [each.seconds - (2 * (each.horizon or 0) if less_horizon else 0) for each in worked] or [math.nan]


def _real_scores(results: Results) -> Iterator[Score]:
    def ours(experiment: str) -> Tally:
        return Tally(results, tool=OURS, experiment=experiment)

    def timed(work: str, experiment: str, kind: str, most: float) -> Score:
        return _timed(work, _times(ours(experiment)), most, plain_seconds(results, kind), "F")

    for work, name, least, runs, most in (
        ("transformers, +3% at 2%", "transformers", 19, 20, 4),
        ("Lightning as the code under test, +5%", "lightning", 9, 10, 5),
        ("A patch to a torch function, +10%", "patch", 9, 10, 5),
    ):
        tally = ours(name)
        score = _enough(work, "found and named", sum(map(names_the_culprit, tally.results)), len(tally), least, runs)
        yield score._replace(reached=f"{score.reached}; found in {tally.count('slower')}")
        yield timed(work, name, name, most)
    work, same = "transformers, identical sides", ours("transformers-same")
    yield _at_least(work, "same", same, "not slower", 19, 20)
    yield _alarms(work, same, 0, 20)
    score = _timed(work, _times(same, less_horizon=True), 4, plain_seconds(results, "transformers"), "F")
    yield score._replace(target=f"{score.target} plus twice the horizon", reached=f"without those, {score.reached}")
    for work, name, kind, word, verdict, least, runs, most in (
        ("transformers, +1% at 0.5%", "transformers-fine", "transformers", "found", "slower", 9, 10, 12),
        ("Labels in FSDP2, built-in suites", "fsdp", "fsdp", "the right verdict", "slower", 5, 5, 20),
        ("Two releases of torch, at 5%", "releases", "releases", "all decided", "decided", 3, 3, 30),
    ):
        yield _at_least(work, word, ours(name), verdict, least, runs)
        yield timed(work, name, kind, most)
    work, quiet = "The main job", ours("bench")
    exact = sum(
        each.verdict == "not slower" and each.figure is not None and each.figure <= 25 for each in quiet.results
    )
    score = _enough(work, "every cost per event to ±25%", exact, len(quiet), 3, 3)
    widest = [each.figure for each in quiet.results if each.figure is not None]
    yield score._replace(reached=f"{score.reached}; widest ±{max(widest, default=math.inf):.0f}%")
    yield _enough(work, "every overhead sharp", sum(each.is_sharp for each in quiet.results), len(quiet), 3, 3)
    seconds = statistics.median(_times(quiet))
    yield Score(work, "median time at most 2 minutes", f"{seconds:.0f} s", seconds <= 120)
    yield _at_least(work, "with both cores busy, exit 0", ours("bench-busy"), "not slower", 3, 3)


def _scores_of_commands(results: Results) -> Iterator[Score]:
    for kind in LAUNCHED_KINDS:
        slow, same = (Tally(results, tool=OURS, experiment=name) for name in (kind, f"{kind}-same"))
        work, unit = f"{kind}, +10% at 5%", plain_seconds(results, kind)
        yield _enough(work, "found and named", sum(map(names_the_culprit, slow.results)), len(slow), 9, 10)
        ours, plain = slow.median("figure"), slow.median("plain_figure")
        reached = f"{ours:+.1f}% against {plain:+.1f}%"
        yield Score(work, "median within a fifth of a plain timing", reached, abs(ours - plain) <= plain / 5)
        yield _timed(work, _times(slow), 15, unit, "F")
        work = f"{kind}, a harmless edit"
        yield _at_least(work, "same", same, "not slower", 10, 10)
        score = _timed(work, _times(same, less_horizon=True), 15, unit, "F")
        yield score._replace(target=f"{score.target} plus twice the horizon", reached=f"without those, {score.reached}")


def _timed(work: str, times: list[float], most: float, unit: float, symbol: str) -> Score:
    seconds = statistics.median(times)
    share = "" if math.isnan(unit) else f" = {seconds / unit:.2f} {symbol}"
    reached = f"{seconds:.1f} s{share}; slowest {max(times):.0f} s"
    return Score(work, f"median time at most {most:g} {symbol}", reached, seconds <= most * unit if share else None)


def _alarms(work: str, tally: Tally, most: int, runs: int) -> Score:
    """Scores false alarms. An error counts as one, because it would also fail the build."""
    alarms = sum(map(tally.count, ("slower", "wrong", "error")))
    met = alarms <= most if len(tally) >= runs or alarms > most else None
    target = f"false alarms: {f'at most {most}' if most else 'none'} in {runs}"
    return Score(work, target, f"{alarms} of {len(tally)}", met)


def _at_least(work: str, word: str, tally: Tally, verdict: str, least: int, runs: int) -> Score:
    return _enough(work, word, tally.count(verdict), len(tally), least, runs)


def _enough(work: str, word: str, hits: int, done: int, least: int, runs: int) -> Score:
    misses = done - hits
    met = misses <= runs - least if done >= runs or misses > runs - least else None
    return Score(work, f"{word} in {least} of {runs}", f"{hits} of {done}", met)
