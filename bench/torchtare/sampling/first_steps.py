"""A replicate of `measure: first_step`: each process runs one step, with nothing warm."""

import contextlib
import random
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from torchtare.model.samples import Replicate, Slice
from torchtare.sampling.context import OutOfTime
from torchtare.sampling.participants import Member, Player


def replicate(
    members: Sequence[Member], draw: random.Random, has_time: Callable[[], bool], *, overlap: bool
) -> Replicate:
    """One step cannot be cut into turns. With `overlap` all run at once on their core, and the kernel cuts them.

    Each is then billed its own share of the core, at the speeds that the others also met.
    """

    def step(player: Player) -> list[Slice]:
        if not has_time():
            raise OutOfTime
        return [player.ask("first_step", None)]

    with contextlib.ExitStack() as stack:
        players = [Player(member, stack) for member in draw.sample(members, len(members))]
        with ThreadPoolExecutor(len(members)) as pool:
            each = pool.map if overlap else map
            list(each(lambda player: player.get_ready(()), players))
            timed = list(each(step, players))
        return [player.finish(slices) for player, slices in zip(players, timed, strict=True)]
