"""How often whole gates are wrong. The loop and the estimator are real, and a seeded simulation gives the samples."""

import random

import pytest

import builders
from fakes import FakeLauncher, Program, finished, prepared
from torchtare.engine import trial
from torchtare.model.plan import DEFAULT_HORIZON
from torchtare.model.samples import Process, Usage
from torchtare.quantities.step import Step
from torchtare.quantities.total import Total

pytestmark = pytest.mark.thorough

STEP = 0.05


@pytest.fixture
def gates(monkeypatch):
    """`short` and `long` draw the head's time over the base's. A short trial takes 0.4 s, and a long one 6 s."""

    def run(count, short, long=None, seconds=90, rows=1, threshold=0.03):
        def simulated(course, lanes):
            launcher.clock.now += 6 if course.exits else 0.4
            times = {"base": STEP, "head": STEP * (long if course.exits else short)()}
            ends = {"wind_down": 0, "teardown": 1} if course.exits else {}
            return [
                Process(
                    *each.key,
                    [
                        builders.piece(
                            128 * times[each.key[0]], 128, Usage(*[round(128e9 * times[each.key[0]])] * 2, 0, 0)
                        )
                    ],
                    **ends,
                )
                for each in course.lengths
            ], 1

        monkeypatch.setattr(trial, "run", simulated)
        found, horizon = [], DEFAULT_HORIZON if long else None
        groups = [builders.group(str(each), ("plain",), horizon=horizon, threshold=threshold) for each in range(rows)]
        for _ in range(count):
            launcher = FakeLauncher(dict.fromkeys(("base", "head"), Program(lambda *_: STEP)))
            found.append(finished(prepared(launcher.context(seconds), groups, (Step(), Total()))).run)
        return found

    return run


def verdicts(runs):
    return [row.verdict for run in runs for row in run.rows]


def around(mean, scatter, seed=0):
    draw = random.Random(seed)
    return lambda: mean * draw.lognormvariate(0, scatter)


def test_a_head_that_is_slow_in_few_processes_is_seldom_the_same(gates):
    draw = random.Random(0)
    found = gates(200, lambda: draw.lognormvariate(0, 0.01) * (1.6 if draw.random() < 0.3 else 1), seconds=10)
    assert verdicts(found).count("same") <= 2


@pytest.mark.parametrize("scatter", [0.01, 0.04])
def test_identical_sides_pass_with_zero_inside_the_interval_however_noisy_the_long_trials(gates, scatter):
    found = gates(200, around(1, 0.012), around(1, scatter, 1), seconds=300)
    assert verdicts(found).count("slower") <= 1
    assert verdicts(found).count("same") >= 190
    assert sum(run.rows[0].change.low < 1 < run.rows[0].change.high for run in found) >= 196


@pytest.mark.parametrize(("cost", "least"), [(1.1, 97), (1.2, 100)])
def test_a_cost_that_only_long_trials_show_is_found(gates, cost, least):
    found = verdicts(gates(100, around(1, 0.012), around(cost, 0.02, 1)))
    assert found.count("slower") >= least
    assert "same" not in found


@pytest.mark.parametrize("seconds", [12, 90])
def test_a_noisy_long_trial_never_turns_a_slowdown_into_a_pass(gates, seconds):
    found = gates(100, around(1.06, 0.005), around(1.06, 0.04, 1), seconds=seconds)
    assert [run.outcome for run in found].count("pass") <= 1


def test_a_row_just_past_the_threshold_is_seldom_the_same(gates):
    assert verdicts(gates(200, around(1.0301, 0.02), seconds=10)).count("same") <= 2


def test_five_per_cent_is_found(gates):
    assert verdicts(gates(200, around(1.05, 0.02))).count("slower") >= 196


def test_identical_sides_rarely_fail_a_whole_run_of_many_rows(gates):
    """With next to no threshold, so that only the interval stands between noise and an alarm."""
    found = gates(10, around(1, 0.02), seconds=80, rows=20, threshold=1e-4)
    assert "slower" not in verdicts(found)
