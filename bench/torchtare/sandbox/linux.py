"""The calls into Linux that Python's standard library lacks: namespaces, mounts and Landlock."""

import contextlib
import ctypes
import functools
import os
import struct
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

OWN_ROOT, NEW_MOUNTS, NEW_USERS = 0x200, 0x20000, 0x10000000
READ_ONLY, REMOUNT, BIND, RECURSIVE, PRIVATE = 0x1, 0x20, 0x1000, 0x4000, 0x40000
_NO_NEW_PRIVILEGES = 38
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_RIGHTS_TO_WRITE = {1: 0x1FF2, 2: 0x3FF2, 3: 0x7FF2}
"""All the rights to change a file or a folder, by the version of Landlock."""
_RIGHTS_OF_A_FILE = 0x4002


@functools.cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def call(name: str, *arguments: int | bytes | None) -> int:
    """Calls a function of the C library. Raises OSError."""
    result: int = getattr(_libc(), name)(
        *(ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)
    )
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def mount(source: str | Path, target: str | Path, flags: int, kind: str = "", options: str = "") -> None:
    call("mount", os.fsencode(source), os.fsencode(target), kind.encode() or None, flags, options.encode() or None)


def give_up_new_privileges() -> None:
    """The kernel asks for this before an ordinary user may restrict a process."""
    call("prctl", _NO_NEW_PRIVILEGES, 1, 0, 0, 0)


def landlock_version() -> int:
    """Returns 0 where there is no Landlock."""
    with contextlib.suppress(OSError):
        return call("syscall", _CREATE_RULESET, None, 0, 1) if sys.platform == "linux" else 0
    return 0


def allow_writes_only_in(folders: Iterable[str], files_only: Iterable[str]) -> None:
    """Restricts this thread and all that it starts. Below `files_only`, existing files can be written and no more."""
    rights = _RIGHTS_TO_WRITE[min(landlock_version(), max(_RIGHTS_TO_WRITE))]
    rules = call("syscall", _CREATE_RULESET, struct.pack("Q", rights), 8, 0)
    for path, allowed in (
        dict.fromkeys(files_only, rights & _RIGHTS_OF_A_FILE) | dict.fromkeys(folders, rights)
    ).items():
        with contextlib.suppress(FileNotFoundError), opened(path) as descriptor:
            own = allowed if os.path.isdir(path) else allowed & _RIGHTS_OF_A_FILE
            call("syscall", _ADD_RULE, rules, 1, struct.pack("=Qi", own, descriptor), 0)
    give_up_new_privileges()
    call("syscall", _RESTRICT_SELF, rules, 0)
    os.close(rules)


@contextlib.contextmanager
def opened(path: str | Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_PATH)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def address_of(data: bytes) -> int:
    return ctypes.cast(ctypes.c_char_p(data), ctypes.c_void_p).value or 0
