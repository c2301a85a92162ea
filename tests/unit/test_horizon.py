"""Whole gates and runs with long trials, on a fake launcher whose steps take 5 ms on its clock."""

import itertools
import random

import pytest

import fakes
from fakes import Program
from torchtare.engine import profiles
from torchtare.model import protocol
from torchtare.model.plan import DEFAULT_HORIZON, Budget, Horizon
from torchtare.process.launcher import Failed, hung
from torchtare.quantities import total as horizon
from torchtare.spec import values

STEP = 0.005
PLAIN = ("plain",)
USUAL = Program(lambda state, step: STEP)


def measure(programs, states=PLAIN, seconds=1e6, lanes=1, **changes):
    """Returns the run, whose first row is the baseline's, and the launcher."""
    done = fakes.measure(programs, seconds, lanes, states=states, **{"horizon": DEFAULT_HORIZON, **changes})
    return done.run, done.launcher


def gate(head, base=USUAL, **options):
    return measure({"base": base, "head": head}, **options)[0]


def total(row):
    return next(check for check in row.checks if check.name == "total")


def test_identical_sides_are_the_same_after_one_long_trial_that_covers_the_horizon():
    run, launcher = measure({"base": USUAL, "head": USUAL})
    [row] = run.rows
    assert (run.outcome, row.verdict, total(row).verdict, row.warnings) == ("pass", "same", "same", [])
    assert row.horizon.steps >= 600
    assert row.horizon.seconds == pytest.approx(row.horizon.steps * STEP)
    assert sum(isinstance(request, protocol.RunExitHandlers) for _, request in launcher.requests) == 2
    assert launcher.alive == []


def test_a_horizon_that_was_asked_for_and_does_not_fit_gets_the_time_that_there_is():
    run = gate(USUAL, seconds=600, horizon=values.horizon("1h"))
    assert run.outcome == "undecided"
    assert 60 < run.rows[0].horizon.seconds < 300


@pytest.mark.parametrize(("step", "steps"), [(0.1, 128), (5, 6)])
def test_the_default_is_128_long_steps_but_at_most_30_seconds(step, steps):
    slow = Program(lambda state, _: step)
    assert gate(slow, slow).rows[0].horizon.steps == steps


@pytest.mark.parametrize(
    "seconds",
    [
        lambda step: STEP * (1 + (step > 300)),
        lambda step: STEP * (1 + step / 1000),
        lambda step: STEP * (1 + 100 * (step % 200 == 199)),
    ],
    ids=["late", "growing", "rare"],
)
def test_a_cost_that_only_a_long_trial_meets_is_slower_by_what_the_program_feels(seconds):
    run = gate(Program(lambda state, step: seconds(step)))
    [row] = run.rows
    felt = sum(map(seconds, range(row.horizon.steps))) / (STEP * row.horizon.steps)
    assert (run.outcome, row.verdict) == ("regression", "slower")
    assert row.change.estimate == pytest.approx(felt, rel=0.02)
    assert row.sides["base"].per_step.estimate == pytest.approx(STEP, rel=0.02)
    assert row.processes == 4  # More short trials would have been of no use.
    assert row.tail.longest == pytest.approx(max(map(seconds, range(row.horizon.steps))), rel=0.02)


def test_without_a_horizon_nothing_runs_for_long():
    [row] = gate(Program(lambda state, step: STEP * (1 + (step > 600))), horizon=None).rows
    assert (row.verdict, row.horizon, row.total_overhead) == ("same", None, None)


def test_work_that_is_put_off_fails_the_total_and_not_the_steps():
    run = gate(Program(USUAL.seconds, at_exit=lambda state, steps: steps * STEP / 2), fail_on=())
    [row] = run.rows
    assert (run.outcome, row.verdict, total(row).verdict) == ("regression", "same", "slower")
    assert total(row).change.estimate == pytest.approx(1.5, rel=0.01)


def test_the_overhead_and_its_budget_take_in_the_long_trial_and_the_total_the_exit():
    late = Program(
        lambda state, step: STEP * (2 if state == "idle" and step > 350 else 1),
        at_exit=lambda state, steps: (state == "active") * steps * STEP,
    )
    budgets = dict.fromkeys(("idle", "active"), Budget(0.1, in_seconds=False))
    absent, idle, active = measure({"head": late}, ("absent", "idle", "active"), budgets=budgets)[0].rows
    assert (idle.budget, active.budget) == ("over", "within")
    assert idle.sides["head"].overhead.estimate == idle.total_overhead.estimate == pytest.approx(1.42, rel=0.02)
    assert (active.sides["head"].overhead.estimate, active.total_overhead.estimate) == pytest.approx((1, 2), rel=0.02)
    assert absent.horizon.steps >= 600


