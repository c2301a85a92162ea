"""Starts, shares and ends the warm parent processes that workers are forked from."""

import contextlib
import itertools
import json
import os
import re
import signal
import socket
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import psutil

from torchtare.errors import SetupError
from torchtare.model import descriptors
from torchtare.model.jobs import BYTECODE_FOLDER, EARLY_VARIABLES, Launch, Library, OwnCode
from torchtare.process import valgrind
from torchtare.process.kept import KeptCommand, how_it_ended
from torchtare.sides import sandboxes

_BOOT = Path(__file__).resolve().parents[1] / "worker" / "boot.py"
_GUARD = _BOOT.parents[1] / "sandbox" / "guard.py"
_SECONDS_TO_IMPORT_TORCH = 600.0
_SECONDS_TO_EXIT = 10.0
POLL_SECONDS = 0.2


class _Fork:
    """A parent that another has forked. It offers what `KeptCommand` does."""

    def __init__(self, pid: int, forked_by: "Parent") -> None:
        self._pid = pid
        self._forked_by = forked_by
        self._code: int | None = None
        self._process = psutil.Process(pid)

    def exit_code(self, seconds: float = 0) -> int | None:
        deadline = time.monotonic() + seconds
        while self._code is None and self._is_running():
            if time.monotonic() >= deadline:
                return None
            time.sleep(POLL_SECONDS)
        if self._code is None:
            self._code = -signal.SIGKILL  # So it ends when the parent that forked it does.
            with contextlib.suppress(SetupError):
                self._code = self._forked_by.exit_code(self._pid)
        return self._code

    def close(self) -> None:
        if self._code is None:
            self._code = -signal.SIGKILL
            with contextlib.suppress(psutil.Error):
                self._process.kill()
            self._forked_by.release(self._pid)

    def _is_running(self) -> bool:
        with contextlib.suppress(psutil.Error):
            return bool(self._process.is_running() and self._process.status() != psutil.STATUS_ZOMBIE)
        return False


class Parent:
    """A process that has imported torch and forks workers. Lanes share it, one request at a time."""

    def __init__(
        self, process: KeptCommand | _Fork, channel: socket.socket, log: Path, stopping: threading.Event
    ) -> None:
        self._process = process
        self._connection = Connection(channel.detach())
        self._log = log
        self._stopping = stopping
        self._lock = threading.RLock()
        self._preloaded: set[str] = set()
        self._unreaped: list[int] = []
        self.workers: set[int] = set()
        """The ids of the workers that are in use."""
        self._unanswered = 0
        self._ending: str | None = None

    @staticmethod
    def start(launch: Launch, threads: int, log: Path, stopping: threading.Event, bytecode: Path | None) -> "Parent":
        env = {
            **os.environ,
            **({} if launch.own_threads else {"OMP_NUM_THREADS": str(threads)}),
            EARLY_VARIABLES: json.dumps(launch.early),
            BYTECODE_FOLDER: str(bytecode or ""),
            **(valgrind.environment(log.parent) if launch.counted else {}),
            **dict(launch.env),
        }
        python = [*(valgrind.command() if launch.counted else ()), launch.python or sys.executable]
        ours, theirs = socket.socketpair()
        with theirs, log.open("wb") as output:
            command = [*python, str(_BOOT), str(theirs.fileno()), *launch.libraries]
            if launch.sandbox:
                rules = str(log.parent), json.dumps(launch.sandbox), str(theirs.fileno())
                command = [sys.executable, "-I", "-S", str(_GUARD), *rules, *command]
                env = sandboxes.environment(launch.sandbox, env)
            return Parent(KeptCommand(command, env, output, descriptors=[theirs.fileno()]), ours, log, stopping)

    def branch(self, log: Path) -> "Parent":
        ours, theirs = socket.socketpair()
        with self._lock, ours, theirs:
            pid = self._ask("branch", str(log), handle=theirs.fileno())
            return Parent(_Fork(pid, self), ours, log, self._stopping)

    @property
    def alive(self) -> bool:
        return self._process.exit_code() is None

    def preload(self, modules: list[str]) -> None:
        """Have the parent import modules. This does not wait, so that several parents can import at once."""
        with self._lock:
            if missing := [module for module in modules if module not in self._preloaded]:
                self._preloaded.update(missing)
                self._tell("preload", missing)

    def import_library(self, library: Library, own: OwnCode, refused: set[str]) -> None:
        """This does not wait either. `spoiled_by` does, and says how it went."""
        self._tell("import_library", library, own, refused)

    def spoiled_by(self) -> str | None:
        """The package whose import has left the parent unfit to fork. It is empty if the parent died of an import."""
        try:
            culprit: str | None = self._ask("spoiled_by")
        except SetupError:
            return ""
        return culprit

    def wait_until_ready(self) -> None:
        self._ask("preload", [])

    def fork(self, log: Path, stacks: Path, cores: list[int], preload: list[str]) -> tuple[int, Connection]:
        """Returns the new worker's process id, which is also its group's id, and the connection to it."""
        ours, theirs = socket.socketpair()
        with self._lock, ours, theirs:
            self.reap()
            self.preload(preload)
            pid = self._ask("fork", str(log), str(stacks), cores, handle=theirs.fileno())
            self.workers.add(pid)
            return pid, Connection(ours.detach())

    def become_a_worker(self, log: Path, stacks: Path, cores: list[int]) -> tuple[int, Connection]:
        """Like `fork`, but this process is the worker, and answers as a parent no more."""
        ours, theirs = socket.socketpair()
        with ours, theirs:
            pid = self._ask("become_a_worker", str(log), str(stacks), cores, handle=theirs.fileno())
            return pid, Connection(ours.detach())

    def own_exit_code(self) -> int:
        """Ends this process, unless it is ending by itself."""
        code = self._process.exit_code(_SECONDS_TO_EXIT)
        self.close()
        return -signal.SIGKILL if code is None else code

    def exit_code(self, pid: int) -> int:
        self.workers.discard(pid)
        return int(self._ask("end", pid))

    def release(self, pid: int) -> None:
        """Note a killed worker, to be reaped before the next fork. Waiting for it now could stall a Ctrl-C."""
        self.workers.discard(pid)
        self._unreaped.append(pid)

    def reap(self) -> None:
        with self._lock:
            while self._unreaped and self.alive:
                self.exit_code(self._unreaped.pop())

    def check_for_stop(self) -> None:
        """Only the main thread gets a signal, so the thread of a lane learns of an interruption here."""
        if self._stopping.is_set():
            raise KeyboardInterrupt

    def close(self) -> None:
        self._process.close()
        self._connection.close()

    def _tell(self, method: str, *args: object) -> None:
        with self._lock, contextlib.suppress(EOFError, OSError):
            while self._unanswered and self._connection.poll():  # Unread answers would fill the socket.
                self._connection.recv()
                self._unanswered -= 1
            self._connection.send((method, args))
            self._unanswered += 1

    def _ask(self, method: str, *args: object, handle: int | None = None) -> Any:
        self.check_for_stop()
        with self._lock, contextlib.suppress(EOFError, OSError):
            self._connection.send((method, args))
            if handle is not None:
                descriptors.send(self._connection, handle)
            deadline = time.monotonic() + _SECONDS_TO_IMPORT_TORCH
            while self.alive and time.monotonic() < deadline:
                self.check_for_stop()
                if self._connection.poll(POLL_SECONDS):
                    answer = self._connection.recv()
                    if not self._unanswered:
                        return answer
                    self._unanswered -= 1
        raise self._failure()

    def _failure(self) -> SetupError:
        """Ends a parent that gave no answer, and says what became of it."""
        with self._lock:
            if self._ending is None:
                code = self._process.exit_code(_SECONDS_TO_EXIT)  # A process closes its socket before it has exited.
                how = "stopped answering" if code is None else how_it_ended(code)
                self.close()
                printed = "" if code == -signal.SIGKILL else tail(self._log)  # Its output cannot explain a kill.
                self._ending = f"the process that imports torch and forks the workers {how}\n{printed}".strip()
        return SetupError(self._ending)


