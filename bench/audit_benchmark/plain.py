"""Times whole scripts with none of torchtare. They take turns, so that the machine's changing speed meets all alike."""

import contextlib
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

_COUNTING = """\
from torch.optim.optimizer import register_optimizer_step_post_hook
register_optimizer_step_post_hook(lambda *_, file=open("steps", "wb", 0): file.write(b".") and None)
"""
_WARM_STEPS, _TURNS, _SECONDS_OF_A_TURN = 20, 12, 0.3
STEPS = "1000000"


def seconds_per_step(folder: Path, scripts: Sequence[str]) -> list[float]:
    """Each script has the whole machine during its turns, and is stopped between them."""
    with contextlib.ExitStack() as stack:
        started = [_Script(stack, folder / str(index), text) for index, text in enumerate(scripts)]
        for each in started:
            each.warm_up()
        for turn in range(_TURNS):
            for each in started[:: (-1) ** turn]:
                each.take_a_turn()
        return [each.seconds / (each.steps - each.warm_steps) for each in started]


class _Script:
    def __init__(self, stack: contextlib.ExitStack, folder: Path, text: str) -> None:
        folder.mkdir(parents=True)
        (folder / "train.py").write_text(_COUNTING + text, "utf-8")
        (folder / "steps").touch()
        self._folder, self.seconds, self.warm_steps = folder, 0.0, 0
        log = stack.enter_context((folder / "output").open("wb"))
        command = [sys.executable, "train.py", STEPS]
        self._process = stack.enter_context(subprocess.Popen(command, cwd=folder, stdout=log, stderr=log))
        stack.callback(self._process.kill)
        self._process.send_signal(signal.SIGSTOP)

    @property
    def steps(self) -> int:
        return (self._folder / "steps").stat().st_size

    def warm_up(self) -> None:
        while self.steps < _WARM_STEPS:
            self.take_a_turn()
        self.seconds, self.warm_steps = 0, self.steps

    def take_a_turn(self) -> None:
        start = time.perf_counter()
        self._process.send_signal(signal.SIGCONT)
        time.sleep(_SECONDS_OF_A_TURN)
        self._process.send_signal(signal.SIGSTOP)
        self.seconds += time.perf_counter() - start
        if self._process.poll() is not None:
            raise RuntimeError(f"the plain script ended:\n{(self._folder / 'output').read_text('utf-8')}")
