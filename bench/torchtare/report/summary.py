"""A run in short: what each row costs, and the side costs that stand out."""

from collections import defaultdict

from torchtare.model.plan import HEAD
from torchtare.model.results import Row, Run
from torchtare.report import overheads, units
from torchtare.report.overheads import SIDE_COST_HEADER, Table
from torchtare.stats import verdicts

_TIMES_THE_USUAL_TAIL = 3
_STEPS_OF_A_SLOW_SWITCH = 100
_SECONDS_OF_A_SLOW_SWITCH = 0.1
_SIDE_COSTS = {
    "p99 step": "its p99 step takes {}",
    "memory kept": "it keeps {}",
    "enter": "starting it takes {}",
    "leave": "stopping it takes {}",
    "residue": "once it is off, steps stay slower by {}",
}


def costs(run: Run) -> Table:
    """A line for each row, with the dearest first. A baseline is left out beside the rows that are held against it."""
    measured = [row for row in run.rows if row.status == "ok"]
    priced = {row.group.id for row in measured if row.sides[HEAD].overhead}
    rows = [row for row in measured if row.sides[HEAD].overhead or row.group.id not in priced]
    rows.sort(key=_cost, reverse=True)
    titles = ["row", "adds", overheads.interval_title(run), "added", "with exit", "a step", "budget"]
    return overheads.without_empty((titles, list(map(_cells, rows))), titles[1:])


def side_cost_sentences(run: Run) -> list[tuple[Row, str]]:
    return [(row, _sentence(row, kinds)) for row, kinds in _side_costs(run)]


def side_costs_in_short(run: Run) -> list[tuple[Row, str, int]]:
    """Of rows with the same kinds of side cost, returns the dearest, its sentence, and the number of the others."""
    alike = defaultdict(list)
    for row, kinds in sorted(_side_costs(run), key=lambda each: _cost(each[0]), reverse=True):
        alike[kinds].append(row)
    return [(row, _sentence(row, kinds), len(others)) for kinds, (row, *others) in alike.items()]


def _side_costs(run: Run) -> list[tuple[Row, tuple[str, ...]]]:
    measured = [row for row in run.rows if row.status == "ok"]
    baselines = {row.group.id: row for row in reversed(measured)}
    found = ((row, standing_out(row, baselines[row.group.id])) for row in measured)
    return [(row, kinds) for row, shown in found if (kinds := tuple(key for key in _SIDE_COSTS if key in shown))]


def _sentence(row: Row, kinds: tuple[str, ...]) -> str:
    cells = dict(zip(SIDE_COST_HEADER, overheads.side_cost_cells(row), strict=True))
    return ", and ".join(_SIDE_COSTS[key].format(cells[key]) for key in kinds)


def standing_out(row: Row, baseline: Row) -> set[str]:
    """Returns the titles of the side costs that say something which the time per step does not."""
    step, found = row.sides[HEAD].per_step.estimate, set()
    if row.tail and baseline.tail and row.tail.has_a_p99 and baseline.tail.has_a_p99:
        usual = baseline.tail.p99 / baseline.sides[HEAD].per_step.estimate
        found |= {"p99 step", "longest"} if row.tail.p99 / step > _TIMES_THE_USUAL_TAIL * usual else set()
    if row.memory and (row.memory.per_step or row.memory.per_event):
        found.add("memory kept")
    if row.switching:
        slow = min(_STEPS_OF_A_SLOW_SWITCH * step, _SECONDS_OF_A_SLOW_SWITCH)
        grows = (row.switching.leave_per_step or 0) > row.threshold * step
        found |= {"enter"} if row.switching.enter > slow else set()
        found |= {"leave"} if row.switching.leave > slow or grows else set()
    if row.residue and verdicts.verdict(row.residue, row.threshold) == "slower":
        found.add("residue")
    return found


def _cost(row: Row) -> tuple[float, float]:
    head = row.sides[HEAD]
    ratios = (each.estimate for each in (head.overhead, row.total_overhead) if each)
    return max(ratios, default=0), head.per_step.estimate


def _cells(row: Row) -> list[str]:
    """The total, which has the work that is put off until the feature stops, is given wherever it is larger."""
    step, overhead, total = row.sides[HEAD].per_step.estimate, row.sides[HEAD].overhead, overheads.total_cell(row)
    figures = ["", "", "", ""]
    if overhead:
        added, percent = step - step / overhead.estimate, units.percent(overhead.estimate)
        is_larger = total != percent and _cost(row)[0] > overhead.estimate
        figures = [percent, units.span(overhead), units.cost(added, row, signed=True), total * is_larger]
    return [row.id, *figures, units.cost(step, row), overheads.budget_cell(row)]
