"""The fidelity benchmark's schedule, scoring and tables, on made-up results."""

import subprocess
import sys
from collections import Counter
from dataclasses import replace

import pytest

from fidelity_benchmark import runner, scoring, tables, trials
from fidelity_benchmark.trials import Result
from peer_benchmark import log

PLANTED, TOTALS, SHORT = "none exits 0", "within a fifth of the cost, or 1 point, in 9 of 10", "exit 0 in none of 30"
ALARMS, SAME = "at most 1 false alarm in 100", "`same` in 95 of 100"
OVERLAP = "overlap in 31 of 33"


def interval(ratio):
    return {"ratio": ratio, "low": ratio - 0.05, "high": ratio + 0.05}


def perfect(share=1):
    found = Result(1, 9, "slower", interval(1.6), interval(1.5), {"steps": 1000, "seconds": 3}, [1.48, 1.52], [1.6])
    answers = {
        "planted": found,
        "features": replace(found, code=0, verdict=None),
        "identical": Result(0, 9, "same"),
        "short": Result(4, 2, "unsure"),
    }
    return {trial: answers[name] for name, each in trials.schedule(share).items() for trial in each}


def spoiled(results, experiment, count, name=None, **changes):
    chosen = [trial for trial in scoring.select(results, experiment) if name in (None, trial.name)][:count]
    return results | {trial: replace(results[trial], **changes) for trial in chosen}


def missed(results):
    return [score.target for score in scoring.scores(results) if score.met is False]


def score_of(results, target):
    return next(score for score in scoring.scores(results) if score.target == target)


def test_the_schedule_has_enough_distinct_trials_and_a_share_is_its_start():
    whole = trials.schedule()
    assert len(set(whole["planted"])) >= 20
    assert [len(set(whole[name])) for name in ("features", "short")] == [10, 30]
    assert Counter(trial.name for trial in set(whole["identical"])) == {"quiet": 100, "busy": 100}
    for name, part in trials.schedule(0.2).items():
        assert 0 < len(part) < len(whole[name])
        assert part == whole[name][: len(part)]


def test_perfect_results_meet_every_target_after_a_trip_through_the_log(tmp_path):
    for trial, result in perfect().items():
        log.add(tmp_path / "log", trial, result)
    results = log.read_as(tmp_path / "log", trials.Trial, Result)
    assert results == perfect()
    assert [score.met for score in scoring.scores(results)] == [True] * 8


@pytest.mark.parametrize(
    ("target", "experiment", "name", "allowed", "changes"),
    [
        (PLANTED, "planted", None, 0, {"code": 0}),
        (TOTALS, "features", None, 3, {"total": interval(1.39)}),
        (OVERLAP, "planted", None, 2, {"total": {"ratio": 1.5, "low": 1.5e-6, "high": 1.5e6}}),
        (OVERLAP, "planted", None, 2, {"true_totals": [1.589, 1.59, 1.591]}),
        (ALARMS, "identical", "quiet", 1, {"code": 1}),
        (ALARMS, "identical", "busy", 1, {"code": 3}),
        (SAME, "identical", "busy", 5, {"verdict": "unsure"}),
        (SAME, "identical", "quiet", 5, {"code": 4}),
        (SHORT, "short", None, 0, {"code": 0}),
    ],
)
def test_a_target_is_missed_one_result_past_its_limit(target, experiment, name, allowed, changes):
    assert missed(spoiled(perfect(), experiment, allowed, name, **changes)) == []
    assert missed(spoiled(perfect(), experiment, allowed + 1, name, **changes)) == [target]


@pytest.mark.parametrize(
    ("ours", "true", "close"),
    [(1.41, 1.5, True), (1.39, 1.5, False), (1.61, 1.5, False), (1.019, 1.01, True), (1.021, 1.01, False)],
)
def test_close_is_a_fifth_of_the_cost_or_one_point(ours, true, close):
    assert scoring.is_close(Result(0, 1, total=interval(ours), true_totals=[true])) is close


def test_a_small_share_meets_no_target_but_can_miss_one():
    assert {score.met for score in scoring.scores(perfect(0.1))} == {None}
    assert missed(spoiled(perfect(0.1), "short", 1, code=0)) == [SHORT]


@pytest.mark.parametrize(("experiment", "target"), [("planted", PLANTED), ("short", SHORT)])
def test_commands_that_broke_do_not_count_as_catches(experiment, target):
    assert score_of(spoiled(perfect(), experiment, 10, code=3), target).met is None


def test_a_gate_that_ran_out_of_time_counts_and_its_exit_code_is_shown():
    score = score_of(spoiled(perfect(), "short", 10, code=3, reason="not measured: time ran out first"), SHORT)
    assert (score.met, score.reached) == (True, "0 of 30; exit 3 in 10; exit 4 in 20")


def test_a_cost_that_is_truly_under_a_fifth_is_named_and_not_counted():
    score = score_of(spoiled(perfect(), "planted", 1, "sleep", code=0, true_totals=[1.1]), PLANTED)
    assert score.met
    assert score.reached.endswith("not counted: `sleep`")


def test_the_tables_name_a_total_that_is_far_off_and_show_the_spread_of_the_truth():
    results = spoiled(perfect(), "features", 1, "flop_counter", total=interval(2))
    text = tables.render(results, scoring.scores(results))
    assert "outside: `flop_counter`" in text
    [line] = [line for line in text.splitlines() if line.startswith("| `flop_counter`")]
    cells = [cell.strip() for cell in line.split("|")]
    assert cells[5:8] == ["+100% (+95% to +105%)", "+50% (+48% to +52%)", "**no**"]


def test_a_gate_gives_its_total_check_and_a_run_its_total_overhead():
    checks = [{"name": "total", "change": interval(1.5)}, {"name": "memory", "change": interval(3)}]
    assert runner.read_row({"checks": checks, "total_overhead": None}, 1, 9).total == interval(1.5)
    assert runner.read_row({"checks": None, "total_overhead": interval(2)}, 0, 9).total == interval(2)


def test_the_plain_programs_run_as_many_steps_as_the_horizon():
    assert runner.steps_to_run({"horizon": {"steps": 700, "seconds": 3}, "seconds": 0.01}) == 700
    assert [runner.steps_to_run({"horizon": None, "seconds": each}) for each in (0.01, 0.1, None)] == [300, 128, None]


def test_the_plain_program_has_a_switch_for_each_feature_and_loads_nothing_of_torchtare():
    code = "import sys; from fidelity_benchmark import costs, program, switches, workloads; print(*switches.SWITCHES)"
    code += "; print(*sys.modules)"
    switches, modules = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()
    assert set(switches.split()) == set(trials.FEATURES)
    assert [name for name in modules.split() if name.startswith("torchtare")] == []


def test_a_missing_total_is_neither_close_nor_overlapping():
    assert missed(spoiled(perfect(), "planted", 4, total=None)) == [TOTALS, OVERLAP]
