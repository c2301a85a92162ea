"""Counts the calls of the functions that a patch to torch changed."""

import cProfile
import re
import sys
import threading
from collections import Counter, defaultdict
from collections.abc import Sequence
from types import CodeType, FrameType

from torchtare.feature import Step
from torchtare.model.jobs import Watched
from torchtare.worker.off_clock import LEDGER

_Place = tuple[str, int, str]
_EVENTS_THAT_START_A_PROCESS = ("os.fork", "os.posix_spawn", "os.system", "subprocess.Popen")


def per_step(step: Step, steps: int, functions: Sequence[Watched]) -> dict[str, float]:
    with cProfile.Profile() as profile, LEDGER.observed(profile.disable, profile.enable):
        for _ in range(steps):
            step()
    counts = _counts(profile)
    calls: dict[str, float] = defaultdict(float)
    for each in functions:
        calls[each.name] += counts[_of_watched(each)] / steps
    return dict(calls)


class Watch:
    """Notices a call in any thread, at any time from now on. It slows the process, which must never be timed."""

    def __init__(self, functions: Sequence[Watched]) -> None:
        self._places = set(map(_of_watched, functions))
        self._in_a_thread = self._lost_sight = False
        self._profile = cProfile.Profile()
        threading.setprofile(self._in_thread)
        self._profile.enable()
        sys.addaudithook(self._hear)

    def called(self) -> bool | None:
        """Returns None if no call was seen and one could have been missed."""
        lost_sight = self._lost_sight or "multiprocessing.popen_spawn_posix" in sys.modules
        self._profile.disable()
        if self._in_a_thread or not self._places.isdisjoint(_counts(self._profile)):
            return True
        dynamo = sys.modules.get("torch._dynamo.utils")  # The compiler reads a function without calling it.
        return None if lost_sight or (dynamo and dynamo.counters["stats"]["unique_graphs"]) else False

    def _in_thread(self, frame: FrameType, event: str, argument: object) -> None:
        self._in_a_thread |= _of_code(frame.f_code) in self._places

    def _hear(self, event: str, args: tuple[object, ...]) -> None:
        replaced = event == "sys.setprofile" and threading.current_thread() is threading.main_thread()
        self._lost_sight |= replaced or event in _EVENTS_THAT_START_A_PROCESS


def _counts(profile: cProfile.Profile) -> Counter[_Place]:
    counts = Counter[_Place]()
    for entry in profile.getstats():
        if not isinstance(entry.code, str):
            counts[_of_code(entry.code)] += entry.callcount
    return counts


def _of_code(code: CodeType) -> _Place:
    return code.co_filename, code.co_firstlineno, code.co_name


def _of_watched(function: Watched) -> _Place:
    return function.file, function.line, re.split("[.:]", function.name)[-1]
