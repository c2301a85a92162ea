"""The table of what changed between a gate's sides."""

from torchtare.model.plan import BASE, HEAD
from torchtare.model.results import Row, Run
from torchtare.report import units
from torchtare.report.overheads import interval_title
from torchtare.report.text import Footnotes, table

ORDER = ("slower", "unsure", "faster", "same")


def verdict_table(run: Run, footnotes: Footnotes) -> str:
    lines = []
    for verdict in ORDER:
        for row in run.rows:
            if row.verdict == verdict and row.change:
                times = [units.seconds(row.sides[role].seconds.estimate) for role in (BASE, HEAD)]
                change = [units.percent(row.change.estimate), units.span(row.change)]
                word = verdict.upper() if verdict == "slower" else verdict
                lines.append([word, row.id, *times, *change, footnotes.marks(row.warnings)])
    header = ["verdict", "row", "base", "head", "change", interval_title(run), ""]
    return table(header, lines, words=2) if lines else ""


def explanations(run: Run) -> list[str]:
    absent = {row.group.id: row for row in run.rows if row.state == "absent"}
    lines = []
    for row in run.rows:
        if row.verdict == "slower" and (blame := _blame(row, absent.get(row.group.id))):
            lines.append(f"{row.id}: {blame}")
        elif row.verdict == "unsure" and row.change:
            lines.append(f"{row.id}: measuring stopped with {units.percent(row.change.high)} still possible.")
    return lines


def _blame(row: Row, absent: Row | None) -> str | None:
    if row is absent:
        return "the workload itself got slower."
    if absent is None or absent.verdict not in ("same", "faster"):
        return None
    head = row.sides[HEAD]
    added = head.seconds.estimate - row.sides[BASE].seconds.estimate
    each = ""
    if head.events and row.has_cost_per_event:
        each = f": {units.seconds(added / head.events, signed=True)} for each of {units.count(head.events)} events"
    return f"the absent row is not slower, so the feature got slower, not the workload{each}."
