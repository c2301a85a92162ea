"""Finds the work that a workload's first steps do and its later steps skip, by counting the lines that each step runs.

Warm-up makes a line slow the first time, but later steps still run that line. Input that is used up, or a cache that
is filled, leaves lines that later steps no longer reach. Time inside torch or the standard library goes to the line
that called it, so what they set up on first use is never taken for skipped work.
"""

import functools
import gc
import os
import sys
import sysconfig
import time
from collections import Counter, defaultdict
from types import CodeType, FrameType
from typing import Any

import torch

from torchtare.feature import Step
from torchtare.model.samples import SkippedWork
from torchtare.worker.installed import HARNESS

_Line = tuple[CodeType, int]
_TORCH = os.path.dirname(torch.__file__) + os.sep

_STANDARD_LIBRARY = sysconfig.get_path("stdlib") + os.sep
_IMPORTERS_AND_COMPILERS = (
    "<frozen importlib",
    *(_TORCH + part for part in ("jit", "fx", "export", "_inductor", "_dynamo/convert_frame", "utils/cpp_extension")),
    *(f"-packages/{name}/" for name in ("triton", "numba", "jax")),
)


def find(step: Step, first: int, between: int, later: int) -> SkippedWork:
    """Traces the `first` steps, runs `between` more, and then traces the `later` ones."""
    early = [_Trace(step) for _ in range(first)]
    for _ in range(between):
        step()
    # The most that any later step runs a line counts, so that work which recurs now and then is not skipped work.
    still_run, later_time = Counter[_Line](), 0
    for _ in range(later):
        trace = _Trace(step)
        still_run |= Counter({line: len(times) for line, times in trace.times.items()})
        later_time += trace.total
    cold, warm, seen = [], [], set[_Line]()
    for trace in early:
        skipped = {line: times[still_run[line] :] for line, times in trace.times.items()}
        first_uses = sum(sum(times[:1]) for line, times in skipped.items() if line not in seen and not still_run[line])
        cold.append(sum(map(sum, skipped.values())))
        warm.append(cold[-1] - first_uses)
        seen.update(skipped)
    return SkippedWork(max(cold), max(warm), later_time // later)


class _Trace:
    """Runs one step, and keeps the CPU time of each run of each line."""

    def __init__(self, step: Step) -> None:
        self.times: dict[_Line, list[int]] = defaultdict(list)
        self._running: list[list[int]] = [[0]]
        """For each traced frame, the times of the line that it is on. The last is the one that is running."""
        self._left_out = False
        earlier, collecting = sys.gettrace(), gc.isenabled()
        gc.disable()  # A collection would run finalizers and callbacks that are no part of this step.
        self._since = began = time.thread_time_ns()
        sys.settrace(self._on_call)
        try:
            step()
        finally:
            sys.settrace(earlier)
            if collecting:
                gc.enable()
        self.total = time.thread_time_ns() - began

    def _on_call(self, frame: FrameType, event: str, arg: object) -> Any:
        file = frame.f_code.co_filename
        if self._left_out or not (_imports_or_compiles(file) or _is_traced(file)):
            return None
        self._bill()
        self._running.append([0])
        self._left_out = _imports_or_compiles(file)
        frame.f_trace_lines = not self._left_out
        return self._in_frame

    def _in_frame(self, frame: FrameType, event: str, arg: object) -> Any:
        self._bill()
        if event == "line":
            self._running[-1] = self.times[frame.f_code, frame.f_lineno]
            self._running[-1].append(0)
        elif event == "return":
            self._running.pop()
            self._left_out = False
        return self._in_frame

    def _bill(self) -> None:
        now = time.thread_time_ns()
        self._running[-1][-1] += now - self._since
        self._since = now


@functools.cache
def _imports_or_compiles(file: str) -> bool:
    return any(part in file for part in _IMPORTERS_AND_COMPILERS)


@functools.cache
def _is_traced(file: str) -> bool:
    """Torch's data loaders are traced, since a step can use one up with no loop of its own."""
    if file.startswith(_TORCH):
        return file.startswith(_TORCH + "utils/data/")
    is_standard = file.startswith("<frozen") or (file.startswith(_STANDARD_LIBRARY) and "-packages/" not in file)
    return not (is_standard or file.startswith(HARNESS))
