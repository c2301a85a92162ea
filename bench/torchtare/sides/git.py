"""Reads from a git repository, and leaves it as it was.

Git writes even when it is only asked a question: it refreshes the index, a partial clone stores what it fetches, and
LFS stores what it hashes. All of that is sent to the run's scratch folder, so a kill leaves nothing to undo.
"""

import contextlib
import functools
import hashlib
import itertools
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from torchtare.errors import UsageError
from torchtare.model.paths import repository_top

_DEFAULT_BRANCHES = ("origin/HEAD", "origin/main", "origin/master", "main", "master")
_TARGET_VARIABLES = ("GITHUB_BASE_REF", "CI_MERGE_REQUEST_TARGET_BRANCH_NAME")
_LOCATION_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY")
_DIFF = (
    *("-c", "core.quotePath=false", "diff", "--no-ext-diff", "--no-textconv", "--no-color", "--no-renames"),
    *("--no-relative", "--unified=3", "--src-prefix=a/", "--dst-prefix=b/", "--ignore-submodules=dirty"),
)
_NO_SIDE_EFFECTS = (
    *("-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=", "-c", "core.splitIndex=false"),
    *("-c", "gc.auto=0", "-c", "maintenance.auto=false", "-c", "fetch.writeCommitGraph=false"),
)
WITHOUT_LFS = (
    *("-c", "filter.lfs.process=", "-c", "filter.lfs.smudge="),
    *("-c", "filter.lfs.clean=", "-c", "filter.lfs.required=false"),
)
_SUBMODULE_MODE = "160000"

Done = subprocess.CompletedProcess[bytes]


class Entry(NamedTuple):
    """A path in the index."""

    path: str
    pinned: str | None
    """The commit, if the path is a submodule."""
    left_out: bool
    """Whether a sparse checkout leaves it out."""


class Location(NamedTuple):
    top: Path
    git_dir: Path
    common_dir: Path
    """The folder with the objects and refs. It differs from `git_dir` in a linked worktree."""


