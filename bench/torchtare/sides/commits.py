"""The commits of a range, and a checkout of each that later comparisons use again."""

import contextlib
import itertools
import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from torchtare.errors import UsageError
from torchtare.model.plan import BASE, HEAD, Commit, Settings, Side
from torchtare.sides import directories, git, patches, sources
from torchtare.sides.git import Repository

_MOST_CHECKOUTS = 12
"""It is enough for the probes that close in on one commit among a thousand."""


class Span(NamedTuple):
    """What `--commits` and `--every` say."""

    typed: str
    every: int


def within(repository: Repository, span: Span) -> list[Commit]:
    """Returns the first parents of B that A lacks, oldest first. Thinning counts from B, so B is always among them."""
    first, dots, last = span.typed.partition("..")
    if not dots or last.startswith("."):
        raise UsageError(f"--commits '{span.typed}' is not a range; write it as A..B, such as HEAD~20..HEAD")
    first, last = (_resolved(repository, "commits", each or "HEAD") for each in (first, last))
    if not (found := _log(repository, "--first-parent", f"{first}..{last}")):
        raise UsageError(f"--commits '{span.typed}' holds no commit; put the earlier one first, and it is left out")
    return found[:: span.every][::-1]


def line(repository: Repository, good: str | None, bad: str | None) -> list[Commit]:
    """Returns the commits from GOOD to BAD. At a merge it takes the first parent that descends from GOOD."""
    last = _resolved(repository, HEAD, "HEAD" if bad is None else bad)
    first = sources.default_base(repository, last) if good is None else _resolved(repository, BASE, good)
    if first == last:
        raise UsageError(f"the base and the head are both {last[:7]}; give --base an earlier commit that was fast")
    known = {each.id: each for each in _log(repository, "--ancestry-path", f"{first}..{last}")}
    if last not in known:
        fix = _fix(repository, first, last)
        raise UsageError(f"the base {first[:7]} is not an ancestor of the head {last[:7]}; {fix}")
    known[first] = _log(repository, "-1", first)[0]
    found = [known[last]]
    while found[-1].id != first:
        found.append(next(known[parent] for parent in found[-1].parents if parent in known))
    return found[::-1]


def check_patchable(repository: Repository, commits: list[Commit]) -> None:
    """Raises UsageError, naming the first commit of a pytorch checkout that only a build would put into effect."""

    def compiled(old: Commit, new: Commit) -> list[str]:
        return list(filter(patches.needs_a_build, repository.changed(old.id, new.id)))

    if lasting := compiled(commits[0], commits[-1]):
        for parent, commit in itertools.pairwise(commits):
            if files := [name for name in compiled(parent, commit) if name in lasting]:
                raise UsageError(
                    f"{commit.id[:7]} changes {files[0]}, which only a build of torch puts into effect; "
                    f"bisect the commits before it with --head {parent.id[:7]}, or after it with --base {commit.id[:7]}"
                )


def _resolved(repository: Repository, role: str, typed: str) -> str:
    if commit := repository.commit(typed):
        return commit
    if role in (BASE, HEAD) and typed and Path(typed).is_dir():
        raise UsageError(f"--{role} '{typed}' is a directory, and bisect needs a git ref; to compare two, use 'gate'")
    raise UsageError(f"--{role} '{typed}' is not a git ref; {sources.how_to_find(repository, typed)}")


def _fix(repository: Repository, good: str, bad: str) -> str:
    if (common := repository.merge_base(good, bad)) == bad:
        return "swap --base and --head"
    if common:
        return f"use their merge base, as in --base {common[:7]}"
    return sources.SHALLOW_CLONE_MESSAGE if repository.is_shallow() else "they share no history"


def _log(repository: Repository, *which: str) -> list[Commit]:
    done = repository.run("log", "-z", "--no-show-signature", "--encoding=UTF-8", "--format=%H%n%P%n%s", *which, "--")
    entries = (each.split("\n", 2) for each in git.output(done, "list the commits").split("\0") if each)
    return [Commit(name, subject, tuple(parents.split())) for name, parents, subject in entries]


class Checkouts(sources.Sources):
    """Sources in which a commit has one folder whatever its role, so that it is checked out and built only once."""

    def __init__(self, settings: Settings, scratch: Path) -> None:
        super().__init__(settings, scratch)
        self._sides: dict[str, Side] = {}
        """The one that was used last comes last."""
        self._builds: dict[Path, UsageError | None] = {}
        """How the build went in each folder where it was tried."""
        self._ends: tuple[str, ...] = ()

    def span(self, good: str, bad: str) -> None:
        self._ends, self.patches_start_at = (good, bad), good

    def get_ready(self, side: Side, build: Callable[[Side], None]) -> None:
        """Builds and furnishes the side's folder, unless that was tried before. Raises the build's UsageError."""
        if side.root not in self._builds:
            try:
                build(side)
                self.furnish(side)
                self._builds[side.root] = None
            except UsageError as error:
                self._builds[side.root] = error
        if failure := self._builds[side.root]:
            raise failure

    def _lend(self, repository: Repository, side: Side) -> None:
        """An untracked module is in none of the commits, so each gets a copy. It may be the script to measure."""
        super()._lend(repository, side)
        for name in repository.untracked():
            if not name.endswith(".py") or "/site-packages/" in name:
                continue
            own = side.root / name
            if not own.exists() and own.resolve().is_relative_to(side.root):  # A link could lead out of the checkout.
                with contextlib.suppress(OSError):  # The commit may have a file where the working tree has a folder.
                    own.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(self._top / name, own)

    def _checkout(self, repository: Repository, role: str, commit: str) -> Side:
        if commit not in self._sides:
            spare = [each for each in self._sides if each not in self._ends]
            if len(spare) >= _MOST_CHECKOUTS:
                del self._sides[spare[0]]
                self._remove(spare[0])
            self._remove(commit)  # An earlier attempt may have failed halfway.
            self._sides[commit] = super()._checkout(repository, role, commit)
        self._sides[commit] = self._sides.pop(commit)
        return replace(self._sides[commit], role=role)

    def _remove(self, commit: str) -> None:
        self._builds.pop(directories.stand_in(self._top, self._folder(commit)), None)
        shutil.rmtree(self._folder(commit), ignore_errors=True)

    def _stand_in(self, side: Side, folder: Path) -> Path:
        return directories.stand_in(folder, self._folder(str(side.ref)))

    def _folder(self, commit: str) -> Path:
        return self._scratch / commit[:12]
