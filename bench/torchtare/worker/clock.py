"""Times a run of steps, and reads what the kernel's scheduler counted during it."""

import array
import itertools
import multiprocessing
import os
import resource
import time
from collections.abc import Callable

from torchtare.errors import ProgramEnded
from torchtare.feature import Step, StepWithSetUp
from torchtare.model.samples import Host, Slice, Usage, cost
from torchtare.worker.off_clock import LEDGER

_SCHEDSTAT = "/proc/thread-self/schedstat"


def time_steps(
    step: Step,
    steps: int,
    synchronize: Callable[[], None],
    account: "Account | None",
    now: Callable[[], int] | None = None,
) -> Slice:
    """The device is synchronized before the clock starts and before it stops, and never in between."""
    now, aside = now or LEDGER.now, LEDGER.wall
    synchronize()
    if account:
        account.open()
    start = now()
    for _ in itertools.repeat(None, steps):
        step()
    enqueued = now()
    synchronize()
    end = now()
    usage = account.close() if account else None
    return Slice(steps, end - start, enqueued - start, usage=usage, aside=LEDGER.wall - aside)


def time_each(
    step: Step,
    steps: int,
    synchronize: Callable[[], None],
    account: "Account | None",
    now: Callable[[], int] | None = None,
) -> list[int]:
    """Returns the nanoseconds of each step. Each has its own account, or other programs' time would make the tail.

    They are gathered in an array, since keeping an object for each could set off the garbage collector.
    """
    return list(array.array("q", (cost(time_steps(step, 1, synchronize, account, now)) for _ in range(steps))))


class ProgramClock:
    """Times the steps of a trial, which reach a worker in many requests, as if it had never been interrupted."""

    def __init__(self) -> None:
        self._others_so_far: int | None = None
        self.after_the_loop: list[Slice] = []
        """What a program did between its last step and its end, once it has ended."""

    def go_on(
        self,
        step: Step,
        steps: int,
        synchronize: Callable[[], None],
        account: "Account | None",
        clock_each: bool = False,
    ) -> tuple[Slice, list[int]]:
        """Returns the time of all the steps, and with `clock_each` that of each step.

        Other threads go on working between two requests, while a program would have been stepping beside them on the
        same core. Their CPU time from that gap is added to this slice.
        """
        walls, cpus = array.array("q"), array.array("q")
        now, busy, aside = LEDGER.now, LEDGER.process_cpu, LEDGER.wall
        gap = 0 if self._others_so_far is None else max(0, _cpu_of_other_threads() - self._others_so_far)
        # The loop stands here and not in a helper, since instrumentation that records a stack pays for each frame.
        synchronize()
        if account:
            account.open()
        began = now()
        for _ in itertools.repeat(None, steps * clock_each):
            used, start = busy(), now()
            step()
            walls.append(now() - start)
            cpus.append(busy() - used)
        for _ in itertools.repeat(None, steps * (not clock_each)):
            step()
        enqueued = now()
        synchronize()
        end = now()
        usage = account.close() if account else None
        piece = Slice(steps, end - began, enqueued - began, usage=usage, aside=LEDGER.wall - aside)
        self._others_so_far = _cpu_of_other_threads()
        if usage is None:
            return piece, list(walls)
        billed = piece._replace(wall=piece.wall + gap, usage=usage._replace(process_cpu=usage.process_cpu + gap))
        return billed, list(map(min, walls, cpus) if usage.waits == 0 else walls)

    def go_on_to_the_end(
        self, step: Step, steps: int, synchronize: Callable[[], None], account: "Account | None", clock_each: bool
    ) -> tuple[Slice, list[int]]:
        """Like `go_on`, but any step may turn out to be the program's end, so each has a slice of its own."""
        pieces, step_times, ended = [], [], []

        def unless_it_ends() -> None:
            try:
                step()
            except ProgramEnded:
                ended.append(True)

        for _ in range(steps):
            piece, times = self.go_on(unless_it_ends, 1, _nothing, account, clock_each)
            if ended:
                self.after_the_loop.append(piece)
                break
            pieces.append(piece)
            step_times += times
        return joined([*pieces, self.go_on(synchronize, 1, _nothing, account)[0]], len(pieces)), step_times


def joined(pieces: list[Slice], steps: int) -> Slice:
    usages = [piece.usage for piece in pieces if piece.usage]
    usage = Usage(*map(sum, zip(*usages, strict=True))) if len(usages) == len(pieces) else None
    return Slice(steps, sum(piece.wall for piece in pieces), sum(piece.enqueue for piece in pieces), usage=usage)


