"""Turns a request into a reply, whatever happens while it is carried out."""

import sys
import traceback
from typing import Any

from torchtare.errors import Explained, OnlyInfers, ProgramEnded
from torchtare.feature import Skip
from torchtare.model.protocol import Reply, Request
from torchtare.worker.handlers import HANDLERS, Handlers
from torchtare.worker.installed import HARNESS
from torchtare.worker.programs.running import TookNoStep

_KINDS: dict[type, Any] = {ProgramEnded: "ended", OnlyInfers: "only infers", TookNoStep: "no step"}


def answer(handlers: Handlers, request: Request[Any]) -> Reply:
    known = len(sys.modules)
    try:
        value = HANDLERS[type(request)](handlers, request)  # This saves a frame under the step.
        handlers.wait_for_the_device()
    except Skip as skip:
        return Reply("skip", str(skip) or "no reason was given")
    except Explained as error:
        return Reply(_KINDS.get(type(error), "error"), str(error))
    except BaseException as error:  # SystemExit too: a workload that exits has not been measured.
        return Reply("error", _users_traceback(error))
    if len(sys.modules) == known:
        return Reply("value", value)
    # torch's test helpers change global flags as they are imported, so no other row should inherit them.
    new = list(sys.modules)[known:]
    parts = (name for name in new if name.startswith(("torch.", "numpy.random")) and ".testing._internal" not in name)
    return Reply("value", value, tuple(parts))


def _users_traceback(error: BaseException) -> str:
    report, noise = traceback.TracebackException.from_exception(error), (HARNESS, "<frozen importlib", "<frozen runpy")
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(noise)]
    return "".join(report.format()).rstrip()
