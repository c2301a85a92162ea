"""Figures that follow from several overheads, and the warning about builds."""

import math
import random
from dataclasses import replace
from types import SimpleNamespace

import pytest

from builders import around, group, row
from torchtare.commands.machine import build_warning
from torchtare.stats import overheads
from torchtare.stats.intervals import Risk, interval
from torchtare.worker.probes import build


def of(feature, overhead, **changes):
    return replace(row(state="active", overhead=overhead, **changes), group=group().name.with_feature(feature))


TOGETHER = of("a+b", 1.5, members={"a": "active", "b": "active"})


def test_costs_add_up_as_shares_of_the_baseline():
    found = overheads.interactions([of("a", 1.1), of("b", 1.2), TOGETHER])[TOGETHER.id]
    assert (found.sum_alone.estimate, found.beyond_sum.estimate) == pytest.approx((1.3, 1.2))
    assert found.beyond_sum.high - 1.2 == pytest.approx(math.hypot(0.011, 0.012, 0.015), rel=0.02)


def test_there_is_no_sum_without_every_member():
    assert overheads.interactions([of("a", 1.1), TOGETHER]) == {TOGETHER.id: None}


def test_the_interval_of_a_quotient_holds_the_truth_as_often_as_it_claims():
    draw, risk = random.Random(0), Risk.of(0.9, 1)

    def measured(truth):
        return interval([truth * draw.lognormvariate(0, 0.05) for _ in range(12)], risk)

    found = [overheads.quotient(measured(1.5), measured(1.2)) for _ in range(300)]
    assert sum(each.low <= 1.25 <= each.high for each in found) >= 270
    assert overheads.quotient(around(1.5), around(1.2)).high == pytest.approx(1.25 * 1.01**2**0.5)


def test_builds_that_differ_in_more_than_their_version_get_a_warning():
    here = build.describe()

    def warning(**changes):
        return build_warning({"base": SimpleNamespace(build=here), "head": SimpleNamespace(build=here | changes)})

    assert warning() is None
    assert f"device {here['device']} against CUDA 99" in warning(device="CUDA 99")
    assert here.keys() >= {"device", "build type", "Python"}
