"""Keeps the candidates without which training comes out exactly the same."""

import functools
from collections.abc import Callable, Sequence

from torchtare.audit.candidates import Doubts
from torchtare.audit.model import Piece
from torchtare.model.pieces import Removal, TrainingState

NOT_REPEATABLE = "two runs with one seed do not train alike, so only the known kinds are listed, and without proof"
NO_TRAINING = "the steps change no weights, so only the known kinds are listed"
Outcome = list[list[TrainingState]] | None
"""Each rank's state before and after the steps. It is None if the program failed."""


def together(pieces: Sequence[Piece]) -> Removal:
    return functools.reduce(Removal.__or__, (each.removal for each in pieces), Removal())


class Proof:
    def __init__(self, run: Callable[[Removal], Outcome], usual: list[list[TrainingState]]) -> None:
        """`run` takes the pieces out and runs the program, which has given `usual` with nothing taken out."""
        self._run, self._usual = run, usual
        self._held: list[Removal] = []
        self._is_repeatable: bool | None = None
        self.doubts = Doubts(known_kinds_only=[each.weights for each in usual[0]] == [e.weights for e in usual[-1]])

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
        if (outcome := self._run(removal)) and outcome[-1] != self._usual[-1] and self._is_repeatable is None:
            self._is_repeatable = self._run(Removal()) == self._usual
            if not self._is_repeatable:
                self.doubts.known_kinds_only = True
                return False
        if outcome and (outcome[-1] == self._usual[-1] or self._is_repeatable is False):
            self._held.append(removal)
            return True
        if len(pieces) == 1 or all(self._holds_for([each]) for each in pieces):
            self._doubt(pieces[-1])  # Where only their union fails, the smallest is given up.
        return False

    def _doubt(self, piece: Piece) -> None:
        """It may be only its arguments that do the training, as in `print(train_step())`."""
        calls = {spot for spot in piece.spots if spot.target in piece.removal.calls}
        self.doubts.with_needed_arguments |= calls
        self.doubts.needed |= set() if calls else piece.spots
