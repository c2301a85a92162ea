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


def link_untracked(checkout: Path, tree: Path, tracked: Collection[str], untracked: Collection[str]) -> None:
    """Links into a checkout what the working tree has and git does not track, apart from code.

    Code stays out because it was written for the working tree, or built from it. The exception is a version stamp,
    which many packages cannot be imported without. `untracked` lists the files that git does not ignore either.
    """
    withheld = {*tracked, *filter(_CODE.fullmatch, untracked)}
    partly_withheld = {name[: slash.start()] for name in withheld for slash in re.finditer("/", name)}

    def fill(folder: str) -> None:
        for name in _names(tree / folder):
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
            elif _VERSION_STAMP.fullmatch(name) and (ours.parent / "__init__.py").exists():
                shutil.copyfile(theirs, ours)

    fill("")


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
