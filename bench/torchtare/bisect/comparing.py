"""Answers one question of a bisection: a gate between two commits that is cut down to it, and stores nothing."""

import time
from collections.abc import Callable, Collection
from dataclasses import replace

from torchtare.bisect import search
from torchtare.bisect.model import Answer, Question, Reading, Signal
from torchtare.commands.machine import open_machine
from torchtare.commands.measure import Measuring, Tell, risk_of
from torchtare.commands.planning import Plan
from torchtare.model.plan import BASE, HEAD, Group
from torchtare.model.results import Interval, Row
from torchtare.model.samples import Unmeasured
from torchtare.quantities.compile_path import CompilePath
from torchtare.quantities.first_step import FirstStep
from torchtare.quantities.total import Total
from torchtare.report.readings import sentences
from torchtare.sides import isolation
from torchtare.stats.intervals import Risk

_RISK_OF_A_PROBE = Risk(0.15, 0.15)
"""It is large because a probe that misleads costs only time."""
_CHECKS_OF_SOME_ROWS = (FirstStep.name, CompilePath.name)
"""A row lacks these where they have nothing to find: no cost fades, or nothing is compiled."""


def ends(plan: Plan, tell: Tell, seconds_if_slower: float) -> Answer:
    """Gates every selected row. Once a row is slower it stops after so many seconds, to leave the search some time."""
    with open_machine(plan, plan.groups) as here:
        gate, began = Measuring(plan, here, plan.groups, risk_of(plan, here.runnable), tell), time.monotonic()

        def is_enough() -> bool:
            is_late = time.monotonic() - began > seconds_if_slower
            return is_late and any(row.regressed and not row.accepted for row in gate.rows())

        gate.run(_checking_the_code(plan, gate, is_enough))
        ran_out = is_enough() or not here.context.deadline.has_time()
        gate.find_causes()
        run = gate.so_far(None, [], None)
        readings, in_short_trials = _readings(run.rows), _readings(gate.rows(with_long_trials=False))
    rest = replace(run, rows=[replace(row, accepted=row.accepted or row.regressed) for row in run.rows])
    notes = [f"{row.id} was skipped: {row.reason}" for row in run.rows if row.status == "skipped" and not row.unreached]
    if run.why_uncompared:
        notes.append("no row ran the commits' source, so nothing was compared; check the config's 'source'")
    if run.reaches_no_row:
        notes.append("nothing that the rows run differs between the two ends")
    if run.untimed_in_the_patch:
        notes.append(f"not exercised by any timed step: {', '.join(run.untimed_in_the_patch)}")
    return Answer(
        {
            signal: replace(each, needs_horizon=each.change != getattr(in_short_trials.get(signal), "change", None))
            for signal, each in readings.items()
            if not _repeats_the_step(signal, readings)
        },
        {row.id: str(row.reason) for row in run.rows if row.status == "failed"},
        time.monotonic() - began,
        ran_out,
        rest.outcome,
        notes,
    )


def answer(plan: Plan, question: Question, needing_horizon: Collection[Signal], tell: Tell) -> Answer:
    """Measures only the question's rows, and only the quantities and long trials that its signals need."""
    signals, either = question.signals, question.either
    # Forks that swap a patch's code in miss what it does while torch is imported, which only long trials would show.
    is_long = any(each in needing_horizon for each in signals) or bool(plan.sides[-1].bodies_changed and not either)
    step, *others = plan.quantities
    others = [each for each in others if (is_long if isinstance(each, Total) else any(own.check for own in signals))]
    groups = [narrowed for group in plan.groups if (narrowed := _narrowed(group, signals)).selected]
    plan = replace(plan, quantities=(step, *others))
    with open_machine(plan, groups) as here:
        risk = _RISK_OF_A_PROBE if either else Risk.of(plan.settings.confidence, len(signals))
        gate, began = Measuring(plan, here, groups, risk, tell), time.monotonic()
        for each in () if is_long else gate.experiments:
            each.measurement.horizon = None

        def is_enough() -> bool:
            reading = _readings(gate.rows()).get(signals[0])
            ended = (each.series.reached_horizon(state) for each in gate.experiments for state in each.group.selected)
            return bool(either and reading and all(ended) and search.is_settled(reading, either))

        gate.run(_checking_the_code(plan, gate, is_enough))
        ran_out = not here.context.deadline.has_time()
        if not either:
            gate.find_causes()
        return answer_from(gate.rows(), signals, time.monotonic() - began, ran_out=ran_out)


