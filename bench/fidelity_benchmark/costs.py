"""The planted costs: ways in which instrumentation slows a program down.

A cost is a context manager that yields a hook. The hook is called after each step, with the number of steps so far.
Plain programs run this code too, so it imports nothing of torchtare.
"""

import atexit
import collections
import gc
import io
import logging
import logging.handlers
import queue
import subprocess
import sys
import tempfile
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple

Hook = Callable[[int], object]
Hooks = Iterator[Hook]

_LOOPS_PER_MS = 50_000
_CHILD = f"import sys\nfor line in sys.stdin:\n    for _ in range({_LOOPS_PER_MS * 3 // 2}):\n        pass"


class Cost(NamedTuple):
    step: str
    """The step beside which the cost is 20% or more."""
    about: str
    attach: Callable[[], AbstractContextManager[Hook]]


COSTS: dict[str, Cost] = {}


def _planted(step: str, about: str) -> Callable[[Callable[[], Hooks]], Cost]:
    def register(function: Callable[[], Hooks]) -> Cost:
        return COSTS.setdefault(function.__name__, Cost(step, about, contextmanager(function)))

    return register


def _compute(ms: float) -> None:
    """Does a fixed amount of work, which takes about this many milliseconds on a current core."""
    for _ in range(int(ms * _LOOPS_PER_MS)):
        pass


def _every(period: int, job: Callable[[], object]) -> Hook:
    return lambda steps: steps % period or job()


class _Backlog:
    """Counts the steps whose records have not been written yet."""

    def __init__(self, ms_per_step: float) -> None:
        self._ms_per_step, self._steps, self._written = ms_per_step, 0, 0

    def add(self, steps: int) -> None:
        self._steps = steps

    def write(self) -> None:
        waiting = self._steps - self._written
        self._written += waiting
        _compute(self._ms_per_step * waiting)


class _SelfWriting(_Backlog):
    def __del__(self) -> None:
        self.write()


_until_exit: list[object] = []


@_planted("medium", "Work in every step")
def every_step() -> Hooks:
    yield lambda steps: _compute(1.5)


@_planted("short", "Work in every second step")
def every_second_step() -> Hooks:
    yield _every(2, lambda: _compute(0.4))


@_planted("medium", "`gc.collect()` every 40 steps")
def collect() -> Hooks:
    yield _every(40, gc.collect)


@_planted("medium", "A census of `gc.get_objects()` every 10 steps")
def census() -> Hooks:
    yield _every(10, lambda: collections.Counter(map(type, gc.get_objects())))


@_planted("short", "Garbage in cycles, which drives the collector")
def cycles() -> Hooks:
    recent: collections.deque[object] = collections.deque(maxlen=20_000)

    def record(steps: int) -> None:
        for _ in range(300):
            node: list[object] = [steps]
            node.append(node)
            recent.append(node)

    yield record


@_planted("long", "A flush every 50 steps")
def rare_flush() -> Hooks:
    yield _every(50, lambda: _compute(600))


@_planted("medium", "`torch.save` to memory every 3 steps")
def checkpoint() -> Hooks:
    import torch

    state = torch.ones(2_000_000)
    yield _every(3, lambda: torch.save(state, io.BytesIO()))


@_planted("short", "A summary of all earlier steps in each step")
def growing() -> Hooks:
    yield lambda steps: sum(map(abs, range(steps)))


@_planted("short", "Work that starts after 2,000 steps")
def late() -> Hooks:
    yield lambda steps: _compute(0.25 if steps > 2000 else 0)


@_planted("medium", "A sleep in every step")
def sleep() -> Hooks:
    yield lambda steps: time.sleep(0.0015)


@_planted("medium", "A thread that writes the backlog twice a second")
def writer_thread() -> Hooks:
    backlog, stopped = _Backlog(1.5), threading.Event()

    def write() -> None:
        while not stopped.wait(0.5):
            backlog.write()

    threading.Thread(target=write, daemon=True).start()
    yield backlog.add
    stopped.set()


