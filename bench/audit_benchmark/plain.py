"""Times whole scripts with none of torchtare.

A shared machine's speed changes by more than the costs, from one moment to the next. So two scripts at a time run on
one core, with one thread each, and each is billed the CPU time of its whole process.
"""

import contextlib
import os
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
_WARM_STEPS, _TURNS, _SECONDS_OF_A_TURN = 20, 2, 2.0
STEPS = "1000000"


def ratios(folder: Path, whole: str, others: Sequence[str]) -> list[float]:
    """Returns the time of the whole script's step over that of each other script's."""
    with contextlib.ExitStack() as stack:
        first, *rest = started = [_Script(stack, folder / str(at), text) for at, text in enumerate([whole, *others])]
        while warming := [each for each in started if not each.is_stopped_once_warm()]:
            time.sleep(0.02 * len(warming))
        turns = [[_take_a_turn(first, each) for each in rest] for _ in range(_TURNS)]
        return [float(own[0] / own[1] / (other[0] / other[1])) for own, other in np.sum(turns, axis=0)]


def _take_a_turn(*pair: "_Script") -> list[list[float]]:
    """Returns each one's seconds and steps."""
    before = np.array([each.reading() for each in pair])
    for each in pair:
        each.process.resume()
    time.sleep(_SECONDS_OF_A_TURN)
    for each in pair:
        each.process.suspend()
    taken: list[list[float]] = (np.array([each.reading() for each in pair]) - before).tolist()
    return taken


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
            for thread in self.process.threads():
                os.sched_setaffinity(thread.id, [max(os.sched_getaffinity(0))])
        return is_warm
