"""Turns what the user typed for a side's source into a directory and an import path."""

import hashlib
import shutil
from dataclasses import replace
from pathlib import Path

from torchtare.errors import UsageError
from torchtare.model.plan import BASE, HEAD, Settings, Side
from torchtare.sides import changes, checkout, directories, git, shared_builds
from torchtare.sides.git import Repository

SHALLOW_CLONE_MESSAGE = (
    "this clone is shallow: run 'git fetch --unshallow', or set 'fetch-depth: 0' on actions/checkout"
)


class Sources:
    def __init__(self, settings: Settings, scratch: Path) -> None:
        self._here = Path.cwd().resolve()
        self.repository = Repository.around(self._here, scratch)
        self._top = self.repository.root if self.repository else self._here
        self.in_pytorch = _is_pytorch(self._top)
        self.has_build = bool(settings.build)
        self.patches_start_at: str | None = None
        """The pytorch commit that the installed wheel stands in for, if that is not the base."""
        self._settings = settings
        self._scratch = scratch

    @property
    def notes(self) -> list[str]:
        """What the user should know even though the command can go on."""
        reason = None if self.repository else git.refusal(self._here)
        return [f"the results belong to no commit, since {reason}"] if reason else []

    def head(self, typed: str | None) -> Side:
        return self.working_tree(HEAD) if typed is None else self._named(HEAD, typed)

    def base(self, typed: str | None, head: Side) -> Side:
        return self._merge_base(head) if typed is None else self._named(BASE, typed)

    def working_tree(self, role: str) -> Side:
        repository = self.repository
        path = self._import_path(self._here, self._top)
        commit = repository and repository.commit("HEAD")
        if not (repository and commit):
            return Side(role, "working tree", self._top, path)
        if repository.is_clean(apart_from=self._settings.results):
            label = f"working tree at {commit[:7]}"
            return Side(role, label, self._top, path, commit, repository.committed_at(commit), revision=commit)
        # Untracked files stay out of the revision, or one shard's JSON output would change the next shard's revision.
        edits = repository.edits()
        return Side(role, "working tree", self._top, path, revision=f"{commit}+{digest(edits)}" if edits else commit)

    def furnish(self, side: Side) -> None:
        """Makes the side's working directory. Call it after the build, which would otherwise write through links."""
        if side.directory is None and (side.ref is None or self.in_pytorch):
            return
        folder = self._top if side.ref else self._counterpart(side.root)
        place = self._stand_in(side, folder)
        if side.ref and self.repository:
            self._lend(self.repository, side)
        else:
            directories.link_both(place, side.root, folder)
        self._stand_in(side, self._here).mkdir(parents=True, exist_ok=True)
        directories.link_surroundings(place, folder)

    def _lend(self, repository: Repository, side: Side) -> None:
        tracked = repository.tracked()
        untracked = [prefix + name for prefix, part in repository.with_submodules() for name in part.untracked()]
        differing = changes.since(side, None, self._top, repository)
        copied = directories.link_untracked(side.root, self._top, tracked, untracked, built=self.has_build)
        shared_builds.record(side, shared_builds.Loan(self._top, frozenset(copied), differing))

    def _counterpart(self, root: Path) -> Path:
        """Returns the user's folder that a directory is a version of: the whole repository, or the current folder."""
        return self._top if (root / self._here.relative_to(self._top)).is_dir() else self._here

    def _stand_in(self, side: Side, folder: Path) -> Path:
        return directories.stand_in(folder, self._scratch / side.role)

    def _named(self, role: str, typed: str) -> Side:
        repository = self.repository
        commit = repository.commit(typed) if repository else None
        is_directory = bool(typed) and Path(typed).is_dir()
        if commit and is_directory:
            raise UsageError(
                f"--{role} '{typed}' is both a git ref and a directory; "
                f"write ./{typed} for the directory or {commit[:12]} for the ref"
            )
        if is_directory:
            return self._directory(role, typed)
        if repository and commit:
            return self._checkout(repository, role, commit)
        if repository is None:
            raise UsageError(f"--{role} '{typed}' is not a directory, and {_no_git(self._here)}")
        raise UsageError(f"--{role} '{typed}' is neither a directory nor a git ref; {how_to_find(repository, typed)}")

    def _directory(self, role: str, typed: str) -> Side:
        root = Path(typed).resolve()
        if self.in_pytorch or _is_pytorch(root):
            raise UsageError(
                f"--{role} '{typed}': torch itself is never imported from a directory; "
                f"name a ref inside the pytorch checkout, or use --{role}-patch or --{role}-python"
            )
        around = Repository.around(root)
        side = Side(role, typed, root, self._import_path(root), revision=(around and around.commit("HEAD")) or "")
        return side if root == self._counterpart(root) else replace(side, directory=self._stand_in(side, self._here))

    def _merge_base(self, head: Side) -> Side:
        repository = self.repository
        if repository is None:
            raise UsageError(f"there is no default base, since {_no_git(self._here)}")
        if not (repository.default_branch() or repository.commit("HEAD")):
            (empty := self._scratch / BASE).mkdir()
            return Side(BASE, "nothing, since the repository has no commit yet", empty, self._import_path(empty))
        return self._checkout(repository, BASE, default_base(repository, head.commit or "HEAD"))

    def _checkout(self, repository: Repository, role: str, commit: str) -> Side:
        side = Side(role, commit[:7], self._top, (), commit, repository.committed_at(commit), commit, commit)
        if self.in_pytorch:  # A pytorch commit is not checked out, because only its diff is used.
            return side
        root, here = self._stand_in(side, self._top), self._stand_in(side, self._here)
        checkout.write(repository, commit, root)
        return replace(side, root=root, import_path=self._import_path(here, root), directory=here)

    def _import_path(self, *tops: Path) -> tuple[Path, ...]:
        """Folders that do not exist stay in, since the config's `build` may make them."""
        folders = ((top / name).resolve() for top in tops for name in (".", *self._settings.source))
        return () if self.in_pytorch else tuple(dict.fromkeys(folders))


def default_base(repository: Repository, head: str) -> str:
    """Returns the merge base of the head and the default branch."""
    branch = repository.default_branch()
    if commit := branch and repository.merge_base(branch, head):
        return commit
    fix = SHALLOW_CLONE_MESSAGE if repository.is_shallow() else "name the base with --base"
    raise UsageError(f"found no merge base with {branch or 'main or master'}; {fix}")


def how_to_find(repository: Repository, typed: str) -> str:
    """Returns advice for a ref that the repository lacks."""
    if repository.commit(f"origin/{typed}"):
        return f"did you mean 'origin/{typed}'?"
    return SHALLOW_CLONE_MESSAGE if repository.is_shallow() else "check its spelling, or run 'git fetch'"


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:12]


def _is_pytorch(root: Path) -> bool:
    return (root / "torch" / "__init__.py").is_file() or ((root / "torch").is_dir() and (root / "aten").is_dir())


def _no_git(here: Path) -> str:
    if not shutil.which("git"):
        return "git is not installed; install it, or give --base a directory"
    return git.refusal(here) or "this folder is in no git repository; give --base a directory"
