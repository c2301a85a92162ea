"""Follows a run's progress to learn where its time goes, and whether `--time` will reach every group."""

import statistics
from collections.abc import Callable
from dataclasses import replace

from torchtare.model.samples import Progress, Shortfall, Stage
from torchtare.sampling.context import Deadline

_STAGES: dict[str, Stage] = {
    "preparing": "verifying",
    "timing": "replicates",
    "running": "long_runs",
    "profiling": "profiling",
}
"""The stage of each activity, by the activity's first word."""
_NEEDED_FOR_A_FIGURE: tuple[Stage, ...] = ("verifying", "replicates")
_SHARE_THAT_ONE_GROUP_DECIDES = 0.25
"""The first group also pays for imports, so it is taken as typical only once it has used this share of `--time`."""
_MARGIN = 1.5


class TimeAccount:
    """Bills each stretch between two reports of progress to the activity that the earlier one announced."""

    def __init__(
        self,
        tell: Callable[[Progress], None],
        deadline: Deadline,
        start_up: float,
        measurable: Callable[[], list[str]],
    ) -> None:
        """`start_up` is the seconds so far, and `measurable` gives the ids of the groups that could get a figure."""
        self._tell = tell
        self._deadline = deadline
        self._allowed = deadline.left()
        self._measurable = measurable
        self._spent: dict[Stage, float] = {"start_up": start_up}
        self._stage: Stage = "other"
        self._group = ""
        self._since = deadline.now()
        self._left_at_first_visit: float | None = None
        self._first_visits: dict[Stage, dict[str, float]] = {stage: {} for stage in _NEEDED_FOR_A_FIGURE}
        """How much of `--time` each group used when it first came to a stage. Builds do not count against it."""
        self._warned = False

    def tell(self, progress: Progress) -> None:
        """Passes the progress on. The first time that `--time` looks too short, it carries the news."""
        stage = _STAGES.get(progress.activity.partition(" ")[0], "other")
        if (stage, progress.group) != (self._stage, self._group):
            self._move_to(stage, progress.group)
            if not self._warned and self._looks_too_short():
                self._warned = True
                progress = replace(progress, shortfall=Shortfall(self.time_to_reach(), self.spent()))
        self._tell(progress)

    def spent(self) -> dict[Stage, float]:
        """The seconds of each stage so far. They add up to the time of the whole command."""
        return self._spent | {self._stage: self._spent.get(self._stage, 0) + self._deadline.now() - self._since}

    def time_to_reach(self) -> float:
        """The `--time` that should give every group a figure, with half as much again to spare."""
        return _MARGIN * (self._used() + self._still_needed(first_will_do=True))

    def _looks_too_short(self) -> bool:
        """It waits until a whole group is through, since the forecast would otherwise lack that group's replicates."""
        if self._stage not in self._first_visits or not self._first_visits[self._stage]:
            return False
        first_will_do = self._used() > _SHARE_THAT_ONE_GROUP_DECIDES * self._allowed
        return self._still_needed(first_will_do) > self._deadline.left()

    def _used(self) -> float:
        return self._allowed - max(0, self._deadline.left())

    def _move_to(self, stage: Stage, group: str) -> None:
        self._spent, self._since, left = self.spent(), self._deadline.now(), self._deadline.left()
        if self._left_at_first_visit is not None:
            self._first_visits[self._stage][self._group] = max(0, self._left_at_first_visit - left)
        is_first = stage in self._first_visits and group not in self._first_visits[stage]
        self._stage, self._group, self._left_at_first_visit = stage, group, left if is_first else None

    def _still_needed(self, first_will_do: bool) -> float:
        """Takes each group that has not been through a stage to need what the earlier groups needed there."""
        groups, more = self._measurable(), 0.0
        for visits in self._first_visits.values():
            seconds = list(visits.values())
            typical = seconds[1:] or seconds * first_will_do
            more += statistics.fmean(typical or [0]) * sum(group not in visits for group in groups)
        return more
