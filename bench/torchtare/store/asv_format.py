"""Writes asv's result files, in its format 2.

asv's own classes are not used, because they compute intervals from samples and cannot be given ours.
"""

import contextlib
import hashlib
import html
import math
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torchtare.model.results import Interval, Row, Run, SideRecord
from torchtare.store import files

UNITS = {
    **dict.fromkeys(("time", "p99", "start_up", "start_up_with_torch"), "seconds"),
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
_OUR_FILES_GLOB = "*/????????-torchtare-*.json"
_MAX_NAME_LENGTH = 180


@dataclass(frozen=True)
class Point:
    name: str
    title: str
    unit: str
    row: Row
    value: Interval | None
    """The measured value, or None to store a failure."""


def safe_name(text: str, also: str = "") -> str:
    """Encodes the text as a unique name that is safe in a file name, a URL, a table and asv's unescaped pages."""
    name = re.sub(rf"[^A-Za-z0-9_\[\]=,.+\-{also}]", lambda found: f"~{ord(found[0]):x}~", text)
    return name if len(name) <= _MAX_NAME_LENGTH else f"{name[: _MAX_NAME_LENGTH - 13]}~{_digest(text)[:12]}"


def invented_commit(run: Run, role: str) -> str:
    """Returns a made-up hash for code that matches no commit, so that its results never overwrite a commit's."""
    return _digest(f"{run.id} {role}")[:40]


def machine_name(run: Run) -> str:
    return re.sub(r"^[.-]", "_", safe_name(run.environment.machine))


def config(project: str) -> dict[str, Any]:
    """Returns an asv config without the paths, which the caller adds."""
    return {"version": 1, "project": project, "branches": ["HEAD"], "environment_type": "existing"}


def write_config(path: Path, repository: Path | None) -> None:
    repo = os.path.relpath(repository, path.parent) if repository else "."
    places = {"repo": repo, "results_dir": "asv", "html_dir": "html"}
    files.write(path, config(repository.name if repository else "torchtare") | places, indent=2)


def merge(folder: Path, run: Run, side: SideRecord, commit: str, points: Sequence[Point]) -> None:
    """Add the points to the commit's results in an asv results directory, keeping what else is there."""
    params = _series(run, side)
    env_name = safe_name(f"torchtare-py{params['python']}-torch{params['torch']}-{_digest(str(params))[:8]}")
    machine = folder / params["machine"]
    path, index = machine / f"{commit[:8]}-{env_name}.json", folder / "benchmarks.json"
    benchmarks = _index(folder)
    results = _earlier_results(path)
    for point in points:
        benchmarks[point.name] = _benchmark(point.name, point.title, point.unit, point.row.version)
        result = _result(point, run)
        if point.name not in results or _supersedes(result, results[point.name]):
            results[point.name] = result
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
    files.write(index, benchmarks)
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
        },
    )


def has_results(folder: Path) -> bool:
    return any(folder.glob(_OUR_FILES_GLOB))


def copy_ours(folder: Path, destination: Path) -> dict[str, str]:
    """Copies torchtare's results, and returns the parameters of the series that was last added to.

    The results of a plain `asv run` are left out, and benchmarks that such a run dropped from the index are listed
    again. Raises DamagedFile for a file that would hang asv or break it.
    """
    listed = _index(folder)
    tables, latest = [], []
    for path in folder.glob(_OUR_FILES_GLOB):
        data, copy = files.read(path, 2), destination / path.relative_to(folder)
        files.write(copy, data)
        files.write(copy.with_name("machine.json"), files.read(path.with_name("machine.json"), 1))
        tables.append(_earlier_results(path))
        latest += [(row[_STARTED] or 0, data.get("params", {})) for row in tables[-1].values()]
    index = {name: listed.get(name) or entry for name, entry in _entries(tables).items()}
    files.write(destination / "benchmarks.json", {"version": 2, **index})
    return dict(max(reversed(latest), key=lambda each: each[0])[1]) if latest else {}


def _index(folder: Path) -> dict[str, Any]:
    """Returns what benchmarks.json holds. A file that is damaged or gone is first rebuilt from the results."""
    path = folder / "benchmarks.json"
    with contextlib.suppress(FileNotFoundError, files.DamagedFile):
        listed = files.read(path, 2)
        entries = (entry for name, entry in listed.items() if name != "version")
        if all(isinstance(entry, dict) and entry.keys() >= {"name", "params", "unit"} for entry in entries):
            return listed
    tables = []
    for file in folder.glob(_OUR_FILES_GLOB):
        with contextlib.suppress(files.DamagedFile):  # Whoever needs this file's own points reports the damage.
            tables.append(_earlier_results(file))
    rebuilt = {"version": 2, **_entries(tables)}
    files.write(path, rebuilt)
    return rebuilt


def _entries(tables: Iterable[dict[str, list[Any]]]) -> dict[str, dict[str, Any]]:
    """Returns an entry of the index for each benchmark in the results, with the version that was measured last."""
    rows = sorted((item for table in tables for item in table.items()), key=lambda item: item[1][_STARTED] or 0)
    return {
        name: _benchmark(name, name, UNITS.get(name.rpartition(".")[2], "ratio"), row[_VERSION]) for name, row in rows
    }


def _supersedes(new: list[Any], old: list[Any]) -> bool:
    """A failure never replaces a result. Of two measurements of one benchmark, the narrower interval stays."""
    return new[0] is not None and (new[_VERSION] != old[_VERSION] or _relative_width(new) <= _relative_width(old))


def _relative_width(result: list[Any]) -> float:
    try:
        [estimate], [low], [high] = result[0], result[_LOW], result[_HIGH]
        return round(float((high - low) / estimate), 9)  # Rounding errors must not decide between equal widths.
    except (TypeError, ValueError, IndexError, ZeroDivisionError):  # The result is a failure, or has no interval.
        return math.inf


def _series(run: Run, side: SideRecord) -> dict[str, str]:
    """Returns the parameters that identify a series. asv draws one line for each combination of them."""
    about = run.environment
    return {
        "machine": machine_name(run),
        "cpu": about.cpu,
        "python": ".".join(side.python.split(".")[:2]),
        "torch": side.torch,
        "threads": str(about.threads),
        "gpu": about.gpu or "none",
        "method": str(about.method),
    }


def _earlier_results(path: Path) -> dict[str, list[Any]]:
    if not path.exists():
        return {}
    data = files.read(path, 2)
    try:
        rows = {name: dict(zip(data["result_columns"], row, strict=False)) for name, row in data["results"].items()}
    except (KeyError, TypeError, AttributeError):
        raise files.DamagedFile(path, "it holds no table of results") from None
    return {name: [row.get(column) for column in _COLUMNS] for name, row in rows.items()}


def _benchmark(name: str, title: str, unit: str, version: str) -> dict[str, Any]:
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


def _result(point: Point, run: Run) -> list[Any]:
    identity = [[], point.row.version, round(run.started * 1000)]
    if point.value is None:
        return [None, *identity]
    # Samples are not stored, because asv would test them unpaired. asv uses the quartiles only to print "±", so they
    # repeat the interval.
    estimate, low, high = ([number] for number in point.value)
    return [estimate, *identity, None, low, high, low, high, [point.row.steps], [point.row.processes]]


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()
