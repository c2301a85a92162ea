"""Features of one case that share a baseline, with a fake launcher."""

from dataclasses import replace

import pytest

import builders
from fakes import FakeLauncher, Program
from torchtare.metrics.registry import Quantities
from torchtare.metrics.step import Time
from torchtare.model import protocol
from torchtare.model.jobs import Launch, Reference, Survey
from torchtare.process.launcher import Failed
from torchtare.scheduling import schedule
from torchtare.scheduling.group_runner import GroupRunner
from torchtare.stats.intervals import Risk

RISK = Risk.of(0.99, 6)
COSTS = {"a": 1.5, "b": 2.5, "c": 4.0}
STATES = ("idle", "active")
PLAIN_WHEN_IDLE = Survey(dict.fromkeys(STATES, Launch()), can_stop=False, plain="idle")


def program(**changes):
    def luck(worker):
        return COSTS.get(worker.feature.name, 2) if worker.states == ("active",) else 1

    return Program(**{"luck": luck, "survey": lambda feature: PLAIN_WHEN_IDLE} | changes)


def measure(launcher, features=COSTS, case=lambda feature: "case"):
    context, quantities, runners = launcher.context(), Quantities(Time()), []
    for feature in features:
        group = builders.group(case(feature), STATES, feature=Reference("f.py", feature), check_output=False)
        runners.append(GroupRunner(replace(group, name=replace(group.name, feature=feature)), context, quantities))
    schedule.measure(runners, RISK, context.deadline, lambda _: None)
    assert launcher.alive == []
    rows = (row for each in runners for row in quantities.rows(each.group, each.measurement, RISK))
    return {(row.group.feature, row.state): row for row in rows}


def timed(launcher, state):
    set_ups = (request for _, request in launcher.requests if isinstance(request, protocol.SetUp))
    return sum(each.states == (state,) and not each.job.verifying for each in set_ups)


def overheads(rows):
    return {feature: round(rows[feature, "active"].sides["head"].overhead.estimate, 2) for feature in COSTS}


def test_features_of_a_case_are_timed_against_the_same_processes():
    rows = measure(launcher := FakeLauncher({"head": program()}))
    assert overheads(rows) == COSTS
    assert {row.processes for row in rows.values()} == {6}
    assert (timed(launcher, "idle"), timed(launcher, "active")) == (6, 18)


def test_at_most_four_features_share_one():
    measure(launcher := FakeLauncher({"head": program()}), features="abcde")
    assert (timed(launcher, "idle"), timed(launcher, "active")) == (12, 30)


def test_other_cases_have_their_own():
    measure(launcher := FakeLauncher({"head": program()}), case=lambda feature: feature)
    assert timed(launcher, "idle") == 18


@pytest.mark.parametrize(
    "unlike",
    [{"plain": None}, {"period": 7}, {"launches": dict.fromkeys(STATES, Launch((("A", "1"),)))}],
    ids=["it changes the idle step", "period", "environment"],
)
def test_a_feature_whose_baseline_would_run_otherwise_keeps_its_own(unlike):
    def survey(feature):
        return replace(PLAIN_WHEN_IDLE, **unlike) if feature.name == "b" else PLAIN_WHEN_IDLE

    rows = measure(launcher := FakeLauncher({"head": program(survey=survey)}))
    assert overheads(rows) == COSTS
    assert timed(launcher, "idle") == 12


def test_a_gate_blames_only_the_feature_that_got_slower():
    def luck(worker):
        return program().luck(worker) * (1.2 if (worker.feature.name, *worker.states) == ("b", "active") else 1)

    rows = measure(launcher := FakeLauncher({"base": program(), "head": program(luck=luck)}))
    assert {key: row.verdict for key, row in rows.items()} == dict.fromkeys(rows, "same") | {("b", "active"): "slower"}
    assert timed(launcher, "idle") < timed(launcher, "active") / 2


def test_a_slower_plain_step_fails_the_baseline_of_every_feature():
    head = program(seconds=lambda state, step: 1.2e-4 if state == "idle" else 1e-4)
    rows = measure(FakeLauncher({"base": program(), "head": head}))
    assert [key for key, row in rows.items() if row.verdict == "slower"] == [(each, "idle") for each in COSTS]


@pytest.mark.parametrize("broken", [("a", "idle"), ("a", "active"), ("c", "active")])
def test_a_process_that_breaks_fails_its_own_row_and_no_other(broken):
    def on_request(worker, request):
        is_timed = isinstance(request, protocol.TimeSteps) and not worker.verifying
        if is_timed and (worker.feature.name, *worker.states) == broken:
            raise Failed("boom")

    rows = measure(FakeLauncher({"head": program(on_request=on_request)}))
    assert {key: row.reason for key, row in rows.items() if row.status != "ok"} == {broken: "boom"}
