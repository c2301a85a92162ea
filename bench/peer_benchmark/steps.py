"""The code under test: steps of equal units of work, and known ways to slow them down."""

import itertools
import threading
import time
from collections.abc import Callable

import torch

Step = Callable[[], None]
Work = Callable[[int], None]
"""A function that does the given number of units of work."""

STALL_EVERY = 200


def dispatch() -> tuple[Work, int]:
    """Three operators on four numbers, so that the time goes to getting to the kernels."""
    x = torch.ones(4)

    def work(units: int) -> None:
        for _ in range(units):
            x.add(1).mul(2).relu()

    return work, 100


def training() -> tuple[Work, int]:
    """Forward, backward and an optimizer's update of a small MLP."""
    model = torch.nn.Sequential(torch.nn.Linear(32, 32), torch.nn.ReLU(), torch.nn.Linear(32, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    x, y = torch.randn(16, 32), torch.randn(16, 1)

    def work(units: int) -> None:
        for _ in range(units):
            optimizer.zero_grad()
            torch.nn.functional.mse_loss(model(x), y).backward()
            optimizer.step()

    return work, 20


def memory() -> tuple[Work, int]:
    """An addition to the next 256 KiB of a 64 MiB ring, which no cache holds until it comes round again."""
    ring = itertools.cycle(torch.zeros(256, 1 << 16).unbind())

    def work(units: int) -> None:
        for chunk in itertools.islice(ring, units):
            chunk.add_(1)

    return work, 100


def large() -> tuple[Work, int]:
    """The next layer of a model of 1 GB, on one row of input."""
    layers, x = itertools.cycle([torch.nn.Linear(2048, 2048) for _ in range(60)]), torch.ones(1, 2048)

    def work(units: int) -> None:
        for layer in itertools.islice(layers, units):
            layer(x)

    return work, 60


def make(kind: str, percent: int, form: str, units: int | None = None) -> Step:
    """Returns a step that takes `percent` per cent longer than the plain step of its kind."""
    work, usual = {"dispatch": dispatch, "training": training, "memory": memory, "large": large}[kind]()
    forms = {"work": _more_work, "stall": _stalling, "sleep": _sleeping, "thread": _beside_a_thread}
    return forms[form](work, units or usual, percent)


def _more_work(work: Work, units: int, percent: int) -> Step:
    extra, remainder = divmod(units * percent, 100)
    if remainder:
        raise ValueError(f"{percent}% of {units} units is no whole number")
    return lambda: work(units + extra)


def _stalling(work: Work, units: int, percent: int) -> Step:
    sizes = itertools.cycle([units] * (STALL_EVERY - 1) + [units + units * percent * STALL_EVERY // 100])
    return lambda: work(next(sizes))


def _sleeping(work: Work, units: int, percent: int) -> Step:
    owed = 0.0

    def step() -> None:
        nonlocal owed
        start = time.perf_counter()
        work(units)
        worked = time.perf_counter()
        owed += (worked - start) * percent / 100
        if owed > 0:  # A sleep overshoots, and the next one makes up for it.
            time.sleep(owed)
            owed = max(owed - (time.perf_counter() - worked), start - worked)

    return step


def _beside_a_thread(work: Work, units: int, percent: int) -> Step:
    """The thread holds the GIL for that share of the CPU time that the rest of the process uses."""

    def burn() -> None:
        others_before = time.process_time()
        while True:
            time.sleep(0.002)
            goal = (time.process_time() - time.thread_time() - others_before) * percent / 100
            while time.thread_time() < goal:
                sum(range(200))

    threading.Thread(target=burn, daemon=True).start()
    return lambda: work(units)
