"""Adds a run to the history: a point for each quantity of each row, and a gate's paired changes."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import filelock

from torchtare.model.plan import BASE, HEAD
from torchtare.model.results import Interval, Reading, Row, Run
from torchtare.sides.git import Repository
from torchtare.store import asv_format
from torchtare.store.asv_additions import UNREACHED, Change, Gate
from torchtare.store.asv_format import Point
from torchtare.store.asv_names import safe_name

LOCK_FILE = ".lock"
_SECONDS_TO_WAIT_FOR_THE_LOCK = 60.0


@contextlib.contextmanager
def locked(results: Path) -> Iterator[None]:
    """Raises TimeoutError if another process does not let go of the history."""
    lock = filelock.FileLock(results / LOCK_FILE)
    try:
        lock.acquire(timeout=_SECONDS_TO_WAIT_FOR_THE_LOCK)
    except filelock.Timeout:
        raise TimeoutError(
            f"another process has held {lock.lock_file} for over {_SECONDS_TO_WAIT_FOR_THE_LOCK:g} s; "
            "end that process, or choose another folder with --results"
        ) from None
    try:
        yield
    finally:
        lock.release()


def add(run: Run, results: Path, repository: Path | None) -> None:
    with locked(results):
        config = results / "asv.conf.json"
        if repository and not config.exists():
            asv_format.write_config(config, repository)
        for role, side in run.sides.items():
            commit = side.commit or asv_format.invented_commit(run, role)
            for device in sorted({row.group.device for row in run.rows}):
                rows = [row for row in run.rows if row.group.device == device]
                points = [point for row in rows for point in _points(row, role, run)]
                gates = _gates(run, rows, repository) if role == HEAD else None
                if points or (gates and asv_format.result_files(results / "asv")):
                    asv_format.merge(results / "asv", _as_seen_from(device, run), side, commit, points, gates)


def stored_points(results: Path, commit: str, series: dict[str, str]) -> set[tuple[str, str]]:
    """Returns the title and version of each point that the commit has in a series that includes these parameters."""
    files = map(asv_format.read, asv_format.result_files(results / "asv", commit))
    return {
        (file.title(point.name), point.version)
        for file in files
        if file.commit == commit and series.items() <= file.series.items()
        for point in file.points()
        if not math.isnan(point.estimate)
    }


def _as_seen_from(device: str, run: Run) -> Run:
    """Drops the GPU from a CPU row's environment, so that CPU rows form one series on runs with and without one."""
    return replace(run, environment=replace(run.environment, gpu=None)) if device == "cpu" else run


def _gates(run: Run, rows: Sequence[Row], repository: Path | None) -> dict[str, Gate]:
    """A change belongs to two commits only if the sides differ in nothing else, such as the release of torch."""
    base, head = run.sides.get(BASE), run.sides[HEAD]
    if not (base and base.commit and head.commit and base.commit != head.commit):
        return {}
    changes = dict(change for row in rows for change in _changes(row, run))
    if not changes or (base.python, base.torch) != (head.python, head.torch):
        return {}
    git = Repository.around(repository) if repository else None
    base_tree, head_tree = (git.tree(commit) if git else None for commit in (base.commit, head.commit))
    culprits = {
        _name(row, run.metric): cause.name + f" at {cause.file}:{cause.line}" * bool(cause.file)
        for row in rows
        if (cause := row.culprit)
    }
    return {base.commit: Gate(base_tree=base_tree, head_tree=head_tree, changes=changes, culprits=culprits)}


def _changes(row: Row, run: Run) -> Iterator[tuple[str, Change]]:
    """Each change is stored under the name of the benchmark that it is the change of."""
    if row.change and row.verdict:
        yield _name(row, run.metric), Change(*row.change, row.threshold, row.verdict, row.version)
    if row.unreached:
        yield _name(row, run.metric), Change(1, 1, 1, row.threshold, UNREACHED, row.version)
    for each in row.readings:
        if each.change and each.verdict and each.unit in ("seconds", "bytes") and each.name != "step":
            yield _name(row, _quantity(each)), Change(*each.change, each.threshold, each.verdict, row.version)


def _name(row: Row, quantity: str) -> str:
    # asv's pages group by dots, and take a slash for part of their own address.
    return safe_name(".".join([*row.group.parts, row.state, quantity]))


def _points(row: Row, role: str, run: Run) -> Iterator[Point]:
    def point(quantity: str) -> tuple[str, str]:
        return _name(row, quantity), f"{row.id} {quantity}"

    unit = asv_format.UNITS[run.metric]
    if figures := row.sides.get(role):
        yield Point(*point(run.metric), unit, row, figures.per_step)
        if figures.overhead and figures.overhead.is_bounded:
            yield Point(
                *point("overhead" if run.metric == "time" else "instruction_overhead"), "ratio", row, figures.overhead
            )
        if row.total_overhead and row.total_overhead.is_bounded and role == HEAD:
            yield Point(*point("total_overhead"), "ratio", row, row.total_overhead)
        if row.host and row.host.overhead and role == HEAD:
            yield Point(*point("host_overhead"), "ratio", row, row.host.overhead)
        for quantity, value in _further(row, role).items():
            yield Point(*point(quantity), asv_format.UNITS.get(quantity, "ratio"), row, value)
    elif row.status == "failed" and not run.is_gate:  # A gate's failure may be the other side's.
        yield Point(*point(run.metric), unit, row, None)


def _further(row: Row, role: str) -> dict[str, Interval]:
    found = {"residue": row.residue} if row.residue and role == HEAD and row.metric == "time" else {}
    for each in row.readings:
        if role in each.sides and each.name != "step":
            found[_quantity(each)] = each.sides[role]
    return found


def _quantity(reading: Reading) -> str:
    """A start-up that counts torch's import is a series apart, so that it does not look like a jump in the other."""
    return reading.name + "_with_torch" * reading.with_torch
