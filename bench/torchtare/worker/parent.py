"""The warm parent: it imports torch once and forks a worker on request.

It never runs an operator or touches CUDA, since neither an OpenMP pool nor a CUDA context survives a fork.
"""

import contextlib
import functools
import gc
import os
import signal
import sys
from collections.abc import Callable, Collection
from multiprocessing.connection import Connection
from typing import NoReturn, cast

from torchtare.model import descriptors
from torchtare.model.jobs import Library, OwnCode
from torchtare.worker import child, keeper, libraries, preloading


class _Forked(BaseException):
    """Takes a process out of its parent's frames, and carries what it is to do instead."""


def serve(descriptor: int) -> Callable[[], child.Program | None]:
    """Returns only in a worker, with the function to run.

    Instrumentation that records a stack pays for each frame, so a worker must not run on top of its parent's.
    """
    while True:
        try:
            _answer(descriptor)
        except _Forked as forked:
            [role] = forked.args
            if not isinstance(role, int):
                return cast(Callable[[], child.Program | None], role)
            descriptor = role


def _answer(descriptor: int) -> NoReturn:
    """Answer the controller until it goes away, however that happens, and then end every worker.

    The keeper ends them too. Each of the two does it, in case the other is the one that was killed.
    """
    os.set_inheritable(descriptor, False)
    connection = Connection(descriptor)
    parent = _Parent(connection)
    keeper.adopt_orphans()
    try:
        with contextlib.suppress(EOFError, ConnectionError):
            while True:
                method, args = connection.recv()
                connection.send(getattr(parent, method)(*args))
    finally:
        if not connection.closed:  # Whatever has taken on another role passes through here too, and has closed it.
            keeper.end_descendants()
    os._exit(0)


class _Parent:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._spoiled_by: str | None = None
        self._modules = 0

    def preload(self, modules: list[str]) -> None:
        """Import parts of torch that workers need, such as Dynamo, which takes seconds each time."""
        preloading.import_what_leaves_cuda_alone(modules)

    def import_library(self, library: Library, own: OwnCode, refused: set[str]) -> None:
        if self._spoiled_by is None and not libraries.preload(library, own, refused):
            self._spoiled_by = library.package

    def spoiled_by(self) -> str | None:
        """The package whose import has left this process unfit to fork workers, if any has."""
        return self._spoiled_by

    def branch(self, log: str) -> int:
        """Fork another parent, which can import libraries that this one must not have."""
        descriptor = descriptors.receive(self._connection)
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
        descriptor = descriptors.receive(self._connection)
        self._settle_the_heap()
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
            raise _Forked(functools.partial(child.serve, descriptor, log, stacks, len(cores) == 1, is_forked=True))
        os.setpgid(pid, pid)  # Here as well, so that the group exists by the time the controller signals it.
        os.close(descriptor)
        _pin(anywhere)
        return pid

    def _settle_the_heap(self) -> None:
        """Imports leave a full collection pending, which would strike at random in the first steps of a fork."""
        if self._modules != len(sys.modules):
            self._modules = len(sys.modules)
            gc.unfreeze()
            gc.collect()
        gc.freeze()  # Or the first full collection of an untimed worker copies every page.

    def become_a_worker(self, log: str, stacks: str, cores: list[int]) -> NoReturn:
        descriptor = descriptors.receive(self._connection)
        _pin(cores)
        keeper.adopt_orphans(False)  # The keeper does that. Here an orphan would count as a child of the workload.
        self._connection.send(os.getpid())
        self._connection.close()
        raise _Forked(functools.partial(child.serve, descriptor, log, stacks, len(cores) == 1, is_forked=False))

    def end(self, pid: int) -> int:
        """Kill the worker's process group. Returns its exit code, negative for a signal."""
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)
        os.kill(pid, signal.SIGKILL)
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def _pin(cores: Collection[int]) -> None:
    if cores:
        os.sched_setaffinity(0, cores)
