"""One process's connection to the others of a torchrun job, and its watch on whether they are still there."""

import contextlib
import os
import queue
import socket
import sys
import threading
import time
from collections.abc import Callable, MutableMapping
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from torchtare.model import messages
from torchtare.model.wire import Wire
from torchtare.process.kept import KeptCommand
from torchtare.process.parents import tail

_RELAY = Path(__file__).resolve().parents[1] / "worker" / "relay.py"
_RANK_BYTES = 4
_SECONDS_BETWEEN_HEARTBEATS = 5
_SECONDS_OF_SILENCE = 30
_SECONDS_TO_JOIN = 300
"""torchrun has already waited for all machines, so this only has to cover a slow import of torch."""
_SECONDS_TO_SAY_GOODBYE = 10
_SECONDS_FOR_ALL_TO_HEAR = 45
"""After bad input, rank 0 can be done before an agent has even connected."""
_TORCHRUNS_VARIABLES = (
    *("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "GROUP_RANK", "GROUP_WORLD_SIZE"),
    *("ROLE_RANK", "ROLE_NAME", "ROLE_WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"),
)


class Seat(NamedTuple):
    """A process's place in a torchrun job."""

    variables: dict[str, str]

    @staticmethod
    def taken_from(environment: MutableMapping[str, str]) -> "Seat | None":
        """Removes torchrun's variables, or every build and workload would take itself for a rank of the job."""
        if "TORCHELASTIC_RUN_ID" not in environment:
            return None
        names = [name for name in environment if name in _TORCHRUNS_VARIABLES or name.startswith("TORCHELASTIC_")]
        seat = Seat({name: environment.pop(name) for name in names})
        return seat if seat.number("WORLD_SIZE") > 1 else None

    def number(self, name: str) -> int:
        return int(self.variables.get(name, 0))

    @property
    def rank(self) -> int:
        return self.number("RANK")

    @property
    def size(self) -> int:
        return self.number("WORLD_SIZE")


class Link:
    """Rank 0 talks to every agent, and an agent only to rank 0.

    `interrupt` is called once, from another thread, when a peer is lost or rank 0 says to finish.
    """

    def __init__(self, seat: Seat, scratch: Path, interrupt: Callable[[], None]) -> None:
        self.seat = seat
        self.wire = Wire({})
        self.peers = range(1, seat.size) if seat.rank == 0 else range(1)
        self.names = {rank: f"rank {rank}" for rank in self.peers}
        self.failure: str | None = None
        self.code: int | None = None
        """The exit code that rank 0 has announced."""
        self._interrupt = interrupt
        self._inboxes: dict[int, queue.SimpleQueue[Any]] = {rank: queue.SimpleQueue() for rank in self.peers}
        self._due = dict.fromkeys(self.peers, time.monotonic() + _SECONDS_TO_JOIN)
        """When each peer that has not left counts as lost, unless it is heard from."""
        self._left: set[int] = set()
        self._sending, self._ending = threading.Lock(), threading.Lock()
        self._ended, self._relay_is_gone = threading.Event(), threading.Event()
        self._log = scratch / "relay.log"
        ours, theirs = socket.socketpair()
        with theirs, self._log.open("wb") as output:
            command = [sys.executable, str(_RELAY), str(theirs.fileno())]
            self._relay = KeptCommand(command, os.environ | seat.variables, output, descriptors=[theirs.fileno()])
        self._connection = Connection(ours.detach())
        for task in (self._listen, self._watch):
            threading.Thread(target=task, daemon=True).start()

    def send(self, rank: int, message: object) -> None:
        frame = rank.to_bytes(_RANK_BYTES, "big") + self.wire.encode(message)
        with self._sending, contextlib.suppress(OSError):  # The listening thread reports a relay that has gone.
            self._connection.send_bytes(frame)

    def receive(self, rank: int, seconds: float) -> Any:
        """Returns None if nothing has come by then."""
        with contextlib.suppress(queue.Empty):
            return self._inboxes[rank].get(timeout=seconds)
        return None

    def finish(self, code: int) -> list[str]:
        """Waits until the agents have heard, since the store may end with rank 0. Returns those that have not."""
        self._ended.set()
        for rank in self.peers:
            self.send(rank, messages.Finish(code))
        present = set(self._due)
        self._wait_until(lambda: not self._due, _SECONDS_FOR_ALL_TO_HEAR)
        return [self.names[rank] for rank in sorted(present - self._left)]

    def leave(self, reason: str | None) -> None:
        """An agent says that it ends. If it was not told to, it stays until rank 0 has heard why."""
        self._ended.set()
        self.send(0, messages.Leaving(reason))
        self._wait_until(lambda: self.code is not None or not self._due, _SECONDS_TO_SAY_GOODBYE)
        self._relay_is_gone.wait(0.2)  # The relay needs a moment to pass the last message on.

    def close(self) -> None:
        self._ended.set()
        self._relay.close()

    def _wait_until(self, is_done: Callable[[], bool], seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not is_done() and time.monotonic() < deadline and not self._relay_is_gone.wait(0.02):
            pass

    def _listen(self) -> None:
        try:
            while True:
                frame = self._connection.recv_bytes()
                self._take(int.from_bytes(frame[:_RANK_BYTES], "big"), self.wire.decode(frame[_RANK_BYTES:]))
        except (EOFError, OSError):
            self._end(f"the connection to torchrun's store was lost\n{tail(self._log)[-500:]}".strip())
        except (ValueError, KeyError) as error:
            self._end(f"a message from another machine cannot be read: {error}")
        self._relay_is_gone.set()

    def _take(self, rank: int, message: object) -> None:
        if rank in self._due:
            self._due[rank] = time.monotonic() + _SECONDS_OF_SILENCE
        if isinstance(message, messages.Finish):
            self.code = message.code
            self._end(None)
        elif isinstance(message, messages.Leaving):
            self._left.add(rank)
            self._due.pop(rank, None)
            self._end(f"{self.names[rank]} has left the job: {message.reason}")
        elif not isinstance(message, messages.Heartbeat):
            self._inboxes[rank].put(message)

    def _watch(self) -> None:
        while not self._relay_is_gone.is_set():
            for rank, due in list(self._due.items()):
                self.send(rank, messages.Heartbeat())
                if time.monotonic() > due:
                    self._due.pop(rank, None)
                    self._end(f"{self.names[rank]} has stopped answering, so it has died or is cut off")
            self._relay_is_gone.wait(_SECONDS_BETWEEN_HEARTBEATS)

    def _end(self, failure: str | None) -> None:
        with self._ending:
            if not self._ended.is_set():
                self._ended.set()
                self.failure = failure
                self._interrupt()
