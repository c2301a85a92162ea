"""The table of what each state costs."""

from collections.abc import Iterator

from torchtare.model.plan import HEAD
from torchtare.model.results import Row, Run
from torchtare.report import hosts, side_costs, units
from torchtare.report.text import Footnotes, table

Table = tuple[list[str], list[list[str]]]
"""A table is its column titles and its lines of cells."""


def tables(run: Run, footnotes: Footnotes) -> list[str]:
    """Returns up to three tables for each case, parameter set and device."""
    blocks = []
    for title, rows in by_case(run).items():
        titles, lines = main_table(run, rows)
        marked = [[*line, footnotes.marks(row.warnings)] for line, row in zip(lines, rows, strict=True)]
        blocks.append(f"{title}   ({effort(rows)})\n{table([*titles, ''], marked, words=2)}")
        blocks += (table(titles, lines, words=2) for titles, lines in further_tables(rows))
    return blocks


def main_table(run: Run, rows: list[Row]) -> Table:
    budgeted = any(row.budget for row in rows)
    lines = [
        [*label, *cells(row), *[budget_cell(row)] * budgeted] for label, row in zip(_labels(rows), rows, strict=True)
    ]
    return ["feature", "state", *header(run), *["budget"] * budgeted], lines


def by_case(run: Run) -> dict[str, list[Row]]:
    """Groups the measured rows under the titles of their cases."""
    cases: dict[str, list[Row]] = {}
    for row in run.rows:
        if row.status == "ok":
            cases.setdefault(f"{row.group.suite} / {row.group.variant} on {row.group.device}", []).append(row)
    return cases


def header(run: Run) -> list[str]:
    return ["per step", "added", "overhead", interval_title(run), "events", "per event"]


def further_tables(rows: list[Row]) -> Iterator[Table]:
    """Yields the tables of host times and side costs, without the columns that are empty in every row."""
    for titles, cells_of in ((hosts.HEADER, hosts.cells), (side_costs.HEADER, side_costs.cells)):
        figures = list(map(cells_of, rows))
        if shown := [index for index in range(len(titles)) if any(each[index] for each in figures)]:
            lines = [[*label, *(each[at] for at in shown)] for label, each in zip(_labels(rows), figures, strict=True)]
            yield ["feature", "state", *(titles[at] for at in shown)], lines


def _labels(rows: list[Row]) -> list[list[str]]:
    """Returns each row's feature and state. A feature is named only on its first row."""
    features = [row.group.feature or "" for row in rows]
    return [["" if features[at - 1 : at] == [features[at]] else features[at], row.state] for at, row in enumerate(rows)]


def interval_title(run: Run) -> str:
    return f"{run.confidence * 100:.10g}% interval"


def budget_cell(row: Row) -> str:
    words = {"over": "OVER", "within": "within", "unsure": "unsure of"}
    return f"{words[row.budget]} {units.budget(row.limit)}" if row.budget and row.limit else ""


def effort(rows: list[Row]) -> str:
    fewest, most = min(row.processes for row in rows), max(row.processes for row in rows)
    processes = str(most) if fewest == most else f"{fewest} to {most}"
    return f"{processes} processes a row, each of {units.plural(min(row.steps for row in rows), 'step')} or more"


def per_event(row: Row) -> str:
    """Formats the cost of one event, as an upper bound if the interval includes zero."""
    figures = row.sides[HEAD]
    overhead = figures.overhead
    if not (overhead and figures.events and row.has_cost_per_event):
        return ""
    share = figures.per_step.estimate / overhead.estimate / figures.events
    if overhead.low <= 1 <= overhead.high:
        return f"< {units.cost(share * (overhead.high - 1), row)}"
    return units.cost(share * (overhead.estimate - 1), row)


def cells(row: Row) -> list[str]:
    figures = row.sides[HEAD]
    per_step, overhead = figures.per_step.estimate, figures.overhead
    events = "" if figures.events is None else units.count(figures.events)
    if overhead is None:
        return [units.cost(per_step, row), "", "", "", events, ""]
    added = units.cost(per_step - per_step / overhead.estimate, row, signed=True)
    ratio = [units.percent(overhead.estimate), units.span(overhead)]
    return [units.cost(per_step, row), added, *ratio, events, per_event(row)]