def answer_from(rows: Collection[Row], signals: Collection[Signal], seconds: float, *, ran_out: bool) -> Answer:
    """A signal that was not measured counts as a failure of its row, so that it clears no commit."""
    by_id, read = {row.id: row for row in rows}, _readings(rows)
    found, failures = {}, {}
    for signal in signals:
        row = by_id[signal.row]
        if row.unreached:
            found[signal] = _no_change(row)
        elif row.change is None:
            failures[row.id] = row.reason or "it could not be compared"
        elif signal in read:
            found[signal] = read[signal]
        elif signal.check in _CHECKS_OF_SOME_ROWS and not ran_out:
            found[signal] = _no_change(row)
        else:
            failures[row.id] = f"its {signal.check} could not be measured"
    return Answer(found, failures, seconds, ran_out)


def _no_change(row: Row) -> Reading:
    return Reading(Interval(1, 1, 1), "same", row.threshold)


def _checking_the_code(plan: Plan, gate: Measuring, is_enough: Callable[[], bool]) -> Callable[[], bool]:
    """A gate's proofs know only its two sides, and here the working tree is a third."""
    (base, head), tree = plan.sides, plan.repository

    def after_each_task() -> bool:
        for each in gate.experiments:
            loaded = {key: program.inspection.loaded for key, program in each.measurement.programs.items()}
            for state in each.measurement.alive(each.group.selected) if base.root != head.root else ():
                old, new = loaded.get((BASE, state)), loaded.get((HEAD, state))
                if tree and old and new and (reason := isolation.fell_back(base, old, head, new, tree)):
                    each.measurement.drop((state,), Unmeasured("failed", reason))
        return is_enough()

    return after_each_task


def _narrowed(group: Group, signals: Collection[Signal]) -> Group:
    """A check may be about the difference from the baseline, and a residue needs the state that follows `active`."""
    own = {state: [each for each in signals if each.row == group.name.row_id(state)] for state in group.selected}
    wanted = {state for state in own if own[state]}
    checks = {each.check.replace("_gpu", "") for state in wanted for each in own[state] if each.check}
    wanted |= {group.selected[0]} if checks else set()
    wanted |= set(group.states[-2:]) if "residue" in checks else set()
    return replace(
        group,
        selected=tuple(state for state in group.selected if state in wanted),
        accepted=(),
        fail_on=tuple(name for name in group.fail_on if name in checks),
    )


def _readings(rows: Collection[Row]) -> dict[Signal, Reading]:
    found = {}
    for row in rows:
        if row.change and row.verdict and not row.accepted:
            found[Signal(row.id)] = Reading(row.change, row.verdict, row.threshold, causes=row.causes)
            for check in row.checks:
                own = [each for each in row.readings if each.name == check.name]
                found[Signal(row.id, check.name)] = Reading(
                    check.change,
                    check.verdict,
                    own[0].threshold if own else row.threshold,
                    causes=row.causes,
                    details=tuple(sentences(replace(row, readings=own))),
                )
    return found


def _repeats_the_step(signal: Signal, readings: dict[Signal, Reading]) -> bool:
    """The total is the steps' own figure where the exit adds nothing."""
    own, step = readings[signal], readings[Signal(signal.row)]
    return signal.check is not None and (own.change, own.verdict) == (step.change, step.verdict)
