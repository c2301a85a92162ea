"""How the time of a gate is spent: the length of processes, and which of them run at all."""

import contextlib
import math
import random
import threading
from dataclasses import replace

import pytest

import builders
from fakes import FakeLauncher, FakeSampler, Program, SampledBy
from torchtare.metrics.registry import BY_METRIC, Quantities
from torchtare.model import protocol
from torchtare.model.plan import DEFAULT_HORIZON, Horizon
from torchtare.model.samples import Process
from torchtare.sampling.context import Deadline
from torchtare.sampling.pacing import Effort, Pace, Rhythm, Turn, rounds
from torchtare.sampling.turns import Turns
from torchtare.scheduling import schedule
from torchtare.scheduling.group_runner import GroupRunner
from torchtare.stats import effort
from torchtare.stats.intervals import Risk

HEAD, BASE = ("head", "plain"), ("base", "plain")


def replicates(count, within, between):
    """Ten turns of 0.1 s each, whose noise in one second is `within`."""
    draw, found = random.Random(0), []
    for _ in range(count):
        luck = draw.gauss(0, between)
        turns = [builders.piece(0.1 * math.exp(luck + draw.gauss(0, within * math.sqrt(10)))) for _ in range(10)]
        found.append([Process(*HEAD, turns), Process(*BASE, [builders.piece(0.1)] * 10)])
    return found


@pytest.mark.parametrize(("within", "between", "start_up"), [(0.01, 0.01, 1), (0.01, 0.04, 1), (0.02, 0.01, 4)])
def test_the_best_length_follows_from_the_cost_of_starting_and_the_two_variances(within, between, start_up):
    found = effort.seconds_to_time(replicates(2000, within, between), HEAD, BASE, start_up, 0.005)
    assert found == pytest.approx(math.sqrt(start_up) * within / between, rel=0.15)


def test_processes_stay_short_while_little_is_known_or_the_threshold_is_wide():
    assert effort.seconds_to_time(replicates(5, 0.02, 0.001), HEAD, BASE, 1, 0.005) == 0
    assert effort.seconds_to_time(replicates(50, 0.02, 0.001), HEAD, BASE, 1, 0.5) < 0.05


def gate(base, head, quantities=BY_METRIC["time"], *, is_crowded=False, **changes):
    launcher, risk = FakeLauncher({"base": base, "head": head}), Risk.of(0.99, 1)
    context, group = launcher.context(), builders.group(states=("plain",), **changes)
    runner = GroupRunner(group, replace(context, is_crowded=is_crowded), quantities)
    schedule.measure([runner], risk, context.deadline, lambda _: None)
    return runner.quantities.rows(group, runner.measurement, risk)[0]


def taking(seconds, **others):
    return Program(lambda state, step: seconds, **others)


@pytest.mark.parametrize(("seconds", "others", "together"), [(0.1, 0, True), (0.004, 0, False), (0.1, 0.1, False)])
def test_only_long_steps_that_keep_to_one_thread_run_at_the_same_time(seconds, others, together):
    sampler, program = FakeSampler(), taking(seconds, other_threads=others)
    gate(program, program, Quantities(SampledBy(sampler)))
    assert {conditions.together for _, conditions in sampler.calls} == {together}


def test_turns_that_are_taken_together_overlap():
    meeting = threading.Barrier(2)

    def meet(worker, request):
        if isinstance(request, protocol.TimeSteps):
            meeting.wait(60)  # It breaks unless the other side's turn is going on too.

    launcher = FakeLauncher(dict.fromkeys(("base", "head"), taking(0.1, on_request=meet)))
    pace = Pace(3, 0.1, alone=True)
    with contextlib.ExitStack() as stack:
        both = [stack.enter_context(launcher.participant(side, "idle", pace).started([0])) for side in ("base", "head")]
        for each in both:
            each.get_ready(())
        turns = Turns(both, Rhythm(), random.Random(0), Deadline(1e6), together=True)
        slices = turns.take({each: [Turn(1)] * 3 for each in both})
    assert [len(slices[each]) for each in both] == [3, 3]


@pytest.mark.parametrize(("horizon", "steps"), [(DEFAULT_HORIZON, 35), (Horizon(128, 0), 128)])
def test_a_row_that_has_failed_needs_only_the_default_horizons_seconds(horizon, steps):
    row = gate(taking(0.1), taking(0.11), horizon=horizon)
    assert (row.verdict, row.horizon.steps) == ("slower", steps)


def test_a_row_that_only_looked_slower_gets_its_whole_horizon():
    lucks = iter([1, 1, *[1.04] * 3])
    row = gate(taking(0.1), taking(0.1, luck=lambda worker: next(lucks, 1)), horizon=DEFAULT_HORIZON)
    assert (row.verdict, row.horizon.steps) == ("same", 128)


@pytest.mark.parametrize(("factor", "processes"), [(1.5, 8), (6, 6)])
def test_a_huge_slowdown_is_decided_at_the_first_look(factor, processes):
    row = gate(taking(0.001), taking(0.001 * factor))
    assert (row.verdict, row.processes) == ("slower", processes)


@pytest.mark.parametrize(("scatter", "briefs"), [(0, [False] * 6 + [True] * 28), (0.1, [False] * 34)])
def test_replicates_are_brief_only_once_the_row_is_decided(scatter, briefs):
    draw = random.Random(0)
    sampler = FakeSampler(lambda side, state: 0.001 * draw.lognormvariate(0, scatter))
    gate(taking(0.001), taking(0.001), Quantities(SampledBy(sampler)))
    assert [conditions.effort.brief for _, conditions in sampler.calls][:34] == briefs


def test_in_a_crowded_run_the_first_replicates_are_brief_too():
    sampler = FakeSampler()
    gate(taking(0.001), taking(0.001), Quantities(SampledBy(sampler)), is_crowded=True)
    assert [conditions.effort.brief for _, conditions in sampler.calls][:6] == [True] * 6


def test_effort_shortens_or_lengthens_a_process_but_never_below_a_period():
    pace = Pace(3, 0.01, alone=True)
    efforts = (None, Effort(0.01), Effort(1), Effort(1, brief=True))
    assert [rounds([pace], Rhythm(), each) for each in efforts] == [15, 15, 100, 4]
    assert rounds([pace], Rhythm(period=50), Effort(brief=True)) == 50