@dataclass(frozen=True)
class Repository:
    root: Path
    """The folder that commands run in, and that paths start from."""
    scratch: Path | None = None
    known: Location | None = None

    @staticmethod
    def around(directory: Path, scratch: Path | None = None) -> "Repository | None":
        """Returns None if there is no repository that git will read. `refusal` tells the two cases apart."""
        found = _locate(directory)
        return found and Repository(found.top, scratch, found)

    @functools.cached_property
    def location(self) -> Location:
        if found := self.known or _locate(self.root):
            return found
        raise UsageError(refusal(self.root) or f"{self.root} is in no git repository")

    def submodule(self, path: str) -> "Repository | None":
        """Returns the submodule at the path, if it is checked out."""
        folder = self.root / path
        if folder.is_symlink() or not (folder / ".git").exists():
            return None
        found = _locate_with(without_location(os.environ), folder)
        if found is None:
            raise UsageError(f"the submodule {path} cannot be used, since {refusal(folder)}")
        return Repository(folder, self.scratch, found) if found.top == folder else None

    def with_submodules(self) -> Iterator[tuple[str, "Repository"]]:
        """Yields this repository and each submodule that is checked out, at any depth, after the start of its paths."""
        yield "", self
        for entry in self.entries():
            if entry.pinned and (submodule := self.submodule(entry.path)):
                yield from ((f"{entry.path}/{prefix}", each) for prefix, each in submodule.with_submodules())

    def commit(self, ref: str) -> str | None:
        # This takes two steps, because the ^{commit} suffix would become part of a ref such as ":/text".
        found = self.ask("rev-parse", "--verify", "--quiet", "--end-of-options", ref)
        return found and self.ask("rev-parse", "--verify", "--quiet", f"{found}^{{commit}}")

    def tree(self, commit: str) -> str | None:
        return self.ask("rev-parse", "--verify", "--quiet", "--end-of-options", f"{commit}^{{tree}}")

    def committed_at(self, commit: str) -> int:
        return int(self.ask("log", "-1", "--no-show-signature", "--format=%ct", commit, "--") or 0)

    def is_shallow(self) -> bool:
        return self.ask("rev-parse", "--is-shallow-repository") == "true"

    def is_clean(self, apart_from: Path) -> bool:
        inside = self.root in apart_from.parents
        excluded = [f":(exclude,literal){apart_from.relative_to(self.root)}"] if inside else []
        options = ("--porcelain", "--untracked-files=normal", "--ignore-submodules=none", "--no-renames")
        return self.ask("status", *options, "--", ".", *excluded) == ""

    def default_branch(self) -> str | None:
        """Returns the branch that a pull request's CI job targets, or else the repository's main branch."""
        targets = (f"origin/{os.environ[name]}" for name in _TARGET_VARIABLES if os.environ.get(name))
        return next((branch for branch in (*targets, *_DEFAULT_BRANCHES) if self.commit(branch)), None)

    def merge_base(self, one: str, other: str) -> str | None:
        return self.ask("merge-base", one, other)

    def trailers(self, key: str, base: str, head: str) -> list[str]:
        """The values of a trailer, in the commits that the head has and the base lacks."""
        shape = f"--format=%(trailers:key={key},valueonly,unfold)"
        lines = (self.ask("log", "--no-show-signature", shape, f"{base}..{head}", "--") or "").splitlines()
        return [line.strip() for line in lines if line.strip()]

    def diff(self, old: str, new: str | None, *, untracked_in: str | None = None) -> str:
        """Returns the diff from `old` to `new`, which is a commit, or None for the working tree."""
        parts = [self._compare(_DIFF, old, new).removesuffix("\n")]
        if new is None and untracked_in:
            for name in self.untracked(untracked_in):
                parts.append(os.fsdecode(self.run(*_DIFF, "--no-index", "--", os.devnull, name).stdout)[:-1])
        return "".join(f"{part}\n" for part in parts if part)

    def edits(self) -> str:
        """Returns the uncommitted changes to tracked files, here and in the submodules that git will read."""
        parts = [self.diff("HEAD", None)]
        with contextlib.suppress(UsageError):
            for _, submodule in itertools.islice(self.with_submodules(), 1, None):
                parts.append(submodule.diff("HEAD", None))
        return "".join(parts)

    def changed(self, old: str, new: str | None) -> list[str]:
        """Returns the files and submodules that differ from `old` in `new`, which is None for the working tree.

        The files inside a submodule are listed too, if it is checked out and both versions have it.
        """
        options = ("diff", "-z", "--raw", "--no-abbrev", "--no-renames", "--no-relative", "--ignore-submodules=none")
        fields, names = self._compare(options, old, new).split("\0")[:-1], []
        for details, name in zip(fields[::2], fields[1::2], strict=True):
            names.append(name)
            old_mode, new_mode, was, now, _ = details.lstrip(":").split()
            submodule = self.submodule(name) if old_mode == new_mode == _SUBMODULE_MODE else None
            if submodule and submodule.commit(was) and (new is None or submodule.commit(now)):
                names += (f"{name}/{file}" for file in submodule.changed(was, new and now))
        return names + ([] if new else self.untracked())

    def entries(self) -> list[Entry]:
        found = []
        for line in self.paths("--stage", "-t"):
            details, _, path = line.partition("\t")
            tag, mode, name, _ = details.split()
            found.append(Entry(path, name if mode == _SUBMODULE_MODE else None, tag == "S"))
        return found

    def tracked(self) -> list[str]:
        return [prefix + entry.path for prefix, each in self.with_submodules() for entry in each.entries()]

    def untracked(self, folder: str = ".") -> list[str]:
        """Returns the files that git neither tracks nor ignores."""
        return self.paths("--others", "--exclude-standard", "--", folder)

    def paths(self, *options: str) -> list[str]:
        """Returns what `git ls-files` lists."""
        return output(self.run("ls-files", "-z", *options), f"list the files of {self.root}").split("\0")[:-1]

    def lfs_store(self) -> Path:
        asked = _git(("config", "--get", "lfs.storage"), self.root, self._variables())
        return self.location.common_dir / (os.fsdecode(asked.stdout).removesuffix("\n") or "lfs") / "objects"

    @functools.cached_property
    def objects(self) -> Path:
        """The folder in which git finds all objects, and puts any that it fetches."""
        if self.scratch is None:
            return self.location.common_dir / "objects"
        name = hashlib.sha256(os.fsencode(self.location.common_dir)).hexdigest()[:12]
        folder = self.scratch / "git" / name / "objects"
        borrow_objects(folder, self.location.common_dir / "objects")
        return folder

    def ask(self, *args: str) -> str | None:
        """Returns None if the command fails, so use it only where failing is an answer."""
        done = self.run(*args)
        return None if done.returncode else os.fsdecode(done.stdout).removesuffix("\n")

    def run(self, *args: str, stdin: bytes = b"", to: Path | None = None, **env: str) -> Done:
        """Runs a git command. Its output goes to the file `to`, if that is given."""
        options = [*_NO_SIDE_EFFECTS, *(() if shutil.which("git-lfs") else WITHOUT_LFS)]
        if self.scratch:
            options += ["-c", f"lfs.storage={self.objects.parent / 'lfs'}"]
        variables = {**self._variables(), "GIT_OBJECT_DIRECTORY": str(self.objects), **env}
        return _git((*options, *args), Path(env.get("GIT_WORK_TREE", self.root)), variables, stdin, to)

    def _variables(self) -> dict[str, str]:
        top, git_dir, _ = self.location
        return {**without_location(os.environ), "GIT_DIR": str(git_dir), "GIT_WORK_TREE": str(top)}

    def _compare(self, command: tuple[str, ...], old: str, new: str | None) -> str:
        """`git diff` rewrites the index even under --no-optional-locks, so it gets a copy."""
        with tempfile.TemporaryDirectory(dir=self.scratch and self.objects.parent) as private:
            if (index := self.location.git_dir / "index").exists():
                shutil.copy2(index, private)  # Git uses the index's time to find recent edits.
            done = self.run(*command, old, *filter(None, [new]), "--", GIT_INDEX_FILE=f"{private}/index")
        return output(done, f"diff against {old[:12]}")