class Parents:
    """One parent at a time for each launch, shared by every row and side that needs it."""

    def __init__(self, scratch: Path, bytecode: Path | None) -> None:
        self.threads = 1
        self._bytecode = bytecode
        self._needs: dict[Launch, list[str]] = defaultdict(list)
        self.stopping = threading.Event()
        self._lock = threading.Lock()
        self._scratch = scratch
        self._numbers = itertools.count(1)
        self._parents: dict[Launch, Parent] = {}
        self._generations: dict[Launch, int] = {}

    def needs(self, launch: Launch) -> list[str]:
        """The parts of torch that a launch's workers have imported, which its parents import for the next."""
        return self._needs[replace(launch, counted=False, sandbox=None, own_threads=False, early=())]

    def get(self, launch: Launch) -> Parent:
        with self._lock:
            if launch not in self._parents or not self._parents[launch].alive:
                self._start(launch)
            return self._parents[launch]

    def reap(self) -> None:
        """Wait until the workers that were killed have let go of what they held."""
        for parent in list(self._parents.values()):
            parent.reap()

    def keep(self, launches: Collection[Launch], threads: int) -> None:
        """End the parents that were started ahead of the plan, and that the plan turned out not to need."""
        for launch in list(self._parents):
            if launch not in launches or threads != self.threads:
                self._parents.pop(launch).close()
        self.threads = threads

    def end_those_in(self, folder: Path) -> None:
        """End and forget the launches whose environment names a path in the folder, as that of a patched torch does."""
        for launch in {*self._parents, *self._needs}:
            if any(f"{folder}{os.sep}" in value for _, value in launch.env):
                self._needs.pop(launch, None)
                self._generations.pop(launch, None)
                if launch in self._parents:
                    self._parents.pop(launch).close()

    def advance(self, launch: Launch, generation: int) -> None:
        """Give each generation a parent with a memory layout of its own. Does not wait for it to start."""
        if self.generation(launch) != generation:
            self._generations[launch] = generation
            self._start(launch)

    def generation(self, launch: Launch) -> int:
        return self._generations.get(launch, 0)

    def unshared(self, launch: Launch) -> Parent:
        """Starts a process that the caller has to close."""
        log = self._scratch / f"parent-{next(self._numbers)}.log"
        return Parent.start(launch, self.threads, log, self.stopping, self._bytecode)

    def _start(self, launch: Launch) -> None:
        if launch in self._parents:
            self._parents[launch].close()
        self._parents[launch] = self.unshared(launch)
        self._parents[launch].preload(self.needs(launch))

    def close(self) -> None:
        while self._parents:
            self._parents.popitem()[1].close()


def tail(log: Path) -> str:
    """The last lines that a process wrote."""
    with contextlib.suppress(FileNotFoundError), log.open("rb") as file:
        is_cut = file.seek(max(0, log.stat().st_size - 8000)) > 0
        text = file.read().decode(errors="replace")
        return (re.sub(r"^\S+", "", text) if is_cut else text).strip()  # Half of a secret would not be recognised.
    return ""
