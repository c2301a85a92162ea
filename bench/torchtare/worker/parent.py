"""The warm parent: it imports torch once and forks a worker on request.

It never runs an operator or touches CUDA, since neither an OpenMP pool nor a CUDA context survives a fork.
"""

import contextlib
import ctypes
import gc
import importlib
import os
import signal
import sys
from collections.abc import Collection
from multiprocessing import reduction
from multiprocessing.connection import Connection
from typing import NoReturn

from torchtare.worker import child

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36


def serve(descriptor: int) -> NoReturn:
    """Answer the controller until it goes away, however that happens, and then end every worker."""
    os.set_inheritable(descriptor, False)
    connection = Connection(descriptor)
    parent = _Parent(connection)
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)
    try:
        with contextlib.suppress(EOFError, ConnectionError):
            while True:
                method, args = connection.recv()
                connection.send(getattr(parent, method)(*args))
    finally:
        for pid in list(parent.workers):
            parent.end(pid)
    os._exit(0)


class _Parent:
    def __init__(self, connection: Connection) -> None:
        self.workers: set[int] = set()
        self._connection = connection

    def preload(self, modules: list[str]) -> None:
        """Import parts of torch that workers need, such as Dynamo, which takes seconds each time."""
        for module in modules:
            # Some entries of sys.modules cannot be imported by name. A worker that needs one makes it again.
            with contextlib.suppress(Exception):
                importlib.import_module(module)

    def fork(self, log: str, cores: list[int]) -> int:
        descriptor = reduction.recv_handle(self._connection)
        gc.freeze()  # Or the child's first full collection copies every page.
        anywhere = os.sched_getaffinity(0) if cores else ()
        _pin(cores)  # The worker inherits them, and the fork itself disturbs no other lane.
        pid = os.fork()
        if pid == 0:
            try:
                self._connection.close()
                os.setpgid(0, 0)
                _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
                child.serve(descriptor, log, one_core=len(cores) == 1)
            except BaseException:
                os._exit(0)
            self.workers.clear()  # The way out leads through `serve`, which must not end this worker's siblings.
            sys.exit(0)
        os.setpgid(pid, pid)  # Here as well, so that the group exists by the time the controller signals it.
        os.close(descriptor)
        _pin(anywhere)
        self.workers.add(pid)
        return pid

    def end(self, pid: int) -> int:
        """Kill the worker's process group. Returns its exit code, negative for a signal."""
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)
        os.kill(pid, signal.SIGKILL)
        self.workers.discard(pid)
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def _pin(cores: Collection[int]) -> None:
    if cores:
        os.sched_setaffinity(0, cores)


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, value, 0, 0, 0)
