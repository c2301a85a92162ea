"""Turns what the user typed for a side into a directory and an import path."""

import shutil
from pathlib import Path

from torchtare.errors import UsageError
from torchtare.model.plan import BASE, HEAD, Settings, Side
from torchtare.sides.git import Repository

_DEEPEN = "this clone is shallow: run 'git fetch --unshallow', or set 'fetch-depth: 0' on actions/checkout"


class Sides:
    def __init__(self, settings: Settings, scratch: Path) -> None:
        self._here = Path.cwd().resolve()
        self.repository = Repository.around(self._here)
        self._settings = settings
        self._scratch = scratch

    def head(self, typed: str | None) -> Side:
        return self._working_tree() if typed is None else self._named(HEAD, typed)

    def base(self, typed: str | None, head: Side) -> Side:
        side = self._merge_base(head) if typed is None else self._named(BASE, typed)
        for folder in (*side.import_path, *head.import_path):
            if (folder / "torch" / "__init__.py").exists():
                raise UsageError(
                    "a side holds torch itself, and comparing two versions of torch is not built yet; "
                    "both sides would run the installed torch"
                )
        return side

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
            root = Path(typed).resolve()
            return Side(role, typed, root, self._import_path(root))
        if repository and commit:
            return self._checkout(repository, role, commit)
        if repository is None:
            raise UsageError(f"--{role} '{typed}' is not a directory, and {_no_git()}")
        fix = _DEEPEN if repository.is_shallow() else "check its spelling, or run 'git fetch'"
        if repository.commit(f"origin/{typed}"):
            fix = f"did you mean 'origin/{typed}'?"
        raise UsageError(f"--{role} '{typed}' is neither a directory nor a git ref; {fix}")

    def _merge_base(self, head: Side) -> Side:
        repository = self.repository
        if repository is None:
            raise UsageError(f"give --base a directory: {_no_git()}")
        branch = repository.default_branch()
        commit = branch and repository.merge_base(branch, head.commit or "HEAD")
        if not commit:
            fix = _DEEPEN if repository.is_shallow() else "name the base with --base"
            raise UsageError(f"found no merge base with {branch or 'main or master'}; {fix}")
        return self._checkout(repository, BASE, commit)

    def _checkout(self, repository: Repository, role: str, commit: str) -> Side:
        root = self._scratch / role
        repository.export(commit, root)
        path = self._import_path(root / self._here.relative_to(repository.root), root)
        return Side(role, commit[:7], root, path, commit, repository.committed_at(commit))

    def _working_tree(self) -> Side:
        repository = self.repository
        root = repository.root if repository else self._here
        path = self._import_path(self._here, root)
        commit = repository and repository.commit("HEAD")
        if repository and commit and repository.is_clean(apart_from=self._settings.results):
            return Side(HEAD, f"working tree at {commit[:7]}", root, path, commit, repository.committed_at(commit))
        return Side(HEAD, "working tree", root, path)

    def _import_path(self, *tops: Path) -> tuple[Path, ...]:
        folders = [(top / name).resolve() for top in tops for name in (".", *self._settings.source)]
        return tuple(dict.fromkeys(folder for folder in folders if folder.is_dir()))


def _no_git() -> str:
    if shutil.which("git"):
        return "git finds no repository here to look up a ref in ('git status' says why)"
    return "git is not installed, so no ref can be looked up"
