"""A private copy of an installed torch, made of links, in which only the patched files are real."""

import os
import shutil
import subprocess
from pathlib import Path

from torchtare.errors import UsageError
from torchtare.sides.interpreters import InstalledTorch
from torchtare.sides.patches import FileChange, Patch


class Overlay:
    def __init__(self, torch: InstalledTorch, root: Path) -> None:
        self.root = root
        self.touched: list[str] = []
        self.left_out: list[str] = []
        self._torch = torch
        root.mkdir()
        (root / "torch").symlink_to(torch.folder)

    def apply(self, patch: Patch) -> None:
        if compiled := patch.compiled:
            more = f" and {len(compiled) - 1} more" if len(compiled) > 1 else ""
            raise UsageError(
                f"{patch.name} changes {compiled[0]}{more}, which only a build of torch puts into effect; "
                "build both versions, and compare them with --base-python and --head-python"
            )
        for change in patch.changes:
            in_wheel = change.path.endswith(".py") or (self.root / change.path).is_file()
            if change.path.startswith("torch/") and in_wheel:
                self._change(patch, change)
            else:
                self.left_out.append(change.path)

    def own(self, name: str) -> None:
        """Gives it a real copy of a file that only the other side's patch touches, so that both load it alike."""
        if name not in self.touched and (file := self.root / name).is_file():
            content = file.read_bytes()
            self._detach(name)
            file.write_bytes(content)

    def _change(self, patch: Patch, change: FileChange) -> None:
        if change.old and not (self.root / change.old).is_file():
            raise self._mismatch(patch, f"it has no {change.old}")
        if change.new and change.new != change.old and (self.root / change.new).exists():
            raise self._mismatch(patch, f"it already has {change.new}")
        content = (self.root / change.old).read_bytes() if change.old else b""
        for name in filter(None, {change.old, change.new}):
            self._detach(name)
        if change.new is None:
            return
        (self.root / change.new).write_bytes(content)
        if change.hunks:
            self._apply_hunks(patch, change)
        if change.new.endswith(".py"):
            try:
                compile((self.root / change.new).read_bytes(), change.new, "exec", dont_inherit=True)
            except SyntaxError as error:
                raise UsageError(f"{patch.name} leaves {change.new}:{error.lineno} invalid: {error.msg}") from None

    def _apply_hunks(self, patch: Patch, change: FileChange) -> None:
        if not shutil.which("git"):
            raise UsageError(f"git is needed to apply {patch.name}; install it")
        done = subprocess.run(
            ["git", "apply", "--whitespace=nowarn", "--unidiff-zero"],
            input=os.fsencode(f"--- a/{change.new}\n+++ b/{change.new}\n{change.hunks}"),
            cwd=self.root,
            # GIT_DIR keeps git from finding an unrelated repository in a parent folder.
            env={**os.environ, "GIT_DIR": os.devnull, "LC_ALL": "C"},
            capture_output=True,
            check=False,
        )
        if done.returncode:
            cause = os.fsdecode(done.stderr).splitlines()[0].removeprefix("error: ")
            raise self._mismatch(patch, cause.replace("patch failed: ", "no match for the hunk at "))

    def _detach(self, name: str) -> None:
        """Replaces the links above the file with real folders and removes the file, so no write reaches the wheel."""
        file = self.root / name
        cache = file.parent / "__pycache__"
        for folder in [*reversed(file.parents[: name.count("/")]), cache]:
            if folder.is_symlink():
                target = folder.readlink()
                folder.unlink()
                folder.mkdir()
                for entry in target.iterdir():
                    (folder / entry.name).symlink_to(entry)
            folder.mkdir(exist_ok=True)
        for stale in [file, *cache.glob(f"{file.stem}.*.pyc")]:
            stale.unlink(missing_ok=True)
        self.touched.append(name)

    def _mismatch(self, patch: Patch, cause: str) -> UsageError:
        commit = (self._torch.commit or "its release tag")[:15]
        return UsageError(
            f"{patch.name} does not apply to torch {self._torch.version}: {cause}; "
            f"rebase the change on {commit}, or install the nightly wheel of its base commit "
            "and name that environment with --base-python and --head-python"
        )
