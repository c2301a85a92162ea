"""Turns what was measured of a group into its rows."""

import math
from dataclasses import replace
from functools import partial

from torchtare.model.plan import BASE, HEAD, Group
from torchtare.model.results import Figures, Interval, Row
from torchtare.model.samples import Measurement
from torchtare.stats import hosts, side_costs, verdicts
from torchtare.stats.intervals import Risk, interval
from torchtare.stats.series import Series


def rows(group: Group, measurement: Measurement, risk: Risk) -> list[Row]:
    series = Series(group, measurement, risk)
    return [_whole_row(group, state, measurement, series) for state in group.selected]


def _whole_row(group: Group, state: str, measurement: Measurement, series: Series) -> Row:
    row = _row(group, state, measurement, series)
    if not row.sides:
        return row
    if group.feature:
        row = side_costs.added_to(row, group, measurement, series)
    return replace(hosts.added_to(row, group, measurement, series), straggler=series.straggler(state))


def _row(group: Group, state: str, measurement: Measurement, series: Series) -> Row:
    row = partial(Row, group.name, state, group.version, group.threshold)
    if why := measurement.unmeasured.get(state):
        return row(why.status, why.reason)
    timed = [process for replicate in measurement.replicates for process in replicate if process.state == state]
    head = _head_figures(state, measurement, series)
    warnings = list(measurement.warnings.get(state, []))
    if series.baseline is None:
        warnings.append("its baseline failed, so it has no overhead")
    measured = row(
        "ok",
        warnings=warnings,
        sides={HEAD: head},
        processes=sum(process.side == HEAD for process in timed),
        steps=min(process.steps for process in timed),
        has_cost_per_event=not (measurement.at_compile_time or (state == "active" and measurement.listens_to_more)),
        limit=group.budgets.get(state),
        budget=series.standing(state),
        accepted=state in group.accepted,
        calls=measurement.calls.get(state, {}),
        causes=measurement.causes.get(state),
        metric="instructions" if measurement.replicates[0][0].slices[0].instructions else "time",
    )
    if not (changes := series.changes(state)):
        if series.needs_overhead(state) and not measured.budget:
            warnings.append("measuring stopped before the interval was narrow; more --time will narrow it")
        return replace(measured, verdict="new" if state in measurement.uncompared and state in group.new else None)
    change = interval(changes, series.risk)
    base = Figures(
        _centred(interval(series.per_step(BASE, state), series.risk.alone), head.per_step.estimate / change.estimate),
        series.overhead(BASE, state),
        _events(measurement, BASE, state),
    )
    warnings += _event_changes(base.events, head.events)
    verdict = verdicts.verdict(change, group.threshold)
    return replace(measured, sides={BASE: base, HEAD: head}, change=change, verdict=verdict)


def _head_figures(state: str, measurement: Measurement, series: Series) -> Figures:
    per_step = interval(series.per_step(HEAD, state), series.risk.alone)
    overhead = series.overhead(HEAD, state)
    if overhead and series.baseline:
        # States stop at different times while the machine's speed drifts, so only their ratio carries over.
        baseline = interval(series.per_step(HEAD, series.baseline), series.risk.alone)
        per_step = _centred(per_step, baseline.estimate * overhead.estimate)
    return Figures(per_step, overhead, _events(measurement, HEAD, state))


def _centred(old: Interval, estimate: float) -> Interval:
    scale = estimate / old.estimate
    return Interval(estimate, old.low * scale, old.high * scale)


def _events(measurement: Measurement, side: str, state: str) -> float | None:
    if state not in ("idle", "active"):
        return None
    counted = [
        (process.events, process.steps)
        for replicate in measurement.replicates
        for process in replicate
        if process.side == side and process.events is not None
    ]
    if measurement.at_compile_time or not counted:
        return measurement.events.get(side)
    return sum(events for events, _ in counted) / sum(steps for _, steps in counted)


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
