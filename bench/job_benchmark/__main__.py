"""Rank 0's real code, relay and store, on loopback, against agents that answer at once and run no worker.

One process plays all the agents, one after another. So the figures leave out the network's latency, and they count work
that real agents would do side by side.
"""

import contextlib
import multiprocessing
import socket
import statistics
import tempfile
import threading
import time
from pathlib import Path

import click
from tabulate import tabulate
from torch._C._distributed_c10d import PrefixStore, TCPStore

from torchtare.model import messages
from torchtare.model.jobs import Launch
from torchtare.model.protocol import At, Reply, TimeSteps
from torchtare.model.samples import Slice
from torchtare.model.wire import Wire
from torchtare.process.link import Link, Seat
from torchtare.process.remote import READINGS_OF_A_CLOCK, Agents
from torchtare.worker.relay import RANK_BYTES, Mailboxes, follow

_LOOPBACK = "127.0.0.1"
_TURNS = 40


@click.command()
@click.argument("sizes", nargs=-1, type=click.IntRange(2))
def main(sizes: tuple[int, ...]) -> None:
    """Time jobs of so many ranks, or of 2 to 1,024."""
    lines = [[f"{size:,}", *(f"{each * 1e3:.1f} ms" for each in _job(size))] for size in sizes or (2, 8, 64, 256, 1024)]
    click.echo(tabulate(lines, ["Ranks", "Start set ahead by", "Whole turn"], tablefmt="github", disable_numparse=True))


def _job(size: int) -> tuple[float, float]:
    """Returns the medians of the lead, and of the time from announcing a turn of no length to having every answer."""
    with contextlib.ExitStack() as stack:
        listener = socket.create_server((_LOOPBACK, 0))
        port = listener.getsockname()[1]
        agents = multiprocessing.get_context("fork").Process(target=_play_the_agents, args=(port, size), daemon=True)
        agents.start()
        stack.callback(agents.kill)
        store = TCPStore(_LOOPBACK, port, is_master=True, wait_for_workers=False, master_listen_fd=listener.detach())
        variables = {"RANK": "0", "WORLD_SIZE": str(size), "MASTER_ADDR": _LOOPBACK, "MASTER_PORT": str(store.port)}
        seat, stopping = Seat(variables | {"TORCHELASTIC_USE_AGENT_STORE": "True"}), threading.Event()
        link = Link(seat, Path(stack.enter_context(tempfile.TemporaryDirectory())), stopping.set)
        stack.callback(link.close)
        others = Agents(link, dict.fromkeys(range(size), messages.Hello("", 0, 1, {})), stopping)
        workers, turns = stack.enter_context(others.workers(messages.Open(0, Launch(), 60, 0, None, 0))), []
        for worker in workers:
            worker.result()
        for _ in range(_TURNS):
            began, lead = time.monotonic(), others.lead()
            for worker in workers:
                worker.post(At(began + lead, TimeSteps(1)))
            for worker in workers:
                worker.result()
            turns.append((lead, time.monotonic() - began))
    leads, wholes = zip(*turns[_TURNS // 2 :], strict=True)
    return statistics.median(leads), statistics.median(wholes)


def _play_the_agents(port: int, size: int) -> None:
    store = TCPStore(_LOOPBACK, port)
    [prefix] = {follow(store, rank) for rank in range(1, size)}
    boxes, wire = Mailboxes(PrefixStore(prefix, store)), Wire({})

    def order(rank: int) -> object:
        while isinstance(found := wire.decode(boxes.receive(rank)[RANK_BYTES:]), messages.Heartbeat):
            pass
        return found

    def answer(rank: int, number: int, value: object, begun: float = 0) -> None:
        boxes.send(rank, 0, wire.encode(messages.Answer(number, Reply("value", value), begun)))

    for rank in range(1, size):
        for _ in range(READINGS_OF_A_CLOCK):
            answer(rank, getattr(order(rank), "worker", 0), time.monotonic())
    while True:
        orders = [(rank, order(rank), time.monotonic()) for rank in range(1, size)]
        for rank, each, begun in orders:
            if isinstance(each, messages.Ask) and isinstance(each.request, At):
                time.sleep(max(0, each.request.instant - time.monotonic()))
            answer(rank, getattr(each, "worker", 0), Slice(1, 1, 1, 0, 0, None), begun)


if __name__ == "__main__":
    main()
