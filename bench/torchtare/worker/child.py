"""A new worker: it sets its process up and then answers the controller's requests."""

import faulthandler
import itertools
import os
import signal
import sys
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import cast

from torchtare.model.protocol import EnterSide, Exit, FirstStep
from torchtare.worker import libraries
from torchtare.worker.answering import answer
from torchtare.worker.handlers import Handlers
from torchtare.worker.programs.relay import Becomes, Relay

Program = Callable[[], None]
_MOST_LOG_BYTES = 1 << 20
_BALLAST: list[bytes] = []


def serve(descriptor: int, log: str, stacks: str, one_core: bool, *, is_forked: bool) -> Program | None:
    """Returns when the worker is asked to exit as a program does, or in a fork of it that is to run a program."""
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
    _BALLAST.extend(_shuffle_heap())
    handlers, watch, relay = Handlers(one_core, is_forked=is_forked), None, None
    while True:
        request = connection.recv()
        if os.fstat(output).st_size > _MOST_LOG_BYTES:
            os.ftruncate(output, 0)
        if isinstance(request, Exit):
            connection.close()
            return relay.exit() if relay else None
        try:
            connection.send(relay.answer(request) if relay else answer(handlers, request))
        except Becomes as fork:
            return cast(Program, fork.args[0])
        if isinstance(request, EnterSide) and request.imports.launch:
            relay = Relay(handlers, request.imports, connection, stacks, is_forked=is_forked)
        elif isinstance(request, EnterSide) and request.imports.watched:
            watch = libraries.Watch(request.imports.watched, connection.send)
        elif watch and isinstance(getattr(request, "request", request), FirstStep):
            watch.stop()


def _shuffle_heap() -> list[bytes]:
    """Leave random holes in the heap. Forks would otherwise share one layout, and so one bias."""
    # Mostly sizes for Python's own allocator, and some for malloc.
    sizes = [2 * byte for byte in os.urandom(3000)] + [512 + 16 * byte for byte in os.urandom(400)]
    blocks = list(map(bytes, sizes))
    return list(itertools.compress(blocks, (byte & 1 for byte in os.urandom(len(blocks)))))
