"""Notices when a workload or a feature changes a file, or uses a socket or another program.

Two copies of such code could interfere with each other if they ran at the same time.
"""

import contextlib
import os
import sys
import tempfile
import traceback
from collections.abc import Iterable
from pathlib import Path

from torchtare.sandbox import private_files

_EVENTS_OF_PROGRAMS = ("os.system", "os.fork", "os.posix_spawn", "subprocess.Popen")
_AUDIT_EVENTS = (
    *("open", "os.mkdir", "os.remove", "os.rename", "os.rmdir", "os.link", "os.symlink", "sqlite3.connect"),
    *("socket.bind", "socket.connect", "socket.sendto", *_EVENTS_OF_PROGRAMS),
)
_FLAGS_TO_CHANGE_A_FILE = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_HARMLESS_CALLERS = (
    os.path.join(os.path.dirname(os.path.dirname(__file__)), "bytecode.py"),
    os.path.join(os.path.dirname(__file__), "outputs.py"),
    "<frozen importlib",
    tempfile.__file__,
    f"{os.sep}torchtare_features{os.sep}",
    os.path.join("_dynamo", "convert_frame.py"),
    os.path.join("torch", "_inductor", ""),
    os.path.join("pytest_benchmark", "utils.py"),
)
"""These callers use names private to their process, fill a cache that is made to be shared, or only ask git."""


class Watch:
    """Listens to Python's audit events. A hook cannot be removed, so use this only in a process that is never timed."""

    def __init__(self, private: Iterable[str] = ()) -> None:
        """What the process does in the `private` folders cannot disturb another."""
        self.used_io = False
        self._private = tuple(os.path.join(folder, "") for folder in private)
        sys.addaudithook(self._hear)

    def _hear(self, event: str, args: tuple[object, ...]) -> None:
        if event == "open" and isinstance(args[2], int) and not args[2] & _FLAGS_TO_CHANGE_A_FILE:
            return
        if event in _AUDIT_EVENTS and not self.used_io and not (args and self._is_harmless(event, args[0])):
            callers = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe()))
            self.used_io = not any(part in file for file in callers for part in _HARMLESS_CALLERS)

    def _is_harmless(self, event: str, target: object) -> bool:
        if event in _EVENTS_OF_PROGRAMS or not isinstance(target, str | os.PathLike):
            return isinstance(target, int)
        path = os.path.abspath(os.fsdecode(target))
        return path == os.devnull or path.startswith(self._private) or private_files.is_private(path)


def holds_a_lock() -> bool:
    """Whether the process has locked a file that is not private to it, for which a second copy would have to wait."""
    for descriptor in Path("/proc/self/fdinfo").glob("*"):
        with contextlib.suppress(OSError):
            is_locked = b" WRITE " in descriptor.read_bytes().partition(b"lock:")[2]
            if is_locked and not private_files.is_private(os.readlink(f"/proc/self/fd/{descriptor.name}")):
                return True
    return False
