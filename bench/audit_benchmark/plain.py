"""Times whole scripts with none of torchtare.

A shared machine's speed changes by more than the costs, from one moment to the next. So two scripts at a time run on a
core each, with one thread, and keep swapping cores. Each is billed the CPU time of its whole process. On one shared
core, a progress bar that redraws by the clock would count twice.
"""

import contextlib
import os
import random
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import psutil

_COUNTING = """\
from torch.optim.optimizer import register_optimizer_step_post_hook
register_optimizer_step_post_hook(lambda *_, file=open("steps", "wb", 0): file.write(b".") and None)
"""
_WARM_STEPS, _SWAPS, _SECONDS_TO_A_SWAP, _LONGEST_PAUSE = 20, 60, 0.05, 0.01
STEPS = "1000000"


def ratios(folder: Path, whole: str, others: Sequence[str]) -> list[float]:
    """Returns the time of the whole script's step over that of each other script's."""
    with contextlib.ExitStack() as stack:
        first, *rest = started = [_Script(stack, folder / str(at), text) for at, text in enumerate([whole, *others])]
        while warming := [each for each in started if not each.is_stopped_once_warm()]:
            time.sleep(0.02 * len(warming))
        return [_ratio(first, each) for each in rest]


def _ratio(*pair: "_Script") -> float:
    before, cores = np.array([each.reading() for each in pair]), sorted(os.sched_getaffinity(0))
    for swap in range(_SWAPS):
        for index, each in enumerate(pair, swap):
            each.run_on(cores[index % len(cores)])
        time.sleep(_SECONDS_TO_A_SWAP)
        random.choice(pair).process.suspend()  # Two that ran abreast would fill the shared cache for each other.
        time.sleep(random.uniform(0, _LONGEST_PAUSE))
    for each in pair:
        each.process.suspend()
    own, other = (seconds / steps for seconds, steps in np.array([each.reading() for each in pair]) - before)
    return float(own / other)


class _Script:
    def __init__(self, stack: contextlib.ExitStack, folder: Path, text: str) -> None:
        folder.mkdir(parents=True)
        (folder / "train.py").write_text(_COUNTING + text, "utf-8")
        (folder / "steps").touch()
        log, env = stack.enter_context((folder / "output").open("wb")), os.environ | {"OMP_NUM_THREADS": "1"}
        started = subprocess.Popen([sys.executable, "train.py", STEPS], cwd=folder, env=env, stdout=log, stderr=log)
        self._folder, self._started, self.process = folder, stack.enter_context(started), psutil.Process(started.pid)
        stack.callback(started.send_signal, signal.SIGKILL)

    def reading(self) -> list[float]:
        if self._started.poll() is not None:
            raise RuntimeError(f"the plain script ended:\n{(self._folder / 'output').read_text('utf-8')}")
        clock = ~self.process.pid << 3 | 2  # Linux's id for the CPU clock of another process.
        return [time.clock_gettime(clock), (self._folder / "steps").stat().st_size]

    def is_stopped_once_warm(self) -> bool:
        if is_warm := self.reading()[1] >= _WARM_STEPS:
            self.process.suspend()
        return is_warm

    def run_on(self, core: int) -> None:
        for thread in self.process.threads():
            os.sched_setaffinity(thread.id, [core])
        self.process.resume()
