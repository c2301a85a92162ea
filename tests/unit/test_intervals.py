"""By seeded simulation: the intervals hold the truth as often as they claim."""

import math
import random

import numpy
import pytest

from torchtare.stats import intervals
from torchtare.stats.estimates import Estimate
from torchtare.stats.intervals import FEWEST_TRIALS, Risk, interval

pytestmark = pytest.mark.thorough

NOISES = {
    "normal": lambda draw, size: draw.normal(0, 0.02, size),
    "heavy tails": lambda draw, size: draw.normal(0, numpy.where(draw.random(size) < 0.05, 0.2, 0.01)),
    "two layouts": lambda draw, size: 0.03 * (draw.binomial(2, 0.5, size) - 1) + draw.normal(0, 0.01, size),
}


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("confidence", [0.9, 0.99])
def test_the_truth_stays_inside_at_every_one_of_200_looks(noise, confidence):
    """Each look's half-width, in standard deviations, is taken from the real interval."""
    risk, counts = Risk.of(confidence, 1), numpy.arange(1, 201)
    looks = [[index % 2 for index in range(count)] for count in counts[FEWEST_TRIALS - 1 :]]
    widths = [intervals.interval_of_mean(each, risk).margin / intervals.scatter(each) for each in looks]
    values = NOISES[noise](numpy.random.default_rng(1), (40_000, len(counts)))
    means, squares = (each.cumsum(axis=1) / counts for each in (values, values**2))
    deviations = numpy.sqrt(abs(squares - means**2) * counts / numpy.maximum(1, counts - 1))
    missed = (abs(means[:, FEWEST_TRIALS - 1 :]) > deviations[:, FEWEST_TRIALS - 1 :] * widths).any(axis=1).mean()
    assert missed <= 1 - confidence
    assert missed >= 0.1 * (1 - confidence), "an interval that never misses is too wide"


@pytest.mark.parametrize("scatter", [0.005, 0.02, 0.04])
def test_the_truth_is_inside_when_trials_stop_for_a_narrow_interval(scatter):
    draw, risk, missed = random.Random(0), Risk.of(0.99, 1).alone, 0
    for _ in range(2000):
        values = [draw.lognormvariate(0, scatter)]
        while (found := Estimate(values, [], risk, 0.03)).more_short:
            values.append(draw.lognormvariate(0, scatter))
        missed += not found.interval.low < 1 < found.interval.high
    assert missed <= 20


def test_it_is_students_interval_on_a_share_of_the_risk():
    logs = [-0.02, -0.01, 0, 0.01, 0.02]
    found = interval([math.exp(value) for value in logs], Risk(below=0.015, above=0.075, decides=False))
    error = math.sqrt(0.00025 / 5)
    assert found.estimate == pytest.approx(1)
    assert math.log(found.low) == pytest.approx(-4.604 * error, rel=1e-3)  # t(4) at 0.5%
    assert math.log(found.high) == pytest.approx(2.776 * error, rel=1e-3)  # t(4) at 2.5%


def test_two_values_give_no_bounds_however_well_they_agree():
    assert not interval([1.5, 1.5], Risk.of(0.99, 1)).is_bounded
    assert interval([1.5, 1.5, 1.5], Risk.of(0.99, 1)).is_bounded


STEADY = [1.001, 0.999, 1.002, 0.998]


@pytest.mark.parametrize(
    ("short", "long", "source", "more_long"),
    [
        (1, [1.005], "short", 0),
        (1, [1.02], "long", 2),
        (1, [1.02, 0.99], "short", 0),
        (1.06, [1.12], "short", 2),
        (1.06, [0.99], "long", 2),
        (1.06, [1.12, 1.121, 1.119], "long", 0),
    ],
    ids=["agrees", "near the limit", "was noise", "both fail", "withdraws", "takes over"],
)
def test_an_interval_is_that_of_the_short_trials_or_of_the_long_ones_and_never_a_blend(short, long, source, more_long):
    risk, values = Risk.of(0.99, 1), {"short": [short * each for each in STEADY], "long": long}
    found = Estimate(values["short"], long, risk, 0.03, 1.03)
    assert (found.interval, found.more_long) == (interval(values[source], risk), more_long)


def test_an_interval_is_always_finite():
    found = interval([1e-6, 1e6], Risk.of(0.999999, 10_000))
    assert 0 < found.low < found.high < math.inf
