"""Decides which libraries a workload's processes inherit from their parent: those that every one of them imports."""

from collections.abc import Sequence

from torchtare.model.jobs import Library, Workload

Libraries = tuple[Library, ...]


class SharedImports:
    def __init__(self) -> None:
        self._by_workload: dict[Workload, Libraries] = {}

    def of(self, workload: Workload) -> Libraries:
        """Until the workload has run, the latest one from the same file is the best guess."""
        alike = (found for known, found in reversed(self._by_workload.items()) if known.source == workload.source != "")
        return self._by_workload[workload] if workload in self._by_workload else next(alike, ())

    def learn(self, workload: Workload, asked: Sequence[Library]) -> bool:
        """Take in what one more process imported. Returns False if it had inherited more, and so has to run again."""
        inherited = self.of(workload)
        kept = _in_both(inherited, asked)
        if workload in self._by_workload:
            self._by_workload[workload] = kept
        else:
            self._by_workload[workload] = tuple(asked)
        return kept == inherited

    def give_up(self, workload: Workload) -> None:
        self._by_workload[workload] = ()


def _in_both(first: Libraries, second: Sequence[Library]) -> Libraries:
    """A library that two processes import with different variables ends the list, since later ones may import it.

    A package that loads its parts lazily does not ask again for those that it inherited, so any use of it keeps them.
    """
    envs, packages = {(each.module, each.member): each.env for each in second}, {each.package for each in second}
    kept = []
    for library in first:
        env = envs.get((library.module, library.member))
        if env == library.env or (env is None and library.indirect and library.package in packages):
            kept.append(library)
        elif env is not None:
            break
    return tuple(kept)
