"""Which trials run, in which order, and when the run is over, on a fake launcher and its clock."""

import random
from dataclasses import replace

import pytest

import builders
from fakes import Clock, FakeLauncher, Program, finished, measure, prepared
from torchtare.engine.context import Deadline
from torchtare.engine.quantity import Quantity
from torchtare.engine.series import Need
from torchtare.errors import SetupError
from torchtare.model import protocol
from torchtare.model.jobs import Launch, Refused
from torchtare.model.plan import Budget
from torchtare.model.results import Check
from torchtare.process.launcher import Failed, hung
from torchtare.quantities.step import Step

USUAL = Program()


def program(factors=None, noise=None, seed=0, **changes):
    """Both mappings are by state."""
    draw, factors, noise = random.Random(seed), factors or {}, noise or {}
    return Program(
        lambda state, _: 0.001 * factors.get(state, 1),
        luck=lambda worker: draw.lognormvariate(0, noise.get(worker.states[-1], 0)),
        **changes,
    )


def gate(head=USUAL, base=USUAL, **options):
    return measure({"base": base, "head": head}, **options)


def breaking(state, error, seconds=0):
    """A program whose timed workers break in one state, after its inspection has passed."""

    def on_request(worker, request):
        if isinstance(request, protocol.ContinueProgram) and worker.states == (state,):
            worker.launcher.clock.now += seconds
            raise error

    return Program(on_request=on_request)


def test_the_slower_state_is_found():
    done = gate(program({"idle": 1.5}))
    assert done.column("verdict") == ["same", "slower", "same"]
    assert done.rows[1].change.estimate == pytest.approx(1.5, rel=0.001)
    assert done.rows[2].sides["head"].events == 2


def test_only_undecided_rows_get_more_trials():
    done = gate(program({"idle": 2}, {"active": 0.06}))
    assert done.column("verdict") == ["same", "slower", "same"]
    absent, idle, active = done.column("processes")
    assert idle == 4 < absent < active


def test_a_run_keeps_the_baseline_beside_a_row_until_its_interval_is_narrow():
    absent, idle, active = measure({"head": program({"active": 3}, {"idle": 0.04})}).rows
    assert absent.processes == idle.processes > active.processes == 4
    assert idle.sides["head"].overhead.margin < 0.025
    assert round(active.sides["head"].overhead.estimate, 1) == 3


@pytest.mark.parametrize(("time_is_set", "seconds"), [(False, 70), (True, 600)])
def test_a_noisy_figure_that_decides_nothing_takes_all_the_time_only_if_that_was_set(time_is_set, seconds):
    launcher = FakeLauncher({"head": program(noise={"idle": 0.5})})
    context = replace(launcher.context(600), time_is_set=time_is_set)
    _, idle, _ = finished(prepared(context, [builders.group("case")])).rows
    assert launcher.clock.now == pytest.approx(seconds, abs=15)
    assert "more --time will narrow it" in idle.warnings[0]


def test_a_row_in_doubt_when_time_runs_out_is_unsure():
    done = gate(program(noise={"idle": 0.5}), seconds=40)
    assert done.column("verdict") == ["same", "unsure", "same"]
    assert done.launcher.clock.now == pytest.approx(40, abs=0.5)


def test_every_group_gets_a_figure_before_any_gets_a_sharp_one():
    done = gate(program(noise={"idle": 0.5}), cases="abc", seconds=20)
    assert done.column("status") == ["ok"] * 9


def test_a_row_that_time_never_reached_fails():
    done = gate(cases="ab", seconds=5.5)
    assert done.column("status") == ["ok"] * 3 + ["failed"] * 3
    assert "raise --time" in done.rows[-1].reason


def test_an_interruption_keeps_what_was_measured():
    def interrupt_at_the_second(progress):
        if "second" in progress.group:
            raise KeyboardInterrupt

    context = FakeLauncher({"head": USUAL}).context()
    done = prepared(context, [builders.group("first"), builders.group("second")], tell=interrupt_at_the_second)
    with pytest.raises(KeyboardInterrupt):
        finished(done)
    assert (done.column("status"), done.launcher.alive) == (["ok"] * 3 + ["failed"] * 3, [])


def test_a_caller_may_end_the_loop_early():
    done = prepared(FakeLauncher({"head": program(noise={"idle": 0.5})}).context(lanes=2), [builders.group()])
    finished(done, until=lambda: len(done.trials("short")) >= 5)
    assert len(done.trials("short")) in (5, 6)
    assert done.experiments[0].context.deadline.has_time()


def test_a_worker_that_breaks_on_the_head_fails_its_own_row():
    assert gate(breaking("idle", Failed("boom"))).column("reason") == [
        None,
        "on the head: after 0 timed steps: boom",
        None,
    ]


