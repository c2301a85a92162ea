"""Scripts that have only so many steps, on a fake launcher."""

import pytest

import builders
from fakes import FakeLauncher, FakeWorker, Program
from torchtare.metrics import horizon
from torchtare.metrics.registry import BY_METRIC
from torchtare.model import protocol
from torchtare.model.plan import DEFAULT_HORIZON
from torchtare.model.workloads import Script
from torchtare.process.launcher import Ended
from torchtare.scheduling import schedule
from torchtare.scheduling.group_runner import GroupRunner
from torchtare.stats.intervals import Risk


@pytest.fixture
def gate(monkeypatch):
    def run(lengths, after_the_loop):
        answer = FakeWorker._answer

        def within_its_length(worker, request):
            left = lengths[worker.side] - worker.steps
            if isinstance(request, protocol.ContinueProgram):
                worker.has_ended = request.steps > left
                request = protocol.ContinueProgram(min(request.steps, left), request.clock_each)
            elif isinstance(request, protocol.StopFeature) and worker.has_ended:
                return builders.piece(after_the_loop[worker.side])
            elif getattr(request, "steps", 0) > left:
                raise Ended("too soon", lengths[worker.side])
            return answer(worker, request)

        monkeypatch.setattr(FakeWorker, "_answer", within_its_length)
        launcher, risk = FakeLauncher(dict.fromkeys(lengths, Program(lambda *_: 0.005))), Risk.of(0.99, 1)
        group = builders.group(states=("plain",), feature=None, workload=Script("/head/a.py"), horizon=DEFAULT_HORIZON)
        context = launcher.context()
        runner = GroupRunner(group, context, BY_METRIC["time"])
        schedule.measure([runner], risk, context.deadline, lambda _: None)
        [row] = runner.quantities.rows(group, runner.measurement, risk)
        return row, {check.name: check.verdict for check in row.checks}.get("total")

    return run


def both(value):
    return {"base": value, "head": value}


def test_a_script_with_fewer_steps_than_a_replicate_wants_is_measured_within_them(gate):
    row, total = gate(both(32), both(0))
    assert (row.status, row.verdict, total, row.warnings) == ("ok", "same", "same", [])


def test_a_script_that_ends_in_its_dry_run_fails(gate):
    row, _ = gate(both(10), both(0))
    assert (row.status, row.reason) == ("failed", "on the head: too soon")


def test_a_script_that_outlasts_the_horizon_is_warned_of(gate):
    row, total = gate(both(10**6), {"base": 0, "head": 100})
    assert (total, row.warnings) == ("same", [horizon.STOPPED])


def test_code_after_the_loop_is_in_the_total(gate):
    row, total = gate(both(400), {"base": 0, "head": 1})
    assert (row.change.estimate, total) == (pytest.approx(1), "slower")


def test_a_script_that_ends_on_one_side_is_run_to_its_end_on_both(gate):
    row, total = gate({"base": 710, "head": 680}, both(1))
    assert (total, row.warnings) == ("same", [])
