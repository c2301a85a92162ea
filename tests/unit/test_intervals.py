"""By seeded simulation: the intervals hold the truth as often as they claim."""

import itertools
import math
import random

import pytest

from torchtare.stats import verdicts
from torchtare.stats.intervals import Risk, interval, looks

LOOKS = list(itertools.islice(looks(), 7))
NOISES = {
    "normal": lambda draw: draw.gauss(0, 0.02),
    "heavy tails": lambda draw: draw.gauss(0, 0.2 if draw.random() < 0.05 else 0.01),
    "two layouts": lambda draw: 0.03 * (draw.randrange(2) - draw.randrange(2)) + draw.gauss(0, 0.01),
}


def ratios(draw, truth, noise=NOISES["normal"]):
    return [truth * math.exp(noise(draw)) for _ in range(LOOKS[-1])]


def final_verdict(values, risk, threshold=0.03):
    size = next((size for size in LOOKS if verdicts.change_is_decided(values[:size], risk, threshold)), LOOKS[-1])
    return verdicts.verdict(interval(values[:size], risk), threshold)


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize(("confidence", "trials"), [(0.9, 2000), (0.99, 20_000)])
def test_the_truth_stays_inside_at_every_look(noise, confidence, trials):
    draw, risk = random.Random(1), Risk.of(confidence, 1)
    misses = 0
    for _ in range(trials):
        values = ratios(draw, 1.2, NOISES[noise])
        found = (interval(values[:size], risk) for size in LOOKS)
        misses += any(not each.low <= 1.2 <= each.high for each in found)
    assert misses <= (1 - confidence) * trials
    assert misses >= 0.1 * (1 - confidence) * trials, "an interval that never misses is too wide"


def test_the_first_look_is_students_interval_on_a_sixth_of_the_risk():
    logs = [-0.02, -0.01, 0, 0.01, 0.02]
    found = interval([math.exp(value) for value in logs], Risk(below=0.03, above=0.15))
    error = math.sqrt(0.00025 / 5)
    assert found.estimate == pytest.approx(1)
    assert math.log(found.low) == pytest.approx(-4.604 * error, rel=1e-3)  # t(4) at 0.5%
    assert math.log(found.high) == pytest.approx(2.776 * error, rel=1e-3)  # t(4) at 2.5%


def test_identical_sides_rarely_fail_a_whole_run_of_many_rows():
    """With next to no threshold, so that only the interval stands between noise and an alarm."""
    draw, rows, runs = random.Random(2), 200, 20

    def alarms(risk):
        return sum(
            any(final_verdict(ratios(draw, 1), risk, 1e-4) == "slower" for _ in range(rows)) for _ in range(runs)
        )

    assert alarms(Risk.of(0.9, rows)) <= 0.1 * runs
    assert alarms(Risk.of(0.9, 1)) > 0.5 * runs, "the simulation must be able to raise an alarm"


def test_a_row_just_past_the_threshold_is_rarely_called_same():
    draw = random.Random(3)
    found = [final_verdict(ratios(draw, 1.0301), Risk.of(0.99, 20)) for _ in range(2000)]
    assert found.count("same") <= 20


def test_five_per_cent_is_found_and_no_change_is_cleared():
    draw, risk = random.Random(4), Risk.of(0.99, 6)
    assert [final_verdict(ratios(draw, 1.05), risk) for _ in range(200)].count("slower") >= 196
    assert [final_verdict(ratios(draw, 1.0), risk) for _ in range(200)].count("same") >= 196


def test_a_slower_needs_fresh_processes_that_agree():
    risk, slow = Risk.of(0.99, 1), [1.50, 1.51, 1.49, 1.50, 1.51, 1.49]
    assert verdicts.verdict(interval(slow, risk), 0.03) == "slower"
    assert not verdicts.change_is_decided(slow, risk, 0.03)
    assert verdicts.change_is_decided([*slow, 1.5, 1.5], risk, 0.03)
    disowned = slow * 4 + [0.999] * 10
    assert verdicts.verdict(interval(disowned, risk), 0.03) == "slower"
    assert not verdicts.change_is_decided(disowned, risk, 0.03)


def test_an_interval_is_always_finite():
    found = interval([1e-6, 1e6], Risk.of(0.999999, 10_000))
    assert 0 < found.low < found.high < math.inf
