"""Decides which group gets the next processes, and when the run is over."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol, TypeVar

from torchtare.metrics.registry import Quantities
from torchtare.model.plan import HEAD, Group
from torchtare.model.samples import Measurement, Progress, Unmeasured
from torchtare.sampling.context import Deadline, OutOfTime
from torchtare.stats.intervals import FIRST_LOOK, Risk, looks
from torchtare.stats.series import Series
from torchtare.verify import reach

INTERRUPTED = "the run was interrupted"
OUT_OF_TIME = "not measured: time ran out first; raise --time or select fewer rows"
_TIMING = "timing up to {} processes for each row"
_FEWEST_REPLICATES = 3
"""Fewer give an interval that is too wide to say anything."""
_SECONDS_OF_A_CHEAP_REPLICATE = 2.0
"""A dearer group waits until all have been verified, so that it cannot use up the time of cheaper ones."""
_MOST_KIN = 4
"""Each feature that joins a replicate makes its rounds longer, which puts a turn further from the baseline's."""

R = TypeVar("R")


class Wish(NamedTuple):
    """What a group needs before its next look."""

    states: tuple[str, ...]
    replicates: int


class Runner(Protocol):
    """What the schedule needs of `GroupRunner`."""

    group: Group
    measurement: Measurement
    quantities: Quantities

    @property
    def needs_fresh_parents(self) -> bool: ...

    @property
    def looks_early(self) -> bool: ...

    @property
    def seconds_for_a_replicate(self) -> float: ...

    def find_reach(self) -> reach.Reach: ...

    def prepare(self) -> None: ...

    def replicate(self: R, states: tuple[str, ...], wanted: int, kin: Mapping[R, Wish]) -> None: ...

    def follow_up(self, risk: Risk, seconds: float, announce: Callable[[], None]) -> bool: ...


def measure(
    runners: Sequence[Runner],
    risk: Risk,
    deadline: Deadline,
    tell: Callable[[Progress], None],
    save: Callable[[], None] = lambda: None,
    *,
    only_what_calls_the_patch: bool = False,
    is_crowded: bool = False,
) -> str | None:
    """Give every group a few replicates and then its long runs. After that, only undecided rows get more of either.

    In a crowded run, the rows that may be far slower then go before those that are only not sharp yet.
    `save` is called whenever a group has new samples. Returns why the run was cut short, unless that was for lack of
    time.
    """
    interruption = None
    try:
        queue = _Queue(runners, risk, deadline, tell, save)
        if only_what_calls_the_patch:
            queue.skip_what_misses_the_patch()
        queue.run(is_crowded=is_crowded)
    except OutOfTime:
        pass
    except KeyboardInterrupt:
        interruption = INTERRUPTED
    for runner in runners:
        reason = f"not measured: {interruption}" if interruption else OUT_OF_TIME
        runner.measurement.unmeasured = as_if_ended(runner, reason).unmeasured
    return interruption


def as_if_ended(runner: Runner, reason: str) -> Measurement:
    """A copy of the group's measurement in which each row with too few replicates has failed for this reason."""
    ended = replace(runner.measurement, unmeasured=dict(runner.measurement.unmeasured))
    for state in runner.group.selected:
        with_it = (
            any((each.side, each.state) == (HEAD, state) for each in replicate) for replicate in ended.replicates
        )
        if sum(with_it) < _FEWEST_REPLICATES:
            ended.drop((state,), Unmeasured("failed", reason))
    return ended


def _families(runners: Sequence[Runner]) -> list[list[Runner]]:
    """The groups that differ only in their feature, and so might share a baseline, a few at a time."""
    alike = defaultdict(list)
    for runner in runners:
        alike[replace(runner.group.name, feature=None).id].append(runner)
    return [own[start : start + _MOST_KIN] for own in alike.values() for start in range(0, len(own), _MOST_KIN)]


