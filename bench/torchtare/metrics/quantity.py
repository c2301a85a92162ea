"""The interface of a quantity that a row reports, and that a gate may fail on."""

from collections.abc import Collection

from torchtare.model.plan import Group
from torchtare.model.results import Row
from torchtare.sampling.turns import ExtraPhase
from torchtare.stats.series import Series
from torchtare.verify.lineup import Lineup

MOST_REPLICATES_FOR_A_FINDING = 16
"""The most that a group runs for the sake of a figure that cannot fail the run."""


class Quantity:
    """The engine calls these methods in the order in which they stand here. Each does nothing by default.

    A quantity keeps no state of its own. It puts what it measures into the group's `Measurement`.
    """

    name: str

    def ways_to_fail(self, group: Group, *, is_gate: bool) -> int:
        """How many of its intervals could fail the run by chance. All such intervals share one risk."""
        return 0

    def probe(self, lineup: Lineup) -> None:
        """Measure in processes of its own, before the replicates. Raises OutOfTime."""

    def extra_phase(self, lineup: Lineup) -> ExtraPhase | None:
        """What the next replicate's processes are to do once their timed turns are over."""
        return None

    def wants_follow_up(self, series: Series) -> bool:
        """It is asked once every group has a few replicates, and again after each look."""
        return False

    def follow_up(self, lineup: Lineup, series: Series, seconds: float) -> None:
        """Measure more in processes of its own. `seconds` is its fair share of the time. Raises OutOfTime."""

    def undecided(self, series: Series, states: tuple[str, ...]) -> Collection[str]:
        """Which of the states need more replicates for its sake."""
        return ()

    def added_to(self, row: Row, series: Series) -> Row:
        """The row with this quantity's figures, warnings and check."""
        return row
