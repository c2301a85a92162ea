"""The benchmark's arithmetic. Its runs take hours, and are no test."""

from collections import Counter

import pytest

from peer_benchmark import log, scoring, steps, tables, trials
from peer_benchmark.trials import ASV, OURS, Result


def perfect(trial):
    return Result("slower" if trial.percent else "not slower", 4 if trial.tool == OURS else 10, trial.percent, 10**8)


def everything():
    return {trial: perfect(trial) for each in trials.schedule().values() for trial in each}


def missed(results):
    return [(score.work, score.target) for score in scoring.scores(results) if not score.met]


def test_the_schedule_has_the_runs_that_every_target_needs():
    assert missed(everything()) == []
    assert len(scoring.scores(everything())) == 25


@pytest.mark.parametrize("verdict", ["undecided", "not slower", "error"])
def test_whatever_is_not_found_is_a_miss(verdict):
    results = everything()
    slowed = [trial for trial in trials.schedule()["peers"] if trial.tool == OURS and trial.percent]
    assert missed(results | dict.fromkeys(slowed[:3], Result(verdict, 4, 5))) == []
    assert missed(results | dict.fromkeys(slowed[:4], Result(verdict, 4, 5))) == [
        ("+5%, 3% threshold", "found in 57 of 60")
    ]


def test_times_are_held_against_asvs_own():
    results = {trial: Result("slower", 7) if trial.tool == ASV else result for trial, result in everything().items()}
    assert {target for _, target in missed(results)} == {"median time at most 0.5 T"}


def test_a_few_good_runs_meet_no_target_of_many(tmp_path):
    for trial in trials.schedule(0.1)["busy"]:
        log.add(tmp_path / "log", trial, perfect(trial))
    results = log.read(tmp_path / "log")
    assert [score.met for score in scoring.scores(results)] == [None] * 3
    assert "| 3 of 3" in tables.render(results, scoring.scores(results))


def test_the_tools_take_turns():
    order = trials.schedule()["peers"]
    halves = [Counter(trial.tool for trial in half) for half in (order[: len(order) // 2], order[len(order) // 2 :])]
    assert all(abs(halves[0][tool] - halves[1][tool]) <= 2 for tool in halves[0] | halves[1])


@pytest.mark.parametrize("form", [steps._more_work, steps._stalling])
def test_a_change_is_exactly_as_large_as_it_says(form):
    units = []
    step = form(units.append, 20, 10)
    for _ in range(steps.STALL_EVERY):
        step()
    assert sum(units) == 22 * steps.STALL_EVERY
