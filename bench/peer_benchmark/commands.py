"""Starts the processes of a trial: the tools, and the other work that they compete with."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import psutil

THREE_STEPS = "import sys, work\nstep = work.step(sys.argv[1])\nfor _ in range(3):\n    step()"
_OTHER_WORK = """
import os
starter, block = os.getppid(), bytearray(1 << 22)
while os.getppid() == starter:
    sum(range(100_000)), bytes(block)
"""


class Done(NamedTuple):
    code: int
    output: str
    seconds: float
    memory: int | None


def run(
    *words: object, cwd: Path, env: Mapping[str, str] | None = None, weigh: bool = False, threads: int | None = 1
) -> Done:
    """Runs a program from this environment.

    With `weigh`, it also finds the peak memory of the program's processes, dividing shared pages among them.
    """
    program, *arguments = map(str, words)
    peak = 0
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        start = time.perf_counter()
        with subprocess.Popen(
            [Path(sys.executable).with_name(program), *arguments],
            cwd=cwd,
            env={**os.environ, **({"OMP_NUM_THREADS": str(threads)} if threads else {}), **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        ) as process:
            while weigh and process.poll() is None:
                peak = max(peak, _memory(process.pid))
                time.sleep(0.5)
        seconds = time.perf_counter() - start
        output.seek(0)
        return Done(process.returncode, output.read(), seconds, peak or None)


@contextlib.contextmanager
def every_core_busy(loops: int = 1) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for core in [*os.sched_getaffinity(0)] * loops:
            process = stack.enter_context(subprocess.Popen([sys.executable, "-c", _OTHER_WORK]))
            stack.callback(process.kill)
            os.sched_setaffinity(process.pid, [core])
        yield


def _memory(pid: int) -> int:
    total = 0
    with contextlib.suppress(psutil.Error):
        for process in [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]:
            with contextlib.suppress(psutil.Error):
                total += process.memory_full_info().pss
    return total
