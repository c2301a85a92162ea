"""Scheduling and stopping, on a fake clock where a process takes one second."""

import math
import random

import pytest

import builders
from fakes import Clock
from torchtare.metrics.registry import BY_METRIC
from torchtare.model.plan import Budget
from torchtare.model.samples import Measurement, Unmeasured
from torchtare.sampling.context import Deadline
from torchtare.scheduling import schedule
from torchtare.stats.intervals import Risk

RISK = Risk.of(0.99, 6)


class FakeRunner:
    needs_fresh_parents = looks_early = False
    seconds_for_a_replicate = 1
    quantities = BY_METRIC["time"]

    def __init__(self, clock, case, *, head=None, noise=None, sides=("base", "head"), events=(12, 12), broken=()):
        self.group = builders.group(case)
        self.measurement = Measurement()
        self.clock, self.sides, self.broken = clock, sides, broken
        self.head, self.noise, self.events = (
            head or {},
            noise or {},
            dict(zip(("base", "head"), events, strict=True)),
        )
        self.draw = random.Random(case)

    def prepare(self):
        self.measurement.drop(self.broken, Unmeasured("failed", "broken"))

    def follow_up(self, risk, seconds, announce):
        return False

    def replicate(self, states, wanted, kin):
        self.measurement.replicates.append([self.process(side, state) for side in self.sides for state in states])

    def process(self, side, state):
        self.clock.now += 1
        factor = self.head.get(state, 1) if side == "head" else 1
        seconds = 0.001 * factor * math.exp(self.draw.gauss(0, self.noise.get(state, 0.001)))
        return builders.process(side, state, seconds, self.events[side] if state == "active" else None)

    def rows(self):
        return {row.state: row for row in self.quantities.rows(self.group, self.measurement, RISK)}

    def column(self, name):
        return [getattr(row, name) for row in self.rows().values()]


def measure(clock, runners, seconds=1e6, tell=lambda _: None):
    return schedule.measure(runners, RISK, Deadline(seconds, clock), tell)


def test_only_undecided_rows_get_more_processes():
    clock = Clock()
    runner = FakeRunner(clock, "a", head={"idle": 2}, noise={"active": 0.04})
    measure(clock, [runner])
    assert runner.column("verdict") == ["same", "slower", "same"]
    absent, idle, active = runner.column("processes")
    assert (absent, idle) == (6, 8)
    assert active >= 14


@pytest.mark.parametrize(("noise", "processes"), [(0.0001, 3), (0.008, 8)])
def test_an_early_look_takes_the_place_of_the_first(noise, processes):
    clock = Clock()
    runner = FakeRunner(clock, "a", noise=dict.fromkeys(("absent", "idle", "active"), noise), sides=("head",))
    runner.looks_early = True
    measure(clock, [runner])
    assert max(runner.column("processes")) == processes


def test_a_run_keeps_the_baseline_beside_a_row_until_its_interval_is_narrow():
    clock = Clock()
    runner = FakeRunner(clock, "a", head={"active": 3}, noise={"idle": 0.04}, sides=("head",))
    measure(clock, [runner])
    absent, idle, active = runner.rows().values()
    assert absent.processes == idle.processes > active.processes == 6
    overhead = idle.sides["head"].overhead
    assert overhead.high - overhead.low < 0.06
    assert round(active.sides["head"].overhead.estimate, 1) == 3


def test_a_row_in_doubt_when_time_runs_out_is_unsure():
    clock = Clock()
    noisy, quiet = FakeRunner(clock, "noisy", noise={"idle": 0.3}), FakeRunner(clock, "quiet")
    measure(clock, [noisy, quiet], seconds=90)
    assert noisy.column("verdict") == ["same", "unsure", "same"]
    assert quiet.column("verdict") == ["same"] * 3
    assert clock.now == 90


def test_a_crowded_run_settles_a_row_that_may_be_far_slower_before_it_sharpens_others():
    def processes(is_crowded):
        clock = Clock()
        wide, nearly = FakeRunner(clock, "wide", noise={"idle": 0.3}), FakeRunner(clock, "b", noise={"idle": 0.012})
        risk, deadline = Risk.of(0.99, 6), Deadline(110, clock)
        schedule.measure([wide, nearly], risk, deadline, lambda _: None, is_crowded=is_crowded)
        return nearly.rows()["idle"].processes

    assert processes(is_crowded=True) == 6 < processes(is_crowded=False)


def test_a_row_that_time_never_reached_fails():
    clock = Clock()
    first, second = FakeRunner(clock, "first"), FakeRunner(clock, "second")
    measure(clock, [first, second], seconds=20)
    assert first.column("status") == ["ok"] * 3
    assert second.column("status") == ["failed"] * 3
    assert "raise --time" in second.rows()["idle"].reason


