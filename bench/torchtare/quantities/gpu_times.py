"""What the host's time and the device's time have in common. A gate reports both, and fails on those in `fail_on`."""

from collections.abc import Iterator

from torchtare.engine.quantity import MOST_TRIALS_FOR_A_FINDING, Quantity
from torchtare.engine.series import Need, Series, Trial, ratio
from torchtare.model.plan import Group
from torchtare.model.samples import Key
from torchtare.stats import verdicts
from torchtare.stats.estimates import Estimate
from torchtare.stats.intervals import FEWEST_TRIALS


class GpuTime(Quantity):
    def applies_to(self, group: Group) -> bool:
        return group.name.device == "cuda" and not group.first_step

    def read(self, trial: Trial, key: Key) -> float | None:
        raise NotImplementedError

    def threshold(self, series: Series, state: str) -> float:
        return series.group.threshold

    def change(self, series: Series, state: str) -> Estimate | None:
        pair, can_fail = series.sides(state), self.name in series.group.fail_on
        found = pair and series.estimate(ratio(self.read, pair), self.threshold(series, state), can_fail=can_fail)
        return found if found and len(found.short) >= FEWEST_TRIALS else None

    def ways_to_fail(self, group: Group, *, is_gate: bool) -> int:
        return len(group.selected) if is_gate and self.name in group.fail_on and self.applies_to(group) else 0

    def needs(self, series: Series, state: str) -> Iterator[Need]:
        """Unless it can fail the run, it gets more trials only while a slowdown looks likely."""
        found, keys = self.change(series, state), series.measurement.keys(state)
        if found and found.limit:
            yield from series.needs(keys, found)
        elif (
            found
            and len(found.short) < MOST_TRIALS_FOR_A_FINDING
            and verdicts.is_suspect(found.interval, found.threshold)
        ):
            yield Need(keys, "short", 1)
