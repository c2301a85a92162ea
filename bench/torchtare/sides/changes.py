"""Lists the files that differ between the sources of two sides."""

import filecmp
import os
import re
from collections.abc import Iterator
from pathlib import Path

from torchtare.model.plan import Side
from torchtare.sides.git import Repository

_MOST_BYTES_TO_COMPARE = 1 << 20


def between(base: Side, head: Side, repository: Repository | None) -> frozenset[str]:
    """Returns paths from a side's root. Where git knows both sides, the files that it ignores are left out."""
    if base.root == head.root:
        return frozenset()
    if not (repository and base.ref and (head.ref or head.root == repository.root)):
        return frozenset(_differing(base.root, head.root))
    return since(base, head.ref, head.root, repository)


def since(checkout: Side, new: str | None, new_root: Path, repository: Repository) -> frozenset[str]:
    """Returns what differs between a checkout and the commit `new`, which is None for the working tree."""
    assert checkout.ref
    names, roots = repository.changed(checkout.ref, new), (checkout.root, new_root)
    # Git cannot list the files of a submodule that only one version has.
    listed = {name[: slash.start()] for name in names for slash in re.finditer("/", name)}
    unlisted = (name for name in names if name not in listed and not name.endswith("/"))
    submodules = [name for name in unlisted if any(_is_folder(root / name) for root in roots)]
    inside = (f"{name}/{file}" for name in submodules for file in _differing(checkout.root / name, new_root / name))
    return frozenset((*names, *inside))


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _differing(one: Path, other: Path) -> set[str]:
    ours, theirs = set(_files(one, other)), set(_files(other, one))
    # An extension module that only one side has was built there, and is no change to the source.
    unpaired = {name for name in ours ^ theirs if not name.endswith(".so")}
    return unpaired | {name for name in ours & theirs if not _same(one / name, other / name)}


def _files(root: Path, apart_from: Path) -> Iterator[str]:
    for folder, folders, files in os.walk(root):
        if "pyvenv.cfg" in files or Path(folder) == apart_from:
            folders.clear()
            continue
        folders[:] = [name for name in folders if not name.startswith(".") and name != "__pycache__"]
        yield from (os.path.relpath(os.path.join(folder, name), root) for name in files if name != ".git")


def _same(one: Path, other: Path) -> bool:
    """Large files are compared by size alone, so that a data set is not read before every gate."""
    try:
        size = one.stat().st_size
        return size == other.stat().st_size and (size > _MOST_BYTES_TO_COMPARE or filecmp.cmp(one, other, False))
    except OSError:
        return False
