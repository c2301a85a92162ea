"""The quantities that only a whole program shows: start-up, the tail and peak memory, and the limits on them."""

import math
import random
import statistics
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from torchtare.errors import SetupError
from torchtare.metrics import readings
from torchtare.metrics.quantity import Quantity
from torchtare.model.plan import BASE, DEFAULT_HORIZON, HEAD, Group, Side
from torchtare.model.results import Reading, Row
from torchtare.model.samples import FEWEST_STEPS_FOR_A_P99, ProgramRun, Unmeasured
from torchtare.sampling import lanes, programs
from torchtare.sampling.participants import Participant, ParticipantFailed
from torchtare.sampling.samplers import Conditions
from torchtare.stats import imports, verdicts
from torchtare.stats.intervals import FIRST_LOOK, Risk, interval, looks
from torchtare.stats.series import Paired, Series
from torchtare.verify import dry_run
from torchtare.verify.lineup import Lineup

_EARLY_LOOK = 4
"""Programs are dear, so they get a look before the usual first. It takes a seventh of the risk."""
_LONGEST_DEFAULT_SECONDS = 30
_SHARE_OF_THE_INPUT = 0.9
_SMALLEST_GPU_BLOCK = 2 << 20
"""torch takes memory from the GPU in no smaller pieces."""


class _Kind(NamedTuple):
    name: str
    asked_as: str
    """Its name in `fail_on` and `limits`."""
    of: Callable[[ProgramRun], float | None]
    least_threshold: float = 0
    """A noisier quantity could never be shown to be within a step's threshold."""
    least_difference: float = 0


def _p99(run: ProgramRun) -> float | None:
    spread = run.spread
    return max(1, spread.p99) / 1e9 if spread and spread.steps >= FEWEST_STEPS_FOR_A_P99 else None


def _gpu_peak(run: ProgramRun) -> float | None:
    """A step may allocate nothing there, and a ratio needs more than zero."""
    return None if run.peak_gpu_memory is None else max(1, run.peak_gpu_memory)


_KINDS = (
    _Kind("step", "step", lambda run: run.step and run.step / 1e9),
    _Kind("p99", "p99", _p99, 0.2),
    _Kind("peak_memory", "peak_memory", lambda run: run.peak_memory),
    _Kind("peak_gpu_memory", "peak_memory", _gpu_peak, least_difference=_SMALLEST_GPU_BLOCK),
    _Kind("start_up", "start_up", lambda run: run.start_up / 1e9, 0.1, least_difference=0.005),
)


class WholePrograms(Quantity):
    """It runs only where `fail_on` or `limits` names one of its quantities, and then reports all that it met."""

    name = "programs"

    def ways_to_fail(self, group: Group, *, is_gate: bool) -> int:
        each = (
            (is_gate and kind.asked_as in group.fail_on) + (kind.asked_as in group.limits) for kind in _kinds(group)
        )
        return len(group.selected) * sum(each)

    def wants_follow_up(self, series: Series) -> bool:
        return any(_open(series, state) for state in series.measurement.alive(series.group.selected))

    def follow_up(self, lineup: Lineup, series: Series, seconds: float) -> None:
        """Bring each undecided row to its next look."""
        measurement = lineup.measurement
        for state in measurement.alive(lineup.group.selected):
            if kinds := _open(series, state):
                done = min(len(_paired(series, state, kind).values((HEAD, state))) for kind in kinds)
                goal = _EARLY_LOOK if done < _EARLY_LOOK else next(size for size in looks() if size > done)
                has_steps = any(kind.name != "start_up" for kind in kinds)
                if has_steps and state not in measurement.program_steps:
                    measurement.program_steps[state] = _steps(lineup, series, state)
                for _ in range(goal - done):
                    if set(kinds) & set(_within_reach(series, state)):
                        _add_replicate(lineup, state, measurement.program_steps[state] if has_steps else 0)

    def added_to(self, row: Row, series: Series) -> Row:
        for kind in _kinds(series.group):
            found = _reading(series, row.state, kind)
            if _is_asked(series, row.state, kind) or (found.sides and kind.name != "step"):
                row = readings.added(row, found, can_fail=kind.asked_as in series.group.fail_on)
        return row


