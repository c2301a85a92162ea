"""What an unsure row leaves open, what that means for the run, and how much time would decide it."""

from torchtare.model.plan import HEAD
from torchtare.model.results import Row, Run
from torchtare.report import units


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
    missed = row.doubt.missed_horizon if row.doubt else None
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
        **{f" in its {each.name}": highs.get(each.name, 1) for each in row.readings if each.change},
    }
    still = [
        f"{units.percent(high)} still possible{place}" for place, high in places.items() if high >= 1 + row.threshold
    ]
    return f"measuring stopped with {' and '.join(still)}" if still else None


def _horizon_not_reached(row: Row) -> str:
    covered = f" (it covered {units.coverage(row.horizon)})" if row.horizon and row.horizon.steps else ""
    return f"measuring stopped before it reached its horizon{covered}, so later costs are not ruled out"


def _why_it_blocks(row: Row, run: Run, missed: str | None) -> str:
    if run.strict:
        return "no unsure row passes under --strict or 'unsure: fail' (exit 4)"
    if missed:
        way_out = "" if missed == "asked" else ", or set 'unsure: warn' in the config"
        return f"such a row does not pass (exit 4): raise --time or shorten the horizon{way_out}"
    if row.counted and row.doubt and not row.doubt.more_seconds:
        return (
            "a count cannot clear a step that may wait (exit 4): measure its time, or set 'unsure: warn' in the config"
        )
    if any(not each.sides for each in row.readings):
        return "a row that lacks a figure which was asked for does not pass (exit 4)"
    past = "slower" if "unsure" in row.verdicts else "over its budget" if row.budget == "unsure" else "over its limit"
    return (
        f"a row that may be {past} by twice its threshold does not pass (exit 4): "
        "raise --time, or set 'unsure: warn' in the config"
    )
