"""Gives each side of a gate its own caches for what torch compiles.

These caches find an entry by a name or a graph, which can be the same for different source. With a shared cache, one
side would run what the other had built.
"""

import contextlib
import os
import shutil
import time
from pathlib import Path

from torchtare.model.plan import Side
from torchtare.sides.sources import digest

_SECONDS_TO_KEEP_UNUSED = 7 * 24 * 3600


def variables(side: Side, other: Side, scratch: Path) -> tuple[tuple[str, str], ...]:
    """Returns the environment variables that move the side's caches, except any that was given to this side alone."""
    temporary = scratch / f"caches-of-{side.role}"
    lasting = _lasting(side) or temporary
    folders = {
        "TORCHINDUCTOR_CACHE_DIR": lasting / "inductor",
        "TRITON_CACHE_DIR": lasting / "triton",
        # An extension is built again when its source moves, as a checkout's does, and a killed build leaves a lock.
        "TORCH_EXTENSIONS_DIR": temporary / "extensions",
    }
    given = dict(set(side.launch.env) - set(other.launch.env))
    return tuple((name, str(folder)) for name, folder in folders.items() if name not in given)


def _lasting(side: Side) -> Path | None:
    """Returns a folder that later gates use again, if a commit says exactly what the side's code is."""
    if side.commit is None or side.built or side.overlay:
        return None
    try:
        root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "torchtare", "compiled").resolve()
        folder = root / digest(repr((side.role, side.commit, side.launch)))
        folder.mkdir(parents=True, exist_ok=True)
        os.utime(folder)
    except (OSError, RuntimeError):
        return None
    with contextlib.suppress(OSError):  # Another gate may be clearing the same folders.
        for each in root.iterdir():
            if time.time() - each.stat().st_mtime > _SECONDS_TO_KEEP_UNUSED:
                shutil.rmtree(each)
    return folder
