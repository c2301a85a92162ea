"""Tells where an iteration of a program's loop ends, from the calls that the program makes of torch."""

import functools
import os
import threading
from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
from torch.utils.data import get_worker_info

from torchtare.worker.probes.outputs import Updated

Function = Callable[..., Any]
CALLS_OF_A_MODEL = 3
"""A class of module that is called so often from outside any other is taken for the program's model."""


class Ends:
    """Calls `pause` with the step's output when a step has ended and no call that is watched is under way."""

    def __init__(self, pause: Callable[[object], None]) -> None:
        self._pause = pause
        self._depth = 0
        self._due: list[object] = []
        self.owner: int | None = None
        """The process that takes the steps. A fork of it, such as a loader's worker, runs freely."""
        self.was_in_a_thread = False

    def around(self, function: Function, ends: Callable[[tuple[Any, ...], Any], None] | None = None) -> Function:
        """`ends` gets the arguments and the result of each call, and may call `end`."""

        @functools.wraps(function)
        def watched(*args: Any, **kwargs: Any) -> Any:
            is_ours = threading.current_thread() is threading.main_thread()
            self._depth += is_ours
            try:
                output = function(*args, **kwargs)
            finally:
                self._depth -= is_ours
            if ends:
                self.was_in_a_thread |= not is_ours
                ends(args, output)
            if self._due and is_ours and not self._depth:
                result, self._due = self._due[0], []
                if self.owner == os.getpid() or (self.owner is None and get_worker_info() is None):
                    self._pause(result)
            return output

        return watched

    def end(self, output: object) -> None:
        """A call in another thread counts only while the main thread waits for it, as in a backward pass on a GPU."""
        if self._depth or threading.current_thread() is threading.main_thread():
            self._due = [output]

    def each_call_of(self, function: Function) -> Function:
        return self.around(function, lambda _, output: self.end(output))


class Optimizers:
    """An iteration ends with the step of the leading optimizer. Any other takes the lead by stepping twice before it.

    A step that `GradScaler` skips counts, and so does the replay of a CUDA graph that holds one.
    """

    def __init__(self, ends: Ends) -> None:
        self.exist = False
        self._ends, self._lead, self._others = ends, None, set[int]()
        self._nested = 0
        self._captured: torch.optim.Optimizer | None = None
        optimizer: Any = torch.optim.Optimizer
        scaler: Any = torch.amp.GradScaler
        graph: Any = torch.cuda.CUDAGraph
        # torch passes the `step` of each class through this function when it makes the first instance. Its public
        # hooks would not do. They run inside a `record_function`, which a profiler must not be restarted in.
        with_hooks = optimizer.profile_hook_step
        optimizer.profile_hook_step = staticmethod(lambda step: self._of_a_new_class(with_hooks(step)))
        scaler.step = self._stepping(scaler.step, lambda _, optimizer, *rest, **keywords: optimizer)
        graph.replay = self._stepping(graph.replay, lambda own: getattr(own, "_torchtare_optimizer", None))
        graph.capture_end = ends.around(graph.capture_end, self._end_a_capture)
        # An optimizer may step in a hook of the backward pass, whose frames cannot be put aside.
        torch.autograd.backward = ends.around(torch.autograd.backward)

    def _of_a_new_class(self, step: Function) -> Function:
        self.exist = True
        return self._stepping(step, lambda optimizer, *rest, **keywords: optimizer)

    def _stepping(self, function: Function, optimizer_of: Function) -> Function:
        """Only the outermost call counts, so an optimizer that wraps another counts once."""

        @functools.wraps(function)
        def stepping(*args: Any, **kwargs: Any) -> Any:
            self._nested += 1
            try:
                output = function(*args, **kwargs)
            finally:
                self._nested -= 1
            if not self._nested and (optimizer := optimizer_of(*args, **kwargs)):
                self._count(optimizer)
            return output

        return self._ends.around(stepping)

    def _count(self, optimizer: torch.optim.Optimizer) -> None:
        self._ends.was_in_a_thread |= threading.current_thread() is not threading.main_thread()
        if torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():
            self._captured = self._captured or optimizer  # To wait for the device now would break the capture.
            return
        # Its first parameter names it, since some loops make a new optimizer for each iteration.
        key: Any = id(next((each for group in optimizer.param_groups for each in group["params"]), None))
        if self._lead in (None, key) or key in self._others:
            self._lead = key
            self._others.clear()
            self._ends.end(Updated(optimizer))
        else:
            self._others.add(key)

    def _end_a_capture(self, args: tuple[Any, ...], _: object) -> None:
        args[0]._torchtare_optimizer, self._captured = self._captured, None


class OutermostCalls:
    """Reports each call of a module with parameters that is not made from inside another.

    It steps aside during such a call, so that the modules inside, and the compiler, find torch as it is.
    """

    def __init__(self, report: Callable[[torch.nn.Module, tuple[Any, ...], dict[str, Any]], None]) -> None:
        self._usual = usual = torch.nn.Module.__call__
        self.is_on = True

        def call(module: torch.nn.Module, *args: Any, **kwargs: Any) -> Any:
            if torch.compiler.is_compiling() or threading.current_thread() is not threading.main_thread():
                return usual(module, *args, **kwargs)
            _set_the_call(usual)
            try:
                if next(module.parameters(), None) is not None:
                    report(module, args, kwargs)
                return usual(module, *args, **kwargs)
            finally:
                _set_the_call(call if self.is_on else usual)

        _set_the_call(call)

    def stop(self) -> None:
        self.is_on = False
        _set_the_call(self._usual)


class Model:
    """Each call of the program's model ends a step."""

    def __init__(self, ends: Ends, on_input: Callable[[object], None]) -> None:
        self.name = ""
        self._ends, self._on_input, self._calls = ends, on_input, Counter[type]()
        self._watch = OutermostCalls(self._count)

    def _count(self, module: torch.nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        kind: Any = type(module)
        self._calls[kind] += 1
        if self._calls[kind] == CALLS_OF_A_MODEL:
            self._watch.stop()
            self.name = type(getattr(module, "_orig_mod", module)).__name__
            usual, ending = kind.__call__, self._ends.each_call_of(kind.__call__)

            def call(own: torch.nn.Module, *args: Any, **kwargs: Any) -> Any:
                if own is not module and type(own).__module__.startswith("torch.nn."):
                    return usual(own, *args, **kwargs)  # Other parts of the program use torch's classes too.
                self._on_input((args, kwargs))
                return ending(own, *args, **kwargs)

            kind.__call__ = call


def _set_the_call(call: Function) -> None:
    torch.nn.Module.__call__ = call  # type: ignore[method-assign]
