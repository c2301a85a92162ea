"""Reads and writes asv's result files, in its format 2.

asv's own classes are not used, because they compute intervals from samples and cannot be given ours.
"""

import contextlib
import html
import math
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from torchtare.errors import in_one_line
from torchtare.model.results import Environment, Interval, Row, Run, SideRecord
from torchtare.store import asv_additions, files
from torchtare.store.asv_additions import UNREACHED, Additions, Change, Gate
from torchtare.store.asv_names import digest, safe_name, title_of

UNITS = {
    **dict.fromkeys(("time", "device", "p99", "start_up", "start_up_with_torch"), "seconds"),
    **dict.fromkeys(("peak_memory", "peak_gpu_memory"), "bytes"),
    "instructions": "instructions",
    "path": "breaks and recompiles",
}
"""Maps each quantity that is not a ratio to its unit in asv."""
_COLUMNS = [
    *("result", "params", "version", "started_at", "duration"),
    *("stats_ci_99_a", "stats_ci_99_b", "stats_q_25", "stats_q_75", "stats_number", "stats_repeat"),
]
_VERSION, _STARTED, _LOW, _HIGH = map(_COLUMNS.index, ("version", "started_at", "stats_ci_99_a", "stats_ci_99_b"))
_OF_ONE_LINE = {"time": ("time", "overhead"), "instructions": ("instructions", "instruction_overhead")}
_OUR_FILES_GLOB = "*/????????-torchtare-*.json"


@dataclass(frozen=True)
class Point:
    name: str
    title: str
    """The row's id, a space and the quantity."""
    unit: str
    row: Row
    value: Interval | None
    """The measured value, or None to store a failure."""


class Stored(NamedTuple):
    """A point as it is read back. The estimate of a failure is NaN, as are the ends of an interval that is missing."""

    name: str
    version: str
    started: float
    estimate: float
    low: float
    high: float


@dataclass(frozen=True)
class ResultFile:
    """The results of one commit in one series."""

    path: Path
    commit: str
    series: dict[str, str]
    table: dict[str, list[Any]]
    additions: Additions

    def points(self) -> Iterator[Stored]:
        for name, row in self.table.items():
            try:
                estimate, low, high = row[0], row[_LOW], row[_HIGH]
                yield Stored(
                    name,
                    str(row[_VERSION]),
                    float(row[_STARTED] or 0),
                    float(estimate[0]) if estimate else math.nan,
                    float(low[0]) if low else math.nan,
                    float(high[0]) if high else math.nan,
                )
            except (TypeError, ValueError, KeyError, OverflowError):
                raise files.DamagedFile(self.path, f"the result of {name} is not a number") from None

    def title(self, name: str) -> str:
        return self.additions.titles.get(name) or title_of(name)

    def unit(self, name: str) -> str:
        return UNITS.get(self.title(name).rpartition(" ")[2], "ratio")


def invented_commit(run: Run, role: str) -> str:
    """Returns a made-up hash for code that matches no commit, so that its results never overwrite a commit's."""
    return digest(f"{run.id} {role}")[:40]


def machine_name(about: Environment) -> str:
    return re.sub(r"^[.-]", "_", safe_name(about.machine))


def config(project: str) -> dict[str, Any]:
    """Returns an asv config without the paths, which the caller adds."""
    return {"version": 1, "project": project, "branches": ["HEAD"], "environment_type": "existing"}


def write_config(path: Path, repository: Path | None) -> None:
    repo = os.path.relpath(repository, path.parent) if repository else "."
    places = {"repo": repo, "results_dir": "asv", "html_dir": "html"}
    files.write(path, config(repository.name if repository else "torchtare") | places, indent=2)


