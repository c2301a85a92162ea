"""Keeps no more workers alive than a GPU has room for. Each holds a CUDA context, frozen or not."""

import random
import re
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from torchtare.sampling.participants import Participant, ParticipantFailed, shuffled_pairs

T = TypeVar("T")

_USABLE_SHARE = 0.9
_NO_ROOM = re.compile(
    "out of memory|OutOfMemoryError|_STATUS_ALLOC_FAILED|CUBLAS_STATUS_NOT_INITIALIZED|busy or unavailable"
)
"""The last is the answer of a card in exclusive-process mode."""


class GpuCapacity:
    def __init__(self, free: int, left_by_each: Iterable[int], *, is_exclusive: bool = False) -> None:
        """Takes the bytes that were free with no worker, and those that each worker left free when it ran alone."""
        self.most = 1 if is_exclusive else max(1, int(_USABLE_SHARE * free / max(1, free - min(left_by_each))))
        self.warning: str | None = None

    def replicate(
        self,
        participants: Sequence[Participant],
        draw: random.Random,
        sample: Callable[[Sequence[Participant]], list[T]],
    ) -> list[T]:
        """Sample in batches that fit. If several workers run out of memory together, fewer are tried."""
        done: list[T] = []
        for batch in batches(participants, self.most, draw):
            try:
                done += sample(batch)
            except ParticipantFailed as broken:
                if len(batch) == 1 or not _NO_ROOM.search(str(broken.error)):
                    raise
                self.most = len(batch) // 2
                return self.replicate(participants, draw, sample)
        if self.most < len(participants):
            how = "one worker, so whole processes" if self.most == 1 else f"{self.most} workers, so sets of them"
            self.warning = f"the GPU has room for only {how} ran one after another, which is noisier"
        return done


def batches(participants: Sequence[Participant], most: int, draw: random.Random) -> list[list[Participant]]:
    """Deal the participants in a random order. A state's two sides share a batch, or else are in neighbouring ones."""
    found: list[list[Participant]] = [[]]
    for pair in shuffled_pairs(participants, draw):
        for unit in [pair] if len(pair) <= most else ([each] for each in pair):
            if len(found[-1]) + len(unit) > most:
                found.append([])
            found[-1] += unit
    return found
