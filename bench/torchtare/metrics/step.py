"""What one step costs: the quantity that gives a row its overhead, its change and its verdict."""

import math
import statistics
from collections.abc import Collection
from dataclasses import replace

from torchtare.metrics.quantity import Quantity
from torchtare.model.plan import BASE, HEAD, Group, Metric
from torchtare.model.results import Figures, Interval, Row
from torchtare.model.samples import Measurement
from torchtare.sampling import samplers
from torchtare.stats import ratios, verdicts
from torchtare.stats.intervals import interval
from torchtare.stats.ratios import Ratio
from torchtare.stats.series import Series

_SECONDS_PER_ROW_FOR_SLOW_PROCESSES = 10
_DRIFT_OF_A_MACHINE = 1.25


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
        vague = {state for state in states if _overhead_wants_replicates(series, state)}
        baseline = {series.baseline} if vague and series.baseline else set()
        return vague | baseline | {state for state in states if _change_wants_replicates(series, state)}

    def is_decided(self, series: Series, states: tuple[str, ...]) -> bool:
        """Whether no state wants replicates for any other reason than to meet more processes."""
        wanting = (_change_wants_replicates, _overhead_wants_replicates)
        return not any(wants(series, state, top_up=False) for state in states for wants in wanting)

    def added_to(self, row: Row, series: Series) -> Row:
        group, measurement, state = series.group, series.measurement, row.state
        timed = [process for replicate in measurement.replicates for process in replicate if process.state == state]
        head, complete = _head_figures(series, state), series.reached_horizon(state)
        standing = series.standing(state)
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
            budget="unsure" if standing == "within" and not complete else standing,
            accepted=state in group.accepted,
            uncompared="same code" if state in measurement.same_code else None,
            calls=measurement.calls.get(state, {}),
            causes=measurement.causes.get(state),
        )
        if (ratio := series.change(state)) is None:
            if _overhead_wants_replicates(series, state) and not row.budget:
                warnings.append("measuring stopped before the interval was narrow; more --time will narrow it")
            is_new = state in measurement.uncompared and state in group.new
            return replace(row, verdict="new", uncompared="new") if is_new else row
        change = ratio.of_steps
        base = _figures(
            measurement,
            _centred(_per_step(series, BASE, state), head.per_step.estimate / change.estimate),
            _overhead_on_the_base(series, state),
            _events(measurement, BASE, state),
        )
        warnings += _event_changes(base.events, head.events)
        verdict = verdicts.verdict(change, group.threshold, complete=complete)
        return replace(row, sides={BASE: base, HEAD: head}, change=change, verdict=verdict)


class Time(StepQuantity):
    name = "time"

    def sampler(self, group: Group) -> samplers.Sampler:
        return samplers.first_steps if group.first_step else samplers.in_turns


def _change_wants_replicates(series: Series, state: str, *, top_up: bool = True) -> bool:
    """Short replicates are of no use while long pairs contradict them."""
    change = series.change(state)
    if change is None or change.contradicted:
        return False
    if not verdicts.change_is_decided(change.short, series.risk, change.threshold):
        return True
    return top_up and change.verdict_on_total() != "slower" and _may_hide_slow_processes(series, change)


def _overhead_wants_replicates(series: Series, state: str, *, top_up: bool = True) -> bool:
    overhead = series.overhead_ratio(HEAD, state)
    if overhead is None or overhead.contradicted:
        return False
    if standing := series.standing(state, overhead.of_short):
        return standing == "unsure" or (top_up and standing == "within" and _may_hide_slow_processes(series, overhead))
    return not series.changes(state) and not verdicts.overhead_is_sharp(overhead.of_short, overhead.threshold)


def _may_hide_slow_processes(series: Series, ratio: Ratio) -> bool:
    """An interval knows only the processes that it has met, so a row that would pass goes on while that is cheap."""
    assert ratio.limit
    needed = verdicts.processes_to_meet_a_slow_one(ratio.limit / max(1, ratio.of_short.estimate) - 1, series.risk)
    allowed = _SECONDS_PER_ROW_FOR_SLOW_PROCESSES * len(series.group.selected)
    return len(ratio.short) < needed and series.measurement.seconds_in_replicates < allowed


def _head_figures(series: Series, state: str) -> Figures:
    per_step, overhead = _per_step(series, HEAD, state), series.overhead(HEAD, state)
    if overhead and series.baseline:
        # States stop being measured at different times while the machine's speed drifts, so only their ratio holds.
        per_step = _centred(per_step, _step_on_the_head(series, series.baseline) * overhead.estimate)
    else:
        per_step = _centred(per_step, _step_on_the_head(series, state))
    return _figures(series.measurement, per_step, overhead, _events(series.measurement, HEAD, state))


def _figures(measurement: Measurement, per_step: Interval, overhead: Interval | None, events: float | None) -> Figures:
    if measurement.metric == "instructions":
        return Figures(None, overhead, events, per_step)
    return Figures(per_step, overhead, events)


def _step_on_the_head(series: Series, state: str) -> float:
    """The long runs give it where they contradict the row's change, or differ by more than the machine drifts."""
    short, change = series.steps.values((HEAD, state)), series.change(state)
    if long := [ratios.seconds_per_step(run) for run in series.long_runs(state) if run.side == HEAD]:
        found = statistics.geometric_mean(long)
        if (change and change.contradicted) or found > _DRIFT_OF_A_MACHINE * max(short):
            return found
    return statistics.geometric_mean(short)


def _overhead_on_the_base(series: Series, state: str) -> Interval | None:
    """It has no long pair of its own. Where long pairs gave any of the three ratios around it, it follows from them."""
    own, on_head = series.overhead(BASE, state), series.overhead_ratio(HEAD, state)
    change, usual_change = series.change(state), series.change(series.baseline or state)
    if (
        own
        and on_head
        and change
        and usual_change
        and any(each.contradicted for each in (on_head, change, usual_change))
    ):
        return _centred(own, on_head.of_steps.estimate * usual_change.of_steps.estimate / change.of_steps.estimate)
    return own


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
