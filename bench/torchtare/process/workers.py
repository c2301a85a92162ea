"""The controller's handle on a worker: a process group that is frozen whenever it is not answering."""

import contextlib
import os
import select
import signal
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import psutil

from torchtare.errors import SetupError
from torchtare.model.jobs import Imported, Library, Refused, Sandbox
from torchtare.model.protocol import EnterSide, Exit, FirstStep, Reply, Request, SetUp
from torchtare.process.confinement import Confinement
from torchtare.process.family import Family
from torchtare.process.kept import how_it_ended
from torchtare.process.launcher import Ended, Failed, Hung, OnlyInfers, Skipped, TookNoStep, hung
from torchtare.process.parents import POLL_SECONDS, Parent, tail
from torchtare.process.spawned import Spawned

T = TypeVar("T")

_SECONDS_BETWEEN_LOOKS_AT_AN_EXIT = 0.005
_MOST_LOG_BYTES = 1 << 20
_FAILURES = {"ended": Ended, "only infers": OnlyInfers, "no step": TookNoStep}


class ForkedWorker:
    def __init__(
        self,
        parent: Parent | Spawned,
        log: Path,
        cores: list[int],
        timeout: float,
        needs: list[str] | None,
        on_import: Callable[[tuple[Library, ...]], None],
        sandbox: Sandbox | None = None,
    ) -> None:
        """`on_import` gets all the libraries so far, whenever the worker begins to import another.

        `needs` gathers the parts of torch that workers import. With None, the parent is left without them.
        """
        self.libraries: dict[Library, float] = {}
        self._on_import = on_import
        self._parent = parent
        self._log = log
        self._stacks = log.with_suffix(".stacks")
        self._bytes_dropped = 0
        self._timeout = timeout
        self._needs = needs
        self._pid, self._connection = parent.fork(log, self._stacks, cores, needs or [])
        self._confinement = Confinement(sandbox, log.parent, self._pid) if sandbox else None
        self._death: Failed | None = None
        self._stays_awake = False
        self._family: Family | None = None
        """The processes of the command that it starts, if it does."""
        self._patience = 0.0
        self._poller = select.poll()
        self._poller.register(self._connection, select.POLLIN)

    @property
    def refused(self) -> set[Refused]:
        return self._confinement.refused if self._confinement else set()

    def ask(self, request: Request[T], timeout: float | None = None) -> T:
        timeout = timeout or self._timeout
        began = time.monotonic()
        deadline = began + timeout
        if isinstance(request, EnterSide) and request.imports.launch:
            self._family = Family(self._pid)
        self.post(request)
        while (reply := self.collect(POLL_SECONDS)) is None:
            if (now := time.monotonic()) > deadline:
                if not (
                    self._family and now < began + self._patience and self._family.has_worked(timeout, self._printed)
                ):
                    raise Hung(
                        self._explained(str(hung(round(now - began) if self._patience else timeout, self.stack())))
                    )
                deadline = min(now + timeout, began + self._patience)
        if self._family and isinstance(request, SetUp | FirstStep):
            self._family.look()
        self.freeze()
        answer: T = self.value_of(reply)
        return answer

    def wait_for_progress(self, most_seconds: float) -> None:
        self._patience = most_seconds

    @property
    def _printed(self) -> int:
        return self._bytes_dropped + self._log.stat().st_size

    def stay_awake(self) -> None:
        self._stays_awake = True

    def move_to(self, cores: Sequence[int]) -> None:
        """psutil would list all processes of the machine to find the children, which is too slow for every round."""
        family = [] if self._death or not cores else [str(self._pid)]
        for pid in family:
            with contextlib.suppress(OSError):  # A thread or a child may end at any moment.
                for thread in list(Path("/proc", pid, "task").iterdir()):
                    with contextlib.suppress(OSError):
                        os.sched_setaffinity(int(thread.name), cores)
                        family += (thread / "children").read_text("ascii").split()

    def exit(self, timeout: float) -> int:
        return exit_together([self], timeout)

    def seconds_queued(self) -> float:
        """For how long the worker has been ready to run with no core, or 0 where the kernel does not say."""
        with contextlib.suppress(OSError):
            return int(Path(f"/proc/{self._pid}/schedstat").read_bytes().split()[1]) / 1e9
        return 0

    def check_for_stop(self) -> None:
        self._parent.check_for_stop()

    def check_on_parent(self) -> None:
        """Raises SetupError if the parent has died, since a worker that ends then was killed with it."""
        self._parent.wait_until_ready()

    def post(self, request: Request[Any]) -> None:
        self._parent.check_for_stop()
        if self._confinement:
            self._confinement.begin(request)
        try:
            # The worker is woken first, so that it does not start its turn while this thread holds the GIL.
            self._signal_group(signal.SIGCONT)
            self._connection.send(request)
        except ConnectionError:
            raise self.death() from None

    def collect(self, seconds: float) -> Reply | None:
        if not self._poller.poll(seconds * 1000):
            self._parent.check_for_stop()
            self.trim_log()
            # A child that outlives the worker can hold the connection open.
            if self.has_died() or not self._parent.alive:
                raise self.death()
            self.check_confinement()
            return None
        try:
            reply: Reply | Imported = self._connection.recv()
        except (EOFError, ConnectionError):
            raise self.death() from None
        if not isinstance(reply, Imported):
            return reply
        is_new = reply.library not in self.libraries
        self.libraries[reply.library] = reply.seconds
        if is_new:
            self._on_import(tuple(self.libraries))
        return None

    def check_confinement(self) -> None:
        """Raises Failed if the worker needs what its sandbox does not give it."""
        if self._confinement:
            self._confinement.check()

    def freeze(self) -> None:
        """Stop the worker, so that a background thread of its own is not billed to whichever worker runs next."""
        if not self._stays_awake:
            self._signal_group(signal.SIGSTOP)

    def value_of(self, reply: Reply) -> Any:
        if reply.kind == "skip":
            raise Skipped(reply.value)
        if reply.kind != "value":
            raise _FAILURES.get(reply.kind, Failed)(self._explained(reply.value))
        self.check_confinement()
        if reply.torch_modules and self._needs is not None:
            self._needs.extend(reply.torch_modules)
            self._parent.preload(self._needs)
        return reply.value

    def close(self) -> None:
        if self._family:
            self._family.end()
        if not self._death:
            self._signal_group(signal.SIGKILL)
            self._parent.release(self._pid)
        self._connection.close()
        self._log.unlink(missing_ok=True)
        self._stacks.unlink(missing_ok=True)
        if self._confinement:
            self._confinement.close()

    def trim_log(self) -> None:
        """The worker does this itself between requests, but one request can print enough to fill a disk."""
        with contextlib.suppress(FileNotFoundError):
            if (size := self._log.stat().st_size) > _MOST_LOG_BYTES:
                last = tail(self._log)  # The worker may have just crashed, and these lines would say why.
                os.truncate(self._log, 0)
                self._bytes_dropped += size
                with self._log.open("a", encoding="utf-8") as file:
                    file.write(f"{last}\n")

    def has_died(self) -> bool:
        with contextlib.suppress(psutil.NoSuchProcess):
            return bool(self._death) or psutil.Process(self._pid).status() == psutil.STATUS_ZOMBIE
        return True

    def stack(self) -> str:
        with contextlib.suppress(ProcessLookupError):
            os.kill(self._pid, signal.SIGUSR2)
        time.sleep(POLL_SECONDS * (2 if self._family else 1))
        printed = f"It had printed {self._bytes_dropped / 1e6:,.0f} MB or more." if self._bytes_dropped else ""
        return f"{_without_harness(tail(self._stacks))}\n{printed}".strip()

    def death(self) -> Failed:
        if self._death is None:
            self._death = Failed("the worker died")  # This stays the reason if the run is interrupted now.
            try:
                how = how_it_ended(self._parent.exit_code(self._pid))
            except SetupError as error:  # The worker died with its parent, which is no fault of its side.
                self._death = Failed(str(error))
                raise
            reason = f"the worker {how} before it finished\n{_without_harness(tail(self._log))}"
            self._death = Failed(self._explained(reason.strip()))
        return self._death

    def _explained(self, reason: str) -> str:
        return self._confinement.explained(reason) if self._confinement else reason

    def _signal_group(self, number: int) -> None:
        if not self._death:  # Once the worker is reaped, its id may belong to another process.
            with contextlib.suppress(ProcessLookupError, PermissionError):  # macOS refuses a group of zombies.
                os.killpg(self._pid, number)
            if self._family:
                self._family.signal_other_groups(number)


def exit_together(workers: Sequence[ForkedWorker], timeout: float) -> int:
    """Returns the nanoseconds until the last has ended, less the time that other programs had its core.

    How a worker ends is not judged. Libraries often crash after the last line of a program that worked.
    """
    queued, start = [each.seconds_queued() for each in workers], time.monotonic()
    for worker in workers:
        worker.post(Exit())
    while not all(each.has_died() for each in workers):
        workers[0].check_for_stop()
        for worker in workers:
            worker.trim_log()
            worker.check_confinement()
        if time.monotonic() > start + timeout:
            raise hung(timeout)
        time.sleep(_SECONDS_BETWEEN_LOOKS_AT_AN_EXIT)
    lasted = time.monotonic() - start
    workers[0].check_on_parent()
    lost = min(max(0, each.seconds_queued() - before) for each, before in zip(workers, queued, strict=True))
    return round(max(0, lasted - lost) * 1e9)


def _without_harness(output: str) -> str:
    noise = (f'  File "{Path(__file__).resolve().parents[1]}{os.sep}', "Extension modules:")
    return "\n".join(line for line in output.splitlines() if not line.startswith(noise)).strip()
