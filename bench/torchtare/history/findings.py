"""Decides which changes the history lists. Nothing is listed that noise could explain."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from torchtare.history.commits import Branch
from torchtare.history.reading import VERDICTS, Benchmark, History, Line, Table
from torchtare.model.results import Interval
from torchtare.stats import steps
from torchtare.store.site_config import SiteConfig

_USUAL_THRESHOLD = 0.05
"""It is asv's."""


class Finding(NamedTuple):
    benchmark: str
    series: int
    old: int
    new: int
    """The indexes of the commits between which it changed."""
    verdict: str
    change: Interval | None
    """It is None for a step from zero."""
    paired: bool
    """Whether a gate measured it. Otherwise it is a step between separate runs."""
    confirmed: bool = True


def threshold(benchmark: Benchmark, config: SiteConfig) -> float | None:
    """Returns the least step between separate runs that counts, or None if such runs are never held against each other.

    A busy runner can double a time, so times are judged only where the config asks for that.
    """
    asked = config.threshold(benchmark.name)
    return _USUAL_THRESHOLD if asked is None and benchmark.unit != "seconds" else asked


def measured(line: Line) -> Table:
    """Returns the line's table without its failures."""
    return line.table[~np.isnan(line.table[:, 1])]


def find(history: History, config: SiteConfig, branch: Branch) -> list[Finding]:
    """Returns each change of a row once, the latest first."""
    number = functools.cache(lambda ref: len(branch.commits) if ref is None else branch.number(ref))
    starts = {name: max(map(number, config.first_commits(name)), default=-1) for name in history.benchmarks}
    by_row: dict[tuple[str, str], list[Finding]] = defaultdict(list)
    for found in (*_of_gates(history), *_of_runs(history, config)):
        if history.commits[found.old].number >= starts[found.benchmark]:
            by_row[history.benchmarks[found.benchmark].row, found.verdict].append(found)
    kept = (found for same in by_row.values() for found in _narrowest(same))
    return sorted(kept, key=lambda found: (-found.new, found.benchmark))


def _of_gates(history: History) -> Iterator[Finding]:
    decided = [VERDICTS.index("slower"), VERDICTS.index("faster")]
    for name, table in history.links.items():
        for gate, estimate, low, high, _, verdict in table[np.isin(table[:, 5], decided)].tolist():
            base, head, series = history.gates[int(gate)]
            yield Finding(name, series, base, head, VERDICTS[int(verdict)], Interval(estimate, low, high), paired=True)


def _of_runs(history: History, config: SiteConfig) -> Iterator[Finding]:
    for line in history.lines:
        if (least := threshold(history.benchmarks[line.benchmark], config)) is None:
            continue
        table = measured(line)
        for at, low, high, confirmed in steps.steps(table[:, 1:], least):
            (old, before), (new, after) = table[at : at + 2, :2].tolist()
            change = Interval(after / before, low, high) if before > 0 else None
            verdict = "slower" if after > before else "faster"
            yield Finding(line.benchmark, line.series, int(old), int(new), verdict, change, False, confirmed)


def _narrowest(same: Iterable[Finding]) -> Iterator[Finding]:
    """A finding whose commits include another's is that change seen again, as by a nightly gate or another machine.

    For the same commits a gate goes first, and then the plainest quantity, which has the shortest name.
    """
    latest_start = -1
    for found in sorted(same, key=lambda each: (each.new, -each.old, not each.paired, len(each.benchmark))):
        if found.old > latest_start:
            latest_start = found.old
            yield found
