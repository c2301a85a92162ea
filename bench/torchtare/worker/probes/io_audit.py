"""Notices when a workload or a feature uses a file, a socket or another program.

Two copies of such code could interfere with each other if they ran at the same time.
"""

import linecache
import os
import sys
import tempfile
import traceback

_AUDIT_EVENTS = (
    *("open", "os.mkdir", "os.remove", "os.rename", "os.rmdir", "os.link", "os.symlink", "os.system", "os.fork"),
    *("os.posix_spawn", "subprocess.Popen", "socket.bind", "socket.connect", "socket.sendto", "sqlite3.connect"),
)
_HARMLESS_CALLERS = (
    "<frozen importlib",
    linecache.__file__,
    os.path.join("importlib", "metadata", ""),
    tempfile.__file__,
    f"{os.sep}torchtare_features{os.sep}",
    os.path.join("_dynamo", "convert_frame.py"),
    os.path.join("torch", "_inductor", ""),
)
"""These callers only read code, use names private to their process, or fill a cache that is made to be shared."""


class Watch:
    """Listens to Python's audit events. A hook cannot be removed, so use this only in a process that is never timed."""

    def __init__(self) -> None:
        self.used_io = False
        sys.addaudithook(self._hear)

    def _hear(self, event: str, args: tuple[object, ...]) -> None:
        if event in _AUDIT_EVENTS and not self.used_io and not (args and isinstance(args[0], int)):
            callers = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe()))
            self.used_io = not any(part in file for file in callers for part in _HARMLESS_CALLERS)