@_planted("long", "A fixed job after each half second")
def wall_clock() -> Hooks:
    due = time.monotonic() + 0.5

    def report(steps: int) -> None:
        nonlocal due
        if time.monotonic() >= due:
            _compute(250)
            due = time.monotonic() + 0.5

    yield report


@_planted("medium", "A lock that a thread holds for a third of the time")
def lock() -> Hooks:
    held, stopped = threading.Lock(), threading.Event()

    def hold() -> None:
        while not stopped.wait(0.1):
            with held:
                time.sleep(0.05)

    def record(steps: int) -> None:
        with held:
            pass

    threading.Thread(target=hold, daemon=True).start()
    yield record
    stopped.set()


@_planted("medium", "A child process that works on each step's record")
def child_process() -> Hooks:
    with subprocess.Popen([sys.executable, "-S", "-c", _CHILD], stdin=subprocess.PIPE, bufsize=0) as child:
        pipe = child.stdin
        assert pipe
        yield lambda steps: pipe.write(b"\n")


@_planted("long", "An export in the workload's clean-up")
def clean_up() -> Hooks:
    backlog = _Backlog(10)
    yield backlog.add
    backlog.write()


@_planted("medium", "An export in an `atexit` handler")
def at_exit() -> Hooks:
    backlog = _Backlog(1.5)
    atexit.register(backlog.write)
    yield backlog.add


@_planted("short", "An export in a `weakref.finalize`")
def finalizer() -> Hooks:
    backlog, owner = _Backlog(0.2), threading.Event()
    _until_exit.append(owner)
    weakref.finalize(owner, backlog.write)
    yield backlog.add


@_planted("medium", "An export in the `__del__` of a global")
def destructor() -> Hooks:
    backlog = _SelfWriting(1.5)
    _until_exit.append(backlog)
    yield backlog.add


@_planted("long", "A non-daemon thread that finishes at exit")
def last_thread() -> Hooks:
    backlog = _Backlog(10)

    def write() -> None:
        threading.main_thread().join()
        backlog.write()

    threading.Thread(target=write, daemon=False).start()
    yield backlog.add


@_planted("short", "TensorBoard's `SummaryWriter`, two scalars in each step")
def tensorboard() -> Hooks:
    from torch.utils.tensorboard.writer import SummaryWriter

    with tempfile.TemporaryDirectory() as folder, SummaryWriter(folder) as writer:
        yield lambda steps: [writer.add_scalar(tag, 1 / steps, steps) for tag in ("loss", "rate")]


@_planted("short", "tqdm, redrawn with a description and a postfix in each step")
def progress_bar() -> Hooks:
    from tqdm import tqdm

    with tempfile.TemporaryFile("w") as file, tqdm(total=1_000_000, file=file, mininterval=0, miniters=1) as bar:
        yield lambda steps: (bar.set_description(f"step {steps}"), bar.set_postfix(loss=1 / steps), bar.update())


@_planted("short", "`logging` through a queue to a file, five lines in each step")
def logging_queue() -> Hooks:
    records: queue.Queue[logging.LogRecord] = queue.Queue()
    logger = logging.Logger("training")
    logger.addHandler(logging.handlers.QueueHandler(records))

    def log(steps: int) -> None:
        for layer in range(5):
            logger.info("step %d, layer %d", steps, layer)

    with tempfile.TemporaryFile("w") as file:
        handler = logging.StreamHandler(file)
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
        listener = logging.handlers.QueueListener(records, handler)
        listener.start()
        yield log
        listener.stop()


@_planted("short", "OpenTelemetry's `BatchSpanProcessor` to a file, a span in each step")
def opentelemetry() -> Hooks:
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter

    with tempfile.TemporaryFile("w") as file:
        provider = TracerProvider()
        provider.add_span_processor(BatchSpanProcessor(ConsoleSpanExporter(out=file)))
        tracer = provider.get_tracer("training")
        yield lambda steps: tracer.start_span("step", attributes={"number": steps}).end()
        provider.shutdown()
