"""How often whole gates are wrong, by seeded simulation of their replicates and long pairs."""

import random

import pytest

import builders
from fakes import Clock
from torchtare.metrics.horizon import LongRuns
from torchtare.metrics.registry import Quantities
from torchtare.metrics.step import Time
from torchtare.model.plan import DEFAULT_HORIZON
from torchtare.model.samples import LongRun, Measurement
from torchtare.sampling.context import Deadline
from torchtare.scheduling import schedule
from torchtare.stats.intervals import Risk
from torchtare.stats.series import Series

RISK = Risk.of(0.99, 1)
QUESTION = (("head", "plain"), ("base", "plain"))


class SimulatedGroup:
    """A replicate takes 0.2 s and a long pair 4 s. `short` and `long` draw the head's time over the base's."""

    needs_fresh_parents = looks_early = False
    seconds_for_a_replicate = 0.2
    quantities = Quantities(Time(), (LongRuns(),))

    def __init__(self, clock, short, long):
        self.group = builders.group(states=("plain",), horizon=DEFAULT_HORIZON if long else None)
        self.measurement = Measurement(seconds_per_step=dict.fromkeys(QUESTION, 0.001))
        self.clock, self.short, self.long = clock, short, long

    def prepare(self):
        pass

    def replicate(self, states, wanted, kin):
        self.clock.now += 0.2
        pair = [builders.process("base", "plain", 0.001), builders.process("head", "plain", 0.001 * self.short())]
        self.measurement.replicates.append(pair)

    def follow_up(self, risk, seconds, announce):
        if wanted := LongRuns().wants_follow_up(Series(self.group, self.measurement, risk)):
            announce()
            self.clock.now += 4
            times = {"head": 3 * self.long(), "base": 3}
            pair = [LongRun(side, "plain", [builders.piece(each, 3000)], 0, 1) for side, each in times.items()]
            self.measurement.long_runs.setdefault(QUESTION, []).append(pair)
        return wanted


def verdicts(gates, short, long=None, seconds=90):
    found = []
    for _ in range(gates):
        group = SimulatedGroup(clock := Clock(), short, long)
        schedule.measure([group], RISK, Deadline(seconds, clock), lambda _: None)
        found += [row.verdict for row in group.quantities.rows(group.group, group.measurement, RISK)]
    return found


def around(mean, scatter, seed):
    draw = random.Random(seed)
    return lambda: mean * draw.lognormvariate(0, scatter)


def test_a_head_that_is_slow_in_few_processes_is_seldom_the_same():
    draw = random.Random(0)
    found = verdicts(300, lambda: draw.lognormvariate(0, 0.01) * (1.6 if draw.random() < 0.15 else 1), seconds=10)
    assert found.count("same") <= 3


@pytest.mark.parametrize("scatter", [0.02, 0.04])
def test_noisy_long_pairs_raise_no_false_alarm(scatter):
    found = verdicts(200, around(1, 0.012, 0), around(1, scatter, 1))
    assert found.count("slower") <= 1
    assert found.count("same") >= 190


@pytest.mark.parametrize(("cost", "least"), [(1.1, 97), (1.2, 100)])
def test_a_cost_that_only_long_pairs_show_is_found(cost, least):
    found = verdicts(100, around(1, 0.012, 0), around(cost, 0.02, 1))
    assert found.count("slower") >= least
    assert "same" not in found
