"""Gives a side a working directory in which its own files come first and the user's data can still be reached.

Links are only ever made inside the run's scratch folder.
"""

import contextlib
import os
import re
import shutil
from collections.abc import Collection
from pathlib import Path

_CODE = re.compile(r".*\.(py|pyc|so)|__pycache__")
_VERSION_STAMP = re.compile(r"_*version_*\.py")


def stand_in(folder: Path, under: Path) -> Path:
    """Returns the place below `under` that stands for a folder. It has as many parents, so that `..` can work."""
    return under / folder.relative_to(folder.anchor)


def link_surroundings(place: Path, folder: Path) -> None:
    """Makes paths that start with `..` lead from a stand-in to what they lead to from the real folder."""
    for ours, theirs in zip(place.parents, folder.parents, strict=False):
        for name in _names(theirs) - _names(ours):
            (ours / name).symlink_to(theirs / name)


def link_untracked(
    checkout: Path, tree: Path, tracked: Collection[str], untracked: Collection[str], *, built: bool
) -> list[str]:
    """Gives a checkout what the working tree has and git does not track. Returns the files that it copied.

    Data is linked. Code that git does not ignore, which is among `untracked`, stays out as a part of the change. Code
    that git ignores is a build's output, and is copied unless the checkout was `built` itself. A version stamp is
    copied even then, since many packages cannot be imported without one and few builds write it.
    """
    withheld = {*tracked, *filter(_CODE.fullmatch, untracked)}
    partly_withheld = {name[: slash.start()] for name in withheld for slash in re.finditer("/", name)}
    copied = []

    def fill(folder: str) -> None:
        for name in _names(tree / folder) - {".git"}:
            path = os.path.join(folder, name)
            ours, theirs = checkout / path, tree / path
            if os.path.lexists(ours):
                if ours.is_dir() and not ours.is_symlink():
                    fill(path)
            elif path in partly_withheld:
                fill(path)
            elif path in withheld:
                continue
            elif not _CODE.fullmatch(name):
                ours.parent.mkdir(parents=True, exist_ok=True)
                ours.symlink_to(theirs)
            elif is_built_code(path) and (not built or is_version_stamp(path)) and _can_copy(theirs, ours):
                shutil.copy2(theirs, ours)
                copied.append(path)

    fill("")
    return copied


def is_built_code(path: str) -> bool:
    """Whether a file that git ignores is a module or a library."""
    return path.endswith((".py", ".so"))


def is_version_stamp(path: str) -> bool:
    return bool(_VERSION_STAMP.fullmatch(os.path.basename(path)))


def _can_copy(source: Path, target: Path) -> bool:
    return target.parent.is_dir() and source.is_file() and os.access(source, os.R_OK)


def link_both(place: Path, first: Path, second: Path) -> None:
    """Fills a new folder with links to the contents of two others. Where both have a file, the first one's is used."""
    place.mkdir(parents=True, exist_ok=True)
    own = _names(first)
    for name in own | _names(second):
        one, other = first / name, second / name
        # Hidden folders such as .git and .venv belong to tools, and a mixture of two would be corrupt.
        if one.is_dir() and other.is_dir() and not (name.startswith(".") or one.is_symlink()):
            link_both(place / name, one, other)
        else:
            (place / name).symlink_to(one if name in own else other)


def _names(folder: Path) -> set[str]:
    with contextlib.suppress(OSError):
        return set(os.listdir(folder))
    return set()
