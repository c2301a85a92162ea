"""Warm processes that take turns on the same cores, in a new order every round."""

import functools
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from torchtare.model.protocol import TimeSteps
from torchtare.model.samples import Process, Slice
from torchtare.sampling import pacing
from torchtare.sampling.context import Deadline
from torchtare.sampling.participants import Participant, shuffled_pairs


@dataclass
class Turns:
    """A replicate while its processes are alive. An extra phase gets this once the timed turns are over."""

    participants: list[Participant]
    rhythm: pacing.Rhythm
    draw: random.Random
    deadline: Deadline
    together: bool = False
    """Whether the turns of a round are all taken at once."""
    effort: pacing.Effort | None = None
    results: dict[Participant, Process] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # The lengths vary, or a cost that recurs every so many steps would be cut at the same place every time.
        self._warm_up_stretch = self.draw.uniform(1, 3)
        rounds = pacing.rounds([each.pace for each in self.participants], self.rhythm, self.effort)
        self._stretches = [self.draw.uniform(0.7, 1.4) for _ in range(round(rounds * self.draw.uniform(0.8, 1.2)))]

    def warm_up(self, participant: Participant) -> list[int]:
        return pacing.warm_up(participant.pace, self.rhythm, self._warm_up_stretch)

    def schedule(self, participant: Participant) -> list[pacing.Turn]:
        """The participant's turn in each round."""
        return pacing.turns(participant.pace, self.rhythm, self._stretches)

    def short_schedule(self, participant: Participant) -> list[pacing.Turn]:
        """Half as many rounds, which is what an extra phase gets."""
        return pacing.turns(participant.pace, self.rhythm, self._stretches[: max(2, len(self._stretches) // 2)])

    def short_rounds(self, participants: Sequence[Participant]) -> Iterator[tuple[Participant, int]]:
        """Yields each turn of those rounds, as its participant and its steps."""
        schedules = {each: self.short_schedule(each) for each in participants}
        for index in range(min(map(len, schedules.values()), default=0)):
            yield from ((each, schedules[each][index].steps) for each in self.one_round(participants))

    def one_round(self, participants: Sequence[Participant]) -> Iterator[Participant]:
        """Raises OutOfTime between two participants."""
        for pair in shuffled_pairs(participants, self.draw):
            for participant in pair:
                self.deadline.check()
                yield participant

    def take(
        self, schedules: Mapping[Participant, list[pacing.Turn]], after_each_round: Callable[[], None] = lambda: None
    ) -> dict[Participant, list[Slice]]:
        slices: dict[Participant, list[Slice]] = {participant: [] for participant in schedules}

        def turn(index: int, participant: Participant) -> None:
            if (own := schedules[participant][index]).steps:
                slices[participant].append(participant.ask(TimeSteps(*own)))

        with ThreadPoolExecutor(len(schedules)) as pool:
            for index in range(min(map(len, schedules.values()))):
                list((pool.map if self.together else map)(functools.partial(turn, index), self.one_round([*schedules])))
                after_each_round()
        return slices


ExtraPhase = Callable[[Turns], None]
"""More work for a replicate's processes, which adds what it finds to `Turns.results`."""
