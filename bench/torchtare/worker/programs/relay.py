"""The worker of a command. It starts that, and passes each request on to the processes that take the steps."""

import contextlib
import dataclasses
import functools
import os
import select
import signal
import socket
import time
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import torch

from torchtare.errors import Explained
from torchtare.model import protocol
from torchtare.model.jobs import Imports, arguments_in
from torchtare.model.protocol import Reply, Request
from torchtare.model.samples import Slice
from torchtare.sandbox import layout, private_files
from torchtare.worker import keeper, process_group
from torchtare.worker.answering import answer
from torchtare.worker.existing.paused import last_output
from torchtare.worker.handlers import Handlers
from torchtare.worker.programs import joining, start
from torchtare.worker.programs.order import Hello, Order

_SECONDS_BETWEEN_LOOKS = 0.005
_SECONDS_FOR_A_LATE_RANK = 10
"""A rank that has taken no step so long after another is left to run by itself."""
_SECONDS_TO_END_AFTER_A_FAILURE = 5
_LINES_OF_OUTPUT = 30


class Becomes(BaseException):
    """Takes a fork out of the worker's frames, and carries the program that it is to run."""


class _Rank(NamedTuple):
    number: int
    pid: int
    connection: Connection


class Relay:
    def __init__(self, handlers: Handlers, imports: Imports, controller: Connection, stacks: str, *, is_forked: bool):
        """The process is on its side already."""
        self._own, self._imports, self._controller, self._stacks = handlers, imports, controller, stacks
        self._is_forked, self._has_one_core = is_forked, handlers.keeps_account
        self._folder = layout.private_folder(Path(imports.folders.own).parent, os.getpid())
        self._before: list[Request[Any]] = []
        self._order: Order | None = None
        self._ranks: list[_Rank] = []
        self._pid, self._is_a_fork, self._has_ended = 0, False, False
        self._code: int | None = None
        keeper.adopt_orphans()
        signal.signal(signal.SIGUSR2, lambda *_: self._ask_for_stacks())

    def answer(self, request: Request[Any]) -> Reply:
        try:
            if isinstance(request, protocol.SetUp):
                return self._set_up(request)
            if self._order is None:
                self._before.append(request)
                return Reply("value", None)
            return self._pass_on(request) if self._ranks else answer(self._own, request)
        except Explained as error:
            return Reply("error", str(error))

    def exit(self) -> NoReturn:
        """The processes end as programs do. What started them is halted first, so that it starts nothing further."""
        if not self._has_ended:
            for pid in {pid for rank in self._ranks for pid in keeper.ancestors(rank.pid)} - self._pids:
                os.kill(pid, signal.SIGSTOP)
        self._release()
        while any(map(keeper.is_running, self._pids)):
            time.sleep(_SECONDS_BETWEEN_LOOKS)
        os._exit(0)

    @property
    def _pids(self) -> set[int]:
        return {each.pid for each in self._ranks}

    def _set_up(self, request: protocol.SetUp) -> Reply:
        launch, loader = self._imports.launch, self._own.loader
        assert launch
        self._order = order = Order(
            self._folder,
            self._imports,
            loader.copy,
            private_files.state(),
            tuple(self._before),
            request,
            launch.libraries,
            self._stacks,
            self._has_one_core,
            torch.__file__ if launch.python or "PYTHONPATH" in dict(launch.env) else None,
        )
        process_group.allow_for_measuring(request.job)
        words = start.with_this_python([*order.command.words, *arguments_in(request.job.feature, request.states)])
        main = None if order.command.needs_an_interpreter else start.in_this_interpreter(words)
        if main or not order.command.from_start:
            return self._start(order, words, main)

        def from_outside() -> None:
            if (reply := self._start(order, words, None)).kind != "value":
                raise Explained(reply.value)

        self._own.program = lambda: from_outside
        return [answer(self._own, each) for each in (*self._before, request)][-1]

    def _start(self, order: Order, words: list[str], main: start.Main | None) -> Reply:
        """Returns when the processes that take steps have taken their first."""
        began = time.monotonic_ns()
        with socket.socket(socket.AF_UNIX) as listener:
            with order.address() as address:
                listener.bind(address)
            listener.listen(socket.SOMAXCONN)
            order.publish()
            self._pid, self._is_a_fork = self._fork(order, main) if main else self._spawn(words), bool(main)
            replies = list(self._first_replies(order, listener))
        os.unlink(self._folder / "socket")
        self._ranks.sort(key=lambda each: each.number)
        if replies and replies[-1].kind != "value":
            return replies[-1]
        return replies[0] if self._is_alone else Reply("value", time.monotonic_ns() - began)

    def _fork(self, order: Order, main: start.Main) -> int:
        if pid := os.fork():
            return pid
        signal.signal(signal.SIGUSR2, signal.SIG_DFL)
        arguments = order, main, self._own.loader, self._controller
        raise Becomes(functools.partial(joining.in_a_fork, *arguments, is_forked=self._is_forked))

    def _spawn(self, words: list[str]) -> int:
        words = [*map(self._own.loader.seen_as, words)]
        try:
            return os.posix_spawnp(words[0], words, os.environ, setsigdef=[signal.SIGPIPE, signal.SIGXFSZ])
        except OSError as error:
            fix = "install it, or write its interpreter before it"
            raise Explained(f"'{words[0]}' cannot be started: {error.strerror}; {fix}") from None

    def _first_replies(self, order: Order, listener: socket.socket) -> Iterator[Reply]:
        wanted, give_up_at = 1, float("inf")
        while len(self._ranks) < wanted and time.monotonic() < give_up_at:
            if select.select([listener], [], [], _SECONDS_BETWEEN_LOOKS * 10)[0]:
                connection = Connection(listener.accept()[0].detach())
                hello: Hello = connection.recv()
                self._ranks.append(rank := _Rank(hello.rank, hello.pid, connection))
                wanted, give_up_at = hello.peers, time.monotonic() + _SECONDS_FOR_A_LATE_RANK
                yield (reply := self._receive(rank, is_one_of_several=wanted > 1))
                if reply.kind != "value":
                    return
            elif self._exit_code() is not None:
                self._check_the_exit_code()
                if order.command.cut != "whole":
                    raise Explained(self._with_its_output(self._why_nothing_stepped(order)))
                return

    @property
    def _is_alone(self) -> bool:
        """Whether the steps are taken by a fork of this process, and by no other."""
        return self._is_a_fork and self._pids == {self._pid}

    def _pass_on(self, request: Request[Any]) -> Reply:
        for rank in self._ranks:
            with contextlib.suppress(OSError):  # Reading its answer shows that it has died.
                rank.connection.send(request)
        replies: dict[_Rank, Reply] = {}
        while pending := {each.connection: each for each in self._ranks if each not in replies}:
            ready = select.select(list(pending), [], [], 0.2)[0]
            for rank in (each for own, each in pending.items() if own in ready or not keeper.is_running(each.pid)):
                replies[rank] = self._receive(rank, is_one_of_several=len(self._ranks) > 1)
                if replies[rank].kind != "value":  # The others may be waiting for it.
                    return replies[rank]
        if self._is_alone:
            return replies[self._ranks[0]]
        values = [replies[each].value for each in self._ranks]
        return Reply("value", self._of_the_command(request, request.join(values) if values[1:] else values[0]))

    def _of_the_command(self, request: Request[Any], value: Any) -> Any:
        """Once a program has reached its end, whatever the command does afterwards belongs to its exit."""
        if isinstance(request, protocol.ContinueProgram):
            self._has_ended |= value[0].steps < request.steps
        if not (self._has_ended and isinstance(request, protocol.RunExitHandlers)):
            return value
        began = time.monotonic_ns()
        self._release()
        self._exit_code(float("inf"))
        self._check_the_exit_code()
        return Slice(1, *[value.wall + time.monotonic_ns() - began] * 2)

    def _receive(self, rank: _Rank, *, is_one_of_several: bool) -> Reply:
        with contextlib.suppress(EOFError, OSError):
            if rank.connection.poll(None if keeper.is_running(rank.pid) else 0):
                reply: Reply = rank.connection.recv()
                is_blamed = reply.kind == "error" and is_one_of_several
                return dataclasses.replace(reply, value=f"rank {rank.number}: {reply.value}") if is_blamed else reply
        self._exit_code(_SECONDS_TO_END_AFTER_A_FAILURE)
        self._check_the_exit_code()
        raise Explained(self._with_its_output(f"rank {rank.number} died before it had finished"))

    def _release(self) -> None:
        for rank in self._ranks:
            with contextlib.suppress(OSError):
                rank.connection.send(protocol.Exit())

    def _exit_code(self, seconds: float = 0) -> int | None:
        end = time.monotonic() + seconds
        while self._code is None:
            if (ended := os.waitpid(self._pid, os.WNOHANG))[0]:
                self._code = os.waitstatus_to_exitcode(ended[1])
            elif time.monotonic() >= end:
                break
            else:
                time.sleep(_SECONDS_BETWEEN_LOOKS)
        return self._code

    def _check_the_exit_code(self) -> None:
        if self._code and self._order:
            how = f"exited with {self._code}" if self._code > 0 else f"was killed by {signal.Signals(-self._code).name}"
            raise Explained(self._with_its_output(f"{self._order.command.name} {how}"))

    def _why_nothing_stepped(self, order: Order) -> str:
        name, step = order.command.name, order.command.step
        said = [file.read_text("utf-8") for file in sorted(self._folder.glob(f"{joining.NO_STEP}*"))]
        if not said:
            return (
                f"{name} started no Python that imports torch on this machine; give the command that trains, and "
                "leave out python's -I and -S, and anything that clears the environment or enters a container"
            )
        if step:
            usual = f"{name} ended, and neither defines nor imports '{step}'; write package.module.name in full"
        else:
            usual = f"{name} ended, and called neither an optimizer nor a module of torch; name its step with --step"
        return max(said, key=len) or usual

    def _with_its_output(self, reason: str) -> str:
        return "\n".join([*last_output(_LINES_OF_OUTPUT), reason])

    def _ask_for_stacks(self) -> None:
        for pid in self._pids or filter(keeper.ancestors, layout.programs(self._folder)):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGUSR2)
