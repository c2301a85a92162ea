"""The tables of what each state costs: its time, its host's share of that, and its side costs."""

from collections.abc import Collection, Iterator

from torchtare.model.plan import HEAD
from torchtare.model.results import Row, Run
from torchtare.report import units
from torchtare.report.text import Footnotes, table

_HOST_HEADER = ["enqueue", "complete", "bound by", "headroom", "host overhead", "hidden", "synchronizes", "waited"]
SIDE_COST_HEADER = ["p99 step", "longest", "memory kept", "enter", "leave", "residue"]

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
    titles = ["feature", "state", "per step", "added", "overhead", interval_title(run), "total"]
    titles += ["events", "per event", "horizon", "budget"]
    lines = [
        [*label, *_cells(row), units.coverage(row.horizon), budget_cell(row)]
        for label, row in zip(_labels(rows), rows, strict=True)
    ]
    return without_empty((titles, lines), {"total", "horizon", "budget"})


def without_empty(whole: Table, optional: Collection[str]) -> Table:
    """Drops each of the optional columns that is empty in every line."""
    titles, lines = whole
    shown = [at for at, title in enumerate(titles) if title not in optional or any(line[at] for line in lines)]
    return [titles[at] for at in shown], [[line[at] for at in shown] for line in lines]


def by_case(run: Run) -> dict[str, list[Row]]:
    """Groups the measured rows under the titles of their cases."""
    cases: dict[str, list[Row]] = {}
    for row in run.rows:
        if row.status == "ok":
            threads = f", {units.plural(row.threads, 'thread')}" if row.threads else ""
            cases.setdefault(f"{row.group.suite} / {row.group.variant} on {row.group.device}{threads}", []).append(row)
    return cases


def further_tables(rows: list[Row]) -> Iterator[Table]:
    """Yields the tables of host times and side costs, without the columns that are empty in every row."""
    for titles, cells_of in [(_HOST_HEADER, _host_cells), (SIDE_COST_HEADER, side_cost_cells)]:
        shown, figures = without_empty((titles, list(map(cells_of, rows))), titles)
        if shown:
            lines = [[*label, *each] for label, each in zip(_labels(rows), figures, strict=True)]
            yield ["feature", "state", *shown], lines


def _labels(rows: list[Row]) -> list[list[str]]:
    """Returns each row's feature and state. A feature is named only on its first row."""
    features = [row.group.feature or "" for row in rows]
    return [["" if features[at - 1 : at] == [features[at]] else features[at], row.state] for at, row in enumerate(rows)]


def interval_title(run: Run) -> str:
    return f"{units.share(run.confidence)} interval"


def budget_cell(row: Row) -> str:
    words = {"over": "OVER", "within": "within", "unsure": "unsure of"}
    return f"{words[row.budget]} {units.budget(row.limit)}" if row.budget and row.limit else ""


def effort(rows: list[Row]) -> str:
    fewest, most = min(row.processes for row in rows), max(row.processes for row in rows)
    processes = str(most) if fewest == most else f"{fewest} to {most}"
    return f"{processes} processes a row, each of {units.plural(min(row.steps for row in rows), 'step')} or more"


def per_event(row: Row) -> str:
    """Formats the cost of one event, as an upper bound if the interval includes zero."""
    if (found := row.per_event) is None:
        return ""
    cost = found.cost
    if cost.low <= 0 <= cost.high:
        return f"< {units.cost(cost.high, row)}"
    margin = f" ±{max(0.01, cost.margin / abs(cost.estimate)):.0%} clocked" if found.clocked else ""
    return units.cost(cost.estimate, row) + margin


def total_cell(row: Row) -> str:
    return units.percent(row.total_overhead.estimate) if row.total_overhead else ""


def _cells(row: Row) -> list[str]:
    figures = row.sides[HEAD]
    per_step, overhead = figures.per_step.estimate, figures.overhead
    events = "" if figures.events is None else units.count(figures.events)
    if overhead is None:
        return [units.cost(per_step, row), "", "", "", "", events, per_event(row)]
    added = units.cost(per_step - per_step / overhead.estimate, row, signed=True)
    ratio = [units.percent(overhead.estimate), units.span(overhead), total_cell(row)]
    return [units.cost(per_step, row), added, *ratio, events, per_event(row)]


def _host_cells(row: Row) -> list[str]:
    if (host := row.host) is None:
        return [""] * len(_HOST_HEADER)
    return [
        units.seconds(host.seconds),
        units.seconds(row.sides[HEAD].per_step.estimate),
        host.bound or "unknown",
        _time(host.headroom),
        units.ratio(host.overhead),
        _time(host.hidden),
        units.count(host.synchronizes),
        _time(host.waited or None),
    ]


def _time(seconds: float | None) -> str:
    return "" if seconds is None else units.seconds(seconds) if seconds else "none"


def side_cost_cells(row: Row) -> list[str]:
    return [*_tail(row), _kept(row), *_switching(row), units.ratio(row.residue)]


def _tail(row: Row) -> list[str]:
    if (tail := row.tail) is None:
        return ["", ""]
    return [units.seconds(tail.p99) if tail.has_a_p99 else f"too few steps ({tail.steps})", units.seconds(tail.longest)]


def _kept(row: Row) -> str:
    if row.memory is None:
        return ""
    if row.memory.per_event:
        return f"{units.size(row.memory.per_event)}/event"
    return f"{units.size(row.memory.per_step)}/step" if row.memory.per_step else "none"


def _switching(row: Row) -> list[str]:
    if row.switching is None:
        return ["", ""]
    per_event = row.switching.leave_per_event
    growth, unit = (per_event, "event") if per_event else (row.switching.leave_per_step, "step")
    leave = units.seconds(row.switching.leave) + (f" + {units.seconds(growth)}/{unit}" if growth else "")
    return [units.seconds(row.switching.enter), leave]