def seconds_to_decide(series: Series, row: Row) -> float:
    """A rough figure: twice as long again as its programs have had, or time for their first looks."""
    measurement, names = series.measurement, {kind.name for kind in _KINDS}
    if not any("unsure" in (each.verdict, each.standing) for each in row.readings if each.name in names):
        return 0
    one = sum(measurement.seconds_per_step.get((side, row.state), 0) for side in (HEAD, BASE))
    return max(2 * measurement.seconds_in_programs, FIRST_LOOK * (1 + one * _wanted_steps(series, row.state)))


def _kinds(group: Group) -> list[_Kind]:
    left_out = {"p99"} if group.first_step else set()
    left_out |= set() if group.name.device == "cuda" else {"peak_gpu_memory"}
    return [kind for kind in _KINDS if kind.name not in left_out]


def _is_compared(series: Series, state: str) -> bool:
    measurement = series.measurement
    return (BASE, state) in measurement.seconds_per_step and state not in measurement.uncompared


def _is_asked(series: Series, state: str, kind: _Kind) -> bool:
    group = series.group
    return kind.asked_as in group.limits or (kind.asked_as in group.fail_on and _is_compared(series, state))


def _paired(series: Series, state: str, kind: _Kind) -> Paired:
    return Paired(series.measurement.programs.get(state, []), kind.of)


def _risk(risk: Risk) -> Risk:
    return Risk(*(6 / 7 * each for each in risk))


def _reading(series: Series, state: str, kind: _Kind) -> Reading:
    group, paired = series.group, _paired(series, state, kind)
    values = {side: own for side in (BASE, HEAD) if len(own := paired.values((side, state))) > 1}
    usual = statistics.geometric_mean(values.get(BASE) or [math.inf])
    threshold = max(group.threshold, kind.least_threshold, kind.least_difference / usual)
    limit, can_fail = group.limits.get(kind.asked_as), kind.asked_as in group.fail_on
    with_torch = kind.name == "start_up" and series.measurement.programs_import_torch
    found = Reading(kind.name, threshold, limit=limit, with_torch=with_torch)
    is_judged = _is_compared(series, state) and kind.name != "step"
    if HEAD not in values:
        return replace(
            found,
            verdict="unsure" if is_judged and can_fail else None,
            standing="unsure" if limit else None,
            notes=[_why_it_lacks(series, state, kind)],
        )
    sides = {side: interval(own, _risk(series.risk if limit else series.risk.alone)) for side, own in values.items()}
    found = replace(found, sides=sides, standing=verdicts.against_a_limit(sides[HEAD], limit) if limit else None)
    if not is_judged or len(changes := series.changes(state, paired)) < 2:
        return found
    change = interval(changes, _risk(series.risk if can_fail else series.risk.alone))
    found = replace(found, change=change, verdict=verdicts.verdict(change, threshold))
    if kind.name == "start_up" and found.verdict == "slower":
        by_side = ({run.side: run.imports for run in each} for each in series.measurement.programs[state])
        pairs = [(each[HEAD], each[BASE]) for each in by_side if BASE in each]
        found = replace(found, imports=imports.grown(pairs, sides[HEAD].estimate - sides[BASE].estimate))
    return found


def _why_it_lacks(series: Series, state: str, kind: _Kind) -> str:
    steps = series.measurement.program_steps.get(state)
    if kind.name == "p99" and steps is not None and steps < FEWEST_STEPS_FOR_A_P99:
        return f"a p99 takes {FEWEST_STEPS_FOR_A_P99} steps in each process, and there was time or input for too few"
    return "time ran out first"


def _within_reach(series: Series, state: str) -> list[_Kind]:
    """Those that were asked for, and that more programs can measure."""
    steps = series.measurement.program_steps.get(state, FEWEST_STEPS_FOR_A_P99)
    return [
        kind
        for kind in _kinds(series.group)
        if state not in series.measurement.unmeasured
        and _is_asked(series, state, kind)
        and (kind.name != "p99" or steps >= FEWEST_STEPS_FOR_A_P99)
    ]


