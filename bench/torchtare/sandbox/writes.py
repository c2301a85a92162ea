"""Decides what becomes of a program's calls that change a file, where an overlay alone cannot make them private."""

import errno
import os
import stat
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from torchtare.sandbox import copies, layout, overlay
from torchtare.sandbox.seccomp import Call, Trap

KERNELS = ("/dev", "/proc")
_CURRENT_FOLDER = -100 & 0xFFFFFFFF
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC


class _Change(NamedTuple):
    """One path that a call changes."""

    path: int
    """The argument that holds it."""
    is_relative: bool = False
    """Whether the argument before it is the descriptor of the folder that it starts from."""
    must_exist: bool | None = None
    follows: bool = False
    """Whether the call goes through a link at the path's end."""


_FLAGS = {"open": 1, "openat": 2}
_CHANGES = {
    **dict.fromkeys(("open", "creat"), (_Change(0, follows=True),)),
    "openat": (_Change(1, True, follows=True),),
    **dict.fromkeys(("truncate", "chmod", "chown"), (_Change(0, False, True, True),)),
    **dict.fromkeys(("fchmodat", "fchownat", "utimensat"), (_Change(1, True, True, True),)),
    "mkdir": (_Change(0, False, False),),
    **dict.fromkeys(("mkdirat", "mknodat"), (_Change(1, True, False),)),
    **dict.fromkeys(("rmdir", "unlink"), (_Change(0, False, True),)),
    "unlinkat": (_Change(1, True, True),),
    "rename": (_Change(0, False, True), _Change(1)),
    **dict.fromkeys(("renameat", "renameat2"), (_Change(1, True, True), _Change(3, True))),
    "link": (_Change(0, False, True), _Change(1, False, False)),
    "linkat": (_Change(1, True, True), _Change(3, True, False)),
    "symlink": (_Change(1, False, False),),
    "symlinkat": (_Change(2, True, False),),
}
TRAPS = (*(Trap(name, _FLAGS.get(name), _WRITING) for name in _CHANGES), Trap("openat2"))


def shared_folders() -> set[str]:
    """Programs have to be able to add to these, and without an overlay they cannot be private."""
    return {os.path.realpath(each) for each in ("/tmp", tempfile.gettempdir(), "/dev/shm")}


class Judge:
    def __init__(self, arrangement: layout.Arrangement) -> None:
        self._arrangement = arrangement
        self._repository = Path(arrangement.repository)
        self._scratch = os.path.join(arrangement.scratch, "")
        self._private = str(layout.private_folder(Path(arrangement.scratch), 0)).removesuffix("0")
        self._shared, self._litter = shared_folders(), layout.Litter(Path(arrangement.scratch))

    def judge(self, call: Call, refuse: Callable[[str], None]) -> int | None:
        """Returns the call's result, or None if it may go ahead. Raises OSError."""
        if call.name == "openat2":
            return -errno.ENOSYS  # Its flags lie in memory, where the filter cannot see them. Callers then use openat.
        flags = call.arguments[_FLAGS[call.name]] if call.name in _FLAGS else os.O_CREAT * (call.name == "creat")
        for change, start, typed in _paths(call):
            if call.name in _FLAGS:
                must_exist = False if flags & os.O_EXCL else None if flags & os.O_CREAT else True
                change = change._replace(must_exist=must_exist, follows=not flags & os.O_EXCL)
            with_content = not flags & os.O_TRUNC
            if self._arrangement.way == "overlay":
                self._take_over(call, os.path.join(start, typed), change, with_content)
            elif not self._allows(path := self._resolved(start, typed, change, with_content), change):
                if "/__pycache__" not in path:  # Python does without.
                    refuse(path)
                return -errno.EACCES
        return None

    def _take_over(self, call: Call, typed: str, change: _Change, with_content: bool) -> None:
        """Copies a file of another owner or group within the caller's view, which its overlay has no right to do."""
        root = f"/proc/{call.thread}/root"
        seen = typed.removeprefix(view := os.readlink(root))
        seen = os.path.realpath(seen) if change.follows else seen
        is_real = view == "/" or seen.startswith(self._scratch) or self._is_writable(os.path.realpath(seen))
        if (
            not is_real
            and change.must_exist is not False
            and "unlink" not in call.name
            and os.access(root + seen, os.W_OK)
        ):
            status = os.lstat(root + seen)
            if stat.S_ISREG(status.st_mode) and overlay.is_foreign(status):
                copies.detach(root + seen, with_content=with_content)

    def _resolved(self, path: str, typed: str, change: _Change, with_content: bool) -> str:
        """Follows `typed` from a folder, and replaces each link that leads out of a private copy with a copy."""
        parts = [part for part in typed.split("/") if part not in ("", ".")]
        for index, part in enumerate(parts, 1):
            path = os.path.dirname(path) if part == ".." else os.path.join(path, part)
            if path.startswith(("/proc/self", "/dev/std", "/dev/fd")):  # Here these would lead to the guard's own.
                return path
            if os.path.islink(path) and (index < len(parts) or change.follows):
                target = os.path.realpath(path)
                stays = target.startswith(self._private) or self._is_writable(target)
                if path.startswith(self._private) and not stays and (os.path.isfile(target) or os.path.isdir(target)):
                    copies.detach(path, with_content=with_content)
                else:
                    path = target
        return path

    def _is_writable(self, path: str) -> bool:
        is_a_device = path.startswith(("/dev/", "/proc/")) and not path.startswith("/dev/shm/")
        return is_a_device or copies.is_within(Path(path), self._arrangement.writable, but_not=self._repository)

    def _allows(self, path: str, change: _Change) -> bool:
        """A call that is bound to fail goes ahead, so that the program gets the error that it would usually get."""
        if path.startswith(self._scratch) or path in self._shared or self._is_writable(path):
            return True
        exists, folder = os.path.lexists(path), os.path.dirname(path)
        if change.must_exist == (not exists) or not os.access(path if exists and change.follows else folder, os.W_OK):
            return True
        if not exists and folder in self._shared:
            self._litter.add(path)
            return True
        return any(
            str(each) in self._litter for each in (Path(path), *Path(path).parents) if str(each.parent) in self._shared
        )


def _paths(call: Call) -> Iterator[tuple[_Change, str, str]]:
    """Yields each path as the program gave it, after the real folder that it starts from."""
    for change in _CHANGES[call.name]:
        address = call.arguments[change.path]
        if typed := address and os.fsdecode(call.read(address).partition(b"\0")[0]):
            folder = call.arguments[change.path - 1] & 0xFFFFFFFF if change.is_relative else _CURRENT_FOLDER
            start = "cwd" if folder == _CURRENT_FOLDER else f"fd/{folder}"
            yield change, "/" if typed[0] == "/" else os.readlink(f"/proc/{call.thread}/{start}"), typed
