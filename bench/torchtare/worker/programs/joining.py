"""Makes a Python process of a command answer its worker's requests, from its first step on."""

import contextlib
import contextvars
import dataclasses
import faulthandler
import importlib
import os
import signal
import socket
import sys
from multiprocessing.connection import Connection
from typing import Any

import torch

from torchtare.model.protocol import Exit, FirstStep, Reply
from torchtare.sandbox import layout, private_files
from torchtare.worker import libraries, swapping
from torchtare.worker.answering import answer
from torchtare.worker.handlers import Handlers
from torchtare.worker.loading import Loader
from torchtare.worker.programs import named_step
from torchtare.worker.programs.order import Hello, Order
from torchtare.worker.programs.running import Running
from torchtare.worker.programs.start import Main

NO_STEP = "no-step-"
"""It starts the name of a file in which a process says why it took no step."""
_KEPT: list[object] = []
"""A harness that is left waiting must not be unwound by the garbage collector."""


def in_a_fork(order: Order, main: Main, loader: Loader, controller: Connection, *, is_forked: bool) -> None:
    """Runs the program. `is_forked` says whether the worker that this is a fork of had a parent."""
    watch = libraries.Watch(order.imports.watched, controller.send) if order.imports.watched else None
    if order.command.step and order.command.cut != "whole":
        named_step.watch_main_modules(order.command.step, order.command.source)
    job = order.set_up.job
    handlers = Handlers(job.verifying or order.has_one_core, is_forked=is_forked)
    running = _join(order, handlers, loader, watch)
    try:
        main.run(loader.seen_as)
    except SystemExit as exiting:
        running.is_failing = exiting.code not in (0, None)
        raise


def in_a_new_interpreter(order: Order, inherited: set[str]) -> None:
    private_files.take_over(order.view)
    if order.imports.swapped:
        swapping.swap(order.imports.swapped)
    if order.torch_file not in (None, torch.__file__):
        sys.exit(f"the command imports {torch.__file__}, and this side is to run {order.torch_file}")
    loader = Loader(order.imports, inherited, order.copy)
    if not order.command.from_start:
        _join(order, Handlers(False, is_forked=False), loader)
    elif order.command.cut != "whole":  # Its worker times it from outside, up to the end of its first step.
        job = order.set_up.job
        job = dataclasses.replace(job, workload=dataclasses.replace(order.command, from_start=False))
        _join(
            order._replace(set_up=dataclasses.replace(order.set_up, job=job)), Handlers(False, is_forked=False), loader
        )


def _join(order: Order, handlers: Handlers, loader: Loader, watch: libraries.Watch | None = None) -> Running:
    """Enters the feature's state, and returns when the program is to go on."""
    try:
        greenlet = importlib.import_module("greenlet")
    except ImportError:
        sys.exit(f"{sys.executable} needs greenlet to be stepped; pip install greenlet")
    program = greenlet.getcurrent()
    harness = greenlet.greenlet(lambda: _serve(order, handlers, running, watch))
    # What a feature or the program has put in a context variable is seen by both.
    program.gr_context = harness.gr_context = contextvars.copy_context()
    running: Running = Running(order.set_up.job, program, harness)
    handlers.loader, handlers.program = loader, running.workload
    faulthandler.register(signal.SIGUSR2, os.open(order.stacks, os.O_WRONLY | os.O_CREAT | os.O_APPEND))
    layout.note_as_a_program(order.folder, os.getpid())
    _KEPT.append(harness)
    harness.switch()
    return running


def _serve(order: Order, handlers: Handlers, running: Running, watch: libraries.Watch | None) -> None:
    """When this returns, the program goes on by itself."""
    for request in order.before:
        handlers.answer(request)
    reply: Reply = answer(handlers, order.set_up)
    if reply.kind == "no step":
        (order.folder / f"{NO_STEP}{os.getpid()}").write_text(reply.value, "utf-8")
        return
    with contextlib.suppress(EOFError, OSError), _connected(order) as connection:
        connection.send(_hello())
        connection.send(reply)
        while not isinstance(request := connection.recv(), Exit):
            connection.send(answer(handlers, request))
            if watch and isinstance(getattr(request, "request", request), FirstStep):
                watch.stop()
        if not running.has_ended:
            os._exit(0)


def _connected(order: Order) -> Connection:
    """Raises OSError if the worker has all the processes that it steps."""
    with socket.socket(socket.AF_UNIX) as channel, order.address() as address:
        channel.setblocking(True)
        channel.connect(address)
        return Connection(channel.detach())


def _hello() -> Hello:
    group: Any = torch.distributed
    if not (group.is_available() and group.is_initialized()) or group.get_backend() == "fake":
        return Hello(os.getpid(), 0, 1)
    return Hello(os.getpid(), group.get_rank(), int(os.environ.get("LOCAL_WORLD_SIZE", group.get_world_size())))
