"""One group's replicates, as a series of paired ratios for each question."""

from torchtare.model.plan import BASE, HEAD, Group
from torchtare.model.samples import Measurement
from torchtare.stats import verdicts
from torchtare.stats.costs import seconds_per_step
from torchtare.stats.intervals import Risk, interval


class Series:
    def __init__(self, group: Group, measurement: Measurement, risk: Risk) -> None:
        self.risk = risk
        self._group = group
        self._alive = measurement.alive(group.selected)
        self._replicates = [
            {(process.side, process.state): seconds_per_step(process) for process in replicate}
            for replicate in measurement.replicates
        ]
        # A baseline that cannot be had is passed over. One that broke leaves the others without one.
        failed = [state for state, why in measurement.unmeasured.items() if why.status == "failed"]
        first = next((state for state in group.selected if state in (*self._alive, *failed)), None)
        self.baseline = first if first in self._alive else None

    def seconds(self, side: str, state: str) -> list[float]:
        return [times[side, state] for times in self._replicates if (side, state) in times]

    def changes(self, state: str) -> list[float]:
        return self._ratios((HEAD, state), (BASE, state))

    def overheads(self, side: str, state: str) -> list[float]:
        if self.baseline in (None, state):
            return []
        return self._ratios((side, state), (side, str(self.baseline)))

    def is_decided(self, state: str) -> bool:
        threshold = self._group.threshold
        if changes := self.changes(state):
            return verdicts.change_is_decided(changes, self.risk, threshold)
        overheads = self.overheads(HEAD, state)
        return not overheads or verdicts.overhead_is_sharp(interval(overheads, self.risk.alone), threshold)

    def still_needed(self, states: tuple[str, ...]) -> tuple[str, ...]:
        """Which of the states just measured need more processes. An overhead needs its baseline too."""
        undecided = [state for state in states if state in self._alive and not self.is_decided(state)]
        if undecided and self.baseline and not self.changes(undecided[0]):
            undecided.insert(0, self.baseline)
        return tuple(undecided)

    def _ratios(self, over: tuple[str, str], under: tuple[str, str]) -> list[float]:
        return [times[over] / times[under] for times in self._replicates if over in times and under in times]
