"""The cost of one event, clocked where it stands: the clocking itself, the probe, and the figure that a row shows."""

import itertools
from contextlib import nullcontext
from dataclasses import replace

import pytest
import torch
from torch.autograd.profiler import record_function

import builders
from fakes import Program, measure
from torchtare.api import results
from torchtare.feature import Feature
from torchtare.model import protocol
from torchtare.model.results import Interval
from torchtare.model.samples import ClockedRound, Usage
from torchtare.process.launcher import Failed
from torchtare.quantities.event_cost import share_of_the_step
from torchtare.report import json_report, overheads
from torchtare.stats.intervals import Risk, interval_of_mean
from torchtare.store import record
from torchtare.taps import labels
from torchtare.taps.stopwatch import Stopwatch
from torchtare.worker import clock
from torchtare.worker.probes import event_costs


class Ticks:
    """A clock that moves only when it is told to, and by one for each reading."""

    now = 0

    def __call__(self):
        self.now += 1
        return self.now


def recorded(run):
    with torch.profiler.profile() as profile:
        run()
    return sorted(event.name for event in profile.events())


def test_only_the_events_own_time_is_left_in_the_difference():
    ticks = Ticks()
    stopwatch = Stopwatch(ticks)

    class Span:
        def __init__(self):
            ticks.now += 10

        def __enter__(self):
            ticks.now += 20

        def __exit__(self, *error):
            ticks.now += 40

    class Spans(Feature):
        def _clocked(self):
            return nullcontext(stopwatch.run)

    def step():
        with stopwatch.around(Span):
            ticks.now += 1000

    rounds = event_costs.rounds(Spans(), lambda: clock.time_steps(step, 2, lambda: None, None, ticks), 5)
    assert [each.kept - each.dropped for each in rounds] == [2 * 70] * 5
    assert all(2 * 1070 < each.kept_steps.wall < 2 * 1080 for each in rounds)


@pytest.mark.parametrize(("drop", "left"), [(False, ["decorated", "mine", "other"]), (True, ["other"])])
def test_clocking_keeps_or_drops_only_the_labels_that_match(drop, left):
    decorated = record_function("decorated")(lambda: None)

    def step():
        with record_function("mine"), record_function("other"):
            decorated()

    before = record_function.__enter__
    with labels.filtered(["mine"], drop=True), labels.clocked(["mine", "dec*"], Stopwatch(Ticks())) as run:
        assert recorded(lambda: run(step, drop)) == left
        assert run(step, drop) == 8  # Of the nine calls, only making 'decorated' lies outside the step.
    assert record_function.__enter__ is before


@pytest.mark.parametrize("drops", list(itertools.product([False, True], repeat=3)))
def test_a_label_may_be_made_entered_and_left_in_different_steps(drops):
    made = []
    steps = (
        lambda: made.append(record_function("long")),
        lambda: made[0].__enter__(),
        lambda: made[0].__exit__(None, None, None),
    )
    with labels.clocked(["*"], Stopwatch()) as run:
        assert recorded(lambda: list(map(run, steps, drops))) == ([] if drops[1] else ["long"])


def test_time_that_went_to_other_programs_does_not_move_the_share():
    shared = builders.piece(3e-6, usage=Usage(1000, 1000, 2000, 0))
    usual = ClockedRound(30, 10, shared, builders.piece(980e-9))
    assert share_of_the_step([usual] * 4 + [usual._replace(kept=900)]) == pytest.approx(0.02)


def test_a_machine_that_changes_speed_between_turns_does_not_move_the_share():
    twice_as_slow = ClockedRound(30, 20, builders.piece(1000e-9), builders.piece(2 * 980e-9))
    assert share_of_the_step([twice_as_slow] * 3) == pytest.approx(0.02)


def test_steps_that_are_clocked_whole_give_their_plain_difference():
    whole = ClockedRound(1000, 950, builders.piece(999e-9), builders.piece(951e-9))
    assert share_of_the_step([whole] * 3) == pytest.approx(0.05, rel=0.01)


def test_the_interval_of_a_mean_may_include_zero():
    assert interval_of_mean([-1, 1, 3], Risk(0.075, 0.075, decides=False)) == pytest.approx(
        (1, -3.968, 5.968), abs=0.001
    )


