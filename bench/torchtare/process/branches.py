"""Parents that have imported a workload's libraries too. Each is a fork of its launch's parent, and ends with it."""

import threading
from dataclasses import dataclass
from pathlib import Path

from torchtare.model.jobs import Library, OwnCode, Preload
from torchtare.process.parents import Parent

_MOST_BRANCHES = 8
"""A trial can need six at once, one for each state and side."""


@dataclass(eq=False)
class _Branch:
    trunk: Parent
    own: OwnCode
    parent: Parent
    libraries: tuple[Library, ...] = ()
    """Those that it was asked for, including any that it left out."""
    in_use: bool = False
    """Once it has forked a worker, it imports no more, so that all its workers are alike."""


class Branches:
    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._lock = threading.RLock()
        self._branches: list[_Branch] = []
        """The one that was used last comes last."""
        self._refused: set[str] = set()
        """The packages whose import has spoiled a branch. Each worker imports those for itself."""
        self._started = 0

    def foresee(self, trunk: Parent, wanted: Preload) -> None:
        """Begin to import what a worker is importing just now, unless a branch has all of that already."""
        with self._lock:
            count = len(wanted.libraries)
            if not any(each.libraries[:count] == wanted.libraries for each in self._of(trunk, wanted)):
                self.start(trunk, wanted)

    def start(self, trunk: Parent, wanted: Preload) -> _Branch:
        """Returns at once, while the branch may still be importing."""
        with self._lock:
            branches, libraries = self._of(trunk, wanted), wanted.libraries
            exact = (each for each in branches if each.libraries == libraries)
            begun = (
                each for each in branches if not each.in_use and each.libraries == libraries[: len(each.libraries)]
            )
            branch = next(exact, None) or next(begun, None) or self._new(trunk, wanted.own)
            for library in libraries[len(branch.libraries) :]:
                if library.package not in self._refused:
                    branch.parent.import_library(library, wanted.own, self._refused)
            branch.libraries = libraries
            self._branches.sort(key=lambda each: each is branch)
            return branch

    def get(self, trunk: Parent, wanted: Preload) -> Parent:
        """Returns the parent for workers that import these libraries, once it is ready. Raises SetupError."""
        with self._lock:
            while any(library.package not in self._refused for library in wanted.libraries):
                branch = self.start(trunk, wanted)
                if branch.in_use or (culprit := branch.parent.spoiled_by()) is None:
                    branch.in_use = True
                    return branch.parent
                self._refused.update([culprit] if culprit else (each.package for each in wanted.libraries))
                self._end(branch)
            return trunk

    def reap(self) -> None:
        for branch in list(self._branches):
            branch.parent.reap()

    def close(self) -> None:
        while self._branches:
            self._end(self._branches[0])

    def _of(self, trunk: Parent, wanted: Preload) -> list[_Branch]:
        for dead in [each for each in self._branches if each.in_use and not each.parent.alive]:
            self._end(dead)
        return [each for each in self._branches if each.trunk is trunk and each.own == wanted.own]

    def _new(self, trunk: Parent, own: OwnCode) -> _Branch:
        idle = [each for each in self._branches if not each.parent.workers]  # A trial may be running in another lane.
        if len(self._branches) >= _MOST_BRANCHES and idle:
            self._end(idle[0])
        self._started += 1
        self._branches.append(_Branch(trunk, own, trunk.branch(self._scratch / f"branch-{self._started}.log")))
        return self._branches[-1]

    def _end(self, branch: _Branch) -> None:
        self._branches.remove(branch)
        branch.parent.close()
