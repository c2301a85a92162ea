"""What one step costs: the quantity that gives a row its overhead, its change and its verdict."""

import math
from collections.abc import Collection
from dataclasses import replace

from torchtare.metrics.quantity import Quantity
from torchtare.model.plan import BASE, HEAD, Group, Metric
from torchtare.model.results import Figures, Interval, Row, Standing
from torchtare.model.samples import Measurement
from torchtare.sampling import samplers
from torchtare.stats import verdicts
from torchtare.stats.intervals import interval
from torchtare.stats.series import Series


class StepQuantity(Quantity):
    """A subclass says how a step's cost is sampled. The statistics are the same for all."""

    name: Metric
    parents_have_bias = True
    """Whether all forks of one parent are alike fast or slow, by its layout in memory."""

    def check_usable(self, groups: list[Group]) -> None:
        """Raises UsageError if this machine, or a setting of a group, rules the quantity out."""

    def obstacle(self, group: Group) -> str | None:
        """Why the group has to be skipped, if it has to."""
        return None

    def sampler(self, group: Group) -> samplers.Sampler:
        raise NotImplementedError

    def ways_to_fail(self, group: Group, *, is_gate: bool) -> int:
        return sum(is_gate + (state in group.budgets) for state in group.selected)

    def undecided(self, series: Series, states: tuple[str, ...]) -> Collection[str]:
        vague = {state for state in states if _overhead_is_vague(series, state)}
        baseline = {series.baseline} if vague and series.baseline else set()
        return vague | baseline | {state for state in states if _change_is_open(series, state)}

    def added_to(self, row: Row, series: Series) -> Row:
        group, measurement, state = series.group, series.measurement, row.state
        timed = [process for replicate in measurement.replicates for process in replicate if process.state == state]
        head = _head_figures(series, state)
        warnings = list(measurement.warnings.get(state, []))
        if series.baseline is None:
            warnings.append("its baseline failed, so it has no overhead")
        row = replace(
            row,
            warnings=warnings,
            sides={HEAD: head},
            processes=sum(process.side == HEAD for process in timed),
            steps=min(process.steps for process in timed),
            has_cost_per_event=not (measurement.at_compile_time or (state == "active" and measurement.listens_to_more)),
            limit=group.budgets.get(state),
            budget=_standing(series, state),
            accepted=state in group.accepted,
            calls=measurement.calls.get(state, {}),
            causes=measurement.causes.get(state),
        )
        if not (changes := series.changes(state)):
            if _overhead_is_vague(series, state) and not row.budget:
                warnings.append("measuring stopped before the interval was narrow; more --time will narrow it")
            return replace(row, verdict="new" if state in measurement.uncompared and state in group.new else None)
        change = interval(changes, series.risk)
        base = Figures(
            _centred(_per_step(series, BASE, state), head.per_step.estimate / change.estimate),
            series.overhead(BASE, state),
            _events(measurement, BASE, state),
        )
        warnings += _event_changes(base.events, head.events)
        verdict = verdicts.verdict(change, group.threshold)
        return replace(row, sides={BASE: base, HEAD: head}, change=change, verdict=verdict)


class Time(StepQuantity):
    name = "time"

    def sampler(self, group: Group) -> samplers.Sampler:
        return samplers.first_steps if group.first_step else samplers.in_turns


def _change_is_open(series: Series, state: str) -> bool:
    changes = series.changes(state)
    return bool(changes) and not verdicts.change_is_decided(changes, series.risk, series.group.threshold)


def _overhead_is_vague(series: Series, state: str) -> bool:
    """Whether the overhead's interval is too wide for its budget, or too wide to be the row's only result."""
    if (overhead := series.overhead(HEAD, state)) is None:
        return False
    if state in series.group.budgets:
        return _standing(series, state) == "unsure"
    return not series.changes(state) and not verdicts.overhead_is_sharp(overhead, series.group.threshold)


def _standing(series: Series, state: str) -> Standing | None:
    if state not in series.group.budgets:
        return None
    overhead = series.overhead(HEAD, state)
    if overhead is None or series.baseline is None:
        return "unsure"
    baseline = interval(series.steps.values((HEAD, series.baseline)), series.risk)
    return verdicts.standing(overhead, baseline, series.group.budgets[state])


def _head_figures(series: Series, state: str) -> Figures:
    per_step, overhead = _per_step(series, HEAD, state), series.overhead(HEAD, state)
    if overhead and series.baseline:
        # States stop being measured at different times while the machine's speed drifts, so only their ratio holds.
        per_step = _centred(per_step, _per_step(series, HEAD, series.baseline).estimate * overhead.estimate)
    return Figures(per_step, overhead, _events(series.measurement, HEAD, state))


def _per_step(series: Series, side: str, state: str) -> Interval:
    return interval(series.steps.values((side, state)), series.risk.alone)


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
