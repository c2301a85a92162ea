"""Runs code that owns the flow of control, and lets it hand that control back from any depth.

The code stays on the worker's main thread, as in a program. A thread of its own would not do, because torch keeps its
profiler and its modes for each thread, and only the main thread may handle signals.
"""

import contextlib
import contextvars
import os
import sys
import traceback
from collections.abc import Callable
from types import FrameType
from typing import Any

from torchtare.errors import Explained

_KEPT: list[object] = []
"""Code that is left paused must not be unwound by the garbage collector."""


class Paused:
    def __init__(self, run: Callable[[], object]) -> None:
        try:
            import greenlet
        except ImportError:
            raise Explained("this interpreter needs greenlet to run the workload; pip install greenlet") from None
        harness = greenlet.getcurrent()
        self._inner = greenlet.greenlet(run)
        # What a feature or the code has put in a context variable is seen by both.
        harness.gr_context = self._inner.gr_context = contextvars.copy_context()
        self.resume: Callable[..., Any] = self._inner.switch
        """Returns what the code passes to `pause` next, or what it returns. Its exceptions come out here."""
        self.pause: Callable[..., Any] = harness.switch
        self.throw: Callable[[BaseException], Any] = self._inner.throw
        _KEPT.append(self._inner)

    @property
    def has_ended(self) -> bool:
        return bool(self._inner.dead)

    def frames(self) -> list[FrameType]:
        """Where the code stands, from the inside out."""
        innermost = self._inner.gr_frame
        return [frame for frame, _ in traceback.walk_stack(innermost)] if innermost else []


def last_output(lines: int = 12) -> list[str]:
    """A program that refuses its arguments says why on standard error, which leads to the worker's log."""
    sys.stdout.flush()
    sys.stderr.flush()
    with contextlib.suppress(OSError):
        return os.pread(2, os.fstat(2).st_size, 0).decode(errors="replace").strip().splitlines()[-lines:]
    return []
