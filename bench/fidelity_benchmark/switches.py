"""Turns on what each built-in feature records, as a program without torchtare would."""

import functools
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch
from torch.nn.modules import module as modules
from torch.utils._python_dispatch import TorchDispatchMode


@contextmanager
def _profiler(**options: Any) -> Iterator[None]:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], **options) as profile:
        yield
    with tempfile.TemporaryDirectory() as folder:
        profile.export_chrome_trace(os.path.join(folder, "trace.json"))


@contextmanager
def _module_hooks() -> Iterator[None]:
    starts: list[int] = []
    calls: list[tuple[str, int, int]] = []

    def before(module: object, args: object) -> None:
        starts.append(time.time_ns())

    def after(module: object, args: object, output: object) -> None:
        calls.append((type(module).__name__, starts.pop(), time.time_ns()))

    with modules.register_module_forward_pre_hook(before), modules.register_module_forward_hook(after):
        yield


def _dispatch_mode() -> TorchDispatchMode:
    operators: list[object] = []

    class Listing(TorchDispatchMode):
        def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            operators.append(func)
            return func(*args, **(kwargs or {}))

    return Listing()  # type: ignore[no-untyped-call]


def _flop_counter() -> AbstractContextManager[object]:
    from torch.utils.flop_counter import FlopCounterMode

    return FlopCounterMode(display=False)


@contextmanager
def _python_dispatcher() -> Iterator[None]:
    """Lists each dispatch. torch has no public hook for that, so this replaces the method that picks a kernel."""
    from torch._dispatch.python import enable_python_dispatcher

    dispatches: list[object] = []

    def listing(operator: Any, key: Any) -> Any:
        dispatches.append((operator, key))
        return torch._ops.resolve_key(operator, key)

    overload: Any = torch._ops.OpOverload
    original, overload._get_dispatch = overload._get_dispatch, listing
    with enable_python_dispatcher():
        yield
    overload._get_dispatch = original


@contextmanager
def _execution_trace() -> Iterator[None]:
    with tempfile.TemporaryDirectory() as folder:
        observer = torch.profiler.ExecutionTraceObserver().register_callback(os.path.join(folder, "trace.json"))
        observer.start()
        yield
        observer.unregister_callback()


SWITCHES: dict[str, Callable[[], AbstractContextManager[object]]] = {
    "profiler": _profiler,
    "profiler_shapes": functools.partial(_profiler, record_shapes=True),
    "profiler_memory": functools.partial(_profiler, profile_memory=True),
    "record_function": _profiler,
    "module_hooks": _module_hooks,
    "dispatch_mode": _dispatch_mode,
    "flop_counter": _flop_counter,
    "anomaly_detection": functools.partial(torch.autograd.set_detect_anomaly, True),
    "python_dispatcher": _python_dispatcher,
    "execution_trace": _execution_trace,
}
