"""One replicate: fresh processes take turns on the same cores, in a new order every round."""

import contextlib
import random
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from torchtare.measure import pacing
from torchtare.measure.deadline import OutOfTime
from torchtare.measure.members import Member, Player
from torchtare.model.samples import Replicate, Slice


def replicate(
    members: Sequence[Member],
    rhythm: pacing.Rhythm,
    draw: random.Random,
    has_time: Callable[[], bool],
    *,
    overlap: bool = False,
) -> Replicate:
    """With `overlap` the processes set up at the same time.

    They then draw their pages from the same stretches of physical memory, some of which are slower than others.
    """
    # The lengths vary, or a cost that recurs every so many steps would be cut at the same place every time.
    warm_up = draw.uniform(1, 3)
    count = round(pacing.rounds([member.pace for member in members], rhythm) * draw.uniform(0.8, 1.2))
    stretches = [draw.uniform(0.7, 1.4) for _ in range(count)]
    turns = {member: pacing.turns(member.pace, rhythm, stretches) for member in members}
    slices: dict[Member, list[Slice]] = {member: [] for member in members}

    def get_ready(player: Player) -> None:
        if not has_time():
            raise OutOfTime
        player.get_ready(pacing.warm_up(player.member.pace, rhythm, warm_up))

    with contextlib.ExitStack() as stack:
        players = {member: Player(member, stack) for member in _round(members, draw, has_time)}
        with ThreadPoolExecutor(len(members)) as pool:
            list((pool.map if overlap else map)(get_ready, players.values()))
        for index in range(count):
            for member in _round(members, draw, has_time):
                if turns[member][index].steps:
                    slices[member].append(players[member].ask("time", *turns[member][index]))
        return [players[member].finish(slices[member]) for member in members]


def _round(members: Sequence[Member], draw: random.Random, has_time: Callable[[], bool]) -> Iterator[Member]:
    """A state's two sides always run back to back, since their ratio is what a gate judges."""
    states = list(dict.fromkeys(member.state for member in members))
    for state in draw.sample(states, len(states)):
        pair = [member for member in members if member.state == state]
        for member in draw.sample(pair, len(pair)):
            if not has_time():
                raise OutOfTime
            yield member
