"""The table of what changed between a gate's sides."""

from torchtare.model.plan import BASE, HEAD
from torchtare.model.results import Row, Run
from torchtare.report import findings, units
from torchtare.report.overheads import interval_title
from torchtare.report.text import Footnotes, table


def header(run: Run) -> list[str]:
    return ["verdict", "row", "base", "head", "change", interval_title(run)]


def cells(row: Row) -> list[str]:
    word = findings.word(row)
    times = [units.cost(row.sides[role].per_step.estimate, row) if role in row.sides else "" for role in (BASE, HEAD)]
    change = [units.percent(row.change.estimate), units.span(row.change)] if row.change else ["", ""]
    return [word.upper() if row.regressed and not row.accepted else word, row.id, *times, *change]


def verdict_table(run: Run, footnotes: Footnotes) -> str:
    rows = [row for row in findings.by_urgency(run.rows) if row.status == "ok"]
    lines = [[*cells(row), footnotes.marks(row.warnings)] for row in rows]
    return table([*header(run), ""], lines, words=2) if lines and run.is_gate else ""
