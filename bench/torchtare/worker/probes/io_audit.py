"""Notices when a workload or a feature changes a file, or uses a socket or another program.

Two copies of such code could interfere with each other if they ran at the same time.
"""

import os
import sys
import tempfile
import traceback

_AUDIT_EVENTS = (
    *("open", "os.mkdir", "os.remove", "os.rename", "os.rmdir", "os.link", "os.symlink", "os.system", "os.fork"),
    *("os.posix_spawn", "subprocess.Popen", "socket.bind", "socket.connect", "socket.sendto", "sqlite3.connect"),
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
)
"""These callers use names private to their process, or fill a cache that is made to be shared."""


class Watch:
    """Listens to Python's audit events. A hook cannot be removed, so use this only in a process that is never timed."""

    def __init__(self) -> None:
        self.used_io = False
        sys.addaudithook(self._hear)

    def _hear(self, event: str, args: tuple[object, ...]) -> None:
        if event == "open" and isinstance(args[2], int) and not args[2] & _FLAGS_TO_CHANGE_A_FILE:
            return
        if event in _AUDIT_EVENTS and not self.used_io and not (args and isinstance(args[0], int)):
            callers = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe()))
            self.used_io = not any(part in file for file in callers for part in _HARMLESS_CALLERS)
