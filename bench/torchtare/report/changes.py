"""The tables of a gate: what changed between its sides, and what grew in a slower row."""

from torchtare.model.plan import BASE, HEAD
from torchtare.model.profiles import Cause
from torchtare.model.results import Row, Run
from torchtare.report import findings, units
from torchtare.report.overheads import interval_title
from torchtare.report.text import Footnotes, table

CAUSES_HEADER = ["kind", "name", "where", "calls a step", "added"]
CAUSES_CAVEAT = (
    "Times are for each step under a profiler, which inflates them. Yours include the libraries that they call."
)
NO_CAUSES = "No function or operator stands out in its profiles."
_CAUSE_KINDS = {"function": "yours", "library": "library", "operator": "operator", "label": "label"}


def header(run: Run) -> list[str]:
    return ["verdict", "row", "base", "head", "change", interval_title(run), "threshold"]


def cells(row: Row) -> list[str]:
    word = findings.word(row)
    times = [units.cost(row.sides[role].per_step.estimate, row) if role in row.sides else "" for role in (BASE, HEAD)]
    change = ["", "", ""]
    if row.change:
        change = [units.percent(row.change.estimate), units.span(row.change), units.share(row.threshold)]
    return [word.upper() if row.regressed and not row.accepted else word, row.id, *times, *change]


def verdict_table(run: Run, footnotes: Footnotes) -> str:
    rows = [row for row in findings.by_urgency(run.rows) if row.status == "ok"]
    lines = [[*cells(row), footnotes.marks(row.warnings)] for row in rows]
    return table([*header(run), ""], lines, words=2) if lines and run.is_gate else ""


def explained_rows(run: Run) -> list[Row]:
    return [row for row in findings.by_urgency(run.rows) if row.causes is not None]


def cause_lines(row: Row) -> list[list[str]]:
    return [cause_cells(cause) for cause in row.causes or ()]


def cause_cells(cause: Cause) -> list[str]:
    before, after = units.count(cause.base_calls), units.count(cause.head_calls)
    return [
        _CAUSE_KINDS[cause.kind],
        cause.name if cause.rank is None else f"{cause.name} on rank {cause.rank}",
        f"{cause.file}:{cause.line}" if cause.file else "",
        after if before == after else f"{before} -> {after}",
        "" if cause.seconds is None else units.seconds(cause.seconds, signed=True),
    ]
