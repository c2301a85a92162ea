"""Answers one question of a bisection: a gate between two commits that is cut down to it, and stores nothing."""

import time
from collections.abc import Callable, Collection
from dataclasses import replace

from torchtare.commands import measure
from torchtare.commands.machine import Machine, open_machine
from torchtare.commands.planning import Plan
from torchtare.commands.time_account import TimeAccount
from torchtare.metrics.compile_path import CompilePath
from torchtare.metrics.first_step import FirstStepCost
from torchtare.metrics.horizon import LongRuns
from torchtare.metrics.registry import Quantities
from torchtare.model.bisection import Answer, Question, Reading, Signal
from torchtare.model.plan import BASE, HEAD, Group
from torchtare.model.results import Interval, Row
from torchtare.model.samples import Progress, Unmeasured
from torchtare.report.readings import sentences
from torchtare.sampling.context import OutOfTime
from torchtare.scheduling import bisection, schedule
from torchtare.scheduling.group_runner import GroupRunner
from torchtare.sides import isolation
from torchtare.stats.intervals import Risk
from torchtare.stats.series import Series

Tell = Callable[[Progress], None]

_RISK_OF_A_PROBE = Risk(0.15, 0.15)
"""It is large because a probe that misleads costs only time."""
_CHECKS_OF_SOME_ROWS = (FirstStepCost.name, CompilePath.name)
"""A row lacks these where they have nothing to find: no cost fades, or nothing is compiled."""


def ends(plan: Plan, tell: Tell, seconds_if_slower: float) -> Answer:
    """Gates every selected row. Once a row is slower it stops after so many seconds, to leave the search some time."""
    with open_machine(plan, plan.groups) as here:
        risk = Risk.of(plan.settings.confidence, measure.ways_to_fail(plan, here.runnable))
        gate = _Gate(plan, here, risk, tell)

        def is_enough() -> bool:
            return gate.seconds > seconds_if_slower and any(row.regressed and not row.accepted for row in gate.rows())

        stopped = gate.run(is_enough, explain=True, skip_unreached=True)
        account = TimeAccount(tell, here.context.deadline, 0, list)
        run = measure.Results(plan, here, gate.runners, [], None, risk, account).so_far(None)
        readings, in_short_processes = _readings(run.rows), _readings(gate.rows(with_long_runs=False))
    rest = replace(run, rows=[replace(row, accepted=row.accepted or row.regressed) for row in run.rows])
    notes = [f"{row.id} was skipped: {row.reason}" for row in run.rows if row.status == "skipped"]
    if run.why_uncompared:
        notes.append("no row ran the commits' source, so nothing was compared; check the config's 'source'")
    if run.not_exercised:
        notes.append(f"not exercised by any timed step: {', '.join(run.not_exercised)}")
    return Answer(
        {
            signal: replace(each, needs_horizon=each.change != getattr(in_short_processes.get(signal), "change", None))
            for signal, each in readings.items()
            if not _repeats_the_step(signal, readings)
        },
        {row.id: str(row.reason) for row in run.rows if row.status == "failed"},
        gate.seconds,
        stopped or gate.ran_out,
        rest.outcome,
        notes,
    )


def answer(plan: Plan, question: Question, needing_horizon: Collection[Signal], tell: Tell) -> Answer:
    """Measures only the question's rows, and only the quantities and long runs that its signals need."""
    signals, either = question.signals, question.either
    # Forks that swap a patch's code in miss what it does while torch is imported, which only long runs would show.
    is_long = any(each in needing_horizon for each in signals) or bool(plan.sides[-1].bodies_changed and not either)
    has_checks = any(each.check for each in signals)
    others = [each for each in plan.quantities.others if (is_long if isinstance(each, LongRuns) else has_checks)]
    groups = [narrowed for group in plan.groups if (narrowed := _narrowed(group, signals)).selected]
    plan = replace(plan, quantities=Quantities(plan.quantities.step, tuple(others)))
    with open_machine(plan, groups) as here:
        risk = _RISK_OF_A_PROBE if either else Risk.of(plan.settings.confidence, len(signals))
        gate = _Gate(replace(plan, groups=groups), here, risk, tell)

        def is_enough() -> bool:
            if not either or (is_long and not gate.reached_horizon(signals[0].row)):
                return False
            reading = _readings(gate.rows(with_long_runs=is_long)).get(signals[0])
            return reading is not None and bisection.is_settled(reading, either)

        gate.run(is_enough, explain=not either)
        return answer_from(gate.rows(with_long_runs=is_long), signals, gate.seconds, ran_out=gate.ran_out)


