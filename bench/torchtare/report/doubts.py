"""What an unsure row leaves open, what that means for the run, and how much time would decide it."""

import math

from torchtare.model.plan import HEAD
from torchtare.model.results import Row, Run
from torchtare.report import units

_GRAVE_THRESHOLDS = 5
"""The factor that the sentences name. A test holds it equal to the one by which `metrics/doubt.py` decides."""


def advice(run: Run) -> str | None:
    """Names the `--time` that should decide the run's unsure rows, if it is known."""
    if (seconds := run.time_to_decide) is None:
        return None
    several = sum(row.doubt is not None and not row.accepted for row in run.rows) > 1
    return f"--time {units.duration(seconds)} should decide {'them' if several else 'it'}"


def blocks(row: Row, run: Run) -> bool:
    """Whether the row's doubt is enough to keep the run from passing."""
    return not row.accepted and row.undecided and (run.strict or bool(row.doubt and row.doubt.blocks))


def sentence(row: Row, run: Run) -> str | None:
    missed = _missed_its_horizon(row)
    parts = [_still_possible(row), _horizon_not_reached(row) if missed else None]
    if blocks(row, run) and not row.regressed:
        parts.append(_why_it_blocks(row, run, missed))
    return "; ".join(filter(None, parts)) or None


def budget_as_fraction(row: Row) -> float | None:
    """Returns the row's budget as a fraction of its baseline's cost."""
    head = row.sides[HEAD]
    if not (row.limit and head.overhead):
        return None
    return row.limit.limit / (head.per_step.estimate / head.overhead.estimate if row.limit.in_seconds else 1)


def _still_possible(row: Row) -> str | None:
    """An interval that is under the threshold is left out, since only the horizon keeps it from `same`."""
    highs = {check.name: check.change.high for check in row.checks if check.verdict == "unsure"}
    steps = row.change.high if row.change and row.verdict == "unsure" else 1
    total = highs.get("total", 1)
    places = {
        "": steps,
        " in total": total if total > steps else 1,
        " in the host's time": highs.get("host", 1),
    }
    still = [
        f"{units.percent(high)} still possible{place}" for place, high in places.items() if high >= 1 + row.threshold
    ]
    return f"measuring stopped with {' and '.join(still)}" if still else None


def _missed_its_horizon(row: Row) -> bool:
    """A row does not record this. It shows in that no long run was made, or that no interval explains the doubt."""
    if row.horizon is None or not row.undecided:
        return False
    if not row.horizon.steps or (row.verdict == "unsure" and row.change and row.change.high < 1 + row.threshold):
        return True
    return bool(row.doubt and row.doubt.blocks) and _largest_possible(row) < 1 + _GRAVE_THRESHOLDS * row.threshold


def _largest_possible(row: Row) -> float:
    highs = [check.change.high for check in row.checks if check.verdict == "unsure"]
    if row.verdict == "unsure" and row.change:
        highs.append(row.change.high)
    if row.budget == "unsure":
        overhead, budget = row.sides[HEAD].overhead, budget_as_fraction(row)
        highs.append(overhead.high / (1 + budget) if overhead and budget is not None and budget > -1 else math.inf)
    return max(highs, default=1)


def _horizon_not_reached(row: Row) -> str:
    covered = f" (it covered {units.coverage(row.horizon)})" if row.horizon and row.horizon.steps else ""
    return f"time ran out before it reached its horizon{covered}, so later costs are not ruled out"


def _why_it_blocks(row: Row, run: Run, missed: bool) -> str:
    if run.strict:
        return "no unsure row passes under --strict or 'unsure: fail' (exit 4)"
    if missed:
        way_out = "" if row.horizon and row.horizon.steps else ", or with the default horizon set 'unsure: warn'"
        return f"such a row does not pass (exit 4): raise --time or shorten the horizon{way_out}"
    past = "over its budget" if row.budget == "unsure" and "unsure" not in row.verdicts else "slower"
    return (
        f"a row that may be {past} by {_GRAVE_THRESHOLDS} times its threshold does not pass (exit 4): "
        "raise --time, or set 'unsure: warn' in the config"
    )