@pytest.mark.parametrize(("accepted", "status"), [((), "failed"), (("idle",), "ok")])
def test_a_worker_that_breaks_on_the_base_fails_the_row_unless_that_is_accepted(accepted, status):
    row = gate(base=breaking("idle", Failed("boom")), accepted=accepted).rows[1]
    assert (row.status, row.change) == (status, None)
    assert "boom" in (row.reason or row.warnings[0])


def test_a_broken_baseline_is_not_replaced_by_the_next_state():
    done = measure({"head": breaking("absent", Failed("boom"))})
    assert done.column("status") == ["failed", "ok", "ok"]
    assert done.rows[2].sides["head"].overhead is None


def test_a_hang_does_not_use_up_the_other_rows_time():
    assert gate(breaking("idle", hung(120), seconds=120), seconds=100).column("verdict") == ["same", None, "same"]


def test_a_feature_that_goes_silent_while_it_is_timed_fails_every_row():
    def on_request(worker, request):
        return 0 if worker.is_timed and isinstance(request, protocol.CountEvents) else None

    done = gate(Program(on_request=on_request))
    assert set(done.column("status")) == {"failed"}
    assert "none while it was timed" in done.rows[1].reason


def test_a_parent_that_is_killed_fails_its_group_and_not_the_run():
    def killed(worker, request):
        if isinstance(request, protocol.ContinueProgram):
            raise SetupError("the parent was killed")

    assert set(gate(Program(on_request=killed)).column("reason")) == {"the parent was killed"}


def test_every_command_gets_rows_that_know_what_the_sandbox_refused():
    done = gate(states=("plain",))
    refused = {("base", "plain"): set(), ("head", "plain"): {Refused("network", "example.invalid:443", True)}}
    done.experiments[0].context.refused[done.experiments[0].group.name.id] = refused
    assert "its steps try to reach example.invalid:443" in done.rows[0].reason


@pytest.mark.parametrize(
    ("events", "warnings"),
    [
        ((0, 12), ["the base records no event: this change adds the instrumentation"]),
        ((100, 101), ["the events of a step went from 100 on the base to 101 on the head"]),
        ((12, 12), []),
    ],
)
def test_a_change_in_the_count_of_events_is_a_warning(events, warnings):
    base, head = (Program(events_per_step=each) for each in events)
    assert gate(head, base).column("warnings") == [[], warnings, warnings]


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
    programs = dict.fromkeys(sides, program({"idle": 1.1}, {"idle": 0.02}))
    done = measure(programs, seconds=60, budgets={"idle": budget}, threshold=0.5)
    assert done.column("budget") == [None, standing, None]
    assert (done.launcher.clock.now >= 60) == (standing == "unsure")


def test_sides_that_cannot_share_a_parent_count_each_generation_of_parents_once():
    context = FakeLauncher({"base": USUAL, "head": program({"plain": 2})}).context(lanes=2)
    context.sides[1] = replace(context.sides[1], launch=Launch(env=(("MODE", "new"),)))
    done = finished(prepared(context, [builders.group(case, ("plain",)) for case in "ab"]))
    assert list(done.launcher.generations.values()) == [3, 3], "one generation serves both groups"
    for each in done.experiments:
        assert len(each.measurement.trials) > len(each.series.change("plain").short) == 4


def test_a_quantity_keeps_its_row_measuring_and_fails_the_gate():
    class Picky(Quantity):
        def needs(self, series, state):
            lacking = 45 - len(series.trials(("head", "idle")))
            return [Need(series.measurement.keys(state), "short", lacking)] * (state == "idle" and lacking > 0)

        def added_to(self, row, series):
            return replace(row, checks=[Check("picky", builders.around(2), "slower")] * (row.state == "idle"))

    context = FakeLauncher({"base": USUAL, "head": USUAL}).context()
    done = finished(prepared(context, [builders.group()], (Step(), Picky())))
    assert done.rows[1].processes == 45 > done.rows[2].processes
    assert done.column("regressed") == [False, True, False]


def test_a_build_is_off_the_clock():
    deadline = Deadline(10, clock := Clock())
    with deadline.paused():
        clock.now += 100
        assert deadline.has_time(), "or it would end the trials in the other lanes"
    clock.now += 9
    assert deadline.has_time()
    clock.now += 1
    assert not deadline.has_time()


def test_cheap_groups_get_their_figures_before_a_dear_one_can_use_up_the_time():
    done = prepared(FakeLauncher({"head": USUAL}).context(), [builders.group("dear"), builders.group("cheap")])
    dear = done.experiments[0].measurement

    def make_it_dear():
        dear.programs = {
            key: replace(each, pace=replace(each.pace, start_up=60)) for key, each in dear.programs.items()
        }
        done.experiments[0].set_running([])

    finished(done, make_it_dear)
    timed = [each.group.split("/")[1] for each in done.told if "timing" in each.activity]
    assert timed[:8] == ["cheap"] * 4 + ["dear"] * 4
