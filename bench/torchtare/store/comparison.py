"""Has asv compare the two sides of a gate, and checks that its marks are the rows' verdicts."""

import contextlib
import io
import math
from dataclasses import replace
from pathlib import Path

from asv.commands.compare import Compare
from asv.config import Config

from torchtare.model.plan import BASE, HEAD
from torchtare.model.results import Interval, Row, Run, Verdict
from torchtare.store import asv_format
from torchtare.store.asv_names import safe_name

_MARKS: dict[Verdict | None, str] = {"slower": "+", "faster": "-"}


def compared_by_asv(run: Run, results: Path, repository: Path | None) -> Run:
    """The run with the command that shows asv's comparison, and with an error for each row that asv sees otherwise."""
    compared = [row for row in run.rows if row.change]
    if not compared:
        return run
    folder = results / "gates" / run.id
    threshold = min(row.threshold for row in compared)
    commits = _commits(run)
    asv_format.write_config(folder / "asv.conf.json", repository)
    for role, commit in commits.items():
        unit = asv_format.UNITS[run.metric]
        points = [asv_format.Point(_name(row), row.id, unit, row, _half(row, role, threshold)) for row in compared]
        # Both sides are stored under the head's versions, since asv never compares across environments.
        asv_format.merge(folder / "asv", run, run.sides[HEAD], commit, points)
    factor = f"{1 + threshold:.15g}"
    marks = _marks(folder, commits, float(factor), asv_format.machine_name(run.environment))
    disagreements = [
        f"asv disagrees on {row.id}, which is a bug: it is {row.verdict}, and asv marks it {marks.get(_name(row))!r}"
        for row in compared
        if marks.get(_name(row)) != _MARKS.get(row.verdict, "")
    ]
    command = [
        "asv",
        "compare",
        "--config",
        str(folder / "asv.conf.json"),
        "--factor",
        factor,
        *commits.values(),
    ]
    return replace(run, errors=run.errors + disagreements, asv_compare=command if repository else None)


def _commits(run: Run) -> dict[str, str]:
    commits = {role: run.sides[role].commit or asv_format.invented_commit(run, role) for role in (BASE, HEAD)}
    if commits[BASE][:8] == commits[HEAD][:8]:  # asv tells results apart by these eight digits.
        commits[HEAD] = asv_format.invented_commit(run, HEAD)
    return commits


def _name(row: Row) -> str:
    return safe_name(row.id, also="/")


def _half(row: Row, role: str, least_threshold: float) -> Interval:
    """Each side gets half of the paired interval's width, so that the two overlap exactly when no change is possible.

    asv takes one factor for all rows. A row with a higher threshold carries it as a wider interval.
    """
    assert row.change
    estimate, low, high = row.change
    width = math.log(estimate / low if estimate > 1 else high / estimate)  # This is the end that is nearer to 1.
    if row.threshold > least_threshold:
        width = max(width, math.log1p(row.threshold))
    value = row.sides[role].per_step.estimate
    return Interval(value, value * math.exp(-width / 2), value * math.exp(width / 2))


def _marks(folder: Path, commits: dict[str, str], factor: float, machine: str) -> dict[str, str]:
    """Each benchmark's mark. asv returns only whether anything got worse, so the marks are read from its table."""
    config = Config.from_json({"repo": ".", "results_dir": str(folder / "asv")})
    with contextlib.redirect_stdout(io.StringIO()) as table:
        Compare.print_table(config, commits[BASE], commits[HEAD], factor=factor, split=False, machine=machine)
    cells = (line.split("|") for line in table.getvalue().splitlines() if line.startswith("|"))
    return {row[-2].strip(): row[1].strip() for row in cells}