def merge(
    folder: Path, run: Run, side: SideRecord, commit: str, points: Sequence[Point], gates: dict[str, Gate] | None = None
) -> None:
    """Adds the points and the gates to the commit's results in an asv results directory, keeping what else is there.

    The rows that a gate has not reached get their results at its base, marked as carried.
    """
    params = series(run.environment, side.python, side.torch)
    env_name = safe_name(f"torchtare-py{params['python']}-torch{params['torch']}-{digest(str(params))[:8]}")
    machine = folder / params["machine"]
    path = machine / f"{commit[:8]}-{env_name}.json"
    benchmarks = index(folder)
    earlier = read(path) if path.exists() else ResultFile(path, commit, params, {}, Additions())
    results, additions = earlier.table, earlier.additions
    replacing = _groups_to_replace(points, run, earlier)
    for point in points:
        benchmarks[point.name] = benchmark(point.name, point.title, point.unit, point.row.version)
        if title_of(point.name) != point.title:
            additions.titles[point.name] = point.title
        is_open = point.name not in results or point.name in additions.carried or not results[point.name][0]
        if is_open or (point.value and _group_of(point.name) in replacing):
            results[point.name] = _result(point, run)
            additions.carried = [name for name in additions.carried if name != point.name]
            additions.failures.pop(point.name, None)
            additions.failures |= {} if point.value else {point.name: in_one_line(str(point.row.reason))}
    for base, gate in (gates or {}).items():
        additions.gates.setdefault(base, gate).culprits |= gate.culprits
        kept = additions.gates[base].changes
        kept.update({name: new for name, new in gate.changes.items() if _is_sharper(new, kept.get(name))})
        if (of_the_base := machine / f"{base[:8]}-{env_name}.json").exists():
            _carry(gate, read(of_the_base), earlier)
    about = run.environment
    hardware = {
        "os": about.os,
        "arch": about.arch,
        "cpu": about.cpu,
        "num_cpu": about.cores,
        "ram": about.memory,
    }
    described = {key: str(value) for key, value in hardware.items()}
    files.write(machine / "machine.json", {"version": 1, "machine": params["machine"], **described})
    files.write(folder / "benchmarks.json", benchmarks)
    files.write(
        path,
        {
            "version": 2,
            "commit_hash": commit,
            "date": round((side.committed_at or run.started) * 1000),
            "env_name": env_name,
            "params": params,
            "python": params["python"],
            "requirements": {},
            "env_vars": {},
            "result_columns": _COLUMNS,
            "results": results,
            "durations": {},
            asv_additions.KEY: additions.model_dump(mode="json"),
        },
    )


def result_files(folder: Path, commit: str | None = None) -> list[Path]:
    """Returns torchtare's files, or those of one commit. The results of a plain `asv run` are left out."""
    return sorted(folder.glob(_OUR_FILES_GLOB.replace("????????", commit[:8]) if commit else _OUR_FILES_GLOB))


def read(path: Path) -> ResultFile:
    """Raises DamagedFile for a file that would hang asv or break it."""
    data = files.read(path, 2)
    try:
        places = [data["result_columns"].index(each) if each in data["result_columns"] else -1 for each in _COLUMNS]
        is_ours = data["result_columns"] == _COLUMNS
        table = {
            name: row
            if is_ours and len(row) == len(places)
            else [row[i] if 0 <= i < len(row) else None for i in places]
            for name, row in data["results"].items()
        }
        params = {key: str(value) for key, value in data["params"].items()}
        return ResultFile(path, str(data["commit_hash"]), params, table, asv_additions.read(data, path))
    except (KeyError, TypeError, AttributeError):
        raise files.DamagedFile(path, "it holds no table of results") from None


def index(folder: Path) -> dict[str, Any]:
    """Returns what benchmarks.json holds. A file that is damaged or gone is first rebuilt from the results."""
    path = folder / "benchmarks.json"
    with contextlib.suppress(FileNotFoundError, files.DamagedFile):
        listed = files.read(path, 2)
        entries = (entry for name, entry in listed.items() if name != "version")
        if all(isinstance(entry, dict) and entry.keys() >= {"name", "params", "unit"} for entry in entries):
            return listed
    rebuilt = {"version": 2, **_entries(result_files(folder))}
    files.write(path, rebuilt)
    return rebuilt


def listed_title(entry: dict[str, Any]) -> str | None:
    """An index that the first release rebuilt has only names, and a name has no space."""
    title = html.unescape(str(entry.get("pretty_name", "")))
    return title if " " in title else None


def benchmark(name: str, title: str, unit: str, version: str) -> dict[str, Any]:
    """Returns an entry of the index."""
    return {
        "name": name,
        "pretty_name": html.escape(title),
        "type": "time" if unit == "seconds" else "track",
        "unit": unit,
        "less_is_better": True,
        "params": [],
        "param_names": [],
        "code": "",
        "version": version,
    }


