"""Reads from a git repository. Nothing here writes to the repository or its working tree."""

import os
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from torchtare.errors import UsageError

_DEFAULT_BRANCHES = ("origin/HEAD", "origin/main", "origin/master", "main", "master")
_TARGET_VARIABLES = ("GITHUB_BASE_REF", "CI_MERGE_REQUEST_TARGET_BRANCH_NAME")
_DIFF = (
    *("-c", "core.quotePath=false", "diff", "--no-ext-diff", "--no-textconv", "--no-color", "--no-renames"),
    *("--no-relative", "--unified=3", "--src-prefix=a/", "--dst-prefix=b/", "--ignore-submodules=dirty"),
)
_EXPORT = (
    *("-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false", "-c", "index.sparse=false"),
    # An LFS file that cannot be downloaded stays a pointer, which matters only to code that reads it.
    *("-c", "lfs.skipDownloadErrors=true", "-c", "filter.lfs.required=false"),
)
_SUBMODULE_MODE = "160000"


@dataclass(frozen=True)
class Repository:
    root: Path

    @staticmethod
    def around(directory: Path) -> "Repository | None":
        root = Repository(directory)._ask("rev-parse", "--show-toplevel") if shutil.which("git") else None
        return Repository(Path(root).resolve()) if root else None

    def commit(self, ref: str) -> str | None:
        # This takes two steps, because the ^{commit} suffix would become part of a ref such as ":/text".
        found = self._ask("rev-parse", "--verify", "--quiet", "--end-of-options", ref)
        return found and self._ask("rev-parse", "--verify", "--quiet", f"{found}^{{commit}}")

    def committed_at(self, commit: str) -> int:
        return int(self._ask("log", "-1", "--no-show-signature", "--format=%ct", commit, "--") or 0)

    def is_shallow(self) -> bool:
        return self._ask("rev-parse", "--is-shallow-repository") == "true"

    def is_clean(self, apart_from: Path) -> bool:
        inside = self.root in apart_from.parents
        excluded = [f":(exclude,literal){apart_from.relative_to(self.root)}"] if inside else []
        return self._ask("status", "--porcelain", "--untracked-files=normal", "--", ".", *excluded) == ""

    def default_branch(self) -> str | None:
        """Returns the branch that a pull request's CI job targets, or else the repository's main branch."""
        targets = (f"origin/{os.environ[name]}" for name in _TARGET_VARIABLES if os.environ.get(name))
        return next((branch for branch in (*targets, *_DEFAULT_BRANCHES) if self.commit(branch)), None)

    def trailers(self, key: str, base: str, head: str) -> list[str]:
        """The values of a trailer, in the commits that the head has and the base lacks."""
        shape = f"--format=%(trailers:key={key},valueonly,unfold)"
        lines = (self._ask("log", "--no-show-signature", shape, f"{base}..{head}", "--") or "").splitlines()
        return [line.strip() for line in lines if line.strip()]

    def diff(self, old: str, new: str | None, *, untracked_in: str | None = None) -> str:
        """Returns the diff from `old` to `new`, which is a commit, or None for the working tree."""
        text = self._ask(*_DIFF, old, *filter(None, [new]), "--")
        if text is None:
            raise UsageError(f"git cannot diff against {old[:12]}; run 'git fetch'")
        parts = [text]
        if new is None and untracked_in:
            for name in self.untracked(untracked_in):
                parts.append(os.fsdecode(self._run(*_DIFF, "--no-index", "--", os.devnull, name).stdout)[:-1])
        return "".join(f"{part}\n" for part in parts if part)

    def tracked(self) -> list[str]:
        return self._list("ls-files", "-z", "--recurse-submodules")

    def untracked(self, folder: str = ".") -> list[str]:
        """Returns the files that git neither tracks nor ignores."""
        return self._list("ls-files", "-z", "--others", "--exclude-standard", "--", folder)

    def changed(self, old: str, new: str | None) -> list[str]:
        """Returns the files and submodules that differ from `old` in `new`, which is None for the working tree."""
        options = ("-z", "--name-only", "--no-renames", "--no-relative", "--ignore-submodules=none")
        return self._list("diff", *options, old, *filter(None, [new]), "--") + ([] if new else self.untracked())

    def merge_base(self, one: str, other: str) -> str | None:
        return self._ask("merge-base", one, other)

    def export(self, commit: str, destination: Path) -> None:
        """Writes a commit's files through a private index. `git archive` would drop files marked export-ignore."""
        destination.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=destination.parent) as private:
            for command in (["read-tree", commit], ["checkout-index", "--all", f"--prefix={destination}/"]):
                done = self._run(*_EXPORT, *command, GIT_INDEX_FILE=f"{private}/index")
                if done.returncode:
                    cause = os.fsdecode(done.stderr).strip()
                    raise UsageError(f"git cannot check out {commit[:7]}: {cause}")
        for entry in self._list("ls-tree", "-r", "-z", commit):
            details, _, path = entry.partition("\t")
            # A submodule that the user has not checked out is empty on both sides.
            if details.startswith(_SUBMODULE_MODE) and (self.root / path / ".git").exists():
                submodule, pinned = Repository(self.root / path), details.split()[-1]
                if not submodule.commit(pinned):
                    raise UsageError(
                        f"the submodule {path} lacks {pinned[:12]}, which {commit[:7]} uses; "
                        f"run 'git fetch origin {pinned}' in {submodule.root}"
                    )
                submodule.export(pinned, destination / path)

    def _list(self, *args: str) -> list[str]:
        return list(filter(None, (self._ask(*args) or "").split("\0")))

    def _ask(self, *args: str) -> str | None:
        done = self._run(*args)
        return None if done.returncode else os.fsdecode(done.stdout).removesuffix("\n")

    def _run(self, *args: str, **env: str) -> "subprocess.CompletedProcess[bytes]":
        return subprocess.run(
            ["git", "--no-optional-locks", *args],
            cwd=self.root,
            env={**os.environ, **env},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )
