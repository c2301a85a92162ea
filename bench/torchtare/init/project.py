"""The folder that `init` runs in, the repository around it, and the files that belong to it."""

import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torchtare.model.paths import repository_top
from torchtare.sides.git import Repository
from torchtare.spec.loading import PROJECT_CONFIG

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_FOREIGN_FOLDERS = {"build", "dist", "node_modules", "site-packages", "third_party", "vendor", "_vendor"}
_FOREIGN_MARKS = (".git", "pyvenv.cfg", "conda-meta", PROJECT_CONFIG)


@dataclass(frozen=True)
class Project:
    root: Path
    top: Path
    """The repository's top. Outside a repository it is the root, where `git init` is expected."""

    @staticmethod
    def at(root: Path) -> "Project":
        return Project(root, repository_top(root) or root)

    def upwards(self, start: Path) -> list[Path]:
        """Returns the folder and its parents, as far as the top."""
        return [each for each in (start, *start.parents) if each.is_relative_to(self.top)]

    def files(self) -> list[Path]:
        """Leaves out what git ignores, hidden folders, others' code, and folders with a config of their own."""
        known = known_to_git(self.root)
        found = list(_walk(self.root)) if known is None else known
        folders = {folder for file in found for folder in file.parents if self.root in folder.parents}
        foreign = set(filter(_is_foreign, folders))
        return sorted(file for file in found if foreign.isdisjoint(file.parents))


def known_to_git(folder: Path) -> set[Path] | None:
    """Returns the files below a folder that git tracks or would add, or None if git cannot say."""
    if (repository := Repository.around(folder)) is None:
        return None
    paths = (repository.root / name for name in repository.paths("--cached", "--others", "--exclude-standard"))
    return {path for path in paths if path.is_relative_to(folder)}


def read_text(path: Path) -> str:
    """A file that is missing or unreadable counts as empty, since `init` only takes hints from the user's files."""
    try:
        return path.read_text("utf-8-sig", errors="replace") if path.is_file() else ""
    except OSError:
        return ""


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError:
        return {}


def table(document: object, *keys: str) -> dict[str, Any]:
    """Returns a nested table, which is empty if it is missing or is something else."""
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document if isinstance(document, dict) else {}


def items(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def _walk(root: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(root):
        folders[:] = [name for name in folders if not _is_foreign(Path(parent, name))]
        yield from (Path(parent, name) for name in names)


def _is_foreign(folder: Path) -> bool:
    named = folder.name.startswith(".") or folder.name in _FOREIGN_FOLDERS
    return named or any(os.path.exists(folder / mark) for mark in _FOREIGN_MARKS)
