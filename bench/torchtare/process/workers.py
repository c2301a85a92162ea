"""The controller's handle on a worker: a process group that is frozen whenever it is not answering."""

import contextlib
import os
import select
import signal
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

import psutil

from torchtare.model.protocol import Exit, Reply, Request
from torchtare.process.launcher import Failed, Skipped, hung
from torchtare.process.parents import POLL_SECONDS, Parent, tail

T = TypeVar("T")

_SECONDS_BETWEEN_LOOKS_AT_AN_EXIT = 0.005


class ForkedWorker:
    def __init__(self, parent: Parent, log: Path, cores: list[int], timeout: float, needs: list[str]) -> None:
        self._parent = parent
        self._log = log
        self._timeout = timeout
        self._needs = needs
        self._pid, self._connection = parent.fork(log, cores, needs)
        self._death: Failed | None = None
        self._runs_freely = False
        self._poller = select.poll()
        self._poller.register(self._connection, select.POLLIN)

    def ask(self, request: Request[T], timeout: float | None = None) -> T:
        timeout = timeout or self._timeout
        deadline = time.monotonic() + timeout
        self.post(request)
        while (reply := self.collect(POLL_SECONDS)) is None:
            if time.monotonic() > deadline:
                raise hung(timeout, self.stack())
        self.freeze()
        answer: T = self.value_of(reply)
        return answer

    def run_freely_on(self, cores: Sequence[int]) -> None:
        self._runs_freely = True
        with contextlib.suppress(psutil.Error):
            worker = psutil.Process(self._pid)
            for process in () if self._death else (worker, *worker.children(recursive=True)):
                with contextlib.suppress(psutil.Error, OSError):  # A thread or a child may end at any moment.
                    for thread in process.threads():
                        os.sched_setaffinity(thread.id, cores)

    def exit(self, timeout: float) -> int:
        return exit_together([self], timeout)

    def seconds_queued(self) -> float:
        """For how long the worker has been ready to run with no core, or 0 where the kernel does not say."""
        with contextlib.suppress(OSError):
            return int(Path(f"/proc/{self._pid}/schedstat").read_bytes().split()[1]) / 1e9
        return 0

    def check_for_stop(self) -> None:
        self._parent.check_for_stop()

    def post(self, request: Request[Any]) -> None:
        self._parent.check_for_stop()
        try:
            # The worker is woken first, so that it does not start its turn while this thread holds the GIL.
            self._signal_group(signal.SIGCONT)
            self._connection.send(request)
        except ConnectionError:
            raise self.death() from None

    def collect(self, seconds: float) -> Reply | None:
        if not self._poller.poll(seconds * 1000):
            self._parent.check_for_stop()
            if self.has_died():  # A child that outlives the worker can hold the connection open.
                raise self.death()
            return None
        try:
            reply: Reply = self._connection.recv()
        except (EOFError, ConnectionError):
            raise self.death() from None
        return reply

    def freeze(self) -> None:
        """Stop the worker, so that a background thread of its own is not billed to whichever worker runs next."""
        if not self._runs_freely:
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
        time.sleep(POLL_SECONDS)
        return _without_harness(tail(self._log, written))

    def death(self) -> Failed:
        if self._death is None:
            self._death = Failed("the worker died")  # This stays the reason if its parent has gone too.
            code = self._parent.exit_code(self._pid)
            names = {each.value: each.name for each in signal.Signals}
            how = f"was killed by {names.get(-code, f'signal {-code}')}" if code < 0 else f"exited with code {code}"
            self._death = Failed(f"the worker {how} before it finished\n{_without_harness(tail(self._log))}".strip())
        return self._death

    def _signal_group(self, number: int) -> None:
        if not self._death:  # Once the worker is reaped, its id may belong to another process.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._pid, number)


def exit_together(workers: Sequence[ForkedWorker], timeout: float) -> int:
    """Returns the nanoseconds until the last has ended, less the time that other programs had its core.

    How a worker ends is not judged. Libraries often crash after the last line of a program that worked.
    """
    queued, start = [each.seconds_queued() for each in workers], time.monotonic()
    for worker in workers:
        worker.post(Exit())
    while not all(each.has_died() for each in workers):
        workers[0].check_for_stop()
        if time.monotonic() > start + timeout:
            raise hung(timeout)
        time.sleep(_SECONDS_BETWEEN_LOOKS_AT_AN_EXIT)
    lasted = time.monotonic() - start
    lost = min(max(0, each.seconds_queued() - before) for each, before in zip(workers, queued, strict=True))
    return round(max(0, lasted - lost) * 1e9)


def _without_harness(output: str) -> str:
    noise = (f'  File "{Path(__file__).resolve().parents[1]}{os.sep}', "Extension modules:")
    return "\n".join(line for line in output.splitlines() if not line.startswith(noise)).strip()
