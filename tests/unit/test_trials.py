"""What the processes of a trial do and where they run, on a fake launcher."""

import itertools
import math
import statistics
import threading
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import pytest

import builders
from fakes import FakeLauncher, Program, finished, measure, prepared
from torchtare.engine import pace
from torchtare.model import protocol
from torchtare.model.jobs import STATES, Launch, Survey
from torchtare.model.plan import DEFAULT_HORIZON
from torchtare.model.samples import Habits
from torchtare.process.launcher import Failed
from torchtare.quantities import switching, total
from torchtare.quantities.step import Step

PLAIN = ("plain",)
READS_A_CLOCK, WRITES_A_FILE = Habits(False, True), Habits(True, False)


def both(program):
    return {"base": program, "head": program}


def test_a_slow_start_is_left_to_the_warm_up():
    steps = itertools.count()

    def time(count):
        return builders.piece(sum(0.01 if next(steps) < 4 else 0.001 for _ in range(count)), count)

    found = pace.probe(time, 1)
    assert (found.warm_up, found.seconds) == (pytest.approx(7, abs=1), pytest.approx(0.001))


@pytest.mark.parametrize("seconds", [2e-6, 0.001, 0.1, 5])
def test_any_length_of_step_gets_a_bounded_trial_of_equal_steps(seconds):
    done = measure(both(Program(lambda *_: seconds)), states=PLAIN, threshold=1)
    for trial in done.trials("short"):
        base, head = ([piece.steps for piece in each.slices] for each in trial.processes.values())
        assert base == head
        assert 2 <= sum(head) <= max(2, 0.2 / seconds)


def test_a_far_slower_state_takes_fewer_steps():
    [trial, *_] = measure({"head": Program(lambda state, _: 0.01 if state == "active" else 0.001)}).trials("short")
    steps = {state: each.steps for (_, state), each in trial.processes.items()}
    assert steps["absent"] == steps["idle"] == 10 * steps["active"]


@pytest.mark.parametrize("period", [7, 1500])
def test_warm_up_and_timing_cover_whole_periods(period):
    done = measure(both(Program()), states=PLAIN, period=period, threshold=1, horizon=DEFAULT_HORIZON)
    assert {
        each.steps % period
        for kind in ("short", "long")
        for own in done.trials(kind)
        for each in own.processes.values()
    } == {0}
    assert {each.steps % period for each in done.launcher.workers(lambda each: each.is_timed)} == {0}


def test_a_slice_is_the_shortest_turn():
    done = measure(both(Program()), states=PLAIN, slice=0.4, threshold=1)
    assert (
        min(piece.wall for trial in done.trials("short") for each in trial.processes.values() for piece in each.slices)
        >= 4e8
    )
    assert not done.launcher.workers(lambda each: each.is_awake)


def test_each_trial_has_a_seed_of_its_own_that_its_sides_share():
    done = measure(both(Program()), states=PLAIN)
    base, head = (
        {each.seed for each in done.launcher.workers(lambda each: each.is_timed) if each.side == side}
        for side in ("base", "head")
    )
    assert base == head
    assert len(head) == len(done.trials("short")) > 20


def test_turns_are_shuffled_with_a_states_sides_back_to_back():
    done = measure(both(Program(habits=WRITES_A_FILE)))
    turns = [each for each, request in done.launcher.requests if isinstance(request, protocol.ContinueProgram)]
    assert [each.states for each in turns[::2]] == [each.states for each in turns[1::2]]
    assert min(Counter(each.side for each in turns[::2]).values()) > len(turns) / 6
    assert len({each.states for each in turns[:144:6]}) == 3


@pytest.mark.parametrize(
    ("program", "changes", "together"),
    [
        (Program(), {}, True),
        (Program(other_threads=0.1), {}, False),
        (Program(habits=WRITES_A_FILE), {}, False),
        (Program(), {"limits": {"step": 1}}, False),
        (Program(lambda *_: 20), {}, False),
    ],
    ids=["computes", "threads", "files", "a limit on time", "near its timeout"],
)
def test_only_programs_that_compute_share_a_core_and_are_never_frozen(program, changes, together):
    done = measure(both(program), states=PLAIN, threshold=1, **changes)
    assert {each.is_awake for each in done.launcher.workers(lambda each: each.is_timed)} == {together}


