"""A run's scratch folder, and the clearing of those that killed runs left behind.

A run holds a lock on a file in its folder, and the kernel releases that lock however the run ends.
"""

import contextlib
import fcntl
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from torchtare.sandbox import layout

_PREFIX = "torchtare-"


@contextlib.contextmanager
def opened() -> Iterator[Path]:
    _clear_abandoned()
    with tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True) as name:
        folder = Path(name).resolve()
        with (folder / "unlocked").open("wb") as file:
            with contextlib.suppress(OSError):  # On a file system without locks, the folder is never cleared.
                fcntl.flock(file, fcntl.LOCK_EX)
                os.rename(file.name, _lock_file(folder))  # No other run sees the file before it is locked.
            try:
                yield folder
            finally:
                layout.Litter(folder).remove()


def _clear_abandoned() -> None:
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError):
            if not folder.is_symlink() and folder.stat().st_uid == os.getuid():
                with _lock_file(folder).open("r+b") as file:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    layout.Litter(folder).remove()
                    layout.remove(folder)


def _lock_file(folder: Path) -> Path:
    """The file is named after its folder, so that a folder which someone copied or renamed to keep it is left alone."""
    return folder / f"{folder.name}.lock"