def series(about: Environment, python: str, torch: str) -> dict[str, str]:
    """Returns the parameters that identify a series. asv draws one line for each combination of them."""
    return {
        "machine": machine_name(about),
        "cpu": about.cpu,
        "python": ".".join(python.split(".")[:2]),
        "torch": torch,
        "threads": str(about.threads),
        "gpu": about.gpu or "none",
        "method": str(about.method),
    }


def _entries(paths: Iterable[Path]) -> dict[str, dict[str, Any]]:
    """Returns an entry of the index for each benchmark in the results, with the version that was measured last."""
    entries: dict[str, dict[str, Any]] = {}
    latest: dict[str, float] = {}
    for path in paths:
        with contextlib.suppress(files.DamagedFile):  # Whoever needs this file's own points reports the damage.
            file = read(path)
            for name, version, started, *_ in file.points():
                if started >= latest.get(name, 0):
                    latest[name] = started
                    entries[name] = benchmark(name, file.title(name), file.unit(name), version)
    return entries


def _carry(gate: Gate, base: ResultFile, head: ResultFile) -> None:
    unreached = {
        name.rpartition(".")[0]: each.version for name, each in gate.changes.items() if each.verdict == UNREACHED
    }
    for name, result in base.table.items():
        if name not in head.table and result[0] and unreached.get(name.rpartition(".")[0]) == result[_VERSION]:
            head.table[name] = result
            head.additions.carried.append(name)
            if name in base.additions.titles:
                head.additions.titles[name] = base.additions.titles[name]


def _group_of(name: str) -> str:
    return name.rsplit(".", 2)[0]


def _groups_to_replace(points: Sequence[Point], run: Run, earlier: ResultFile) -> set[str]:
    """A group's times and overheads only agree if one run gave them all, so they are kept or replaced together.

    The later run wins if it has them all, and either has more or is sharper. A new version of the group always wins.
    """
    new: dict[str, dict[str, list[Any]]] = defaultdict(dict)
    old: dict[str, dict[str, list[Any]]] = defaultdict(dict)
    measured = ((name, each) for name, each in earlier.table.items() if name not in earlier.additions.carried)
    for groups, results in ((new, ((each.name, _result(each, run)) for each in points)), (old, measured)):
        for name, result in results:
            if result[0] and name.rpartition(".")[2] in _OF_ONE_LINE[run.metric]:
                groups[_group_of(name)][name] = result

    def wins(own: dict[str, list[Any]], others: dict[str, list[Any]]) -> bool:
        version = next(iter(own.values()))[_VERSION]
        others = {name: each for name, each in others.items() if each[_VERSION] == version}
        if own.keys() != others.keys():
            return own.keys() > others.keys()
        judged = [name for name in own if name.endswith("overhead")] or list(own)
        return sum(_relative_width(own[name]) for name in judged) <= sum(
            _relative_width(others[name]) for name in judged
        )

    return {group for group, own in new.items() if wins(own, old[group])}


def _is_sharper(new: Change, old: Change | None) -> bool:
    """Any change that was measured comes before one that was not."""
    if old and new.version == old.version and UNREACHED in (new.verdict, old.verdict):
        return old.verdict == UNREACHED
    return old is None or new.version != old.version or round(new.high / new.low, 9) <= round(old.high / old.low, 9)


def _relative_width(result: list[Any]) -> float:
    try:
        [estimate], [low], [high] = result[0], result[_LOW], result[_HIGH]
        return round(float((high - low) / estimate), 9)  # Rounding errors must not decide between equal widths.
    except (TypeError, ValueError, IndexError, ZeroDivisionError):  # The result is a failure, or has no interval.
        return math.inf


def _result(point: Point, run: Run) -> list[Any]:
    identity = [[], point.row.version, round(run.started * 1000)]
    if point.value is None:
        return [None, *identity]
    # Samples are not stored, because asv would test them unpaired. asv uses the quartiles only to print "±", so they
    # repeat the interval.
    estimate, low, high = ([number] for number in point.value)
    return [estimate, *identity, None, low, high, low, high, [point.row.steps], [point.row.processes]]
