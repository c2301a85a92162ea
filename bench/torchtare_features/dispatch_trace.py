"""torch's nested trace of dispatcher calls, TORCH_SHOW_DISPATCH_TRACE (pytorch PR 87751).

Release wheels compile the trace out. For those, the operators that the workload uses are compiled again,
without it for `absent` and with it for `idle` and `active`; see `trace_build`.
"""

import os
import re
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import torch

import torchtare
from torchtare.feature import EventClock, Step
from torchtare.model.jobs import STATES, Launch
from torchtare.model.traces import Entry
from torchtare_features.trace_build import operators, switchboard, toolchain

_LINE = re.compile(r"^ *\[(?:call|redispatch)\w*\] op=\[.*\], key=\[.*\]$", re.MULTILINE)
_CALL = re.compile(r" *\[call\w*\] op=\[([^.\]]+)")


class DispatchTrace(torchtare.Feature):
    """An event is one line that the trace printed."""

    _can_stop = False  # torch reads its switch once.
    _fires_on = "a step that runs an operator"
    _prepared: operators.Libraries | None

    def __init__(self) -> None:
        self._printed = 0

    @contextmanager
    def absent(self) -> Iterator[None]:
        if self._prepared:
            switchboard.route(self._prepared["plain"])
        yield

    @contextmanager
    def idle(self) -> Iterator[None]:
        if self._prepared:
            switchboard.route(self._prepared["traced"])
        yield

    @contextmanager
    def active(self) -> Iterator[None]:
        stderr = os.dup(2)
        # torch reads the variable once, at the first traced call. On a wheel there has been none so far.
        with (
            tempfile.TemporaryFile(buffering=0) as self._output,
            patch.dict(os.environ, {toolchain.SWITCH: "1"}),
            self.idle(),
        ):
            os.dup2(self._output.fileno(), 2)
            try:
                yield
            finally:
                os.dup2(stderr, 2)
                os.close(stderr)

    def events(self) -> int:
        self.drain()
        if self._prepared:
            self._used_since_last_count = switchboard.take_entered()
        return self._printed

    def drain(self) -> None:
        self.take_lines()

    def take_lines(self) -> list[str]:
        """What the trace has printed since the last call."""
        self._output.seek(0)
        lines = _LINE.findall(self._output.read().decode(errors="replace"))
        self._output.seek(0)
        self._output.truncate()
        self._printed += len(lines)
        return lines

    def _clocked_states(self) -> tuple[str, ...]:
        """A printed line costs so much that whole steps show it, so only `idle` is clocked."""
        return ("idle",) if switchboard.is_loaded() else ()

    @contextmanager
    def _clocked(self) -> Iterator[EventClock]:
        """An idle event costs less than reading a clock does, so whole steps are clocked, with each library in turn."""
        assert self._prepared
        plain, traced = map(switchboard.saved_route, (self._prepared["plain"], self._prepared["traced"]))

        def clock(steps: Step, drop: bool) -> int:
            (plain if drop else traced)()
            steps()  # The processor has to learn where the jumps now lead.
            start = time.perf_counter_ns()
            steps()
            return time.perf_counter_ns() - start

        yield clock
        traced()

    def _entries(self, step: Step) -> list[Entry]:
        self.drain()
        step()
        return [Entry(line.lstrip(), depth=max(0, line.index("[") - 1)) for line in self.take_lines()]

    def _launches(self) -> dict[str, Launch | str]:
        off = ((toolchain.SWITCH, "0"),)
        if toolchain.build_has_trace():
            return {
                "absent": "this build of torch has the trace compiled in; a release wheel can show 'absent'",
                "idle": Launch(off),
                "active": Launch(((toolchain.SWITCH, "1"),)),
            }
        return dict.fromkeys(STATES, Launch(off, (switchboard.build(),)))

    def _prepare(self) -> operators.Libraries | None:
        return None if toolchain.build_has_trace() else operators.build(switchboard.take_entered())

    def _notes(self, state: str, step: Step) -> list[str]:
        if state != "active" or not self._prepared:
            return []
        notes = []
        if missed := sorted(set(self._used_since_last_count) - set(self._prepared["operators"])):
            notes.append(f"the trace leaves out operators that were first used after warm-up: {_some(missed)}")
        if untraced := self._calls_without_a_line(step):
            notes.append(
                f"calls that are boxed or outside ATen print no line on a release wheel; "
                f"a step has {untraced.total()}: {_some(sorted(untraced))}"
            )
        return notes

    def _calls_without_a_line(self, step: Step) -> Counter[str]:
        """Counts the calls that the trace missed, by comparing it with the profiler, which also sees boxed calls."""
        if torch._C._autograd._profiler_enabled():
            return Counter()
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
            self.take_lines()
            step()
            traced = Counter(call[1] for call in map(_CALL.match, self.take_lines()) if call)
        recorded: Any = profile.profiler
        known = {name.partition(".")[0] for name in torch._C._dispatch_get_all_op_names()}
        return Counter(name for event in recorded.kineto_results.events() if (name := event.name()) in known) - traced


def _some(names: list[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
