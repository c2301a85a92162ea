import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from builders import piece
from fakes import FakeLauncher, Program
from torchtare.model.jobs import STATES
from torchtare.model.samples import Usage
from torchtare.sampling import pacing
from torchtare.sampling.context import Deadline, OutOfTime
from torchtare.sampling.pacing import Pace, Rhythm
from torchtare.sampling.samplers import Conditions, in_turns
from torchtare.stats.costs import seconds_per_step


class Steps:
    def __init__(self, seconds_of_step, other_threads=0.0):
        self.seconds_of_step, self.other_threads = seconds_of_step, other_threads
        self.steps = 0

    def time(self, steps, lead_steps=0, at_least=0):
        costly = steps < 1000
        first, self.steps = self.steps, self.steps + steps
        seconds = (
            sum(map(self.seconds_of_step, range(first, self.steps))) if costly else steps * self.seconds_of_step(first)
        )
        wall = round(seconds * 1e9)
        return piece(seconds, steps, Usage(round(wall * (1 - self.other_threads)), wall, 0, 0))


@pytest.mark.parametrize("seconds", [200e-9, 3e-4, 5.0])
def test_any_length_of_step_gets_whole_turns_and_a_bounded_process(seconds):
    pace = pacing.probe(Steps(lambda _: seconds).time, Rhythm())
    [(steps, lead, _)] = pacing.turns(pace, Rhythm(), [1])
    assert pace.seconds == pytest.approx(seconds, rel=0.01)
    assert pace.warm_up == pacing.MIN_WARM_UP
    assert 0 <= lead < steps
    assert 0.05 < pacing.rounds([pace], Rhythm()) * steps * seconds <= max(0.31, 2 * seconds)


def test_a_slow_start_is_left_to_the_warm_up():
    pace = pacing.probe(Steps(lambda step: 0.005 if step < 15 else 0.001).time, Rhythm())
    assert pace.seconds == pytest.approx(0.001)
    assert sum(pacing.warm_up(pace, Rhythm(), 1)) >= pacing.MIN_WARM_UP + 15


def test_a_background_thread_in_one_state_gives_every_state_long_turns():
    quiet = pacing.probe(Steps(lambda _: 1e-4).time, Rhythm())
    busy = pacing.probe(Steps(lambda _: 1e-3, other_threads=0.2).time, Rhythm())
    assert pacing.turns(quiet, Rhythm(), [1]) == [(12, 3, 0)]
    assert pacing.turns(pacing.in_step({"idle": quiet, "active": busy})["idle"], Rhythm(), [1]) == [(200, 0, 0)]


def test_a_turn_outlasts_the_gil_when_threads_contend_for_it():
    """A step is 0.1 ms of its own work, and a thread gets the GIL only after 5 ms of that."""
    slowed = Steps(lambda step: 1e-4 if step == 0 else 6e-4, other_threads=0.8)
    assert pacing.probe(slowed.time, Rhythm()).steps(0.7) * 1e-4 > 0.01


@given(st.integers(2, 5000), st.floats(1e-7, 1), st.booleans(), st.sampled_from([0, 2]), st.randoms())
def test_warm_up_and_timing_cover_whole_periods(period, seconds, alone, least, draw):
    pace, rhythm = Pace(7, seconds, alone), Rhythm(period, least)
    stretches = [0.7 + draw.random() * 0.7, 1] * pacing.rounds([pace], rhythm)
    turns = pacing.turns(pace, rhythm, stretches)
    for steps in (sum(pacing.warm_up(pace, rhythm, 2)), sum(turn.steps for turn in turns)):
        assert steps >= period
        assert steps % period == 0
    assert {turn.at_least for turn in turns} == {least}


def test_a_process_that_is_dear_to_start_is_timed_for_longer():
    costs = (0.01, 0.2, 1, 4, 30, float("inf"))
    lengths = [pacing.rounds([Pace(3, 1e-4, True, start_up=cost)], Rhythm()) * 0.0012 for cost in costs]
    assert lengths == pytest.approx([0.1, 0.2, 0.3, 1, 2, 0.3], rel=0.02)


def replicate_of_both_sides(launcher, seconds=1e6):
    pace = Pace(3, 1e-4, alone=True)
    participants = [launcher.participant(side, state, pace) for side in ("base", "head") for state in STATES]
    return in_turns(participants, Conditions([0], Rhythm(), random.Random(0), Deadline(seconds, launcher.clock)))


def timed_turns(launcher):
    """Only a timed turn has lead steps."""
    return [(worker.side, *worker.states) for worker, request in launcher.requests if getattr(request, "lead_steps", 0)]


def test_every_round_is_shuffled_with_the_sides_back_to_back():
    launcher = FakeLauncher({"base": Program(), "head": Program()})
    replicate = replicate_of_both_sides(launcher)
    log = timed_turns(launcher)
    orders = [tuple(log[start : start + 6]) for start in range(0, len(log), 6)]
    assert all(len(set(order)) == 6 for order in orders)
    assert all(one[1] == other[1] for one, other in zip(log[::2], log[1::2], strict=True))
    assert len(set(orders)) > 10
    assert min(Counter(side for side, _ in log[::2]).values()) > 0.35 * len(log) / 2
    assert len({process.steps for process in replicate}) == 1
    assert {process.events for process in replicate} == {None, 2 * replicate[0].steps}


def test_a_replicate_stops_between_turns_when_time_is_up():
    def end_time_in_the_tenth(worker, request):
        launcher.clock.now += 100 * (len(timed_turns(launcher)) == 10)

    launcher = FakeLauncher(dict.fromkeys(("base", "head"), Program(on_request=end_time_in_the_tenth)))
    with pytest.raises(OutOfTime):
        replicate_of_both_sides(launcher, seconds=100)
    assert len(timed_turns(launcher)) == 10
    assert launcher.alive == []


@pytest.mark.parametrize("found", [190, 200, 215])
def test_a_stall_is_billed_in_full_even_when_its_period_was_found_roughly(found):
    pace, draw = Pace(3, 0.001, alone=True, period=found), random.Random(0)
    launcher = FakeLauncher({"head": Program(lambda _, step: 0.021 if step % 200 == 199 else 0.001)})
    stalling, conditions = launcher.participant("head", "idle", pace), Conditions([0], Rhythm(), draw, Deadline(1e6))
    timed = [in_turns([stalling], conditions)[0] for _ in range(300)]
    assert {process.steps for process in timed} == {found}
    assert sum(map(seconds_per_step, timed)) / len(timed) == pytest.approx(0.0011, rel=0.004)
