"""The commits that a history is drawn along."""

import bisect
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from torchtare.errors import UsageError
from torchtare.sides import git
from torchtare.sides.git import Repository

_LOG = ("log", "-z", "--no-show-signature", "--encoding=UTF-8", "--format=%H %T %ct %s")


class Commit(NamedTuple):
    hash: str
    tree: str
    date: int
    subject: str
    number: int
    """Its place among the branch's first parents, counted from the oldest. A commit that is aside has its fork's."""
    aside: bool = False
    """Whether it is a tagged commit off the branch, such as a release. It can only be the base of a gate."""


class Branch:
    def __init__(self, repository: Repository, name: str) -> None:
        tip = repository.commit(name)
        if tip is None:
            raise UsageError(f"the asv config names the branch '{name}', which this repository lacks; correct it")
        self._repository = repository
        self._tip = tip
        self.commits = {each.hash: each for each in self._log("--first-parent", "--reverse", tip)}
        self._in_order = list(self.commits.values())
        self._by_tree: dict[str, list[int]] = defaultdict(list)
        for commit in self._in_order:
            self._by_tree[commit.tree].append(commit.number)
        self.tags: dict[str, list[str]] = defaultdict(list)
        listed = repository.ask("for-each-ref", "--format=%(objectname) %(*objectname) %(refname:strip=2)", "refs/tags")
        for line in filter(None, (listed or "").split("\n")):
            own, pointed_at, tag = line.split(" ", 2)
            self.tags[pointed_at or own].append(tag)
        self._aside: dict[str, Commit | None] = {}

    def ends(self, base: str, base_tree: str | None, head: str, head_tree: str | None) -> tuple[Commit, Commit] | None:
        """Returns the commits that a gate compared. A side that is not on the branch is looked for by its files."""
        old, new = self.commits.get(base), self.commits.get(head)
        if old is None and new is None and (same := self._by_tree.get(head_tree or "")):
            new = self._in_order[same[-1]]
        if old is None and new and (same := self._by_tree.get(base_tree or "")):
            place = bisect.bisect_left(same, new.number)
            old = self._in_order[same[place - 1]] if place else None
        old = old or self._tagged(base)
        if new is None and old and (same := self._by_tree.get(head_tree or "")):
            place = bisect.bisect_right(same, old.number)
            new = self._in_order[same[place]] if place < len(same) else None
        return (old, new) if old and new and old.number < new.number else None

    def number(self, ref: str) -> int:
        """Returns the place of a ref, or -1 if it is not on the branch."""
        commit = self.commits.get(self._repository.commit(ref) or "")
        return commit.number if commit else -1

    def _tagged(self, commit: str) -> Commit | None:
        if commit in self.tags and commit not in self._aside:
            fork = self.commits.get(self._repository.merge_base(commit, self._tip) or "")
            self._aside[commit] = fork and next(iter(self._log("-1", commit)))._replace(number=fork.number, aside=True)
        return self._aside.get(commit)

    def _log(self, *options: str) -> Iterable[Commit]:
        text = git.output(self._repository.run(*_LOG, *options, "--"), "list the commits")
        for number, line in enumerate(text.split("\0")[:-1]):
            commit, tree, date, subject = line.split(" ", 3)
            yield Commit(commit, tree, int(date), subject, number)
