"""The asv history that `asv publish` graphs: each state's time, and its overhead as a ratio."""

from collections.abc import Iterator
from pathlib import Path

import filelock

from torchtare.model.results import Row, Run
from torchtare.store import asv_format
from torchtare.store.asv_format import Point


def add(run: Run, results: Path, repository: Path | None) -> None:
    with filelock.FileLock(results / ".lock"):
        config = results / "asv.conf.json"
        if repository and not config.exists():
            asv_format.write_config(config, repository)
        for role, side in run.sides.items():
            commit = side.commit or asv_format.invented_commit(run, role)
            points = [point for row in run.rows for point in _points(row, role, run.is_gate)]
            if points:
                asv_format.merge(results / "asv", run, side, commit, points)


def _points(row: Row, role: str, is_gate: bool) -> Iterator[Point]:
    def point(quantity: str) -> tuple[str, str]:
        # asv's pages group by dots, and take a slash for part of their own address.
        parts = [*row.group.parts, row.state, quantity]
        return asv_format.safe_name(".".join(parts)), f"{row.id} {quantity}"

    if figures := row.sides.get(role):
        yield Point(*point("time"), "seconds", row, figures.seconds)
        if figures.overhead:
            yield Point(*point("overhead"), "ratio", row, figures.overhead)
    elif row.status == "failed" and not is_gate:  # A gate's failure may be the other side's.
        yield Point(*point("time"), "seconds", row, None)
