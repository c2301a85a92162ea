"""Telling the machine's stalls from the workload's own."""

import itertools
import random

import pytest

from builders import piece
from torchtare.model.samples import Process, Usage, cost
from torchtare.stats.costs import seconds_per_step

MS = 1_000_000


@pytest.mark.parametrize(
    ("usage", "expected"),
    [
        pytest.param(Usage(10 * MS, 10 * MS, 0, 0), 10, id="undisturbed"),
        pytest.param(Usage(4 * MS, 4 * MS, 6 * MS, 0), 4, id="pre-empted by a stranger"),
        pytest.param(Usage(4 * MS, 4 * MS, 0, 0), 4, id="stolen by the hypervisor"),
        pytest.param(Usage(4 * MS, 4 * MS, 0, 1), 10, id="slept"),
        pytest.param(Usage(4 * MS, 4 * MS, 3 * MS, 1), 7, id="slept and was pre-empted"),
        pytest.param(Usage(4 * MS, 10 * MS, 6 * MS, 0), 10, id="pre-empted by its own thread"),
        pytest.param(Usage(4 * MS, 7 * MS, 5 * MS, 2), 8, id="its own thread, a stranger and a sleep"),
        pytest.param(None, 10, id="no account"),
    ],
)
def test_a_slice_of_ten_milliseconds_costs(usage, expected):
    assert cost(piece(0.010, usage=usage)) == expected * MS


def turns(first_step):
    """Turns of four steps of 1 ms, whose first step takes as given."""
    return process_of([[first, 0.001, 0.001, 0.001] for first in first_step])


def process_of(turns):
    slices = [piece(sum(steps), len(steps), lead_steps=1, lead=steps[0], tail=steps[-1]) for steps in turns]
    return Process("head", "idle", slices)


def test_refilling_the_caches_is_not_billed():
    assert seconds_per_step(process_of([[0.0012, 0.001], [0.0012, 0.001, 0.001]] * 25)) == pytest.approx(0.001)


@pytest.mark.parametrize("sizes", [[2], [2, 2, 2, 3], [2, 3]], ids=str)
def test_a_cost_in_every_second_step_is_not_taken_for_cold_caches(sizes):
    draw, found = random.Random(0), []
    for process in range(200):
        costs = itertools.cycle([0.0014, 0.001][:: 1 if process % 2 else -1])
        found.append(
            seconds_per_step(process_of([list(itertools.islice(costs, draw.choice(sizes))) for _ in range(40)]))
        )
    assert sum(found) / len(found) == pytest.approx(0.0012, rel=0.015)


def test_a_rare_stall_is_billed_even_in_a_leading_step():
    assert seconds_per_step(turns([0.001] * 49 + [0.021])) == pytest.approx(0.0011, rel=0.005)


@pytest.mark.parametrize("period", [3, 4, 10])
def test_a_frequent_stall_is_not_taken_for_cold_caches(period):
    draw, costs = random.Random(period), itertools.cycle([0.0013] + [0.001] * (period - 1))
    steps = [list(itertools.islice(costs, draw.choice([2, 3]))) for _ in range(600)]
    cold = [[first + 0.0001, *rest] for first, *rest in steps]
    assert seconds_per_step(process_of(cold)) == pytest.approx(0.001 + 0.0003 / period, rel=0.001)
