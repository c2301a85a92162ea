"""A program as a workload: each call of its step lets it go on to the end of its next one."""

import os
import sys
import threading
import traceback
from collections.abc import Iterator
from types import FrameType
from typing import Any, NoReturn

import torch
from torch._C._dynamo.eval_frame import set_eval_frame

from torchtare.errors import OnlyInfers, ProgramEnded
from torchtare.model.jobs import Job, Load
from torchtare.model.workloads import Command
from torchtare.taps import profiles
from torchtare.worker import devices
from torchtare.worker.programs import iterations, named_step, samples

_COMPILED_BY = os.path.join("_dynamo", "eval_frame.py")
_ENDED, _ONLY_INFERS = "ended", "only infers"


class TookNoStep(ProgramEnded):
    """The process has ended before its first step. Another process of the command may be the one that takes them."""


class Running:
    """The program keeps the main thread, and the harness runs on it in a second greenlet.

    A thread would not do, because torch keeps its profiler and its modes for each, and only the main one gets signals.
    """

    def __init__(self, job: Job, program: Any, harness: Any) -> None:
        assert isinstance(job.workload, Command)
        self._job, self._command, self._program, self._harness = job, job.workload, program, harness
        self._ends, self._steps = iterations.Ends(self._pause), 0
        self._optimizers: iterations.Optimizers | None = None
        self._model: iterations.Model | None = None
        self._samples: samples.Samples | None = None
        self._elsewhere: named_step.WrapWhenImported | None = None
        self._is_stopping = False
        self.has_ended = self.is_failing = False
        self.loads: list[Load] = []
        self._watch_the_end()

    @property
    def model(self) -> str:
        return self._model.name if self._model else ""

    def workload(self) -> Iterator["Running"]:
        self._watch_the_steps()
        if self._command.from_start:
            self._ends.owner = os.getpid()
        else:
            self()
        yield self
        if not self.has_ended:
            # It ends as `sys.exit` would end it, so that its `with` and `finally` blocks and its data loaders finish.
            # It did not choose to stop here, so an error on its way out is not held against it.
            self._is_stopping = True
            self._program.throw(SystemExit(0))

    def __call__(self) -> object:
        output = _ENDED if self.has_ended else self._program.switch()
        if isinstance(output, list):
            self._steps += 1
            self._ends.owner = os.getpid()
            return output[0]
        if error := getattr(sys, "last_value", None):
            raise error
        devices.check_that_the_row_times(self._job.device)
        if self._command.cut == "whole" and not self._steps:
            self._steps += 1
            return None
        return self._explain(output)

    def frames(self) -> list[FrameType]:
        """Where the program stands, from the inside out."""
        return [] if self._command.from_start else [frame for frame, _ in traceback.walk_stack(self._program.gr_frame)]

    def end_open_labels(self) -> None:
        """Compiled code is inside a label that Python cannot reach. One more step ends it, and opens no other."""
        stack = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(self._program.gr_frame))
        if profiles.is_running() and any(file.endswith(_COMPILED_BY) for file in stack):
            torch._C._autograd._enable_record_function(False)
            try:
                self()
            finally:
                torch._C._autograd._enable_record_function(True)
        profiles.end_open_labels()

    def _watch_the_steps(self) -> None:
        command, ends = self._command, self._ends
        if command.cut == "whole":
            return
        if command.step:
            named_step.InMain.wrapper = ends.each_call_of
            self._elsewhere = named_step.WrapWhenImported(command.step, ends.each_call_of)
            if self._job.verifying:
                self._first_call = iterations.OutermostCalls(lambda *_: self._check_the_name())
        elif command.cut == "model":
            self._model = iterations.Model(ends, self._count_an_input if self._job.verifying else lambda _: None)
        else:
            optimizers = self._optimizers = iterations.Optimizers(ends)
            if self._job.verifying:
                self._samples = samples.Samples(lambda: optimizers.exist, lambda: self._switch(_ONLY_INFERS))
                self.loads = self._samples.of_steps

    def _check_the_name(self) -> None:
        """A process that calls a model is no launcher, so a name that its main file lacks is a mistake."""
        self._first_call.stop()
        if named_step.InMain.advice and not named_step.InMain.is_found:
            sys.exit(named_step.InMain.advice)

    def _count_an_input(self, given: object) -> None:
        if len(self.loads) < samples.STEPS_TO_COUNT:
            self.loads.append(Load(samples.size_of(given), 0))

    def _watch_the_end(self) -> None:
        """Python waits for its threads before it does anything else at exit, also in a child of `multiprocessing`.

        A process that exits with an error is left to do so, since its peers may be waiting for it.
        """
        module: Any = threading
        wait_for_threads, leave = module._shutdown, sys.exit

        def at_the_end() -> None:
            module._shutdown = wait_for_threads
            is_ours = self._ends.owner in (None, os.getpid()) and not self._harness.dead
            if is_ours and (self._is_stopping or not self.is_failing):
                self.has_ended = True
                self._switch(_ENDED)
            wait_for_threads()

        def noting_the_code(code: Any = None) -> NoReturn:
            self.is_failing = code not in (0, None)
            leave(code)

        module._shutdown, sys.exit = at_the_end, noting_the_code

    def _pause(self, output: object) -> None:
        self.is_failing = False
        if self._samples:
            self._samples.end_a_step()
        if not self._harness.dead:
            self._switch([output])

    def _switch(self, value: object) -> None:
        compiler = set_eval_frame(None)  # A step may end under `torch.compile`, which must not compile the harness.
        try:
            self._harness.switch(value)
        finally:
            set_eval_frame(compiler)

    def _explain(self, output: object) -> NoReturn:
        name, counted = self._command.name, self._samples
        if output == _ONLY_INFERS or (counted and counted.only_infers):
            raise OnlyInfers(f"{name} makes no optimizer; name the function that makes a step with --step")
        has_worked = self._model or (counted and counted.has_called_a_module and not self._has_an_optimizer)
        if self._steps or has_worked:
            raise ProgramEnded(f"{name} ended after {self._steps:,} steps")
        raise TookNoStep(self._why_it_never_stepped())

    @property
    def _has_an_optimizer(self) -> bool:
        return bool(self._optimizers and self._optimizers.exist)

    def _why_it_never_stepped(self) -> str:
        """It is empty where this process shows no sign of being meant to."""
        name, step, in_main = self._command.name, self._command.step, named_step.InMain
        if self._ends.was_in_a_thread:
            return f"{name} steps only in another thread; name a function that its main thread calls with --step"
        if self._has_an_optimizer:
            return (
                f"{name} made an optimizer and ended before it took a step, as when it resumes from a finished "
                "checkpoint; give it arguments that leave it steps to take, or name what else it repeats with --step"
            )
        if step and (in_main.is_found or (self._elsewhere and self._elsewhere.is_found)):
            return f"{name} ended without calling '{step}'; name a function that it calls once in each step"
        return in_main.advice
