"""Times a pair of plain programs, one with a cost and one without."""

import contextlib
import itertools
import math
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent import futures
from typing import NamedTuple

import psutil

_SWAP_SECONDS = 0.1
_MOST_PAIRS = 6


class Pair(NamedTuple):
    """The head's time over the base's."""

    total: float
    """From the first warm step to the end of the process, without the teardown that any interpreter has."""
    steps: float


class _Timing(NamedTuple):
    until_exit: float
    in_steps: float
    steps: float


def measure_until_exact(name: str, steps: int, fewest: int) -> list[Pair]:
    """Adds pairs while their own scatter leaves the mean too vague to judge another figure by."""
    pairs = [measure(name, steps) for _ in range(fewest)]
    while len(pairs) < _MOST_PAIRS and not is_exact([pair.total for pair in pairs]):
        pairs.append(measure(name, steps))
    return pairs


def is_exact(totals: Sequence[float]) -> bool:
    """Whether the standard error is under a quarter of what the target allows."""
    allowed = max(abs(statistics.fmean(totals) - 1) / 5, 0.01)
    return len(totals) > 1 and statistics.stdev(totals) / math.sqrt(len(totals)) < allowed / 4


def measure(name: str, steps: int) -> Pair:
    """Runs both programs at once, each on one core.

    A shared machine's cores speed up and slow down independently. The programs therefore swap cores ten times a second,
    which gives both the same mixture.
    """
    cores = sorted(os.sched_getaffinity(0))[:2]
    with contextlib.ExitStack() as stack:
        pool = stack.enter_context(futures.ThreadPoolExecutor(2))
        programs = [stack.enter_context(_start(side, name, steps)) for side in ("base", "head")]
        for program in programs:
            stack.callback(program.kill)
        _pin(programs, cores)
        for program in programs:
            assert program.stdout
            if not program.stdout.readline():
                raise subprocess.CalledProcessError(program.wait(), program.args)
        timings = [pool.submit(_time, program, programs[0].pid) for program in programs]
        for order in itertools.cycle([cores[::-1], cores]):
            ended, running = futures.wait(timings, _SWAP_SECONDS)
            for timing in ended:  # The base would wait for ever for a head that has crashed.
                timing.result()
            if not running:
                break
            _pin(programs, order)
    base, head = (timing.result() for timing in timings)
    # The base has no instrumentation, so all that follows its last step is the interpreter's teardown. Like the import
    # of torch, that is a fixed time which says nothing about the cost.
    teardown, usual = base.until_exit - base.in_steps, base.in_steps / base.steps * head.steps
    return Pair((head.until_exit - teardown) / usual, head.in_steps / usual)


def _start(side: str, name: str, steps: int) -> subprocess.Popen[str]:
    return subprocess.Popen(
        [sys.executable, "-m", "fidelity_benchmark.program", side, name, str(steps)],
        env={**os.environ, "OMP_NUM_THREADS": "1"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def _time(program: subprocess.Popen[str], base: int) -> _Timing:
    """Lets a warm program go, and tells it the base's process id."""
    output, _ = program.communicate(f"{base}\n")
    exited = time.monotonic()  # All processes on a machine share this clock.
    if program.returncode:
        raise subprocess.CalledProcessError(program.returncode, program.args)
    start, end, steps = map(float, output.split())
    return _Timing(exited - start, end - start, steps)


def _pin(programs: Sequence[subprocess.Popen[str]], cores: Sequence[int]) -> None:
    """Moves each program, with all its threads and children, to its core. Any of them may be ending meanwhile."""
    for program, core in zip(programs, cores, strict=True):
        if program.returncode is not None:
            continue
        with contextlib.suppress(psutil.NoSuchProcess):
            parent = psutil.Process(program.pid)
            for process in [parent, *parent.children(recursive=True)]:
                for thread in process.threads():
                    with contextlib.suppress(ProcessLookupError):
                        os.sched_setaffinity(thread.id, [core])
