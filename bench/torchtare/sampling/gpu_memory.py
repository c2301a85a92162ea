"""Keeps no more workers alive than a GPU has memory for. Each holds a CUDA context, frozen or not."""

import random
import re
from collections.abc import Callable, Iterable, Sequence

from torchtare.model.samples import Replicate
from torchtare.sampling.participants import Member, MemberFailed

_USABLE = 0.9
_OUT_OF_MEMORY = re.compile("out of memory|OutOfMemoryError|_STATUS_ALLOC_FAILED|CUBLAS_STATUS_NOT_INITIALIZED")


class Sharing:
    def __init__(self, free: int, left_by_each: Iterable[int]) -> None:
        """The bytes that were free with no worker, and those that each left free when it was alone."""
        self.most = max(1, int(_USABLE * free / max(1, free - min(left_by_each))))
        self.warning: str | None = None

    def replicate(
        self, members: Sequence[Member], draw: random.Random, play: Callable[[Sequence[Member]], Replicate]
    ) -> Replicate:
        """Memory that runs out among several workers is our own doing, and is tried again with fewer."""
        done: Replicate = []
        for batch in batches(members, self.most, draw):
            try:
                done += play(batch)
            except MemberFailed as broken:
                if len(batch) == 1 or not _OUT_OF_MEMORY.search(str(broken.error)):
                    raise
                self.most = len(batch) // 2
                return self.replicate(members, draw, play)
        if self.most < len(members):
            how = "one worker, so whole processes" if self.most == 1 else f"{self.most} workers, so sets of them"
            self.warning = f"the GPU has memory for only {how} ran one after another, which is noisier"
        return done


def batches(members: Sequence[Member], most: int, draw: random.Random) -> list[list[Member]]:
    """In a random order. A state's two sides stay together, or else next to each other."""
    states = list(dict.fromkeys(member.state for member in members))
    found: list[list[Member]] = [[]]
    for state in draw.sample(states, len(states)):
        pair = [member for member in members if member.state == state]
        for unit in [pair] if len(pair) <= most else ([member] for member in draw.sample(pair, len(pair))):
            if len(found[-1]) + len(unit) > most:
                found.append([])
            found[-1] += unit
    return found
