"""Scripts, which have only so many steps and by default run to their end, on a fake launcher."""

from dataclasses import replace

import pytest

from fakes import Program, measure
from torchtare.model.jobs import Load
from torchtare.model.plan import PROGRAMS_HORIZON
from torchtare.model.workloads import Command
from torchtare.quantities import program_steps, total

STEP = 0.01


def gate(steps, base_loads=(), **changes):
    base = Program(lambda *_: STEP, length=steps, loads=base_loads)
    options = {
        "states": ("plain",),
        "workload": Command(("python", "/head/a.py"), "/head/a.py"),
        "horizon": PROGRAMS_HORIZON,
    }
    [row] = measure({"base": base, "head": replace(base, **changes)}, **options).rows
    return row, {check.name: check.verdict for check in row.checks}.get("total")


def test_a_script_with_fewer_steps_than_a_trial_wants_is_measured_within_them():
    row, in_total = gate(17)
    assert (row.status, row.verdict, in_total, row.warnings) == ("ok", "same", "same", [])


def test_a_script_that_ends_in_its_inspection_is_timed_whole():
    row, _ = gate(10)
    assert (row.status, row.verdict, row.warnings) == ("ok", "same", [program_steps.WHOLE])


@pytest.mark.parametrize(
    ("head", "seconds", "ratio"),
    [
        ([Load(8, 1)] * 4, 0.5, 2),  # Accumulation is lost.
        ([Load(64, 4)] * 4, 1.5, 0.75),
        ([Load(0, 1)] * 4, 0.5, 2),  # Samples could not be counted, so backward passes stand in.
        ([Load(28, 4), Load(30, 4), Load(33, 4), Load(36, 4)], 1.5, 1.5),  # The batches vary by chance.
    ],
)
def test_steps_are_compared_for_equal_numbers_of_samples(head, seconds, ratio):
    row, _ = gate(10**6, (Load(32, 4),) * 4, loads=tuple(head), seconds=lambda *_: seconds * STEP)
    assert row.change.estimate == pytest.approx(ratio, rel=0.01)


def test_a_script_that_outlasts_30_seconds_is_stopped_there_with_a_warning():
    row, in_total = gate(10**6, after_the_loop=100)
    assert (in_total, row.warnings, row.horizon.seconds) == ("same", [total.STOPPED], pytest.approx(34.5, abs=0.1))


def test_code_after_a_loop_of_20_seconds_is_in_the_total():
    row, in_total = gate(2000, after_the_loop=5)
    assert (row.change.estimate, in_total) == (pytest.approx(1), "slower")


def test_work_at_the_end_of_a_long_epoch_is_slower_by_what_the_program_feels():
    row, _ = gate(2600, seconds=lambda _, step: STEP + 4 * (step == 2500))
    assert (row.verdict, row.change.estimate) == ("slower", pytest.approx(30 / 26, rel=0.01))


def test_a_clear_slowdown_stops_after_a_tenth_of_the_horizon():
    row, _ = gate(10**6, seconds=lambda *_: 1.5 * STEP)
    assert (row.verdict, row.warnings, row.horizon.seconds) == ("slower", [], pytest.approx(2, abs=0.1))


def test_a_script_that_ends_sooner_on_one_side_is_run_to_its_end_on_both():
    row, in_total = gate(710, length=680)
    assert (in_total, row.warnings) == ("same", [])
