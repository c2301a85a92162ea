"""Gives a process its own view of the user's folders: it reads what is there, and what it writes nobody else sees.

The kernel's overlay file system does that for any path, library and child process. It needs a mount namespace, which
containers and some distributions deny. There the process works in a copy, and Landlock makes the folders read-only.
"""

import collections
import contextlib
import ctypes
import os
import shutil
import struct
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from torchtare.errors import Explained
from torchtare.model.jobs import Folders

_NEW_MOUNTS, _NEW_USERS = 0x20000, 0x10000000
_BIND, _RECURSIVE, _PRIVATE = 0x1000, 0x4000, 0x40000
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF, _NO_NEW_PRIVILEGES = 444, 445, 446, 38
_RIGHTS_TO_WRITE = {1: 0x1FF2, 2: 0x3FF2, 3: 0x7FF2}
"""All the rights to change a file or a folder, by the version of Landlock."""
_RIGHTS_OF_A_FILE = 0x4002
_LARGEST_FILE_TO_COPY, _MOST_BYTES_TO_COPY, _MOST_FILES_TO_COPY = 16 << 20, 128 << 20, 5000


def enter(folders: Folders) -> Path | None:
    """Returns the copy of the working directory that the process has moved to, if it had to."""
    if sys.platform == "linux" and _can_overlay(folders):
        overlay(folders, "layers")
        return None
    return work_in_a_copy(folders)


def _can_overlay(folders: Folders) -> bool:
    """A fork tries it first, since a process cannot leave a namespace in which it then may not mount."""
    if (pid := os.fork()) == 0:
        try:
            overlay(folders, "trial")
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(pid, 0)[1] == 0


def overlay(folders: Folders, name: str) -> None:
    here, scratch, user, group = os.getcwd(), Path(folders.own).parent, os.geteuid(), os.getegid()
    is_privileged = _libc().unshare(_NEW_MOUNTS) == 0
    if not is_privileged:
        _checked(_libc().unshare(_NEW_USERS | _NEW_MOUNTS))
        for file, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
            Path("/proc/self", file).write_text(text)
    _mount("none", "/", _RECURSIVE | _PRIVATE)
    with _opened(scratch) as real_scratch:
        for index, folder in enumerate(_outermost([*folders.private, *folders.named], scratch)):
            layer = Path(real_scratch, Path(folders.own).name, name, str(index))
            for part in ("upper", "work"):
                (layer / part).mkdir(parents=True)
            (layer / "upper").chmod(folder.stat().st_mode)
            try:
                with _opened(folder) as lower:  # A path of the user's could hold the options' own commas and colons.
                    options = f"lowerdir={lower},upperdir={layer}/upper,workdir={layer}/work"
                    _mount("overlay", str(folder), 0, options + ",userxattr" * (not is_privileged))
            except OSError:
                if any(Path(each).is_relative_to(folder) for each in folders.private):
                    raise
            if scratch.is_relative_to(folder):
                _mount(real_scratch, str(scratch), _BIND)
    os.chdir(here)


def _outermost(folders: list[str], scratch: Path) -> list[Path]:
    """The folders that need a mount. Those in the scratch folder come last, and are not covered by one above it."""
    paths = sorted({Path(each) for each in folders}, key=lambda each: (each.is_relative_to(scratch), each))
    return [
        path
        for path in paths
        if not any(
            each in path.parents and each.is_relative_to(scratch) == path.is_relative_to(scratch) for each in paths
        )
    ]


def work_in_a_copy(folders: Folders) -> Path:
    here, scratch = Path.cwd(), Path(folders.own).parent
    place = Path(folders.own, "copy", here.relative_to("/"))
    place.mkdir(parents=True)
    linked = _copy(here, place)
    for ours, theirs in zip(place.parents, here.parents, strict=False):
        with contextlib.suppress(OSError):
            for name in set(os.listdir(theirs)) - set(os.listdir(ours)):
                (ours / name).symlink_to(theirs / name)
    os.chdir(place)
    os.environ["PWD"] = str(place)
    theirs_to_keep = [Path(each) for each in folders.private if not Path(each).is_relative_to(scratch)]
    if any(each.is_relative_to(tempfile.gettempdir()) for each in theirs_to_keep):
        os.environ["TMPDIR"] = tempfile.tempdir = folders.own
    if not _forbid_writing(theirs_to_keep, scratch) and linked:
        raise Explained(
            f"the script could overwrite {linked[0]}, which is too large to copy, and this system offers neither user "
            "namespaces nor Landlock to prevent that; allow one of them, or run from a smaller folder"
        )
    return place


def _copy(folder: Path, place: Path) -> list[Path]:
    """Copies a folder from the top down. Returns what was past the limits, and is therefore linked, as .git is."""
    linked, files, size, waiting = [], 0, 0, collections.deque([(folder, place)])
    while waiting:
        theirs, ours = waiting.popleft()
        for entry in theirs.iterdir() if os.access(theirs, os.R_OK | os.X_OK) else ():
            files += 1
            has_room, copy = files < _MOST_FILES_TO_COPY and size < _MOST_BYTES_TO_COPY, ours / entry.name
            is_a_tools = entry.is_dir() and (entry.name.startswith(".") or (entry / "pyvenv.cfg").exists())
            if has_room and entry.is_dir() and not is_a_tools and not place.is_relative_to(entry.resolve()):
                copy.mkdir()
                waiting.append((entry, copy))
            elif has_room and entry.is_file() and (bytes_in_it := entry.stat().st_size) <= _LARGEST_FILE_TO_COPY:
                size += bytes_in_it
                with contextlib.suppress(PermissionError):
                    shutil.copy2(entry, copy)
            else:
                copy.symlink_to(entry)
                linked += [entry] * (not is_a_tools and entry.exists())
    return linked


def _forbid_writing(folders: list[Path], scratch: Path) -> bool:
    """Returns False where there is no Landlock. It can only allow, so it allows all that lies beside the folders."""
    libc = _libc()
    if sys.platform != "linux" or (version := libc.syscall(_CREATE_RULESET, None, 0, 1)) < 1:
        return False
    rights = _RIGHTS_TO_WRITE[min(version, max(_RIGHTS_TO_WRITE))]
    rules = _checked(libc.syscall(_CREATE_RULESET, struct.pack("Q", rights), 8, 0))
    above = {parent for folder in folders for parent in folder.parents}
    beside = (each for parent in above if os.access(parent, os.R_OK) for each in parent.iterdir() if each not in above)
    for path in (scratch, *beside) if folders else (Path("/"),):
        if path is scratch or not (path.is_symlink() or any(map(path.is_relative_to, folders))):
            with contextlib.suppress(OSError), _opened(path) as name:
                allowed = rights if path.is_dir() else rights & _RIGHTS_OF_A_FILE
                libc.syscall(_ADD_RULE, rules, 1, struct.pack("=Qi", allowed, int(Path(name).name)), 0)
    _checked(libc.prctl(_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0))))
    _checked(libc.syscall(_RESTRICT_SELF, rules, 0))
    os.close(rules)
    return True


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[str]:
    """Yields a name that leads to the file as it is now, whatever is mounted over it later."""
    descriptor = os.open(path, os.O_PATH)
    try:
        yield f"/proc/self/fd/{descriptor}"
    finally:
        os.close(descriptor)


def _mount(source: str, target: str, flags: int, options: str | None = None) -> None:
    kind = b"overlay" if options else None
    names = map(os.fsencode, (source, target))
    _checked(_libc().mount(*names, kind, ctypes.c_ulong(flags), options and os.fsencode(options)))


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)
