"""Runs a script as `__main__`, one step at a time."""

import ast
import contextlib
import functools
import os
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, FrameType, ModuleType
from typing import Any

import torch
from torch._C._dynamo.eval_frame import set_eval_frame

from torchtare.errors import Explained, ScriptEnded
from torchtare.model.workloads import Script
from torchtare.taps import profiles
from torchtare.worker.existing import step_ends
from torchtare.worker.existing.paused import Paused, last_output
from torchtare.worker.probes.outputs import Updated

_COMPILED_BY = os.path.join("_dynamo", "eval_frame.py")


def workload(script: Script, argv: tuple[str, ...], seen_as: Callable[[str], str]) -> Iterator["Running"]:
    """`argv` is added to the script's own arguments, and `seen_as` gives a path as the script is to see it."""
    running = Running(script, argv, seen_as)
    if not script.from_start:
        running()
    yield running
    running.stop()


class Running:
    """Each call lets the script go on to the end of its next step."""

    def __init__(self, script: Script, argv: tuple[str, ...], seen_as: Callable[[str], str]) -> None:
        self._script, self._name = script, Path(script.source).name
        self._steps = self._depth = 0
        self._owner = os.getpid(), threading.get_ident()
        self._called_in_a_thread = False
        self._elsewhere: step_ends.WrapWhenImported | None = None
        main = _become_main(script.source, *map(seen_as, (script.source, *script.argv, *argv)))
        self._paused = Paused(functools.partial(exec, self._compiled(main), vars(main)))

    def __call__(self) -> object:
        try:
            output = self._paused.resume()
        except SystemExit as exiting:
            if exiting.code not in (0, None):
                said = f"{self._name} exited with {exiting.code!r} after {self._steps:,} steps"
                raise Explained("\n".join([*last_output(), said])) from None
        if self._paused.has_ended:
            raise self._too_short() if self._steps else Explained(self._why_it_never_stepped())
        self._steps += 1
        return output[0]

    def frames(self) -> list[FrameType]:
        return self._paused.frames()

    def end_open_labels(self) -> None:
        """Compiled code is inside a label that Python cannot reach. One more step ends it, and opens no other."""
        if profiles.is_running() and any(frame.f_code.co_filename.endswith(_COMPILED_BY) for frame in self.frames()):
            torch._C._autograd._enable_record_function(False)
            try:
                self()
            finally:
                torch._C._autograd._enable_record_function(True)
        profiles.end_open_labels()

    def stop(self) -> None:
        """Ends the script as `sys.exit` would, so that its `with` and `finally` blocks and its data loaders finish.

        The script did not choose to stop here, so an error on its way out is not held against it.
        """
        if not self._paused.has_ended:
            with contextlib.suppress(Exception, SystemExit):
                self._paused.throw(SystemExit(0))

    def _compiled(self, main: ModuleType) -> CodeType:
        file, step = self._script.source, self._script.step
        if not os.path.isfile(file):
            raise Explained(f"this side has no {self._name}; each side runs its own copy, so commit it first")
        tree = ast.parse(Path(file).read_bytes(), file)
        if step is None:
            step_ends.wrap_optimizers(self._ending_a_step)
        elif step_ends.decorate(tree, file, step):
            setattr(main, step_ends.DECORATOR, self._ending_a_step)
        else:
            self._elsewhere = step_ends.WrapWhenImported(step, self._ending_a_step)
        return compile(tree, file, "exec", dont_inherit=True)

    def _ending_a_step(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Only the outermost call ends a step, so an optimizer that wraps another counts once."""
        is_an_optimizers = self._script.step is None

        @functools.wraps(function)
        def ending_a_step(*args: Any, **kwargs: Any) -> Any:
            if self._owner != (os.getpid(), threading.get_ident()):
                self._called_in_a_thread = True
                return function(*args, **kwargs)
            self._depth += 1
            try:
                output = function(*args, **kwargs)
            finally:
                self._depth -= 1
            if not self._depth:
                self._pause(Updated(args[0]) if is_an_optimizers else output)
            return output

        return ending_a_step

    def _pause(self, output: object) -> None:
        compiler = set_eval_frame(None)  # A step may end under `torch.compile`, which must not compile the harness.
        try:
            self._paused.pause([output])
        finally:
            set_eval_frame(compiler)

    def _too_short(self) -> ScriptEnded:
        fix = "give it arguments that make it run for a few seconds or more, such as more steps or epochs"
        return ScriptEnded(f"{self._name} ended after {self._steps:,} steps, too soon to be measured; {fix}")

    def _why_it_never_stepped(self) -> str:
        step = self._script.step
        if self._called_in_a_thread:
            return f"{self._name} steps only in another thread; name a function that its main thread calls with --step"
        if step is None:
            return (
                f"{self._name} ended before any optimizer of torch took a step in its process; if it does not train, "
                "name the function that makes a step, as in --step Model.forward, or with 'step:' in the case"
            )
        if self._elsewhere and not self._elsewhere.is_found:
            return f"{self._name} ended, and neither defines nor imports '{step}'; write package.module.name in full"
        return f"{self._name} ended without calling '{step}'; name a function that it calls once in each step"


def _become_main(file: str, seen_as: str, *argv: str) -> ModuleType:
    main = ModuleType("__main__")
    vars(main).update(__file__=seen_as, __builtins__=sys.modules["builtins"], __cached__=None)
    sys.modules["__torchtare_main__"] = sys.modules["__main__"]
    sys.modules["__main__"] = sys.modules["__mp_main__"] = main
    sys.argv[:] = [seen_as, *argv]
    sys.path.insert(0, os.path.dirname(file))
    return main
