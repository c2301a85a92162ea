"""The quantities that only a whole program shows: start-up, the p99 and peak memory, and the limits on them."""

import functools
import math
import statistics
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from torchtare.engine.programs import Member, ProgramFailed
from torchtare.engine.quantity import Quantity, with_reading
from torchtare.engine.series import Need, Series, Trial, ratio
from torchtare.engine.setup import is_out_of_input
from torchtare.engine.trial import Extra, LiveTrial
from torchtare.model import protocol
from torchtare.model.plan import BASE, DEFAULT_HORIZON, HEAD, Group
from torchtare.model.results import Reading, Row
from torchtare.model.samples import FEWEST_STEPS_FOR_A_P99, Key, Process, Spread, WholeProgram
from torchtare.stats import imports, verdicts
from torchtare.stats.estimates import FIRST_TRIALS, Estimate
from torchtare.stats.intervals import FEWEST_TRIALS, interval

_LONGEST_DEFAULT_SECONDS = 30
_SECONDS_IN_A_TURN = 0.5
"""The first step of a turn finds the caches cold, so turns are rare beside the steps that make a p99."""
_MOST_STEPS_TO_CLOCK = 20_000
_SMALLEST_GPU_BLOCK = 2 << 20
"""torch takes memory from the GPU in no smaller pieces."""


class _Kind(NamedTuple):
    name: str
    asked_as: str
    """Its name in `fail_on` and `limits`."""
    of: Callable[[WholeProgram, Process], float | None]
    least_threshold: float = 0
    """A noisier quantity could never be shown to be within a step's threshold."""
    least_difference: float = 0

    def read(self, trial: Trial, key: Key) -> float | None:
        process = trial.processes[key]
        return self.of(process.program, process) if process.program else None


def _p99(program: WholeProgram, process: Process) -> float | None:
    spread = process.spread
    return max(1, spread.p99) / 1e9 if program.step and spread and spread.steps >= FEWEST_STEPS_FOR_A_P99 else None


_KINDS = (
    _Kind("step", "step", lambda own, _: own.step and own.step / 1e9),
    _Kind("p99", "p99", _p99, 0.2),
    _Kind("peak_memory", "peak_memory", lambda own, _: own.peak_memory),
    _Kind("peak_gpu_memory", "peak_memory", lambda own, _: own.peak_gpu_memory, least_difference=_SMALLEST_GPU_BLOCK),
    _Kind("start_up", "start_up", lambda own, _: own.start_up / 1e9, 0.1, least_difference=0.005),
)


class WholePrograms(Quantity):
    """It runs only where `fail_on` or `limits` names one of its quantities, and then reports all that it met."""

    name = "programs"

    def ways_to_fail(self, group: Group, *, is_gate: bool) -> int:
        asked = [kind.asked_as for kind in _kinds(group)]
        return len(group.selected) * sum((is_gate and name in group.fail_on) + (name in group.limits) for name in asked)

    def needs(self, series: Series, state: str) -> Iterator[Need]:
        for kind in _kinds(series.group):
            if trials := _lacking(series, state, kind):
                yield Need(series.measurement.keys(state), "short", trials, as_programs=True)

    def extra(self, series: Series) -> Extra | None:
        alive = series.measurement.alive(series.group.selected)
        kinds = {kind.name for kind in _kinds(series.group) for state in alive if _lacking(series, state, kind)}
        return functools.partial(_run_the_horizon, "p99" in kinds) if kinds - {"start_up"} else None

    def added_to(self, row: Row, series: Series) -> Row:
        for kind in _kinds(series.group):
            found = _reading(series, row.state, kind)
            if _is_asked(series, row.state, kind) or (found.sides and kind.name != "step"):
                row = with_reading(row, found, can_fail=kind.asked_as in series.group.fail_on)
        return row


def _kinds(group: Group) -> list[_Kind]:
    left_out = {"p99": group.first_step, "peak_gpu_memory": group.name.device != "cuda"}
    return [kind for kind in _KINDS if not left_out.get(kind.name)]


def _is_asked(series: Series, state: str, kind: _Kind) -> bool:
    return kind.asked_as in series.group.limits or (kind.asked_as in series.group.fail_on and bool(series.sides(state)))


def _values(series: Series, key: Key, kind: _Kind) -> list[float]:
    return series.values(lambda trial: kind.read(trial, key))


def _change(series: Series, state: str, kind: _Kind) -> Estimate | None:
    usual, pair = statistics.geometric_mean(_values(series, (BASE, state), kind) or [math.inf]), series.sides(state)
    threshold = max(series.group.threshold, kind.least_threshold, kind.least_difference / usual)
    can_fail = kind.asked_as in series.group.fail_on
    return (
        series.estimate(ratio(kind.read, pair), threshold, can_fail=can_fail) if pair and kind.name != "step" else None
    )


