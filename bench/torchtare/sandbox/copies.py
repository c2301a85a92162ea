"""Gives a process a copy of the repository to work in, where it cannot have an overlay.

Only small files are copied. The rest are linked, and the guard replaces a link with a copy when it is written to.
"""

import collections
import contextlib
import os
import shutil
import tempfile
from collections.abc import Collection, Sequence
from pathlib import Path

LARGEST_FILE_TO_COPY, MOST_FILES = 16 << 20, 5000
_MOST_BYTES = 128 << 20


def make(root: Path, here: Path, tops: Sequence[Path], writable: Collection[str]) -> None:
    """`root` stands for `/`. `here`, which lies in the first of `tops`, is copied before them. All else is linked."""
    for folder in (here, *tops):
        (root / folder.relative_to("/")).mkdir(parents=True, exist_ok=True)
    top = tops[0]
    waiting = collections.deque([here, *(each for each in here.parents if each.is_relative_to(top)), *tops[1:]])
    files = size = 0
    while waiting:
        for entry in _entries(waiting.popleft()):
            if os.path.lexists(copy := root / entry.relative_to("/")):
                continue
            files += 1
            real = Path(os.path.realpath(entry))
            is_wanted = files < MOST_FILES and size < _MOST_BYTES and not is_within(real, writable, but_not=top)
            is_a_tools = entry.name.startswith(".") or os.path.exists(entry / "pyvenv.cfg")
            if is_wanted and os.path.isdir(entry) and not is_a_tools and not root.is_relative_to(real):
                copy.mkdir()
                waiting.append(entry)
            elif is_wanted and os.path.isfile(entry) and (bytes_in_it := entry.stat().st_size) <= LARGEST_FILE_TO_COPY:
                size += bytes_in_it
                with contextlib.suppress(PermissionError):
                    shutil.copy2(entry, copy)
            else:
                copy.symlink_to(entry)
    for folder in {above for each in (here, *tops) for above in each.parents}:
        _link_entries(folder, root / folder.relative_to("/"))


def is_within(path: Path, writable: Collection[str], *, but_not: Path) -> bool:
    """Whether the path lies in a writable folder. One above the repository does not count for what lies in that."""
    nearest = next((each for each in (path, *path.parents) if each == but_not or str(each) in writable), None)
    return str(nearest) in writable


def detach(path: str, *, with_content: bool) -> None:
    """Replaces a file or a link with a copy that belongs to this user. A folder's copy holds links to its entries."""
    if os.path.isdir(path):
        original = Path(os.path.realpath(path))
        os.unlink(path)
        os.mkdir(path)
        _link_entries(original, Path(path))
        return
    descriptor, copy = tempfile.mkstemp(dir=os.path.dirname(path))
    os.close(descriptor)
    (shutil.copy2 if with_content else shutil.copymode)(path, copy)
    os.replace(copy, path)


def _link_entries(folder: Path, place: Path) -> None:
    for entry in _entries(folder):
        with contextlib.suppress(FileExistsError):
            (place / entry.name).symlink_to(entry)


def _entries(folder: Path) -> list[Path]:
    with contextlib.suppress(OSError):
        return list(folder.iterdir())
    return []
