"""The interface of a quantity that a row reports, and that a gate may fail on."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from torchtare.engine.lineup import Lineup
from torchtare.engine.series import Need, Series
from torchtare.engine.trial import Extra
from torchtare.model.plan import Group
from torchtare.model.results import UNKNOWN, Check, Reading, Row

MOST_TRIALS_FOR_A_FINDING = 16
"""The most that a group runs for the sake of a finding that cannot fail the run."""


class Quantity:
    """The engine calls these methods in the order in which they stand here. Each does nothing by default.

    A quantity keeps no state of its own. It reads the inspections and the trials of a series.
    """

    name: str

    def ways_to_fail(self, group: Group, *, is_gate: bool) -> int:
        """How many of its intervals could fail the run by chance. All such intervals share one risk."""
        return 0

    def after_the_inspections(self, lineup: Lineup, cores: Sequence[int]) -> None:
        """Raises OutOfTime."""

    def needs(self, series: Series, state: str) -> Iterable[Need]:
        """The trials that the row still needs for its sake. It is asked again after every trial."""
        return ()

    def extra(self, series: Series) -> Extra | None:
        """What the processes of the next short trial are to do once their steps are timed."""
        return None

    def added_to(self, row: Row, series: Series) -> Row:
        """The row with this quantity's figures, warnings and check."""
        return row


def with_reading(row: Row, reading: Reading, *, can_fail: bool) -> Row:
    """Puts a reading on a row: as a check where it can fail a gate, and else as a warning if it got worse."""
    row = replace(row, readings=[*row.readings, reading])
    if can_fail and reading.verdict:
        return replace(row, checks=[*row.checks, Check(reading.name, reading.change or UNKNOWN, reading.verdict)])
    asked_as = reading.name.replace("_gpu", "")
    warning = f"its {reading.name} is worse than on the base; '{asked_as}' in 'fail_on' makes that fail the gate"
    return replace(row, warnings=row.warnings + [warning] * (reading.verdict == "slower"))
