"""Keeps what later commands can use again in the user's cache folder, and bounds that folder's size.

Each side of a gate has its own caches for what torch compiles. These find an entry by a name or a graph, which can be
the same for different source, so with a shared cache one side would run what the other had built.

A command holds a shared lock on each folder that it uses until it ends, and pruning skips a folder that is locked.
"""

import contextlib
import fcntl
import functools
import hashlib
import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, TypeVar

from pydantic import TypeAdapter

from torchtare.errors import UsageError
from torchtare.model.plan import Side
from torchtare.sides.git import Repository
from torchtare.sides.sources import digest

T = TypeVar("T")
_MOST_BYTES = 2 << 30
_SECONDS_BETWEEN_PRUNINGS = 600
_COMPILED, _FILES, _PRUNED = "compiled", "files", "last-pruned"
_CODE = (".py", ".pyc", ".so", ".c", ".cc", ".cpp", ".cu", ".cuh", ".h", ".hpp")


class _Entry(NamedTuple):
    """Something that is dropped as a whole."""

    used_at: float
    size: int
    path: Path
    guard: Path | None
    """The folder that a command locks while it may use the entry."""


def location() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "torchtare").resolve()


def folder(kind: str) -> Path | None:
    """Returns a lasting folder for files that may each be deleted at any time, or None if there can be none."""
    try:
        path = _root() / _FILES / kind
        path.mkdir(parents=True, exist_ok=True)
    except (OSError, RuntimeError):
        return None
    return path if os.access(path, os.W_OK) else None


def recall(kind: str, key: str, form: TypeAdapter[T]) -> T | None:
    with contextlib.suppress(OSError, ValueError):
        if kept := folder(kind):
            os.utime(file := kept / _name(key))  # The entries that were used longest ago are dropped first.
            return form.validate_json(file.read_bytes())
    return None


def keep(kind: str, key: str, form: TypeAdapter[T], value: T) -> None:
    with contextlib.suppress(OSError, ValueError):
        if kept := folder(kind):
            (unfinished := kept / f"{_name(key)}.{os.getpid()}").write_bytes(form.dump_json(value))
            unfinished.replace(kept / _name(key))


def _name(key: str) -> str:
    return hashlib.sha256(os.fsencode(key)).hexdigest()


def variables(side: Side, other: Side, scratch: Path) -> tuple[tuple[str, str], ...]:
    """Returns the environment variables that move the side's caches, except any that was given to this side alone."""
    temporary = scratch / f"caches-of-{side.role}"
    lasting = _lasting(side, scratch) or temporary
    folders = {
        "TORCHINDUCTOR_CACHE_DIR": lasting / "inductor",
        "TRITON_CACHE_DIR": lasting / "triton",
        # An extension is built again when its source moves, as a checkout's does, and a killed build leaves a lock.
        "TORCH_EXTENSIONS_DIR": temporary / "extensions",
    }
    given = dict(set(side.launch.env) - set(other.launch.env))
    return tuple((name, str(path)) for name, path in folders.items() if name not in given)


def _lasting(side: Side, scratch: Path | None = None) -> Path | None:
    """Returns a folder that later gates of the same code use again, if it is known exactly what that code is."""
    try:
        if side.built or not (source := side.ref or side.commit or _edited_tree(side.root, scratch)):
            return None
        launch, patched = repr(side.launch), None
        if side.overlay:  # The overlay may be in another place in each run, so its files stand for it.
            launch, patched = launch.replace(str(side.overlay), ""), _patched_files(side.overlay)
        path = _root() / _COMPILED / digest(repr((side.role, source, launch, patched)))
        _hold(path)
        os.utime(path)
    except (OSError, RuntimeError, UsageError):
        return None
    return path