def _is_out_of_reach(series: Series, state: str, kind: _Kind) -> bool:
    """Whether a program has run, and had time or input for too few steps to give this figure."""
    tried = [each.program for each in series.processes((HEAD, state)) if each.program and each.program.peak_memory]
    return bool(tried) and not _values(series, (HEAD, state), kind)


def _lacking(series: Series, state: str, kind: _Kind) -> int:
    """How many more trials the quantity needs."""
    if not _is_asked(series, state, kind) or _is_out_of_reach(series, state, kind):
        return 0
    change = _change(series, state, kind) if kind.asked_as in series.group.fail_on else None
    is_open = _reading(series, state, kind).standing == "unsure"
    return max(FIRST_TRIALS - len(_values(series, (HEAD, state), kind)), is_open, change.more_short if change else 0)


def _reading(series: Series, state: str, kind: _Kind) -> Reading:
    group, limit, change = series.group, series.group.limits.get(kind.asked_as), _change(series, state, kind)
    values = {key[0]: _values(series, key, kind) for key in reversed(series.measurement.keys(state))}
    imported = [each.program.imports for each in series.processes((HEAD, state)) if each.program]
    threshold = change.threshold if change else max(group.threshold, kind.least_threshold)
    found = Reading(
        kind.name,
        threshold,
        limit=limit,
        with_torch=kind.name == "start_up" and any("torch" in each for each in imported),
    )
    if min(map(len, values.values())) < FEWEST_TRIALS:
        few = f"a p99 takes {FEWEST_STEPS_FOR_A_P99} steps in each process, and there was time or input for too few"
        return replace(
            found,
            verdict="unsure" if series.sides(state) and kind.asked_as in group.fail_on else None,
            standing="unsure" if limit else None,
            notes=[few if kind.name == "p99" and _is_out_of_reach(series, state, kind) else "time ran out first"],
        )
    sides = {side: interval(own, series.risk if limit else series.risk.alone) for side, own in values.items()}
    found = replace(found, sides=sides, standing=verdicts.against_a_limit(sides[HEAD], limit) if limit else None)
    if change:
        found = replace(found, change=change.interval, verdict=verdicts.verdict(change.interval, threshold))
    if kind.name == "start_up" and found.verdict == "slower":
        both = (
            [trial.processes[side, state].program for side in (HEAD, BASE)]
            for trial in series.trials(*series.measurement.keys(state))
        )
        pairs = [(head.imports, base.imports) for head, base in both if head and base]
        found = replace(found, imports=imports.grown(pairs, sides[HEAD].estimate - sides[BASE].estimate))
    return found


def _run_the_horizon(wants_a_p99: bool, trial: LiveTrial) -> None:
    """Each process has the core to itself for all its steps, and is then stopped, since the peak includes that."""
    processes = len(trial.members)
    for member in list(trial.members):
        if not (program := member.samples.program):
            continue
        if times := _time_each_step(member, _steps(member, wants_a_p99, processes)):
            program.step, member.samples.spread = statistics.fmean(times), Spread.of(times)
        member.ask(protocol.StopFeature(), 2 * member.program.setup.group.timeout)
        trial.members.remove(member)
        program.peak_memory, on_the_gpu = member.ask(protocol.ReadPeakMemory())
        # A step may allocate nothing on the GPU, and a ratio needs more than zero.
        program.peak_gpu_memory = None if on_the_gpu is None else max(1, on_the_gpu)


def _steps(member: Member, wants_a_p99: bool, processes: int) -> int:
    """Both sides take the same steps, since a buffer's peak depends on their number.

    The steps for a p99 are given up where they cannot fit, so that they do not use up the time of the other figures.
    """
    setup, pace = member.program.setup, member.program.pace
    horizon = setup.group.horizon or DEFAULT_HORIZON._replace(seconds=0)
    steps = max(horizon.steps, math.ceil(horizon.seconds / pace.seconds))
    steps = steps if horizon.asked else min(steps, math.ceil(_LONGEST_DEFAULT_SECONDS / pace.seconds))
    fits = FIRST_TRIALS * processes * FEWEST_STEPS_FOR_A_P99 * pace.seconds < setup.context.deadline.allowed
    return 0 if setup.group.first_step else pace.whole(max(steps, FEWEST_STEPS_FOR_A_P99 * (wants_a_p99 and fits)))


def _time_each_step(member: Member, steps: int) -> list[int]:
    """Clocking a step takes several microseconds, so only the first steps of very many are clocked."""
    pace, clocked = member.program.pace, min(steps, _MOST_STEPS_TO_CLOCK)
    times: list[int] = []
    try:
        for size in pace.runs(clocked, _SECONDS_IN_A_TURN):
            member.program.setup.context.deadline.check()
            times += member.ask(protocol.TimeEachStep(size))
        for size in pace.runs(steps - clocked, _SECONDS_IN_A_TURN):
            member.program.setup.context.deadline.check()
            member.ask(protocol.RunSteps(size))
    except ProgramFailed as broken:
        if not is_out_of_input(broken.error):
            raise
    return times
