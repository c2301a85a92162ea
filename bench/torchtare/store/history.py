"""The asv history that `asv publish` graphs: each state's time, its overhead as a ratio, and its further quantities."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import filelock

from torchtare.model.plan import HEAD
from torchtare.model.results import Interval, Row, Run
from torchtare.store import asv_format
from torchtare.store.asv_format import Point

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
                rows = (row for row in run.rows if row.group.device == device)
                if points := [point for row in rows for point in _points(row, role, run)]:
                    asv_format.merge(results / "asv", _as_seen_from(device, run), side, commit, points)


def _as_seen_from(device: str, run: Run) -> Run:
    """Drops the GPU from a CPU row's environment, so that CPU rows form one series on runs with and without one."""
    return replace(run, environment=replace(run.environment, gpu=None)) if device == "cpu" else run


def _points(row: Row, role: str, run: Run) -> Iterator[Point]:
    def point(quantity: str) -> tuple[str, str]:
        # asv's pages group by dots, and take a slash for part of their own address.
        parts = [*row.group.parts, row.state, quantity]
        return asv_format.safe_name(".".join(parts)), f"{row.id} {quantity}"

    unit = asv_format.UNITS[run.metric]
    if figures := row.sides.get(role):
        yield Point(*point(run.metric), unit, row, figures.per_step)
        if figures.overhead:
            yield Point(
                *point("overhead" if run.metric == "time" else "instruction_overhead"), "ratio", row, figures.overhead
            )
        if row.total_overhead and role == HEAD:
            yield Point(*point("total_overhead"), "ratio", row, row.total_overhead)
        if row.host and row.host.overhead and role == HEAD:
            yield Point(*point("host_overhead"), "ratio", row, row.host.overhead)
        for quantity, value in _further(row, role).items():
            yield Point(*point(quantity), asv_format.UNITS.get(quantity, "ratio"), row, value)
    elif row.status == "failed" and not run.is_gate:  # A gate's failure may be the other side's.
        yield Point(*point(run.metric), unit, row, None)


def _further(row: Row, role: str) -> dict[str, Interval]:
    """A start-up that counts torch's import is a series apart, so that it does not look like a jump in the other."""
    found = {"residue": row.residue} if row.residue and role == HEAD and row.metric == "time" else {}
    for each in row.readings:
        if role in each.sides and each.name != "step":
            found[each.name + "_with_torch" * each.with_torch] = each.sides[role]
    return found
