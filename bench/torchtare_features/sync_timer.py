"""`dynamo_timed` around the device synchronize in Inductor's `CachingAutotuner` (pytorch PR 157747).

The synchronize and its timer are in torch 2.9 and 2.10. For later releases both are put back.
"""

import functools
import logging
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any
from unittest.mock import patch

from torch._dynamo import utils as dynamo_utils
from torch._dynamo.device_interface import DeviceGuard
from torch._inductor.runtime import triton_heuristics
from torch._logging._internal import TorchLogsFormatter, trace_log

import torchtare
from torchtare.feature import EventClock, Step
from torchtare.model.traces import Entry
from torchtare.taps import profiles
from torchtare.taps.stopwatch import Stopwatch
from torchtare_features import structured_log

TIMER = "CachingAutotuner.synchronize"

_heuristics: Any = triton_heuristics
_dynamo_timed = _heuristics.dynamo_timed
_make_launchers = _heuristics.CachingAutotuner._make_launchers
_TORCH_HAS_TIMER = TIMER in _make_launchers.__code__.co_consts


class SyncTimer(torchtare.Feature):
    """An event is one timed synchronize. It writes two chromium events to the trace log, a begin and an end."""

    _fires_on = "a step in which Inductor's autotuner makes its launchers"

    def __init__(self) -> None:
        self._written = 0

    def absent(self) -> AbstractContextManager[None]:
        return _synchronizing(drop_timer=True)

    def idle(self) -> AbstractContextManager[None]:
        return _synchronizing(drop_timer=False)

    @contextmanager
    def active(self) -> Iterator[None]:
        """Logs as TORCH_TRACE does: torch's own formatter, to a file that is flushed after each record."""
        with tempfile.TemporaryFile("w+", encoding="utf-8") as self._log, _synchronizing(drop_timer=False):
            handler = logging.StreamHandler(self._log)
            handler.setFormatter(TorchLogsFormatter(trace=True))
            trace_log.addHandler(handler)
            try:
                yield
            finally:
                trace_log.removeHandler(handler)

    def events(self) -> int:
        self.drain()
        return self._written // 2

    def drain(self) -> None:
        self._log.seek(0)
        self._written += self._log.read().count(f'"name": "{TIMER}"')
        self._log.seek(0)
        self._log.truncate()
        dynamo_utils.compilation_time_metrics.pop(TIMER, None)

    def _clocked_states(self) -> tuple[str, ...]:
        return "idle", "active"

    @contextmanager
    def _clocked(self) -> Iterator[EventClock]:
        stopwatch = Stopwatch()

        def timer(key: str, *args: Any, **kwargs: Any) -> Any:
            make = functools.partial(_dynamo_timed, key, *args, **kwargs)
            return stopwatch.around(make) if key == TIMER else make()

        with patch.object(_heuristics, "dynamo_timed", timer):
            yield stopwatch.run

    def _entries(self, step: Step) -> list[Entry]:
        with structured_log.heard() as logged:
            around = profiles.of_step(step)
        # Under a profiler the timer also makes a label, which would show the same wait twice.
        around = [entry for entry in around if not entry.name.startswith(TIMER)]
        return around + [entry for entry in logged if entry.name == TIMER]

    def _notes(self, state: str, step: Step) -> list[str]:
        if _TORCH_HAS_TIMER or state == "absent":
            return []
        return ["this torch no longer has the timed synchronize, so it was put back around the real method"]


@contextmanager
def _synchronizing(*, drop_timer: bool) -> Iterator[None]:
    """Every state keeps the synchronize and goes through the filter, so that only the timer differs."""
    dynamo_timed, nothing = _heuristics.dynamo_timed, nullcontext()

    def timer(key: str, *args: Any, **kwargs: Any) -> Any:
        return nothing if key == TIMER and drop_timer else dynamo_timed(key, *args, **kwargs)

    with ExitStack() as patches:
        patches.enter_context(patch.object(_heuristics, "dynamo_timed", timer))
        if not _TORCH_HAS_TIMER:
            patches.enter_context(patch.object(_heuristics.CachingAutotuner, "_make_launchers", _synchronize_first))
        yield


def _synchronize_first(autotuner: Any) -> None:
    if len(autotuner.launchers) != len(autotuner.compile_results):
        device = autotuner.get_device_interface()
        with (
            DeviceGuard(device, autotuner.triton_meta["device"]),
            _heuristics.dynamo_timed(TIMER, log_pt2_compile_event=False),
        ):
            device.synchronize(device.current_device())
    _make_launchers(autotuner)