@pytest.mark.parametrize(
    ("program", "lanes", "apart"),
    [
        (Program(), 2, False),
        (Program(lambda *_: 0.1), 2, True),
        (Program(habits=READS_A_CLOCK), 2, True),
        (Program(other_threads=0.1), 2, True),
        (Program(habits=READS_A_CLOCK), 1, False),
    ],
)
def test_a_long_trial_that_tells_the_time_or_takes_many_seconds_has_a_core_for_each(program, lanes, apart):
    done = measure(both(program), lanes=lanes, states=PLAIN, horizon=DEFAULT_HORIZON)
    one, other = done.launcher.workers(lambda each: each.is_long)
    assert bool(one.moves) == apart
    assert all(a != b for a, b in zip(one.moves[:-1], other.moves[:-1], strict=True))
    assert all(a != b for a, b in itertools.pairwise(one.moves[:-1]))


@pytest.mark.parametrize("habits", [READS_A_CLOCK, WRITES_A_FILE], ids=["apart", "in turns"])
def test_teardowns_meet_the_machine_at_the_same_speed(habits):
    both_have_begun = threading.Barrier(2, timeout=60)

    def teardown(worker):
        both_have_begun.wait()
        [core] = (worker.moves or [worker.cores])[-1]
        return 1 + 2 * (core % 2)

    context = FakeLauncher(both(Program(habits=habits, teardown=teardown))).context(lanes=2)
    done = prepared(context, [builders.group(states=PLAIN, horizon=DEFAULT_HORIZON)])
    done.loop.run()
    [total] = (each for each in done.rows[0].checks if each.name == "total")
    assert (total.change.estimate, len(done.trials("long"))) == (pytest.approx(1), 1)


@pytest.mark.parametrize(
    ("habits", "lanes"), [(Habits(False, False), 1), (READS_A_CLOCK, 2)], ids=["together", "apart"]
)
def test_programs_that_step_at_once_start_each_round_up_to_half_a_step_apart_and_either_may_lead(habits, lanes):
    ended, waits = [0], {"base": [], "head": []}

    def note_the_wait(worker, request):
        if worker.is_long and isinstance(request, protocol.ContinueProgram):
            waits[worker.side].append(worker.launcher.clock.now - ended[0])
        answer = worker._answer(request)
        ended[0] = worker.launcher.clock.now
        return answer

    program = Program(lambda *_: 0.004, habits=habits, on_request=note_the_wait)
    [row] = measure(both(program), lanes=lanes, states=PLAIN, horizon=DEFAULT_HORIZON).rows
    leads = [base - head for base, head in zip(waits["base"], waits["head"], strict=True)]
    assert statistics.quantiles(leads, n=4) == pytest.approx([-0.001, 0, 0.001], abs=0.0004)
    assert row.change.estimate == pytest.approx(1)


@pytest.mark.parametrize(("lanes", "warned"), [(1, True), (2, False)])
def test_rare_events_that_may_go_by_the_clock_get_a_warning_unless_they_ran_apart(lanes, warned):
    program = Program(habits=READS_A_CLOCK, events_per_step=0.01)
    active = measure({"head": program}, lanes=lanes, horizon=DEFAULT_HORIZON).rows[-1]
    assert (total.BY_THE_CLOCK in active.warnings) == warned


def test_programs_that_break_each_other_while_apart_take_turns_instead():
    def collide(worker, request):
        if worker.moves and isinstance(request, protocol.ContinueProgram):
            raise Failed("FileExistsError")

    program = Program(habits=Habits(True, True), on_request=collide)
    [row] = measure(both(program), lanes=2, states=PLAIN, horizon=DEFAULT_HORIZON).rows
    assert (row.verdict, row.horizon.seconds) == ("same", pytest.approx(3, abs=0.1))