class _Queue:
    def __init__(
        self,
        runners: Sequence[Runner],
        risk: Risk,
        deadline: Deadline,
        tell: Callable[[Progress], None],
        save: Callable[[], None],
    ) -> None:
        self._waiting = {runner: runner.group.selected for runner in runners}
        # An early look takes the place of the usual first, and so spends that one's share of the risk.
        self._first_look = {runner: _FEWEST_REPLICATES if runner.looks_early else FIRST_LOOK for runner in runners}
        self._looks = {
            runner: itertools.chain([first], itertools.islice(looks(), 1, None))
            for runner, first in self._first_look.items()
        }
        self._families = _families(runners)
        self._total = len(runners)
        self._risk = risk
        self._deadline = deadline
        self._tell = tell
        self._save = save

    def skip_what_misses_the_patch(self) -> None:
        runners, reaches = list(self._waiting), {}
        if all(runner.group.named for runner in runners) or sum(map(len, self._waiting.values())) < 2:
            return
        for runner in runners:
            self._announce(runner, "preparing, to see whether it calls the patch")
            reaches[runner] = runner.find_reach()
        for runner in runners if reach.is_reached(reaches.values()) else ():
            skipped = reach.to_skip(runner.group, reaches[runner])
            runner.measurement.drop(skipped, Unmeasured("skipped", reach.NOT_REACHED))

    def run(self, *, is_crowded: bool) -> None:
        waiting, dear = self._waiting, []
        for family in self._families:
            for runner in family:
                self._announce(runner, "preparing and verifying")
                runner.prepare()
            dear += [each for each in family if each.seconds_for_a_replicate > _SECONDS_OF_A_CHEAP_REPLICATE]
            self._begin([each for each in family if each not in dear])
        self._begin(sorted(dear, key=lambda each: each.seconds_for_a_replicate))
        self._first_follow_ups()
        turn = list(waiting)
        while waiting:
            self._bring_to_the_next_look([runner for runner in turn if waiting[runner]])
            for runner in turn:
                followed_up = self._follow_up(runner, self._deadline.left())
                waiting[runner] = self._undecided(runner)
                if not (waiting[runner] or followed_up):
                    del waiting[runner]
            turn = self._most_pressing() if is_crowded else list(waiting)

    def _most_pressing(self) -> list[Runner]:
        """The groups that may decide the run's outcome. If there is none, all that are waiting."""

        def is_pressing(runner: Runner) -> bool:
            rows = runner.quantities.rows(runner.group, runner.measurement, self._risk)
            return any(row.regressed or (row.doubt and row.doubt.blocks) for row in rows)

        return list(filter(is_pressing, self._waiting)) or list(self._waiting)

    def _begin(self, runners: list[Runner]) -> None:
        goals = {runner: self._first_look[runner] for runner in runners if not runner.needs_fresh_parents}
        for runner in runners:
            if runner in goals:
                # Its kin may have brought it this far, and the account of time has to hear that it has been through.
                if runner.measurement.replicates:
                    self._announce(runner, _TIMING.format(goals[runner]))
                self._bring(runner, _FEWEST_REPLICATES, goals)
            self._save()

    def _bring_to_the_next_look(self, runners: list[Runner]) -> None:
        """The groups move together, one replicate at a time, so that one generation of parents serves them all."""
        goals = {runner: next(self._looks[runner]) for runner in runners}
        for size in range(1, max(goals.values(), default=0) + 1):
            for runner, goal in goals.items():
                self._bring(runner, min(size, goal), goals)
                if size == goal:
                    self._save()

    def _first_follow_ups(self) -> None:
        """The groups share half of the time that is left, and what one does not use goes to the next ones."""
        kept = self._deadline.left() / 2
        for index, runner in enumerate(self._waiting):
            self._follow_up(runner, (self._deadline.left() - kept) / (len(self._waiting) - index))

    def _follow_up(self, runner: Runner, seconds: float) -> bool:
        def announce() -> None:
            self._announce(runner, "running for long, as a program would")

        if followed_up := runner.follow_up(self._risk, seconds, announce):
            self._save()
        return followed_up

    def _undecided(self, runner: Runner) -> tuple[str, ...]:
        """Which states need more replicates, for the sake of any quantity."""
        series = Series(runner.group, runner.measurement, self._risk)
        alive = runner.measurement.alive(runner.group.selected)
        wanted = {quantity.name: quantity.undecided(series, alive) for quantity in runner.quantities}
        runner.measurement.in_doubt = {name for name, states in wanted.items() if states}
        step = runner.quantities.step
        runner.measurement.only_tops_up = runner.measurement.in_doubt == {step.name} and step.is_decided(series, alive)
        return tuple(state for state in alive if any(state in states for states in wanted.values()))

    def _bring(self, runner: Runner, size: int, goals: Mapping[Runner, int]) -> None:
        """Kin that have a goal may get replicates on the way, but never past their goal, where their next look is."""
        [family] = ([each for each in own if each in goals] for own in self._families if runner in own)
        while len(runner.measurement.replicates) < size and runner.measurement.alive(self._waiting[runner]):
            self._announce(runner, _TIMING.format(goals[runner]))
            began, had = self._deadline.now(), {each: len(each.measurement.replicates) for each in family}
            wishes = {
                each: Wish(each.measurement.alive(self._waiting[each]), goals[each] - had[each]) for each in family
            }
            kin = {each: wish for each, wish in wishes.items() if each is not runner and all(wish)}
            runner.replicate(*wishes[runner], kin)
            served = [runner, *(each for each in kin if len(each.measurement.replicates) > had[each])]
            for each in served:
                each.measurement.seconds_in_replicates += (self._deadline.now() - began) / len(served)

    def _announce(self, runner: Runner, activity: str) -> None:
        self._deadline.check()
        self._tell(Progress(runner.group.name.id, activity, self._total - len(self._waiting), self._total))
