"""Says where a path leads: to which real folder, and into which repository."""

import os
from pathlib import Path


def real_folder(typed: str, start: Path = Path()) -> str:
    """Resolves `~` and links. A relative path begins at `start`."""
    return os.path.realpath(start / os.path.expanduser(typed))


def repository_top(folder: Path) -> Path | None:
    """This does not ask git, which denies that there is a repository when another user owns it."""
    return next((each for each in (folder, *folder.parents) if (each / ".git").exists()), None)
