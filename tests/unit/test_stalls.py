import itertools
import random
from typing import NamedTuple

import pytest

from builders import piece
from torchtare.verify import stalls


class Look(NamedTuple):
    period: int | None
    steps: int


def look(length, seconds=0.008):
    """`length` gives each step's time, in usual steps."""
    count = itertools.count()

    def time(steps):
        return piece(seconds * sum(map(length, itertools.islice(count, steps))), steps)

    return Look(stalls.find_period(time, seconds, allowance=6), next(count))


def every(period, added, first):
    return lambda step: added * (step % period == first)


def once(added, *steps):
    return lambda step: added * (step in steps)


def together(*causes):
    return lambda step: 1 + sum(cause(step) for cause in causes)


@pytest.mark.parametrize("seconds", [1e-3, 2e-3, 2e-2])
@pytest.mark.parametrize("start", [0, 70, 199])
def test_a_stall_of_three_per_cent_every_200_steps_is_found_in_noise(seconds, start):
    draw = random.Random(start)

    def steady(step):
        return draw.uniform(0.6, 1.4)

    def period(stalls_at):
        return look(lambda step: steady(step) + 6 * stalls_at(step + start), seconds).period

    assert period(lambda step: step % 200 == 0) == 200
    assert period(lambda step: step == 210) is None
    assert period(lambda step: False) is None


@pytest.mark.parametrize(("period", "excess"), [(10, 0.5), (20, 0.6), (50, 1.5), (80, 2.0)])
def test_a_small_stall_is_found_by_its_regularity_among_the_machines_own(period, excess):
    draw = random.Random(period)

    def found(extra):
        def length(step):
            machine = draw.uniform(0.9, 1.1) * (2 if draw.random() < 0.05 else 1) * (1.5 if step > 100 else 1)
            return machine * (1 + extra * (step % period == 7))

        return look(length).period

    assert found(excess) == period
    assert found(0) is None


@pytest.mark.parametrize("seconds", [2.5e-4, 4e-3])
@pytest.mark.parametrize(
    "other",
    [
        pytest.param(once(20, 140), id="a spike before it"),
        pytest.param(once(20, 270), id="a spike between two"),
        pytest.param(once(20, 20, 60, 190, 230, 300, 460), id="many spikes"),
        pytest.param(once(1000, 100), id="a larger one-off"),
        pytest.param(once(2, 30, 100, 170, 240), id="a pattern by chance"),
        pytest.param(every(7, 1, 0), id="a small frequent stall"),
        pytest.param(every(10, 20, 0), id="a large frequent stall in the same steps"),
    ],
)
def test_nothing_else_in_the_same_steps_hides_a_rare_stall(other, seconds):
    assert look(together(every(200, 150, 170), other), seconds).period == 200


def test_a_spike_as_large_as_the_stall_leaves_a_process_long_enough_to_reach_it():
    periods = {look(together(every(200, 10, 170), once(10, spike))).period for spike in range(5, 514, 10)}
    assert 170 <= min(periods) <= max(periods) <= 200


@pytest.mark.parametrize("first", [20, 23])
def test_the_rarer_of_two_small_stalls_gives_the_period(first):
    assert look(together(every(5, 0.5, 0), every(60, 1.5, first))).period == 60


def test_stalls_that_keep_no_count_give_their_longest_gap():
    assert look(together(once(50, 93, 131, 311, 417, 446))).period == 180


@pytest.mark.parametrize("other", [once(50, 40, 60), once(1.2, 10, 90, 170, 250)], ids=["large", "small"])
def test_stalls_that_stop_do_not_lengthen_a_process(other):
    assert look(together(other)).period is None


def test_a_second_window_is_watched_only_where_the_first_leaves_doubt():
    assert look(together()) == (None, 257)
    assert look(together(every(10, 20, 0))) == (10, 257)
    assert look(together(once(20, 140))) == (None, 514)