def answer_from(rows: Collection[Row], signals: Collection[Signal], seconds: float, *, ran_out: bool) -> Answer:
    """A signal that was not measured counts as a failure of its row, so that it clears no commit."""
    by_id, read = {row.id: row for row in rows}, _readings(rows)
    found, failures = {}, {}
    for signal in signals:
        row = by_id[signal.row]
        if row.change is None:
            failures[row.id] = row.reason or "it could not be compared"
        elif signal in read:
            found[signal] = read[signal]
        elif signal.check in _CHECKS_OF_SOME_ROWS and not ran_out:
            found[signal] = Reading(Interval(1, 1, 1), "same", row.threshold)
        else:
            failures[row.id] = f"its {signal.check} could not be measured"
    return Answer(found, failures, seconds, ran_out)


class _Gate:
    def __init__(self, plan: Plan, here: Machine, risk: Risk, tell: Tell) -> None:
        self.runners = [GroupRunner(group, here.context, plan.quantities) for group in plan.groups]
        self.ran_out = False
        self._plan = plan
        self._here = here
        self._risk = risk
        self._tell = tell
        self._began = time.monotonic()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    def run(self, is_enough: Callable[[], bool], *, explain: bool, skip_unreached: bool = False) -> bool:
        """Returns whether `is_enough` ended it. It is asked before each further process. Raises KeyboardInterrupt."""
        here, stopped = self._here, False
        waiting = [runner for runner in self.runners if runner.group.name.id not in here.obstacles]

        def before_each_activity(progress: Progress) -> None:
            nonlocal stopped
            for runner in waiting:
                self._check_own_code(runner)
            if stopped := is_enough():
                raise OutOfTime  # This is the one way to end a schedule that keeps its samples.
            self._tell(progress)

        if schedule.measure(
            waiting,
            self._risk,
            here.context.deadline,
            before_each_activity,
            only_what_calls_the_patch=skip_unreached and bool(self._plan.sides[-1].bodies_changed),
            is_crowded=here.context.is_crowded,
        ):
            raise KeyboardInterrupt
        self.ran_out = not here.context.deadline.has_time()
        if explain:
            measure.find_causes(waiting, self._risk, self._tell)
        return stopped

    def rows(self, *, with_long_runs: bool = True) -> list[Row]:
        rows = []
        for runner in self.runners:
            group, measurement = runner.group, schedule.as_if_ended(runner, schedule.OUT_OF_TIME)
            if obstacle := self._here.obstacles.get(group.name.id):
                measurement.unmeasured = dict.fromkeys(group.states, obstacle)
            if not with_long_runs:
                group, measurement = replace(group, horizon=None), replace(measurement, long_runs={})
            rows += runner.quantities.rows(group, measurement, self._risk)
        return rows

    def reached_horizon(self, row: str) -> bool:
        return any(
            Series(runner.group, runner.measurement, self._risk).reached_horizon(state)
            for runner in self.runners
            for state in runner.group.matching((row,))
        )

    def _check_own_code(self, runner: GroupRunner) -> None:
        """A gate's proofs know only its two sides, and here the working tree is a third."""
        (base, head), tree = self._plan.sides, self._plan.repository
        loaded = {(each.side, each.state): done.loaded for each, done in runner.lineup.dry_runs.items()}
        for state in runner.measurement.alive(runner.group.selected) if tree and base.root != head.root else ():
            old, new = loaded.get((BASE, state)), loaded.get((HEAD, state))
            if tree and old and new and (reason := isolation.fell_back(base, old, head, new, tree)):
                runner.measurement.drop((state,), Unmeasured("failed", reason))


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