def with_set_up_off_the_clock(given: StepWithSetUp, synchronize: Callable[[], None]) -> Step:
    """The wall clock is read first and last, so that little more than two calls of the harness stay on it.

    The CPU clocks come next. Whatever they left in would hide that much of the time that another program had the core.
    """
    LEDGER.open()
    account = Account() if os.path.exists(_SCHEDSTAT) else None
    counters = account.counters if account else lambda: (0, 0, 0)
    step, held = given.step, [None]
    now, process_cpu, thread_cpu = time.perf_counter_ns, time.process_time_ns, time.thread_time_ns

    def prepare() -> None:
        before = counters()
        held[0] = None  # The last input is freed off the clock too.
        held[0] = given.set_up()
        synchronize()
        LEDGER.counters = tuple(total + b - a for total, a, b in zip(LEDGER.counters, before, counters(), strict=True))

    def after_its_set_up() -> object:
        for off, _ in LEDGER.observers:
            off()
        synchronize()
        start, process, thread = now(), process_cpu(), thread_cpu()
        prepare()
        LEDGER.thread += thread_cpu() - thread
        LEDGER.process += process_cpu() - process
        LEDGER.wall += now() - start
        for _, on in LEDGER.observers:
            on()
        return step(held[0])

    return after_its_set_up


def has_children() -> bool:
    if not hasattr(os, "waitid"):  # macOS has it only from Python 3.13 on.
        return bool(multiprocessing.active_children())
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def _nothing() -> None:
    pass


def _cpu_of_other_threads() -> int:
    return time.process_time_ns() - time.thread_time_ns()


def time_host(
    step: Step,
    steps: int,
    synchronize: Callable[[], None],
    waited: Callable[[], int],
    now: Callable[[], int] | None = None,
    busy: Callable[[], int] | None = None,
) -> Host:
    """Times the host's part of each step, starting each on an idle device.

    In an unbroken run of steps, a fast host would fill the device's queue and then seem as slow as the device.
    """
    now, busy = now or LEDGER.now, busy or LEDGER.thread_cpu
    lasted = waiting = cpu = 0
    for _ in range(steps):
        synchronize()
        before, used, start = waited(), busy(), now()
        step()
        lasted += now() - start
        cpu += busy() - used
        waiting += waited() - before
    synchronize()
    return Host(steps, max(1, lasted - waiting), waiting, cpu)


class Account:
    """Reads the scheduler's counters for the calling thread.

    The CPU clocks are read last on opening and first on closing, so that they leave out the other readings.
    """

    def __init__(self) -> None:
        self._schedstat = os.open(_SCHEDSTAT, os.O_RDONLY)

    @staticmethod
    def if_sound() -> "Account | None":
        """Returns an account if the kernel counts a sleep and has a fine CPU clock, which some sandboxes lack."""
        if not os.path.exists(_SCHEDSTAT):
            return None
        account = Account()
        account.open()
        time.sleep(0.0002)
        usage = account.close()
        return account if usage and usage.waits > 0 and 0 < usage.thread_cpu < 1_000_000 else None

    def open(self) -> None:
        self._counters = self._of_the_steps()
        self._clocks = LEDGER.process_cpu(), LEDGER.thread_cpu()

    def close(self) -> Usage | None:
        """Returns the usage since `open`, or None while a child process exists.

        A live child's time on the core cannot be told from that of an unrelated process.
        """
        thread, process = LEDGER.thread_cpu() - self._clocks[1], LEDGER.process_cpu() - self._clocks[0]
        reaped, queued, waits = (b - a for a, b in zip(self._counters, self._of_the_steps(), strict=True))
        # Set-ups leave a little more in the thread's clock than in the process's, which is read around it.
        return None if has_children() else Usage(min(thread, process), process + reaped, queued, waits)

    def counters(self) -> tuple[int, int, int]:
        """The CPU time of children that have ended, the time spent queueing, and the number of waits."""
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return (
            round((children.ru_utime + children.ru_stime) * 1e9),
            int(os.pread(self._schedstat, 128, 0).split()[1]),
            resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw,
        )

    def _of_the_steps(self) -> list[int]:
        return [whole - aside for whole, aside in zip(self.counters(), LEDGER.counters, strict=True)]