def _edited_tree(root: Path, scratch: Path | None) -> str | None:
    """Describes a working tree by its commit and its edits. Returns None if git does not know all of them."""
    repository = Repository.around(root, scratch)
    if not (repository and repository.root == root and (commit := repository.commit("HEAD"))):
        return None
    changed = set(repository.changed(commit, None))
    if any((root / name).is_dir() for name in changed):  # The files of a submodule may not be listed.
        return None
    # Untracked files other than code are left out, or each run's own reports would change the description.
    changed -= {name for name in repository.untracked() if not name.endswith(_CODE) or "__pycache__/" in name}
    return repr((commit, [(name, _hash(root / name)) for name in sorted(changed)]))


def _patched_files(overlay: Path) -> list[tuple[str, str | None]]:
    """Describes an overlay by where its links lead and what its real files hold."""
    found = []
    for parent, folders, files in os.walk(overlay):
        folders[:] = set(folders) - {"__pycache__"}
        for path in (Path(parent, name) for name in folders + files):
            found.append((str(path.relative_to(overlay)), os.readlink(path) if path.is_symlink() else _hash(path)))
    return sorted(found)


def _hash(file: Path) -> str | None:
    return hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else None


def _root() -> Path:
    return _opened(location())


@functools.cache
def _opened(root: Path) -> Path:
    """Prunes the folder unless that was done lately, since adding up its size means a look at every file."""
    root.mkdir(parents=True, exist_ok=True)
    stamp = root / _PRUNED
    if not stamp.exists() or abs(time.time() - stamp.stat().st_mtime) > _SECONDS_BETWEEN_PRUNINGS:
        stamp.touch()
        _prune(root, _MOST_BYTES)
    _hold(root)
    return root


@functools.cache
def _hold(path: Path) -> None:
    """Makes the folder and locks it. The descriptor stays open, so the lock lasts as long as this process."""
    while True:
        path.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(path, os.O_RDONLY)
        with contextlib.suppress(OSError):  # Where a folder cannot be locked, pruning cannot lock and drop it either.
            fcntl.flock(descriptor, fcntl.LOCK_SH)
        if path.exists() and os.path.samestat(os.fstat(descriptor), path.stat()):
            return
        os.close(descriptor)  # Another command dropped the folder while this one waited for the lock.


def _prune(root: Path, most_bytes: int) -> None:
    """Drops the least recently used entries until the rest fit."""
    entries = sorted(_entries(root), key=lambda entry: entry.used_at)
    excess = sum(entry.size for entry in entries) - most_bytes
    for entry in entries:
        if excess <= 0:
            return
        with contextlib.suppress(OSError):  # The entry is in use, or another command has dropped it.
            _drop(entry)
            excess -= entry.size


def _entries(root: Path) -> Iterator[_Entry]:
    yield from (_Entry(_used_at(status), _size(status), Path(path), None) for path, status in _files(root / _FILES))
    # The other folders hold the features' native builds. Any running command may be using any of those.
    builds = {path: root for path in root.iterdir() if path.name not in (_COMPILED, _FILES, _PRUNED)}
    for path, guard in (builds | {path: path for path in root.glob(f"{_COMPILED}/*")}).items():
        with contextlib.suppress(OSError):
            files = [status for _, status in _files(path)]
            used_at = max([path.stat().st_mtime, *map(_used_at, files)])
            yield _Entry(used_at, sum(map(_size, [path.stat(), *files])), path, guard)


def _files(top: Path) -> Iterator[tuple[str, os.stat_result]]:
    for parent, _, names in os.walk(top):
        for path in (os.path.join(parent, name) for name in names):
            with contextlib.suppress(OSError):
                yield path, os.lstat(path)


def _used_at(status: os.stat_result) -> float:
    return max(status.st_atime, status.st_mtime)


def _size(status: os.stat_result) -> int:
    """Returns the room that a file takes, which for a small one is a whole block."""
    return max(status.st_size, status.st_blocks * 512)


def _drop(entry: _Entry) -> None:
    if entry.guard is None:
        entry.path.unlink()
        return
    descriptor = os.open(entry.guard, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        shutil.rmtree(entry.path)
    finally:
        os.close(descriptor)