def gate(clocked, step=1e-3, scatter=0, error=None, sides=("base", "head")):
    """A step has two events, which take a hundredth of it when idle and three hundredths when active."""
    luck = itertools.cycle([1 - scatter, 1 + scatter])

    def answer(worker, request):
        if isinstance(request, protocol.ClockEvents):
            if error:
                raise error
            kept = {"idle": 1000, "active": 3000}[worker.states[-1]] * next(luck)
            return [ClockedRound(kept, 0, builders.piece(1e-4), builders.piece(1e-4))] * request.rounds
        return (False, worker.states[-1] in clocked) if isinstance(request, protocol.DescribeState) else None

    done = measure(dict.fromkeys(sides, Program(lambda *_: step, on_request=answer)))
    return done.rows, done.launcher.requests


def test_each_state_gets_its_own_cost_from_the_head_alone():
    (absent, idle, active), requests = gate(("idle", "active"))
    assert absent.clocked_event is None
    assert (idle.clocked_event.estimate, active.clocked_event.estimate) == pytest.approx((5e-6, 15e-6), rel=0.01)
    assert {worker.side for worker, request in requests if isinstance(request, protocol.ClockEvents)} == {"head"}


def test_clocking_changes_no_overhead_and_no_verdict():
    with_it, without = (gate(clocked)[0] for clocked in (("idle",), ()))
    assert [row.clocked_event is not None for row in with_it + without] == [False, True] + [False] * 4
    assert [(row.verdict, row.warnings) for row in with_it] == [(row.verdict, row.warnings) for row in without]
    assert with_it[1].sides["head"].overhead == pytest.approx(without[1].sides["head"].overhead, rel=0.001)


@pytest.mark.parametrize(("scatter", "processes"), [(0.01, 5), (0.12, 7), (0.9, 5)])
def test_more_processes_are_spent_only_where_they_can_make_the_cost_sharp(scatter, processes):
    _, requests = gate(("idle",), scatter=scatter, sides=["head"])
    assert sum(isinstance(request, protocol.ClockEvents) for _, request in requests) == processes


def test_a_failure_while_clocking_is_only_a_warning():
    _, idle, _ = gate(("idle",), error=Failed("boom"))[0]
    assert (idle.status, idle.verdict, idle.clocked_event) == ("ok", "same", None)
    assert any("could not be clocked" in warning and "boom" in warning for warning in idle.warnings)


def test_slow_steps_are_not_clocked_at_all():
    _, requests = gate(("idle",), step=0.5)
    assert any(isinstance(request, protocol.ReadMemory) for _, request in requests)
    assert not any(isinstance(request, protocol.ClockEvents) for _, request in requests)


@pytest.mark.parametrize(
    ("changes", "cell"),
    [
        ({"overhead": 1.25}, "16.7 µs"),
        ({"overhead": 1.001}, "10.0 µs ±10% clocked"),
        ({"overhead": 1.001, "clocked_event": Interval(1e-5, 0.999e-5, 1.001e-5)}, "10.0 µs ±1% clocked"),
        ({"overhead": 1.25, "has_cost_per_event": False}, "10.0 µs ±10% clocked"),
        ({"overhead": 1.001, "clocked_event": Interval(1e-7, -1e-7, 3e-7)}, "< 300 ns"),
        ({"overhead": 1.001, "clocked_event": Interval(1e-6, -9e-6, 11e-6)}, "< 917 ns"),
    ],
)
def test_whole_steps_give_the_cost_unless_clocking_is_needed_to_make_it_sharp(changes, cell):
    assert overheads.per_event(builders.row(**{"clocked_event": Interval(10e-6, 9e-6, 11e-6), **changes})) == cell


def test_the_cost_is_stored_and_reported(tmp_path):
    run = builders.run([replace(builders.row(overhead=1.001), clocked_event=Interval(2e-6, 1.9e-6, 2.1e-6))])
    stored = record.decode({"version": 1, **record.encode(run)}, tmp_path)
    [row] = results.read(json_report.document(stored), 0, "").rows
    assert row.per_event == results.PerEvent(2e-6, 1.9e-6, 2.1e-6, clocked=True)
