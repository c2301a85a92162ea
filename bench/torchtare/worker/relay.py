"""The script that carries a process's messages through torchrun's store: relay.py DESCRIPTOR.

It is a process of its own because a call to the store can block for ever once a link is cut, and cannot be interrupted.
A frame starts with a rank: the receiver's on the way in, and then the sender's.
`process/link.py` is the other end.
"""

import collections
import datetime
import os
import queue
import sys
import threading
import time
import traceback
import uuid
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

RANK_BYTES = 4
_SECONDS_BETWEEN_OFFERS = 0.002
_STORE_TIMEOUT = datetime.timedelta(days=1)
"""The other end keeps the time."""


class Mailboxes:
    """Each rank has a run of numbered keys in the store.

    The store's own queues will not do. Its server never forgets a client that has waited on one, so each push gets
    slower, and can wake a client for whom nothing has come.
    """

    def __init__(self, store: Any) -> None:
        self._store = store
        self._sent = collections.Counter[int]()
        self._received = collections.Counter[int]()

    def send(self, sender: int, receiver: int, message: bytes) -> None:
        """Only rank 0 has several senders, which have to share a counter."""
        self._sent[receiver] += 1
        number = self._sent[receiver] if receiver else self._store.add("count", 1)
        self._store.set(f"{receiver}/{number}", sender.to_bytes(RANK_BYTES, "big") + message)

    def receive(self, rank: int) -> bytes:
        """Waits for the rank's next frame."""
        self._received[rank] += 1
        key = f"{rank}/{self._received[rank]}"
        frame: bytes = self._store.get(key)
        self._store.delete_key(key)
        return frame


def lead(store: Any, size: int) -> str:
    """Gives every agent a prefix for this command's keys, and returns it once all have taken it.

    The store outlives a command, and no count of commands or restarts is the same on every machine. So each agent
    asks under a random name, and the answer to a name that an earlier command left is never read.
    """
    prefix = f"torchtare/{uuid.uuid4().hex}"
    for rank in range(1, size):
        while not store.check([f"{prefix}/joined/{rank}"]):
            store.set(f"torchtare/prefix-for/{store.get(f'torchtare/asking/{rank}').hex()}", prefix)
            time.sleep(_SECONDS_BETWEEN_OFFERS)
    return prefix


def follow(store: Any, rank: int) -> str:
    store.set(f"torchtare/asking/{rank}", name := uuid.uuid4().bytes)
    prefix: str = store.get(f"torchtare/prefix-for/{name.hex()}").decode()
    store.set(f"{prefix}/joined/{rank}", "")
    return prefix


def _relay(connection: Connection) -> None:
    from torch._C._distributed_c10d import PrefixStore
    from torch.distributed.rendezvous import rendezvous

    whole, rank, size = next(rendezvous("env://", timeout=_STORE_TIMEOUT))
    prefix = lead(whole, size) if rank == 0 else follow(whole, rank)
    sending, receiving = (Mailboxes(PrefixStore(prefix, each)) for each in (whole, whole.clone()))
    frames: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def push() -> None:
        frame = frames.get()
        sending.send(rank, int.from_bytes(frame[:RANK_BYTES], "big"), frame[RANK_BYTES:])

    _for_ever(push)
    _for_ever(lambda: connection.send_bytes(receiving.receive(rank)))
    while True:  # This never waits for the store, so the other end never waits for this.
        frames.put(connection.recv_bytes())


def _for_ever(task: Callable[[], Any]) -> None:
    def repeat() -> None:
        try:
            while True:
                task()
        except Exception as error:
            print(*traceback.format_exception_only(error), file=sys.stderr, flush=True)
            os._exit(1)

    threading.Thread(target=repeat, daemon=True).start()


if __name__ == "__main__":
    sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(os.path.realpath(__file__))]
    try:
        _relay(Connection(int(sys.argv[1])))
    except EOFError:
        os._exit(0)
