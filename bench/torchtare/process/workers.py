"""The controller's handle on a worker: a process group that is frozen whenever it is not answering."""

import contextlib
import os
import select
import signal
import time
from pathlib import Path
from typing import Any, TypeVar

import psutil

from torchtare.model.protocol import Reply, Request
from torchtare.process.launcher import Failed, Skipped, hung
from torchtare.process.parents import POLL_SECONDS, Parent, tail

T = TypeVar("T")


class ForkedWorker:
    def __init__(self, parent: Parent, log: Path, cores: list[int], timeout: float, needs: list[str]) -> None:
        self._parent = parent
        self._log = log
        self._timeout = timeout
        self._needs = needs
        self._pid, self._connection = parent.fork(log, cores, needs)
        self._death: Failed | None = None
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


def _without_harness(output: str) -> str:
    noise = (f'  File "{Path(__file__).resolve().parents[1]}{os.sep}', "Extension modules:")
    return "\n".join(line for line in output.splitlines() if not line.startswith(noise)).strip()
