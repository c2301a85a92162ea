"""Reads the stored results into arrays, one file at a time, so that memory stays small."""

from array import array
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from torchtare.history.commits import Branch, Commit
from torchtare.store import asv_format, history
from torchtare.store.asv_additions import UNREACHED
from torchtare.store.asv_format import ResultFile

VERDICTS = ("same", "slower", "faster", "unsure", UNREACHED)
Table = NDArray[np.float64]


@dataclass
class Benchmark:
    name: str
    row: str
    quantity: str
    unit: str
    version: str = ""
    """The version that was measured last."""
    measured: float = -1


class Line(NamedTuple):
    """The points that can be held against each other: one benchmark, in one series and one version."""

    benchmark: str
    series: int
    version: str
    table: Table
    """A line for each commit, in order: its index, the estimate, and the ends of the interval."""
    measured: float
    carried: Table
    """The same for the commits that did not reach the row. They repeat an earlier point, and are no evidence."""


class Gate(NamedTuple):
    base: int
    head: int
    series: int


class File(NamedTuple):
    path: Path
    commit: str
    points: int


@dataclass
class History:
    commits: list[Commit]
    """Those that have results or were a gate's side, oldest first. Everything else refers to them by index."""
    series: list[dict[str, str]]
    benchmarks: dict[str, Benchmark]
    lines: list[Line]
    gates: list[Gate]
    links: dict[str, Table]
    """For each benchmark, a line for each gate: its index, the change, its interval, the threshold and the verdict."""
    files: list[File]
    culprits: dict[tuple[str, int, int], str]
    """What a gate's profile blamed, by the benchmark and the gate's two commits."""
    reasons: dict[tuple[str, int, int], str]
    """Why a run failed, by the benchmark, the series and the commit. The first releases stored none."""


def read(results: Path, branch: Branch, tell: Callable[[int, int], None]) -> History:
    """`tell` is given the number of files that have been read, and that of all. Raises DamagedFile."""
    with history.locked(results):
        listed = asv_format.index(results / "asv")
    reader = _Reader(branch, {name: entry for name, entry in listed.items() if name != "version"})
    paths = asv_format.result_files(results / "asv")
    for done, path in enumerate(paths):  # No lock is needed, since a file is only ever replaced whole.
        tell(done, len(paths))
        reader.add(asv_format.read(path))
    return reader.history()


@dataclass
class _Growing:
    numbers: "array[float]" = field(default_factory=lambda: array("d"))
    carried: "array[float]" = field(default_factory=lambda: array("d"))
    measured: float = 0


class _Reader:
    def __init__(self, branch: Branch, listed: dict[str, dict[str, object]]) -> None:
        self._branch = branch
        self._listed = listed
        self._commits: set[Commit] = set()
        self._series: list[dict[str, str]] = []
        self._benchmarks: dict[str, Benchmark] = {}
        self._lines: dict[tuple[str, int, str], _Growing] = defaultdict(_Growing)
        self._gates: list[tuple[Commit, Commit, int]] = []
        self._links: dict[str, array[float]] = defaultdict(lambda: array("d"))
        self._files: list[File] = []
        self._culprits: dict[tuple[str, Commit, Commit], str] = {}
        self._reasons: dict[tuple[str, int, Commit], str] = {}

    def add(self, file: ResultFile) -> None:
        commit = self._branch.commits.get(file.commit)
        series, carried = self._series_of(file) if commit else -1, set(file.additions.carried)
        for name, version, started, estimate, low, high in file.points():
            benchmark = self._benchmarks.get(name) or self._describe(name, file)
            if commit:
                line = self._lines[name, series, version]
                (line.carried if name in carried else line.numbers).extend((commit.number, estimate, low, high))
                line.measured = max(line.measured, started)
            # A version that only a pull request or a dirty tree has must not hide the branch's from asv's graphs.
            if (commit and started >= benchmark.measured) or benchmark.measured < 0:
                benchmark.version, benchmark.measured = version, started if commit else -1
        if commit:
            self._commits.add(commit)
            self._reasons |= {(name, series, commit): why for name, why in file.additions.failures.items()}
        self._files.append(File(file.path, file.commit, len(file.table)))
        for base, gate in file.additions.gates.items():
            if ends := self._branch.ends(base, gate.base_tree, file.commit, gate.head_tree):
                for name, (estimate, low, high, threshold, verdict, _) in gate.changes.items():
                    if verdict in VERDICTS:
                        numbers = (len(self._gates), estimate, low, high, threshold, VERDICTS.index(verdict))
                        self._links[name].extend(numbers)
                self._gates.append((*ends, self._series_of(file)))
                self._commits.update(ends)
                self._culprits |= {(name, *ends): culprit for name, culprit in gate.culprits.items()}

    def history(self) -> History:
        numbers = [each.number for each in self._commits]
        first, last = min(numbers, default=0), max(numbers, default=-1)
        tagged = (self._branch.commits.get(commit) for commit in self._branch.tags)
        known = self._commits | {each for each in tagged if each and first < each.number < last}
        commits = sorted(known, key=lambda each: (each.number, each.aside, each.date))
        place = {commit: index for index, commit in enumerate(commits)}
        index_of_number = np.zeros(last + 1)
        for commit in commits:
            if not commit.aside:
                index_of_number[commit.number] = place[commit]
        lines = []
        for key, line in self._lines.items():
            own, carried = (np.frombuffer(each).reshape(-1, 4) for each in (line.numbers, line.carried))
            for table in (own, carried):
                table[:] = table[np.argsort(table[:, 0])]
                table[:, 0] = index_of_number[table[:, 0].astype(int)]
            lines.append(Line(*key, own, line.measured, carried))
        gates = [Gate(place[base], place[head], series) for base, head, series in self._gates]
        links = {
            name: np.frombuffer(each).reshape(-1, 6) for name, each in self._links.items() if name in self._benchmarks
        }
        culprits = {(name, place[base], place[head]): each for (name, base, head), each in self._culprits.items()}
        reasons = {(name, series, place[commit]): why for (name, series, commit), why in self._reasons.items()}
        return History(commits, self._series, self._benchmarks, lines, gates, links, self._files, culprits, reasons)

    def _series_of(self, file: ResultFile) -> int:
        if file.series not in self._series:
            self._series.append(file.series)
        return self._series.index(file.series)

    def _describe(self, name: str, file: ResultFile) -> Benchmark:
        """The files of the first release hold no titles, so those come from the index for as long as it has them."""
        title = asv_format.listed_title(self._listed.get(name, {})) or file.title(name)
        row, _, quantity = title.rpartition(" ")
        return self._benchmarks.setdefault(name, Benchmark(name, row, quantity, file.unit(name)))
