"""The controller's handle on a worker: a process group that is frozen whenever it is not answering."""

import contextlib
import itertools
import os
import select
import signal
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol

import psutil

from torchtare.model.jobs import Launch, Reply
from torchtare.process.parents import POLL, Parent, Parents, tail


class Failed(Exception):
    """The worker raised or died. The message is the row's reason."""


class Hung(Failed):
    pass


def hung(timeout: float, *stacks: str) -> Hung:
    return Hung("\n".join([f"hung: no answer within the timeout of {timeout:g} s", *stacks]).strip())


class Skipped(Exception):
    """The workload or the feature raised Skip."""


def in_one_line(error: Exception) -> str:
    """A traceback has its cause last, and a hang or a death has it first."""
    lines = str(error).splitlines()
    return lines[0] if isinstance(error, Hung) or "the worker " in lines[0] else lines[-1]


class Answers(Protocol):
    """A worker, of one process or of several."""

    def ask(self, method: str, *args: Any, timeout: float | None = None) -> Any: ...


class Worker:
    def __init__(self, parent: Parent, log: Path, cores: list[int], timeout: float, needs: list[str]) -> None:
        self._parent = parent
        self._log = log
        self._timeout = timeout
        self._needs = needs
        self._pid, self._connection = parent.fork(log, cores, needs)
        self._death: Failed | None = None
        self._poller = select.poll()
        self._poller.register(self._connection, select.POLLIN)

    def ask(self, method: str, *args: Any, timeout: float | None = None) -> Any:
        """Call a method of `worker.requests.Requests`."""
        timeout = timeout or self._timeout
        deadline = time.monotonic() + timeout
        self.post(method, args)
        while (reply := self.collect(POLL)) is None:
            if time.monotonic() > deadline:
                raise hung(timeout, self.stack())
        self.freeze()
        return self.value_of(reply)

    def post(self, method: str, args: tuple[object, ...]) -> None:
        self._parent.check_for_stop()
        try:
            # In this order, so that the worker does not start its turn while this thread holds the GIL.
            self._signal_group(signal.SIGCONT)
            self._connection.send((method, args))
        except ConnectionError:
            raise self.death() from None

    def collect(self, patience: float) -> Reply | None:
        if not self._poller.poll(patience * 1000):
            self._parent.check_for_stop()
            if self.has_died():  # A child that outlives it can hold the line open.
                raise self.death()
            return None
        try:
            reply: Reply = self._connection.recv()
        except (EOFError, ConnectionError):
            raise self.death() from None
        return reply

    def freeze(self) -> None:
        """Or a feature's background thread would be billed to whichever worker runs next."""
        self._signal_group(signal.SIGSTOP)

    def value_of(self, reply: Reply) -> Any:
        if reply.kind == "skip":
            raise Skipped(reply.value)
        if reply.kind == "error":
            raise Failed(reply.value)
        if reply.torch_modules:
            self._needs.extend(reply.torch_modules)
            self._parent.preload(self._needs)
        return reply.value

    def fileno(self) -> int:
        return self._connection.fileno()

    def close(self) -> None:
        if not self._death:
            self._signal_group(signal.SIGKILL)
            self._parent.release(self._pid)
        self._connection.close()
        self._log.unlink(missing_ok=True)

    def has_died(self) -> bool:
        with contextlib.suppress(psutil.NoSuchProcess):
            return bool(self._death) or psutil.Process(self._pid).status() == psutil.STATUS_ZOMBIE
        return True

    def stack(self) -> str:
        written = self._log.stat().st_size if self._log.exists() else 0
        with contextlib.suppress(ProcessLookupError):
            os.kill(self._pid, signal.SIGUSR2)
        time.sleep(POLL)
        return _without_harness(tail(self._log, written))

    def death(self) -> Failed:
        if self._death is None:
            self._death = Failed("the worker died")  # Stands if its parent has gone too.
            code = self._parent.exit_code(self._pid)
            names = {each.value: each.name for each in signal.Signals}
            how = f"was killed by {names.get(-code, f'signal {-code}')}" if code < 0 else f"exited with code {code}"
            self._death = Failed(f"the worker {how} before it finished\n{_without_harness(tail(self._log))}".strip())
        return self._death

    def _signal_group(self, number: int) -> None:
        if not self._death:  # Once it is reaped, its id may be another's.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._pid, number)


def _without_harness(output: str) -> str:
    noise = (f'  File "{Path(__file__).resolve().parents[1]}{os.sep}', "Extension modules:")
    return "\n".join(line for line in output.splitlines() if not line.startswith(noise)).strip()


class WorkerPool:
    """Opens workers."""

    def __init__(self, scratch: Path) -> None:
        self.parents = Parents(scratch)
        self.scratch = scratch
        self.opened = time.time()
        self._numbers = itertools.count()

    def worker(self, launch: Launch, timeout: float, cores: Sequence[int] = ()) -> "contextlib.closing[Worker]":
        """Pinned to the cores, if any are given."""
        parent, needs = self.parents.get(launch), self.parents.needs(launch)
        return contextlib.closing(Worker(parent, self.file("log"), list(cores), timeout, needs))

    def folder(self) -> "tempfile.TemporaryDirectory[str]":
        return tempfile.TemporaryDirectory(dir=self.scratch, ignore_cleanup_errors=True)

    def file(self, suffix: str) -> Path:
        return self.scratch / f"{next(self._numbers)}.{suffix}"


@contextlib.contextmanager
def open_pool() -> Iterator[WorkerPool]:
    with tempfile.TemporaryDirectory(prefix="torchtare-", ignore_cleanup_errors=True) as name:
        pool = WorkerPool(Path(name).resolve())
        with contextlib.closing(pool.parents):
            yield pool
