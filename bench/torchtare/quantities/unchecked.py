"""Finds the quantities in `fail_on` that a row cannot have, so that its pass is not taken to cover them."""

from dataclasses import replace

from torchtare.engine.quantity import Quantity
from torchtare.engine.series import Series
from torchtare.errors import UsageError
from torchtare.model.jobs import arguments_of
from torchtare.model.plan import Group, Metric
from torchtare.model.results import Row

_NEEDS = {
    "host": "a row that is timed on a GPU, without 'measure: first_step'",
    "device": "a row that is timed on a GPU, without 'measure: first_step'",
    "p99": "a row without 'measure: first_step'",
    "residue": "a timed row whose process can leave the 'active' state and go on",
}
"""The other quantities apply to every row, or are absent only where there is nothing that could get worse."""


def check_fail_on(groups: list[Group], metric: Metric) -> None:
    """Raises UsageError if a gate is to fail on a quantity that none of its rows can have."""
    asking = {name: [group for group in groups if name in group.fail_on] for name in _NEEDS}
    impossible = [
        name for name, own in asking.items() if own and not any(_can_have(name, each, metric) for each in own)
    ]
    if impossible:
        fix = "select such a row, or take it out of 'fail_on'"
        raise UsageError(
            *(
                f"'{name}' is in 'fail_on' and would never be checked, since it needs {_NEEDS[name]}; {fix}"
                for name in impossible
            )
        )


def _can_have(name: str, group: Group, metric: Metric) -> bool:
    if name == "residue":
        can_leave = not arguments_of(group.feature)
        return metric == "time" and not group.first_step and "active" in group.selected and can_leave
    return not group.first_step and (name == "p99" or (metric == "time" and group.name.device == "cuda"))


class Unchecked(Quantity):
    """It reads the checks of the other quantities, and so comes after them."""

    name = "unchecked"

    def added_to(self, row: Row, series: Series) -> Row:
        settled = {check.name for check in row.checks} | ({"residue"} if row.state != "active" else set())
        lacking = [name for name in _NEEDS if row.change and name in series.group.fail_on and name not in settled]
        warnings = [f"'{name}' is in 'fail_on' and was not checked, since it needs {_NEEDS[name]}" for name in lacking]
        return replace(row, warnings=row.warnings + warnings)
