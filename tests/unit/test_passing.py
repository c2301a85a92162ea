"""The rules for when a gate may pass."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

import builders
from torchtare.engine import doubt
from torchtare.engine.inspection import Inspection
from torchtare.engine.series import Measurement, Series
from torchtare.errors import UsageError
from torchtare.model.results import Check, Interval
from torchtare.quantities import unchecked
from torchtare.report import findings
from torchtare.stats.intervals import Risk


def outcome(row, only_computes=True, **group):
    program = SimpleNamespace(inspection=Inspection(only_computes=only_computes))
    series = Series(builders.group(**group), Measurement(programs={("head", row.state): program}), Risk.of(0.99, 1))
    return builders.run([replace(row, doubt=doubt.of(row, series, 0))]).outcome


@pytest.mark.parametrize(("high", "expected"), [(1.19, "pass"), (1.21, "undecided"), (1.49, "undecided")])
def test_an_unsure_row_passes_only_if_it_rules_out_twice_its_threshold(high, expected):
    row = builders.row(change=Interval(1.05, 0.96, high), threshold=0.1)
    assert (row.verdict, outcome(row), outcome(row, tolerates_doubt=True)) == ("unsure", expected, "pass")


def test_a_count_of_instructions_does_not_clear_a_step_that_may_wait():
    row = builders.row(change=builders.around(1), metric="instructions")
    assert (outcome(row), outcome(row, False), outcome(row, False, tolerates_doubt=True)) == (
        "pass",
        "undecided",
        "pass",
    )


@pytest.mark.parametrize(
    ("name", "unfit", "fit"),
    [
        ("host", {}, {"name": replace(builders.group().name, device="cuda")}),
        ("p99", {"first_step": True}, {}),
        ("residue", {"states": ("plain",)}, {}),
    ],
)
def test_a_quantity_that_no_selected_row_can_have_is_bad_input(name, unfit, fit):
    without, having = (builders.group(fail_on=(name,), **each) for each in (unfit, fit))
    unchecked.check_fail_on([without, having], "time")
    with pytest.raises(UsageError, match=f"'{name}' is in 'fail_on' and would never be checked"):
        unchecked.check_fail_on([without], "time")


def test_the_command_to_repeat_a_row_keeps_one_that_has_the_quantity():
    checked = builders.row("b", change=builders.around(1), checks=[Check("residue", builders.around(1), "same")])
    command = findings.reproduction(builders.run([builders.row("a", change=builders.around(2)), checked]))
    assert command == "torchtare gate -k suite/a/spans/cpu/ -k suite/b/spans/cpu/"
