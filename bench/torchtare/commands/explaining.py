"""Finds out why the worst rows of a gate are slower."""

from collections.abc import Callable, Sequence

from torchtare.model.samples import Progress
from torchtare.scheduling.group_runner import GroupRunner
from torchtare.stats.intervals import Risk
from torchtare.stats.rows import rows

MOST_ROWS = 5


def explain(runners: Sequence[GroupRunner], risk: Risk, tell: Callable[[Progress], None]) -> None:
    """Rows that fail the gate come before accepted ones, and then the largest change first."""
    slower = [
        (row.accepted, -row.change.estimate, row.state, runner)
        for runner in runners
        for row in rows(runner.group, runner.measurement, risk)
        if row.verdict == "slower" and row.change
    ]
    for *_, state, runner in sorted(slower, key=lambda each: each[:2])[:MOST_ROWS]:
        tell(Progress(runner.group.name.row_id(state), "profiling both sides", len(runners), len(runners)))
        runner.explain(state)
