"""The warm parent: it imports torch once and forks a worker on request.

It never runs an operator or touches CUDA, since neither an OpenMP pool nor a CUDA context survives a fork.
"""

import contextlib
import functools
import gc
import importlib
import os
import signal
import sys
from collections.abc import Callable, Collection
from multiprocessing import reduction
from multiprocessing.connection import Connection
from typing import NoReturn, cast

from torchtare.model.jobs import Library, OwnCode
from torchtare.worker import child, keeper, libraries


class _Forked(BaseException):
    """Takes a new process out of its parent's frames, and carries what it is to do instead."""


def serve(descriptor: int) -> Callable[[], None]:
    """Returns only in a worker, with the function to run.

    Instrumentation that records a stack pays for each frame, so a worker must not run on top of its parent's.
    """
    while True:
        try:
            _answer(descriptor)
        except _Forked as forked:
            [role] = forked.args
            if not isinstance(role, int):
                return cast(Callable[[], None], role)
            descriptor = role


def _answer(descriptor: int) -> NoReturn:
    """Answer the controller until it goes away, however that happens, and then end every worker.

    The keeper ends them too. Each of the two does it, in case the other is the one that was killed.
    """
    os.set_inheritable(descriptor, False)
    connection = Connection(descriptor)
    parent = _Parent(connection)
    keeper.adopt_orphans()
    own_id = os.getpid()
    try:
        with contextlib.suppress(EOFError, ConnectionError):
            while True:
                method, args = connection.recv()
                connection.send(getattr(parent, method)(*args))
    finally:
        if os.getpid() == own_id:  # Each fork passes through here too.
            keeper.end_descendants()
    os._exit(0)


class _Parent:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._spoiled_by: str | None = None

    def preload(self, modules: list[str]) -> None:
        """Import parts of torch that workers need, such as Dynamo, which takes seconds each time."""
        for module in modules:
            # Some entries of sys.modules cannot be imported by name. A worker that needs one makes it again.
            with contextlib.suppress(Exception):
                importlib.import_module(module)

    def import_library(self, library: Library, own: OwnCode, refused: set[str]) -> None:
        if self._spoiled_by is None and not libraries.preload(library, own, refused):
            self._spoiled_by = library.package

    def spoiled_by(self) -> str | None:
        """The package whose import has left this process unfit to fork workers, if any has."""
        return self._spoiled_by

    def branch(self, log: str) -> int:
        """Fork another parent, which can import libraries that this one must not have."""
        descriptor = reduction.recv_handle(self._connection)
        gc.freeze()
        if (pid := os.fork()) == 0:
            try:
                self._connection.close()
                os.setpgid(0, 0)
                keeper.die_with_parent()
                output = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
                os.dup2(output, 1)
                os.dup2(output, 2)
                sys.dont_write_bytecode = True
            except BaseException:
                os._exit(0)
            raise _Forked(descriptor)
        os.setpgid(pid, pid)
        os.close(descriptor)
        return pid

    def fork(self, log: str, stacks: str, cores: list[int]) -> int:
        descriptor = reduction.recv_handle(self._connection)
        gc.freeze()  # Or the child's first full collection copies every page.
        anywhere = os.sched_getaffinity(0) if cores else ()
        _pin(cores)  # The worker inherits them, and the fork itself disturbs no other lane.
        pid = os.fork()
        if pid == 0:
            try:
                self._connection.close()
                os.setpgid(0, 0)
                keeper.die_with_parent()
            except BaseException:
                os._exit(0)
            raise _Forked(functools.partial(child.serve, descriptor, log, stacks, one_core=len(cores) == 1))
        os.setpgid(pid, pid)  # Here as well, so that the group exists by the time the controller signals it.
        os.close(descriptor)
        _pin(anywhere)
        return pid

    def end(self, pid: int) -> int:
        """Kill the worker's process group. Returns its exit code, negative for a signal."""
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)
        os.kill(pid, signal.SIGKILL)
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def _pin(cores: Collection[int]) -> None:
    if cores:
        os.sched_setaffinity(0, cores)
