"""The search for the smallest slowdown, on made-up gates."""

import pytest

from torchtare.calibrate import search as calibration
from torchtare.calibrate.model import Advice, Calibration, Gate
from torchtare.calibrate.report import document, render


def searched(answer, threshold=None, runs=10):
    def gate(change, threshold, number):
        return Gate("ab"[number % 2], answer(change, threshold, number), 3 + number / 10, [1 + change])

    levels = []
    calibration.search(gate, runs, threshold, levels)
    return Calibration(levels, 20, calibration.false_alarm_limit(levels), calibration.advice(levels), {}, None)


def resolving(least):
    return lambda change, threshold, number: "right" if threshold >= least else "undecided"


@pytest.mark.parametrize(
    ("least", "tried", "advised"),
    [
        (0, [0.05, 0.02, 0.01], 0.01),
        (0.01, [0.05, 0.02, 0.01], 0.02),
        (0.03, [0.05, 0.02], 0.05),
        (0.1, [0.05, 0.1, 0.2], 0.2),
    ],
)
def test_the_search_ends_where_gates_stop_being_reliable(least, tried, advised):
    found = searched(resolving(least))
    assert [level.change for level in found.levels] == tried
    assert found.advice.change == advised
    assert all(len(level.slowed) == (10 if level.reliable else 2) for level in found.levels)


def test_the_time_is_twice_the_sum_of_each_groups_slowest_gate():
    found = searched(resolving(0.03))
    assert found.advice == Advice(0.05, 0.03, 20)  # 2 * (3.8 + 3.9), rounded up to five seconds.
    assert "    threshold: 3%\n    time: 20s" in render(found)
    assert found.false_alarm_limit == pytest.approx(1 - 0.05 ** (1 / 12))


def test_one_miss_in_ten_is_allowed_and_one_false_alarm_is_not():
    def wrong_once(slowed):
        return lambda change, threshold, number: "wrong" if number == 4 and bool(change) == slowed else "right"

    assert searched(wrong_once(slowed=True), 0.03).outcome == "pass"
    alarmed = searched(wrong_once(slowed=False), 0.03)
    assert (alarmed.outcome, document(alarmed)["false_alarms"], document(alarmed)["advice"]) == ("undecided", 1, None)
    assert "False alarms: 1 in 5 gates" in render(alarmed)


def test_a_level_that_was_cut_short_gives_no_advice():
    def gate(change, threshold, number):
        if number == 9:
            raise KeyboardInterrupt
        return Gate("a", "right", 1, [1 + change])

    levels = []
    with pytest.raises(KeyboardInterrupt):
        calibration.search(gate, 10, None, levels)
    assert (levels[0].found, levels[0].reliable, calibration.advice(levels)) == (9, None, None)
