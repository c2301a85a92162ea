"""A new worker: it sets its process up and then answers the controller's requests."""

import faulthandler
import itertools
import os
import signal
import sys
import traceback
from multiprocessing.connection import Connection
from typing import Any

from torchtare.errors import Explained, ScriptEnded
from torchtare.feature import Skip
from torchtare.model.protocol import EnterSide, Exit, FirstStep, Reply, Request
from torchtare.worker import libraries
from torchtare.worker.handlers import HANDLERS, Handlers
from torchtare.worker.loading import HARNESS

_MOST_LOG_BYTES = 1 << 20


def serve(descriptor: int, log: str, stacks: str, one_core: bool, *, is_forked: bool) -> None:
    """Returns only when the worker is asked to exit as a program does."""
    # Features and profilers write to descriptors 1 and 2, so requests travel on one of their own.
    os.set_inheritable(descriptor, False)
    connection = Connection(descriptor)
    output = os.open(log, os.O_RDWR | os.O_CREAT | os.O_APPEND)
    os.dup2(output, 1)
    os.dup2(output, 2)
    faulthandler.enable(output)
    # The stack of a hung worker has a file of its own, where a step that keeps printing cannot bury it.
    faulthandler.register(signal.SIGUSR2, os.open(stacks, os.O_WRONLY | os.O_CREAT | os.O_APPEND))
    sys.dont_write_bytecode = True  # The user's tree stays as it was.
    _ballast = _shuffle_heap()
    handlers, watch = Handlers(one_core, is_forked=is_forked), None
    while True:
        request = connection.recv()
        if os.fstat(output).st_size > _MOST_LOG_BYTES:
            os.ftruncate(output, 0)
        if isinstance(request, Exit):
            connection.close()
            return
        connection.send(_answer(handlers, request))
        if isinstance(request, EnterSide) and request.imports.watched:
            watch = libraries.Watch(request.imports.watched, connection.send)
        elif watch and isinstance(getattr(request, "request", request), FirstStep):
            watch.stop()


def _shuffle_heap() -> list[bytes]:
    """Leave random holes in the heap. Forks would otherwise share one layout, and so one bias."""
    # Mostly sizes for Python's own allocator, and some for malloc.
    sizes = [2 * byte for byte in os.urandom(3000)] + [512 + 16 * byte for byte in os.urandom(400)]
    blocks = list(map(bytes, sizes))
    return list(itertools.compress(blocks, (byte & 1 for byte in os.urandom(len(blocks)))))


def _answer(handlers: Handlers, request: Request[Any]) -> Reply:
    known = len(sys.modules)
    try:
        value = HANDLERS[type(request)](handlers, request)  # This saves a frame under the step.
        handlers.wait_for_the_device()
    except Skip as skip:
        return Reply("skip", str(skip) or "no reason was given")
    except Explained as error:
        return Reply("ended" if isinstance(error, ScriptEnded) else "error", str(error))
    except BaseException as error:  # SystemExit too: a workload that exits has not been measured.
        return Reply("error", _users_traceback(error))
    if len(sys.modules) == known:
        return Reply("value", value)
    # torch's test helpers change global flags as they are imported, so no other row should inherit them.
    new = list(sys.modules)[known:]
    parts = (name for name in new if name.startswith(("torch.", "numpy.random")) and ".testing._internal" not in name)
    return Reply("value", value, tuple(parts))


def _users_traceback(error: BaseException) -> str:
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith((HARNESS, "<frozen importlib"))]
    return "".join(report.format()).rstrip()
