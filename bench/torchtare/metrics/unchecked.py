"""Warns of each quantity in `fail_on` that a compared row cannot have, so that its pass is not taken to cover it."""

from dataclasses import replace

from torchtare.metrics.quantity import Quantity
from torchtare.model.results import Row
from torchtare.stats.series import Series

_NEEDS = {
    "host": "a row that is timed on a GPU, without 'measure: first_step'",
    "device": "a row that is timed on a GPU, without 'measure: first_step'",
    "p99": "a row without 'measure: first_step'",
    "residue": "a timed row whose process can leave the 'active' state and go on",
}
"""The other quantities apply to every row, or are absent only where there is nothing that could get worse."""


class Unchecked(Quantity):
    """It reads the checks of the other quantities, and so comes after them."""

    name = "unchecked"

    def added_to(self, row: Row, series: Series) -> Row:
        settled = {check.name for check in row.checks} | ({"residue"} if row.state != "active" else set())
        lacking = [name for name in _NEEDS if row.change and name in series.group.fail_on and name not in settled]
        warnings = [f"'{name}' is in 'fail_on' and was not checked, since it needs {_NEEDS[name]}" for name in lacking]
        return replace(row, warnings=row.warnings + warnings)