def _open(series: Series, state: str) -> list[_Kind]:
    def is_open(kind: _Kind) -> bool:
        found, paired = _reading(series, state, kind), _paired(series, state, kind)
        if len(paired.values((HEAD, state))) < _EARLY_LOOK or found.standing == "unsure":
            return True
        changes = series.changes(state, paired) if kind.asked_as in series.group.fail_on else []
        risk = _risk(series.risk)
        return bool(changes) and not verdicts.change_is_decided(changes, risk, found.threshold, _EARLY_LOOK)

    return list(filter(is_open, _within_reach(series, state)))


def _pace(series: Series, state: str) -> float:
    return max(series.measurement.seconds_per_step.get((side, state), 0) for side in (HEAD, BASE))


def _steps_in_the_horizon(series: Series, state: str) -> int:
    horizon, pace = series.group.horizon or DEFAULT_HORIZON._replace(seconds=0), _pace(series, state)
    steps = max(horizon.steps, math.ceil(horizon.seconds / pace))
    return steps if horizon.asked else min(steps, math.ceil(_LONGEST_DEFAULT_SECONDS / pace))


def _wanted_steps(series: Series, state: str) -> int:
    if series.group.first_step:
        return 0
    wants_a_tail = "p99" in (*series.group.fail_on, *series.group.limits)
    return max(_steps_in_the_horizon(series, state), FEWEST_STEPS_FOR_A_P99 * wants_a_tail)


def _steps(lineup: Lineup, series: Series, state: str) -> int:
    """Every program of a row takes the same steps, since a buffer's peak depends on their number.

    The steps for a p99 are given up where they cannot fit, so that they do not use up the time of the other figures.
    """
    steps = _wanted_steps(series, state)
    if _EARLY_LOOK * steps * _pace(series, state) > lineup.context.deadline.left():
        steps = min(steps, _steps_in_the_horizon(series, state))
    return min(lineup.leader.rhythm.whole(steps), _most_steps(lineup, state))


def _most_steps(lineup: Lineup, state: str) -> int:
    """The steps that the workload has input for."""
    pace = lineup.participants((state,))[0].pace
    whole = [run.steps for pairs in lineup.measurement.long_runs.values() for pair in pairs for run in pair]
    known = [pace.most_steps - 2 * (pace.warm_up + pace.steps(3)), lineup.measurement.most_steps or math.inf, 2**62]
    known += [_SHARE_OF_THE_INPUT * min(whole)] if whole and lineup.measurement.runs_to_its_end else []
    return max(1, int(min(known)))


def _differ_in_torch(sides: list[Side]) -> bool:
    return len({(side.launch.python, side.overlay) for side in sides}) > 1


def _add_replicate(lineup: Lineup, state: str, steps: int) -> None:
    """Raises OutOfTime."""
    measurement, context, group = lineup.measurement, lineup.context, lineup.group
    originals = lineup.participants((state,))
    participants = list(map(programs.as_a_program, originals))
    # Programs that run at once slow each other down. A ratio can bear that, and an absolute time cannot.
    has_time_limit = bool(group.limits.keys() - {"peak_memory"})
    overlap = not has_time_limit and dry_run.can_overlap([lineup.dry_runs[each] for each in originals], group.timeout)
    conditions = Conditions((), lineup.leader.rhythm, random.Random(), context.deadline, overlap)
    course = programs.Course(steps, _differ_in_torch(context.sides))
    measurement.programs_import_torch = course.with_torch
    began, done = context.deadline.now(), measurement.programs.setdefault(state, [])
    try:
        if course.with_torch:  # A parent imports torch only once.
            lineup.renew_parents(participants, 1 + sum(map(len, measurement.programs.values())))
        with lanes.opened(lineup.leader, len(participants) if overlap and steps else 1) as claimed:

            def sample(batch: Sequence[Participant], given: Conditions) -> list[ProgramRun]:
                return programs.run(course, claimed, batch, given)

            done.append(lineup.within_the_gpu(sample, participants, conditions))
    except ParticipantFailed as broken:
        lineup.after_failure(broken)
        if steps:  # A script may just have shown its length.
            measurement.program_steps[state] = min(steps, _most_steps(lineup, state))
    except SetupError as error:
        measurement.drop((state,), Unmeasured("failed", str(error)))
    measurement.seconds_in_programs += context.deadline.now() - began
