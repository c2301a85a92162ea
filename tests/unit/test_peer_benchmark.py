"""The benchmark's arithmetic. Its runs take hours, and are no test."""

import itertools
import math
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from peer_benchmark import log, planting, reports, scoring, steps, tables, trials
from peer_benchmark.real_projects import RealProject
from peer_benchmark.trials import ASV, OURS, PLAIN, Result
from torchtare.sides import patches


def perfect(trial):
    return replace(right(trial), holds_zero=True, is_sharp=True)


def right(trial):
    if trial.kind in trials.REAL_KINDS:
        verdict = {"fsdp": "slower", "releases": "decided"}.get(trial.kind, "slower" if trial.percent else "not slower")
        return Result(verdict, {OURS: 20, PLAIN: 5}.get(trial.tool, 100), trial.percent, first_cause=planting.CULPRIT)
    return Result("slower" if trial.percent else "not slower", 4 if trial.tool == OURS else 10, trial.percent, 10**8)


def everything():
    return {trial: perfect(trial) for each in trials.schedule().values() for trial in each}


def missed(results):
    return [(score.work, score.target) for score in scoring.scores(results) if not score.met]


def test_the_schedule_has_the_runs_that_every_target_needs():
    assert missed(everything()) == []
    assert len(scoring.scores(everything())) == 67


@pytest.mark.parametrize("verdict", ["undecided", "not slower", "error"])
def test_whatever_is_not_found_is_a_miss(verdict):
    results = everything()
    slowed = [trial for trial in trials.schedule()["peers"] if trial.tool == OURS and trial.percent]
    assert missed(results | dict.fromkeys(slowed[:3], Result(verdict, 4, 5))) == []
    assert missed(results | dict.fromkeys(slowed[:4], Result(verdict, 4, 5))) == [
        ("+5%, 3% threshold", "found in 57 of 60")
    ]


def test_times_are_held_against_asvs_own():
    results = {trial: Result("slower", 5) if trial.tool == ASV else result for trial, result in everything().items()}
    assert {target for _, target in missed(results)} == {"median time at most 0.7 T"}
    results = {trial: Result("slower", 4) if trial.tool == ASV else result for trial, result in everything().items()}
    assert {target for _, target in missed(results)} == {"median time at most 0.7 T", "median time at most 0.9 T"}


@pytest.mark.parametrize(
    ("experiment", "count", "values", "target"),
    [
        ("peers", 200, {"holds_zero": False}, "zero inside the interval in 97 of 100"),
        ("crowded", 1, {"seconds": 61}, "found within 60 s in 10 of 10"),
        ("large", 1, {"memory": 2.3e8}, "at most 2.2 times the plain program's memory"),
        ("bench", 1, {"is_sharp": False}, "every overhead sharp in 3 of 3"),
    ],
)
def test_honesty_load_size_and_sharpness_each_have_a_target(experiment, count, values, target):
    assert [each for _, each in missed(changed(experiment, count, **values))] == [target]


def test_a_few_good_runs_meet_no_target_of_many(tmp_path):
    for trial in trials.schedule(0.1)["busy"]:
        log.add(tmp_path / "log", trial, perfect(trial))
    results = log.read(tmp_path / "log")
    assert [score.met for score in scoring.scores(results)] == [None] * 3
    assert "| 3 of 3" in tables.render(results, scoring.scores(results))


def test_pytest_benchmark_gets_only_thresholds_that_it_can_read():
    thresholds = {trial.threshold for trial in everything() if trial.tool == "pytest-benchmark"}
    assert thresholds
    assert all(each == int(each) for each in thresholds)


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


def changed(experiment, count=None, tool=OURS, **values):
    """Returns perfect results, but for the first trials of one series."""
    results = everything()
    series = [trial for trial in trials.schedule()[experiment] if trial.tool == tool][:count]
    return results | {trial: replace(results[trial], **values) for trial in series}


@pytest.mark.parametrize("values", [{"first_cause": "forward"}, {"first_cause": None}, {"verdict": "undecided"}])
def test_a_slowdown_has_to_be_both_found_and_named(values):
    assert missed(changed("lightning", 1, **values)) == []
    assert [target for _, target in missed(changed("lightning", 2, **values))] == ["found and named in 9 of 10"]


def test_times_are_held_against_the_same_workloads_plain_process():
    assert missed(changed("patch", tool=PLAIN, seconds=3.9)) == [
        ("A patch to a torch function, +10%", "median time at most 5 F")
    ]
    assert math.isnan(scoring.plain_seconds(changed("patch", tool=PLAIN, verdict="error"), "patch"))


def test_commands_that_break_at_once_meet_no_target_for_time():
    scores = scoring.scores(changed("lightning", verdict="error", seconds=1))
    assert [score.met for score in scores if score.work.startswith("Lightning")] == [False]


def test_many_rows_that_stop_at_the_time_limit_do_not_meet_the_target_for_time():
    results = everything()
    results |= {trial: replace(results[trial], verdict="undecided") for trial in results if trial.rows == 100}
    assert [(each.target, each.met) for each in scoring.scores(results) if "did not finish" in each.reached] == [
        ("at most 15 times the time", False)
    ]


