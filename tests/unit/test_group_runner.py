"""One group, from its proofs to its rows, with a fake launcher."""

from dataclasses import replace

import pytest

import builders
from fakes import FakeLauncher, FakeQuantity, FakeSampler, Program, SampledBy
from torchtare.errors import SetupError
from torchtare.metrics.registry import BY_METRIC, Quantities
from torchtare.model import protocol
from torchtare.model.jobs import Launch
from torchtare.process.launcher import Failed, hung
from torchtare.scheduling import schedule
from torchtare.scheduling.group_runner import GroupRunner
from torchtare.stats.intervals import Risk

RISK = Risk.of(0.99, 3)


def gate(context, quantities=BY_METRIC["time"], **changes):
    runner = GroupRunner(builders.group(**changes), context, quantities)
    schedule.measure([runner], RISK, context.deadline, lambda _: None)
    return {row.state: row for row in quantities.rows(runner.group, runner.measurement, RISK)}


def sides(base=None, head=None):
    return FakeLauncher({"base": base or Program(), "head": head or Program()})


def breaking(state, error):
    """A program whose timed workers break in one state, after its dry run has passed."""

    def on_request(worker, request):
        if isinstance(request, protocol.TimeSteps) and worker.states == (state,) and not worker.verifying:
            raise error

    return Program(on_request=on_request)


def test_the_slower_state_is_found_and_no_worker_is_left():
    launcher = sides(head=Program(lambda state, _: 1.5e-4 if state == "idle" else 1e-4))
    rows = gate(launcher.context())
    assert [row.verdict for row in rows.values()] == ["same", "slower", "same"]
    assert rows["idle"].change.estimate == pytest.approx(1.5, rel=0.001)
    assert rows["active"].sides["head"].events == 2
    assert launcher.alive == []


def test_a_worker_that_breaks_on_the_head_fails_its_own_row():
    rows = gate(sides(head=breaking("idle", Failed("boom"))).context())
    assert [(row.status, row.reason) for row in rows.values()] == [
        ("ok", None),
        ("failed", "on the head: boom"),
        ("ok", None),
    ]


@pytest.mark.parametrize(("accepted", "status"), [((), "failed"), (("idle",), "ok")])
def test_a_worker_that_breaks_on_the_base_fails_the_row_unless_that_is_accepted(accepted, status):
    row = gate(sides(base=breaking("idle", Failed("boom"))).context(), accepted=accepted)["idle"]
    assert (row.status, row.change) == (status, None)
    assert "boom" in (row.reason or row.warnings[0])


def test_a_hang_does_not_use_up_the_other_rows_time():
    def hang(worker, request):
        if isinstance(request, protocol.TimeSteps) and worker.states == ("idle",) and not worker.verifying:
            worker.launcher.clock.now += 120
            raise hung(120)

    rows = gate(sides(head=Program(on_request=hang)).context(seconds=100))
    assert [row.verdict for row in rows.values()] == ["same", None, "same"]


def test_a_feature_that_goes_silent_while_it_is_timed_fails_every_row():
    rows = gate(sides().context(), Quantities(SampledBy(FakeSampler(events=0))))
    assert {row.status for row in rows.values()} == {"failed"}
    assert "none while it was timed" in rows["idle"].reason


@pytest.mark.parametrize(("lanes", "cores"), [(1, {0}), (2, {0, 1})])
def test_replicates_are_spread_over_the_lanes(lanes, cores):
    sampler = FakeSampler()
    gate(sides().context(lanes=lanes), Quantities(SampledBy(sampler)))
    assert {core for _, conditions in sampler.calls for core in conditions.cores} == cores


def test_sides_that_cannot_share_a_parent_get_new_parents_for_each_replicate():
    launcher, sampler = sides(), FakeSampler()
    context = launcher.context()
    context.sides[1] = replace(context.sides[1], launch=Launch(env=(("MODE", "new"),)))
    gate(context, Quantities(SampledBy(sampler)))
    assert len(set(launcher.generations)) == 2 * len(sampler.calls)


def test_a_quantity_is_probed_keeps_its_row_measuring_and_fails_the_gate():
    quantity = FakeQuantity("idle", replicates=45)
    rows = gate(sides().context(), Quantities(SampledBy(FakeSampler()), (quantity,)))
    assert quantity.probed == [("head", "idle"), ("base", "idle")]
    assert rows["idle"].processes == 48 > rows["active"].processes
    assert [row.regressed for row in rows.values()] == [False, True, False]


def test_a_parent_that_is_killed_during_a_probe_fails_its_group_and_not_the_run():
    def killed(worker, request):
        if isinstance(request, protocol.ReadMemory):
            raise SetupError("the parent was killed")

    rows = gate(sides(head=Program(on_request=killed)).context())
    assert {row.reason for row in rows.values()} == {"the parent was killed"}