def test_an_exit_that_every_state_has_does_not_shrink_the_total_of_a_far_slower_state():
    dear = Program(lambda state, step: STEP * (4 if state == "active" else 0.2), at_exit=lambda state, steps: 0.03)
    active = measure({"head": dear}, ("idle", "active"))[0].rows[-1]
    assert active.total_overhead.estimate == pytest.approx(20, rel=0.02)


def test_the_default_shrinks_to_fit_the_time_with_a_warning():
    run = gate(USUAL, seconds=8)
    [row] = run.rows
    assert (run.outcome, row.verdict) == ("pass", "same")
    assert 0 < row.horizon.seconds < 3
    assert any("horizon was cut" in warning for warning in row.warnings)


@pytest.mark.parametrize(("seconds", "verdict"), [(1e6, "same"), (5, "unsure")])
def test_a_cut_horizon_does_not_turn_a_small_fixed_cost_at_exit_into_a_failure(seconds, verdict):
    run = gate(Program(USUAL.seconds, at_exit=lambda state, steps: 0.03), seconds=seconds)
    assert total(run.rows[0]).verdict == verdict


@pytest.mark.parametrize("sides", [("base", "head"), ("head",)])
def test_a_horizon_that_was_asked_for_and_missed_is_undecided_until_the_advised_time(sides):
    options = {"horizon": Horizon(5000, 0), "tolerates_doubt": True}
    run = measure(dict.fromkeys(sides, USUAL), seconds=20, **options)[0]
    assert (run.outcome, run.rows[0].undecided) == ("undecided", True)
    again = measure(dict.fromkeys(sides, USUAL), seconds=run.time_to_decide, **options)[0]
    assert (again.outcome, again.rows[0].horizon.steps) == ("pass", 5000)


def test_faster_steps_do_not_pass_when_time_ends_before_any_long_trial():
    def end_the_time(worker, request):
        worker.launcher.clock.now += 1e7 * worker.is_long

    run = gate(Program(lambda state, step: STEP / 2, on_request=end_the_time))
    assert (run.rows[0].verdict, run.rows[0].horizon.steps, run.outcome) == ("faster", 0, "undecided")


def noisy(slower, scatter, seed=0):
    draw = random.Random(seed)
    return Program(USUAL.seconds, luck=lambda worker: slower * draw.lognormvariate(0, scatter))


@pytest.mark.parametrize(("tolerates_doubt", "outcome"), [(False, "undecided"), (True, "pass")])
def test_a_row_that_may_be_far_slower_does_not_pass_unless_the_config_says_so(tolerates_doubt, outcome):
    run = gate(noisy(1.3, 0.5), seconds=4, horizon=None, tolerates_doubt=tolerates_doubt)
    assert (run.rows[0].verdict, run.outcome) == ("unsure", outcome)
    assert run.time_to_decide > 4


def test_a_row_that_is_unsure_only_of_a_little_passes():
    run = gate(noisy(1.02, 0.02), seconds=4, horizon=None)
    assert (run.rows[0].verdict, run.outcome) == ("unsure", "pass")
    assert 1.03 < run.rows[0].change.high < 1.15


def test_a_process_that_never_ends_on_the_head_alone_is_slower_and_on_both_a_warning():
    def never_ends(worker, request):
        if isinstance(request, protocol.RunExitHandlers):
            raise hung(10)

    stuck = Program(USUAL.seconds, on_request=never_ends)
    assert gate(stuck).outcome == "regression"
    both = gate(stuck, stuck)
    assert (both.outcome, both.rows[0].warnings) == ("pass", [horizon.NEVER_ENDS])


def test_a_crash_that_comes_late_fails_the_row():
    def crashes(worker, request):
        if worker.steps > 400:
            raise Failed("boom")

    [row] = gate(Program(USUAL.seconds, on_request=crashes)).rows
    assert (row.status, row.reason) == ("failed", "on the head: after 398 timed steps: boom")


def test_input_that_runs_out_cuts_the_default_horizon_unless_it_does_so_on_one_side_alone():
    def runs_out(worker, request):
        if worker.steps + getattr(request, "steps", 0) > 400:
            raise Failed("Traceback\nStopIteration")

    finite = Program(USUAL.seconds, on_request=runs_out)
    [row] = gate(finite, finite).rows
    assert (row.verdict, row.warnings) == ("same", [horizon.RAN_OUT])
    assert 300 < row.horizon.steps < 400
    assert gate(finite, finite, horizon=Horizon(1000, 0)).outcome == "undecided"
    assert gate(finite).outcome == "error"