def test_only_identical_sides_are_allowed_the_horizon_on_top():
    assert missed(changed("transformers-same", seconds=46, horizon=13)) == []
    assert len(missed(changed("transformers-same", seconds=47, horizon=13))) == 1
    assert len(missed(changed("transformers", seconds=33, horizon=13))) == 1


def test_the_main_job_has_to_be_exact_and_quick_and_to_survive_other_work():
    assert [target for _, target in missed(changed("bench", figure=26, seconds=121))] == [
        "every cost per event to ±25% in 3 of 3",
        "median time at most 2 minutes",
    ]
    assert len(missed(changed("bench-busy", 1, verdict="error"))) == 1


def test_the_table_gives_each_tools_time_in_plain_processes():
    lines = [[cell.strip() for cell in line.split("|")] for line in tables.render(everything(), []).splitlines()]
    assert ["", "lightning", ASV, "5 slower", "+5.00%", "100.0 s", "20.0", ""] in lines


def row(verdict, id="step/step/cpu/plain", **values):
    case = id.split("/")[1].split("[")[0]
    empty = dict.fromkeys(["change", "horizon", "causes", "overhead"])
    return {"id": id, "case": case, "status": "ok", "verdict": verdict, **empty, **values}


@pytest.mark.parametrize(
    ("code", "verdict", "read"),
    [
        (0, "same", "not slower"),
        (0, "faster", "faster"),
        (0, "unsure", "undecided"),
        (4, "same", "undecided"),
        (1, "slower", "slower"),
        (1, "same", "wrong"),
        (3, "slower", "error"),
    ],
)
def test_a_gates_answer_needs_both_its_exit_code_and_its_verdict(code, verdict, read):
    assert reports.read("lightning", code, [row(verdict)], 1).verdict == read


def test_the_culprit_has_to_come_first():
    causes = [{"name": f"forward.<locals>.{planting.CULPRIT}"}, {"name": "aten::add"}]
    results = [reports.read("patch", 1, [row("slower", causes=each)], 1) for each in (causes, causes[::-1], None)]
    assert list(map(reports.names_the_culprit, results)) == [True, False, False]


@pytest.mark.parametrize(
    ("fsdp2", "other", "read"),
    [
        ("slower", {"verdict": "same"}, "slower"),
        ("slower", {"verdict": None, "status": "skipped"}, "slower"),
        ("slower", {"verdict": "slower"}, "wrong"),
        ("same", {"verdict": "same"}, "wrong"),
        ("unsure", {"verdict": "same"}, "undecided"),
        ("slower", {"verdict": "unsure"}, "undecided"),
    ],
)
def test_labels_in_fsdp2_have_to_slow_its_rows_and_no_other(fsdp2, other, read):
    rows = [row("slower", "fsdp/fsdp2[a]/cpu"), row(fsdp2, "fsdp/fsdp2[b]/cpu"), row(id="fsdp/fsdp1/cpu", **other)]
    assert reports.read("fsdp", 1, rows, 1).verdict == read


def test_two_releases_are_decided_only_if_every_case_is():
    rows = [row("slower", f"{case}cpu") for case in reports.DENSE_CASES]
    variants = (rows, rows[1:], [*rows, row("unsure")])
    assert [reports.read("releases", 1, each, 1).verdict for each in variants] == ["decided", "undecided", "undecided"]


def test_the_main_job_is_as_exact_as_its_worst_cost_in_that_costs_best_case():
    def costs(low, high):
        pairs = itertools.product(["dispatch_trace", "fsdp_prefetch", "sync_timer"], ["idle", "active"])
        per_event = {"cost": 10, "low": low, "high": high}
        return [row(None, feature=feature, state=state, per_event=per_event) for feature, state in pairs]

    exact, rough = costs(9, 11), costs(5, 12)
    figures = [reports.read("bench", 0, rows, 1).figure for rows in (exact + rough, exact[1:] + rough, exact[1:])]
    assert figures == pytest.approx([10, 50, math.inf])


def test_a_planted_cost_is_its_share_of_the_call(monkeypatch):
    now = [0]

    def tick():
        now[0] += 1
        return now[0]

    monkeypatch.setattr("time.thread_time", tick)
    source = "class A:\n    def f(self, now):\n        'Doc.'\n        now[0] += 10_000\n        return 7\n"
    exec(planting.with_cost(source, "A.f", 3), names := {})
    assert (names["A"]().f(now), names["A"].f.__doc__) == (7, "Doc.")
    assert now[0] == pytest.approx(10_300, abs=5)


def test_a_commit_patches_torch_without_touching_the_installed_one(tmp_path):
    project = RealProject(tmp_path, "patch")
    installed = Path(torch.nn.modules.transformer.__file__)
    before = installed.read_bytes()
    patch = patches.read(project.patch(project.head(10, "work")))
    assert [change.path for change in patch.changes] == ["torch/nn/modules/transformer.py"]
    assert planting.CULPRIT in patch.changes[0].hunks
    assert installed.read_bytes() == before
