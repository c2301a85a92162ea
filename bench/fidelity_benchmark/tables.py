"""The results, as Markdown."""

import statistics
from collections.abc import Sequence

from tabulate import tabulate

from fidelity_benchmark.costs import COSTS
from fidelity_benchmark.scoring import is_close, select
from fidelity_benchmark.trials import Result, Results
from peer_benchmark.scoring import Score

_COLUMNS = ["Horizon", "Our steps", "True steps", "Our total", "True total", "Close", "Time"]
_MET = {True: "yes", False: "**no**", None: "too few runs"}


def render(results: Results, scores: Sequence[Score]) -> str:
    planted = [
        [f"`{trial.name}`", COSTS[trial.name].about, trial.step, str(result.code), *_cells(result)]
        for trial, result in select(results, "planted").items()
    ]
    features = [[f"`{trial.name}`", *_cells(result)] for trial, result in select(results, "features").items()]
    tables = [
        ([[*score[:3], _MET[score.met]] for score in scores], ["Work", "Target", "Reached", "Met"]),
        (planted, ["Planted cost", "What it is", "Step", "Exit", *_COLUMNS]),
        (features, ["Feature", *_COLUMNS]),
    ]
    return "\n\n".join(tabulate(lines, header, "github", disable_numparse=True) for lines, header in tables if lines)


def _cells(result: Result) -> list[str]:
    horizon, steps, total = result.horizon, result.steps, result.total
    return [
        f"{horizon['steps']:,} steps, {horizon['seconds']:.1f} s" if horizon else "none",
        _percent(steps["ratio"]) if steps else "none",
        _percent(statistics.fmean(result.true_steps)) if result.true_steps else "none",
        _with_range(total["ratio"], total["low"], total["high"]) if total else "none",
        _truth(result.true_totals),
        _MET[is_close(result)],
        f"{result.seconds:.0f} s",
    ]


def _truth(ratios: Sequence[float]) -> str:
    if len(ratios) < 2:
        return _percent(ratios[0]) if ratios else "none"
    return _with_range(statistics.fmean(ratios), min(ratios), max(ratios))


def _with_range(ratio: float, low: float | None, high: float | None) -> str:
    if low is None or high is None:
        return _percent(ratio)
    return f"{_percent(ratio)} ({_percent(low)} to {_percent(high)})"


def _percent(ratio: float) -> str:
    return f"{ratio - 1:+.1%}" if abs(ratio - 1) < 0.1 else f"{ratio - 1:+.0%}"