def test_an_index_error_that_another_program_gets_past_is_a_failure():
    def in_active(worker, request):
        if worker.states == ("active",) and worker.steps > 400:
            raise Failed("Traceback\nIndexError: list index out of range")

    rows = measure({"head": Program(USUAL.seconds, on_request=in_active)}, ("idle", "active"))[0].rows
    assert [row.status for row in rows] == ["ok", "failed"]


@pytest.mark.parametrize(("asked", "seconds"), [(DEFAULT_HORIZON, 1), (Horizon(1000, 0), 5)])
def test_a_clear_slowdown_needs_only_a_check_of_the_default_horizon(asked, seconds):
    [row] = gate(Program(lambda *_: STEP * 1.1), horizon=asked).rows
    assert (row.verdict, row.horizon.seconds) == ("slower", pytest.approx(seconds, rel=0.1))


def test_a_slowdown_that_grows_within_the_check_is_sized_over_the_whole_horizon():
    [row] = gate(Program(lambda _, step: STEP * (1.1 + step / 300))).rows
    assert (row.horizon.steps, row.change.estimate) == (600, pytest.approx(2.1, rel=0.02))


@pytest.mark.parametrize(("on_the_head", "ratio", "long_trials"), [(1, 1.5, 0), (4, 2.75, 3)])
def test_a_slower_row_gets_long_trials_only_if_its_exit_makes_it_worse(on_the_head, ratio, long_trials):
    base = Program(USUAL.seconds, at_exit=lambda _, steps: steps * STEP)
    head = Program(lambda *_: 1.5 * STEP, at_exit=lambda _, steps: on_the_head * steps * STEP)
    done = fakes.measure({"base": base, "head": head}, states=PLAIN, horizon=DEFAULT_HORIZON)
    assert (total(done.rows[0]).change.estimate, len(done.trials("long"))) == (
        pytest.approx(ratio, rel=0.01),
        long_trials,
    )


def test_a_row_that_only_looked_slower_gets_its_whole_horizon():
    luck = itertools.chain([1], [1.2, 1.01, 1.1, 1.02], itertools.repeat(1))
    [row] = gate(Program(USUAL.seconds, luck=lambda _: next(luck))).rows
    assert (row.verdict, row.horizon.steps >= 600) == ("same", True)


def test_a_default_horizon_is_never_cut_under_a_tenth():
    slow = Program(lambda *_: 0.2)
    outcomes = {
        (run.outcome, run.rows[0].horizon.steps) for time in range(10, 24) for run in [gate(slow, slow, seconds=time)]
    }
    assert {outcome for outcome, steps in outcomes if steps < 13} == {"undecided"}
    assert {outcome for outcome, steps in outcomes if steps >= 13} == {"pass"}


@pytest.mark.parametrize(("teardown", "ratio"), [(0.38, 1), (0.9, 1.2)])
def test_a_longer_teardown_counts_once_it_is_past_the_noise(teardown, ratio):
    [row] = gate(Program(USUAL.seconds, teardown=lambda _: teardown)).rows
    assert total(row).change.estimate == pytest.approx(ratio, rel=0.01)


def test_a_profile_covers_the_steps_that_hold_half_of_a_rare_cost():
    done = fakes.measure(
        {"base": USUAL, "head": Program(lambda _, step: STEP + (step % 250 == 249))},
        states=PLAIN,
        horizon=DEFAULT_HORIZON,
    )
    pilot = done.trials("long")[0].processes
    assert 246 <= profiles.steps_to_meet_the_cost(pilot["head", "plain"], pilot["base", "plain"]) < 260


@pytest.mark.parametrize(
    ("typed", "read"),
    [("5000", (5000, 0)), ("5_000 steps", (5000, 0)), ("2 min", (1, 120)), ("0", (0, 0)), ("0s", (0, 0))],
)
def test_a_horizon_is_steps_or_a_time(typed, read):
    assert values.horizon(typed) == Horizon(*read)


@pytest.mark.parametrize("typed", ["2.5", "5,000", "1e4", "-1", "far", "0x"])
def test_a_horizon_that_is_neither_is_refused_with_the_fix(typed):
    with pytest.raises(ValueError, match="write "):
        values.horizon(typed)