def refusal(directory: Path) -> str | None:
    """Returns the reason why git does not read the repository that the directory lies in, if it lies in one."""
    if repository_top(directory) is None:
        return None
    if not shutil.which("git"):
        return "git is not installed"
    done = _git(("rev-parse", "--show-toplevel"), directory, without_location(os.environ))
    return f"git refuses to read this repository:\n{os.fsdecode(done.stderr).strip()}" if done.returncode else None


def output(done: Done, purpose: str) -> str:
    """Returns what the command printed, or raises with git's own message."""
    if done.returncode:
        raise UsageError(f"git cannot {purpose}: {os.fsdecode(done.stderr).strip()}")
    return os.fsdecode(done.stdout)


def borrow_objects(folder: Path, lender: Path) -> None:
    """Makes an object folder through which git also reads those of another."""
    (folder / "info").mkdir(parents=True, exist_ok=True)
    (folder / "info" / "alternates").write_bytes(os.fsencode(lender) + b"\n")


def without_location(env: Mapping[str, str]) -> dict[str, str]:
    """Drops the variables that a git hook inherits, which aim every command at the hook's repository."""
    return {name: value for name, value in env.items() if name not in _LOCATION_VARIABLES}


def _locate(directory: Path) -> Location | None:
    found = _locate_with(without_location(os.environ), directory)
    return found or (_locate_with(os.environ, directory) if "GIT_DIR" in os.environ else None)


def _locate_with(env: Mapping[str, str], directory: Path) -> Location | None:
    if not (shutil.which("git") and directory.is_dir()):
        return None
    done = _git(("rev-parse", "--show-toplevel", "--git-dir", "--git-common-dir"), directory, env)
    if done.returncode:
        return None
    return Location(*((directory / os.fsdecode(line)).resolve() for line in done.stdout.splitlines()))


def _git(
    args: tuple[str, ...], folder: Path, env: Mapping[str, str], stdin: bytes = b"", to: Path | None = None
) -> Done:
    with open(to or os.devnull, "wb") as file:
        return subprocess.run(
            ["git", "--no-optional-locks", *args],
            cwd=folder,
            env=env,
            input=stdin,
            stdout=file if to else subprocess.PIPE,
            stderr=subprocess.PIPE,
            check=False,
        )
