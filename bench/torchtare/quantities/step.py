"""What one step costs: the quantity that gives a row its overhead, its change and its verdict."""

import math
import statistics
from collections.abc import Iterator
from dataclasses import replace

from torchtare.engine.quantity import Quantity
from torchtare.engine.series import Need, Reader, Series, per_step, ratio
from torchtare.model.plan import BASE, DEFAULT_HORIZON, HEAD, Group
from torchtare.model.results import Figures, Interval, Row
from torchtare.model.samples import Key
from torchtare.stats import verdicts
from torchtare.stats.estimates import FIRST_TRIALS, Estimate
from torchtare.stats.intervals import interval

_DRIFT_OF_A_MACHINE = 1.25


class Step(Quantity):
    name = "step"

    def ways_to_fail(self, group: Group, *, is_gate: bool) -> int:
        return sum(is_gate + (state in group.budgets) for state in group.selected)

    def needs(self, series: Series, state: str) -> Iterator[Need]:
        sides, states, overhead = series.sides(state), series.states(state), series.overhead(state)
        if sides:
            yield from _until_decided(series, sides, series.change(state), ratio(per_step, sides))
        if states and states in series.questions(state):
            yield from _until_decided(series, states, overhead, ratio(per_step, states))
            if series.standing(state) == "unsure" and overhead and not (overhead.more_short or overhead.more_long):
                yield Need(states, "short", 1)  # A budget in seconds also needs the baseline's time to be known.
        elif states:
            yield from _first_trials(series, states)
        elif not sides:
            yield from _first_trials(series, ((HEAD, state),))
            yield from horizon_needs(series, ((HEAD, state),), None, lambda _: None)

    def added_to(self, row: Row, series: Series) -> Row:
        group, measurement, state = series.group, series.measurement, row.state
        inspections = [measurement.programs[key].inspection for key in measurement.keys(state)]
        timed, overhead = series.processes((HEAD, state)), series.overhead(state)
        head, complete, standing = _figures(series, HEAD, state), series.reached_horizon(state), series.standing(state)
        warnings = list(measurement.warnings.get(state, []))
        if series.baseline is None:
            warnings.append("its baseline failed, so it has no overhead")
        listens_to_more = state == "active" and any(each.listens_to_more for each in inspections)
        row = replace(
            row,
            warnings=warnings,
            sides={HEAD: head},
            processes=len(timed),
            steps=min(process.steps for process in timed),
            has_cost_per_event=not (measurement.at_compile_time or listens_to_more),
            limit=group.budgets.get(state),
            budget="unsure" if standing == "within" and not complete else standing,
            accepted=state in group.accepted,
            uncompared="same code" if state in measurement.same_code else None,
            calls={name: calls for each in reversed(inspections) for name, calls in each.calls.items()},
            causes=measurement.causes.get(state),
        )
        if (change := series.change(state)) is None:
            if overhead and (overhead.more_short or overhead.more_long) and not row.budget:
                warnings.append("measuring stopped before the interval was narrow; more --time will narrow it")
            is_new = state in measurement.uncompared and state in group.new
            return replace(row, verdict="new", uncompared="new") if is_new else row
        base = _figures(series, BASE, state)
        warnings += _event_changes(base.events, head.events)
        verdict = verdicts.verdict(change.interval, group.threshold, complete=complete)
        return replace(row, sides={BASE: base, HEAD: head}, change=change.interval, verdict=verdict)


def horizon_needs(series: Series, keys: tuple[Key, ...], found: Estimate | None, read: Reader) -> Iterator[Need]:
    """Asks for a pilot. A ratio that fails already needs only a check of the default horizon, unless that disagrees."""
    horizon = series.measurement.horizon
    if not horizon or len(series.trials(*keys)) < FIRST_TRIALS - 1 or series.trials(*keys, kind="long"):
        return
    checks = series.values(read, "check")
    if not (found and found.limit and found.interval.estimate > found.limit) or horizon.asked:
        yield Need(keys, "long", 1)
    elif not (checks and found.agrees_with(checks)):
        yield Need(keys, "long" if checks else "check", 1)


def _until_decided(series: Series, keys: tuple[Key, ...], found: Estimate | None, read: Reader) -> Iterator[Need]:
    yield from series.needs(keys, found)
    yield from horizon_needs(series, keys, found, read)
    if found and found.limit and not found.is_long and found.interval.high < found.limit:
        # An interval knows only the processes that it has met, so a pass goes on for about as long as a pilot takes.
        wanted = verdicts.trials_to_meet_a_slow_one(found.limit / max(1, found.interval.estimate) - 1, series.risk)
        spent = sum(trial.seconds / len(trial.processes) for trial in series.trials(*keys))
        if len(found.short) < wanted and spent < DEFAULT_HORIZON.seconds:
            yield Need(keys, "short", wanted - len(found.short), tops_up=True)


def _first_trials(series: Series, keys: tuple[Key, ...]) -> Iterator[Need]:
    if (lacking := FIRST_TRIALS - len(series.values(lambda trial: min(trial.per_step[key] for key in keys)))) > 0:
        yield Need(keys, "short", lacking)


def _figures(series: Series, side: str, state: str) -> Figures:
    own = interval(series.values(lambda trial: trial.per_step[side, state]), series.risk.alone)
    scale, overhead = _cost(series, side, state) / own.estimate, series.overhead(state, side)
    cost = Interval(*(scale * each for each in own))
    figures = overhead.interval if overhead else None, _events(series, side, state)
    return Figures(cost, *figures) if series.measurement.metric == "time" else Figures(None, *figures, cost)


def _cost(series: Series, side: str, state: str) -> float:
    """Programs are measured at different times while the machine's speed drifts, so only their ratios hold.

    One program therefore gives a cost by itself, and the others follow from it.
    """
    change, overhead = series.change(state), series.overhead(state)
    if side == BASE and change:
        return _cost(series, HEAD, state) / change.interval.estimate
    if overhead and series.baseline and not (change and change.is_long and not overhead.long):
        return _cost(series, HEAD, series.baseline) * overhead.interval.estimate
    key = BASE if change else HEAD, state
    short, long = (series.values(lambda trial: trial.per_step[key], kind) for kind in ("short", "long"))
    is_late = long and statistics.geometric_mean(long) > _DRIFT_OF_A_MACHINE * max(short)
    return statistics.geometric_mean(long if is_late else short) * (change.interval.estimate if change else 1)


def _events(series: Series, side: str, state: str) -> float | None:
    if state not in ("idle", "active"):
        return None
    counted = [each for each in series.processes((side, "active")) if each.events is not None]
    if series.measurement.at_compile_time or series.group.first_step or not counted:
        return series.measurement.events.get(side)
    return sum(each.events or 0 for each in counted) / sum(each.steps for each in counted)


def _event_changes(base: float | None, head: float | None) -> list[str]:
    if base is None or head is None:
        return []
    if base == 0 and head > 0:
        return ["the base records no event: this change adds the instrumentation"]
    # A count that is not whole depends on where the timing stopped.
    tolerance = 0 if float(base).is_integer() and float(head).is_integer() else 0.1
    if math.isclose(base, head, rel_tol=tolerance):
        return []
    return [f"the events of a step went from {base:.6g} on the base to {head:.6g} on the head"]