def test_a_trial_in_which_a_child_process_appears_is_run_again_off_the_shared_core():
    def forks_late(worker, request):
        if isinstance(request, protocol.ContinueProgram) and worker.steps > 1000:
            piece, times = worker._answer(request)
            return piece._replace(usage=None), times
        return None

    done = measure(both(Program(on_request=forks_late)), lanes=2, states=PLAIN, horizon=DEFAULT_HORIZON)
    assert [bool(each.moves) for each in done.launcher.workers(lambda each: each.is_long)] == [False] * 2 + [True] * 2
    assert (len(done.trials("long")), done.column("verdict")) == (1, ["same"])


def test_trials_fill_every_lane():
    waiting = threading.Barrier(4, timeout=60)

    def wait_for_three_more(worker, request):
        if isinstance(request, protocol.CollectLikeAProgram) and worker.side == "head":
            waiting.wait()

    done = measure(
        {"base": Program(), "head": Program(lambda *_: 0.002, on_request=wait_for_three_more)}, lanes=4, states=PLAIN
    )
    assert {each.cores[0] for each in done.launcher.workers(lambda each: each.is_timed)} == {0, 1, 2, 3}


@pytest.mark.parametrize("program", [Program(memory=1 << 30), Program(habits=WRITES_A_FILE)], ids=["large", "files"])
def test_large_programs_and_those_that_use_files_get_the_machine_to_themselves(program):
    done = measure(both(program), lanes=4, states=PLAIN, cases="ab")
    assert (done.column("verdict"), done.launcher.most_alive) == (["same"] * 2, 2)


def test_only_two_large_programs_are_ever_alive():
    done = measure(both(Program(memory=1 << 30)), lanes=2, horizon=DEFAULT_HORIZON)
    assert (done.column("verdict"), done.launcher.most_alive) == (["same"] * 3, 2)
    assert all(row.sides["head"].overhead for row in done.rows[1:])


def on_a_gpu(program, free=1000):
    gpu = SimpleNamespace(free=lambda: free, is_exclusive=lambda: False, troubles=lambda _: [])
    context, group = replace(FakeLauncher(both(program)).context(), gpu=gpu), builders.group()
    return finished(prepared(context, [replace(group, name=replace(group.name, device="cuda"))], (Step(),)))


def with_room_for(most, left, message="CUDA out of memory"):
    def on_request(worker, request):
        if isinstance(request, protocol.DescribeLoaded):
            return replace(worker._describe(request), gpu_free=left)
        if isinstance(request, protocol.SetUp) and len(worker.launcher.alive) > most:
            raise Failed(message)
        return None

    return Program(on_request=on_request)


@pytest.mark.parametrize(("left", "most"), [(990, 6), (600, 2), (100, 1)])
def test_no_more_processes_are_alive_than_the_gpu_has_room_for(left, most):
    done = on_a_gpu(with_room_for(math.inf, left))
    assert (done.column("verdict"), done.launcher.most_alive) == (["same"] * 3, most)
    assert any("the GPU has room for only" in each for each in done.rows[0].warnings) == (most < 6)


@pytest.mark.parametrize(
    ("message", "status"), [("CUDA out of memory", {"ok"}), ("ZeroDivisionError", {"ok", "failed"})]
)
def test_memory_that_our_own_processes_used_up_is_tried_again_with_fewer(message, status):
    assert set(on_a_gpu(with_room_for(2, 990, message)).column("status")) == status


@pytest.mark.parametrize(("factor", "warned"), [(1, False), (2, True)])
def test_a_residue_is_the_step_after_active_over_that_of_a_process_that_never_was(factor, warned):
    def linger(worker, request):
        if isinstance(request, protocol.LeaveState):
            worker.luck = factor

    program = Program(on_request=linger, survey=lambda _: Survey(dict.fromkeys(STATES, Launch())))
    active = measure({"head": program}).rows[-1]
    assert (active.residue.estimate, switching.RESIDUE in active.warnings) == (pytest.approx(factor), warned)
    assert active.sides["head"].overhead.estimate == pytest.approx(1)