def test_an_interruption_keeps_what_was_measured():
    clock = Clock()
    first, second = FakeRunner(clock, "first"), FakeRunner(clock, "second")

    def interrupt_at_the_second(progress):
        if "second" in progress.group:
            raise KeyboardInterrupt

    assert measure(clock, [first, second], tell=interrupt_at_the_second) == "the run was interrupted"
    assert first.column("status") == ["ok"] * 3
    assert second.column("reason") == ["not measured: the run was interrupted"] * 3


def test_a_broken_baseline_is_not_replaced_by_the_next_state():
    clock = Clock()
    runner = FakeRunner(clock, "a", broken=("absent",), sides=("head",))
    measure(clock, [runner])
    assert runner.column("status") == ["failed", "ok", "ok"]
    assert runner.rows()["active"].sides["head"].overhead is None


def test_a_change_in_the_count_of_events_is_a_warning():
    clock = Clock()
    added, changed, same = (FakeRunner(clock, str(pair), events=pair) for pair in [(0, 12), (100, 101), (12, 12)])
    measure(clock, [added, changed, same])
    assert added.rows()["idle"].warnings == ["the base records no event: this change adds the instrumentation"]
    assert changed.rows()["active"].warnings == ["the events of a step went from 100 on the base to 101 on the head"]
    assert same.column("warnings") == [[], [], []]
    assert same.rows()["idle"].sides["head"].events == 12


@pytest.mark.parametrize(
    ("budget", "standing"),
    [
        (Budget(0.05, in_seconds=False), "over"),
        (Budget(0.12, in_seconds=False), "within"),
        (Budget(50e-6, in_seconds=True), "over"),
        (Budget(120e-6, in_seconds=True), "within"),
        (Budget(0.10, in_seconds=False), "unsure"),
    ],
)
@pytest.mark.parametrize("sides", [("head",), ("base", "head")])
def test_a_budget_is_measured_until_the_whole_interval_is_on_one_side(budget, standing, sides):
    clock = Clock()
    runner = FakeRunner(clock, "a", head={"idle": 1.1}, noise={"idle": 0.02}, sides=sides)
    runner.group = builders.group("a", budgets={"idle": budget}, threshold=0.5)
    measure(clock, [runner], seconds=400)
    absent, idle, active = runner.rows().values()
    assert (absent.budget, idle.budget, active.budget) == (None, standing, None)
    assert absent.processes == idle.processes > active.processes
    assert (clock.now >= 400) == (standing == "unsure")


def test_groups_with_fresh_parents_move_together():
    clock, order = Clock(), []
    runners = [FakeRunner(clock, case) for case in "ab"]
    for runner in runners:
        runner.needs_fresh_parents = True
    measure(clock, runners, tell=lambda now: "timing" in now.activity and order.append(now.group.split("/")[1]))
    assert "".join(order) == "ab" * 6


def test_a_build_is_off_the_clock():
    clock = Clock()
    deadline = Deadline(10, clock)
    with deadline.paused():
        clock.now += 100
    clock.now += 9
    assert deadline.has_time()
    clock.now += 1
    assert not deadline.has_time()


def test_samples_are_saved_group_by_group():
    clock, saved = Clock(), []
    runners = [FakeRunner(clock, case) for case in "ab"]

    def save():
        saved.append([len(runner.measurement.replicates) for runner in runners])

    schedule.measure(runners, RISK, Deadline(1e6, clock), lambda _: None, save)
    assert saved[:4] == [[3, 0], [3, 3], [6, 5], [6, 6]]


def test_cheap_groups_get_their_figures_before_a_dear_one_can_use_up_the_time():
    clock = Clock()
    dear, cheap = FakeRunner(clock, "dear"), FakeRunner(clock, "cheap")
    dear.seconds_for_a_replicate = 60
    measure(clock, [dear, cheap], seconds=20)
    assert (dear.column("status"), cheap.column("status")) == (["failed"] * 3, ["ok"] * 3)


@pytest.mark.parametrize(
    ("first", "second", "named", "skipped"),
    [
        ((True, False, None), (False, False, False), (), [["idle"], ["absent", "idle", "active"]]),
        ((False, False, True), (False, False, False), ("idle",), [["idle"], ["active"]]),
        ((False, False, None), (False, False, False), (), [[], []]),
    ],
    ids=["unknown is measured", "baselines and named rows stay", "nothing calls it"],
)
def test_rows_that_never_call_the_patch_are_skipped(first, second, named, skipped):
    clock = Clock()
    runners = [FakeRunner(clock, case) for case in "ab"]
    runners[1].group = builders.group("b", named=named)
    for runner, calls in zip(runners, (first, second), strict=True):
        runner.find_reach = dict(zip(runner.group.states, calls, strict=True)).copy
    schedule.measure(runners, RISK, Deadline(1e6, clock), lambda _: None, only_what_calls_the_patch=True)
    assert [[row.state for row in each.rows().values() if row.status == "skipped"] for each in runners] == skipped
