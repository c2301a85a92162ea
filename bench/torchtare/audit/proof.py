"""Keeps the candidates without which training comes out exactly the same."""

import functools
from collections.abc import Callable, Sequence

from torchtare.audit.candidates import Doubts
from torchtare.audit.model import Piece
from torchtare.model.pieces import Removal, TrainingState
from torchtare.process.launcher import Failed

NOT_REPEATABLE = "two runs with one seed do not train alike, so only the known kinds are listed, and without proof"
NO_TRAINING = "the steps change no weights, so only the known kinds are listed"
Run = Callable[[Removal, Sequence[int]], list[list[TrainingState]]]
"""Takes pieces out and runs the program. It gives each rank's state after each run of steps, or raises Failed."""
_STEPS_TO_SHOW = 3
"""What a piece has changed shows in the weights this many steps later."""


def together(pieces: Sequence[Piece]) -> Removal:
    return functools.reduce(Removal.__or__, (each.removal for each in pieces), Removal())


class Proof:
    def __init__(self, run: Run, least_steps: int, most_steps: int) -> None:
        self._run, self._least, self._most = run, min(least_steps, most_steps), most_steps
        self._held: list[Removal] = []
        self._is_repeatable: bool | None = None
        before, after = run(Removal(), [0, self._least])
        self._usual = {self._least: after}
        self.doubts = Doubts(known_kinds_only=before[0].weights == after[0].weights)

    @property
    def limit(self) -> str | None:
        if self._is_repeatable is False:
            return NOT_REPEATABLE
        return NO_TRAINING if self.doubts.known_kinds_only else None

    def holds(self, sets: Sequence[Sequence[Piece]]) -> bool:
        """Whether each set can be taken out, and all at once. If not, `doubts` has grown, and the search goes on."""
        return all(map(self._holds_for, sets)) and self._holds_for([piece for each in sets for piece in each])

    def _holds_for(self, pieces: Sequence[Piece]) -> bool:
        if not pieces or (removal := together(pieces)) in self._held:
            return True
        steps = min(self._most, max(self._least, *(each.first + _STEPS_TO_SHOW for each in pieces)))
        if (is_alike := self._trains_alike(removal, steps)) is False and self._is_repeatable is None:
            self._is_repeatable = bool(self._trains_alike(Removal(), steps))
            if not self._is_repeatable:
                self.doubts.known_kinds_only = True
                return False
        if is_alike or (is_alike is False and not self._is_repeatable):
            self._held.append(removal)
            return True
        if len(pieces) == 1 or all(self._holds_for([each]) for each in pieces):
            self._doubt(pieces[-1])  # Where only their union fails, the smallest is given up.
        return False

    def _trains_alike(self, without: Removal, steps: int) -> bool | None:
        """None means that the program fails."""
        if steps not in self._usual:
            [self._usual[steps]] = self._run(Removal(), [steps])
        try:
            return self._run(without, [steps]) == [self._usual[steps]]
        except Failed:
            return None

    def _doubt(self, piece: Piece) -> None:
        """It may be only its arguments that do the training, as in `print(train_step())`."""
        calls = {spot for spot in piece.spots if spot.target in piece.removal.calls}
        self.doubts.with_needed_arguments |= calls
        self.doubts.needed |= set() if calls else piece.spots
