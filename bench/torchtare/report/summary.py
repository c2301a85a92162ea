"""The two short tables that end a run: what each feature costs, and the side costs that stand out."""

from torchtare.model.plan import HEAD
from torchtare.model.results import Interval, Row, Run
from torchtare.report import overheads, units
from torchtare.report.overheads import SIDE_COST_HEADER, Table
from torchtare.stats import verdicts

_TIMES_THE_USUAL_TAIL = 3
_STEPS_OF_A_SLOW_SWITCH = 100
_SECONDS_OF_A_SLOW_SWITCH = 0.1


def features(run: Run) -> Table:
    """A line for each group. Its first two columns hold text."""
    groups: dict[str, dict[str, Row]] = {}
    for row in run.rows:
        if row.status != "skipped":
            groups.setdefault(row.group.id, {})[row.state] = row
    has_several_devices = len({row.group.device for row in run.rows if row.status != "skipped"}) > 1
    lines = []
    for states in groups.values():
        first = next(iter(states.values()))
        case = f"{first.group.suite}/{first.group.variant}" + f" on {first.group.device}" * has_several_devices
        step = units.cost(first.sides[HEAD].per_step.estimate, first) if HEAD in first.sides else "failed"
        idle, active = states.get("idle"), states.get("active")
        lines.append([first.group.feature or "", case, step, *_cells(idle), *_cells(active), _total(active)])
    titles = ["feature", "case", "baseline", "idle", "per event", "active", "per event", "with exit"]
    return overheads.without_empty((titles, lines), titles[2:])


def side_costs(run: Run) -> Table:
    """A line for each row that has a side cost which stands out, with only those costs."""
    measured = [row for row in run.rows if row.status == "ok"]
    baselines = {row.group.id: row for row in reversed(measured)}
    lines = [
        [row.id, *(cell * (title in shown) for title, cell in zip(SIDE_COST_HEADER, cells, strict=True))]
        for row in measured
        if (shown := standing_out(row, baselines[row.group.id]))
        for cells in [overheads.side_cost_cells(row)]
    ]
    return overheads.without_empty((["row", *SIDE_COST_HEADER], lines), SIDE_COST_HEADER)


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


def _cells(row: Row | None) -> list[str]:
    if row is None or row.status == "failed":
        return ["failed" if row else "", ""]
    overhead = row.sides[HEAD].overhead
    return [_with_margin(overhead) if overhead else "", overheads.per_event(row).partition(" ±")[0]]


def _total(row: Row | None) -> str:
    """The total is given only where the work at exit clearly adds to the steps."""
    overhead = row.sides[HEAD].overhead if row and row.status == "ok" else None
    total = row.total_overhead if row else None
    if not (total and overhead):
        return ""
    return _with_margin(total) if (total.low if total.is_bounded else total.estimate) > overhead.high else ""


def _with_margin(ratio: Interval) -> str:
    if not ratio.is_bounded:
        return f"{units.percent(ratio.estimate)} ±?"
    points = ratio.margin * 100
    return f"{units.percent(ratio.estimate)} ±{points:,.{0 if points >= 9.95 else 1}f}"
