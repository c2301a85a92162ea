"""Carries out the controller's requests. `model.protocol` says what each one means."""

import atexit
import contextlib
import gc
import os
import platform
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import torch

from torchtare.feature import Step
from torchtare.model import protocol
from torchtare.model.jobs import (
    CallableSignature,
    Compilation,
    Interpreter,
    Launch,
    Loaded,
    Signature,
    Survey,
    Variables,
)
from torchtare.model.pieces import Call, TrainingState
from torchtare.model.profiles import Profile
from torchtare.model.protocol import Request
from torchtare.model.samples import ClockedRound, Habits, Host, ModuleImport, SkippedWork, Slice, Synchronizing, cost
from torchtare.model.traces import Entry
from torchtare.model.workloads import Found
from torchtare.taps import profiles
from torchtare.worker import clock, devices, loading, process_group, swapping
from torchtare.worker.existing import kinds
from torchtare.worker.pieces import finding, training
from torchtare.worker.probes import (
    build,
    callgrind,
    calls,
    compilation,
    event_costs,
    heap,
    imports,
    io_audit,
    outputs,
    profiling,
    queues,
    resident,
    skipped_work,
    timers,
    unrun,
    waits,
)
from torchtare.worker.programs import start
from torchtare.worker.subject import Subject, make_feature

T = TypeVar("T")
_Handler = Callable[["Handlers", Any], T]
HANDLERS: dict[object, _Handler[Any]] = {}
_NANOSECONDS_BETWEEN_DRAINS = 5_000_000


def _handles(kind: Callable[..., Request[T]]) -> Callable[[_Handler[T]], _Handler[T]]:
    """Register a method for a kind of request. mypy checks that it returns what the request promises."""
    return lambda method: HANDLERS.setdefault(kind, method)


class Handlers:
    loader: loading.Loader
    _subject: Subject
    _io: io_audit.Watch
    _timers: timers.Watch
    _imports: tuple[int, dict[str, ModuleImport]]
    _compiler: compilation.Watch | None = None
    _queues: queues.BoundedQueues

    def __init__(self, keeps_account: bool, *, is_forked: bool) -> None:
        self._is_forked, self.keeps_account = is_forked, keeps_account
        self._account = clock.Account.if_sound() if keeps_account else None
        self.program: Callable[[], object] | None = None
        """The workload function that stands for a command."""
        self._undrained = 0
        self._timing_imports = contextlib.ExitStack()
        self._returned = unrun.Returned()
        self._program = clock.ProgramClock()
        self._memory_at_first: int | None = None
        self._inherited_memory = resident.peak() if is_forked else 0
        self._sizes_the_compilers_pool = compilation.POOL_SIZE not in os.environ
        if self._sizes_the_compilers_pool:
            compilation.size_pool(1)

    def wait_for_the_device(self) -> None:
        """This follows every request, so that no kernel of a frozen worker runs in another's turn."""
        if hasattr(self, "_subject"):
            self._subject.synchronize()

    def answer(self, request: Request[T]) -> T:
        handler: _Handler[T] = HANDLERS[type(request)]
        return handler(self, request)

    @_handles(protocol.At)
    def _at(self, request: protocol.At[Any]) -> Any:
        time.sleep(max(0, request.instant - time.monotonic()))
        return self.answer(request.request)

    @_handles(protocol.DescribeInterpreter)
    def _describe_interpreter(self, request: protocol.DescribeInterpreter) -> Interpreter:
        gpu, backends = devices.gpu() if request.with_gpu else None, process_group.backends()
        versions = platform.python_version(), str(torch.__version__)
        return Interpreter(*versions, torch.__file__, gpu, backends, build.describe())

    @_handles(protocol.CompareOutputs)
    def _compare_outputs(self, request: protocol.CompareOutputs) -> str | None:
        return outputs.difference(request.expected, request.actual)

    @_handles(protocol.EnterSide)
    def _enter_side(self, request: protocol.EnterSide) -> None:
        if request.imports.maps_libraries and self._is_forked:
            resident.map_the_parents_files()
        if request.imports.swapped:
            swapping.swap(request.imports.swapped)
        self.loader = loading.Loader(request.imports)

    @_handles(protocol.UseEmptyCaches)
    def _use_empty_caches(self, request: protocol.UseEmptyCaches) -> None:
        compilation.keep_caches_in(request.folder)
        if self._sizes_the_compilers_pool:  # Compiling is what is timed, so it gets the pool that a program would.
            compilation.size_pool(None)

    @_handles(protocol.ReadSignature)
    def _read_signature(self, request: protocol.ReadSignature) -> Signature:
        target = self.loader.load(request.reference)
        if request.reference.source:
            return loading.signature(target)
        return CallableSignature((), (), takes_any=callable(target))

    @_handles(protocol.Collect)
    def _collect(self, request: protocol.Collect) -> list[Found]:
        return kinds.collect(self.loader, request.workloads)

    @_handles(protocol.SurveyCommand)
    def _survey_command(self, request: protocol.SurveyCommand) -> Variables | None:
        main = start.in_this_interpreter(start.with_this_python(request.command.words))
        return main and start.variables_before_torch(main, request.command.step, self.loader.seen_as)

    @_handles(protocol.SurveyFeature)
    def _survey_feature(self, request: protocol.SurveyFeature) -> Survey:
        feature = make_feature(self.loader, request.source)
        launches: dict[str, Launch | str] = dict.fromkeys(loading.states_of(feature), Launch())
        if not isinstance(feature.period, int) or feature.period < 1:
            raise ValueError(f"the feature's period is {feature.period!r}; make it a whole number of steps")
        launches |= feature._launches()
        traits = feature._witness, feature._can_stop, feature._fires_on, feature._needs_cuda
        return Survey(launches, feature._builds(), feature.period, *traits)

    @_handles(protocol.WatchHabits)
    def _watch_habits(self, request: protocol.WatchHabits) -> None:
        self._io, self._timers = io_audit.Watch(filter(None, [self.loader.folders.own])), timers.Watch()
        if request.compiles or "torch._dynamo.output_graph" in sys.modules:
            self._compiler = compilation.Watch()

    @_handles(protocol.WatchImports)
    def _watch_imports(self, request: protocol.WatchImports) -> None:
        modules = dict(imports.OF_TORCH) if request.with_torch else {}
        self._imports = sum(each.nanoseconds for each in modules.values()), modules
        self._timing_imports.enter_context(imports.timed(modules))

    @_handles(protocol.ReadImports)
    def _read_imports(self, request: protocol.ReadImports) -> tuple[int, dict[str, ModuleImport]]:
        self._timing_imports.close()
        return self._imports

    @_handles(protocol.SetUp)
    def _set_up(self, request: protocol.SetUp) -> int:
        def set_up() -> None:
            self._subject = Subject(self.loader, request.job, request.states, self.program)
            self._subject.synchronize()

        return cost(clock.time_steps(set_up, 1, lambda: None, self._account if request.job.device == "cpu" else None))

    @_handles(protocol.BuildFeature)
    def _build_feature(self, request: protocol.BuildFeature) -> list[Any]:
        return [self._subject.feature._prepare()]

    @_handles(protocol.LeaveState)
    def _leave_state(self, request: protocol.LeaveState) -> tuple[int, int]:
        return self._subject.entered_in, self._subject.leave()

    @_handles(protocol.EnterState)
    def _enter_state(self, request: protocol.EnterState) -> bool:
        self._subject.go_on(request.state)
        return self._subject.is_told_the_state

    @_handles(protocol.CleanUp)
    def _clean_up(self, request: protocol.CleanUp) -> None:
        self._subject.close()
        self._returned.check_that_it_ran()

    @_handles(protocol.CollectLikeAProgram)
    def _collect_like_a_program(self, request: protocol.CollectLikeAProgram) -> None:
        gc.unfreeze()
        if request.copies_pages:
            # This writes to each object. Listing them does too, but the freed list leaves some processes 4% slower.
            gc.collect()

    @_handles(protocol.ContinueProgram)
    def _continue_program(self, request: protocol.ContinueProgram) -> tuple[Slice, list[int]]:
        subject, account = self._subject, self._sound_account()
        go_on = self._program.go_on_to_the_end if subject.program else self._program.go_on
        return go_on(subject.step, request.steps, subject.synchronize, account, request.clock_each)

    @_handles(protocol.StopFeature)
    def _stop_feature(self, request: protocol.StopFeature) -> Slice:
        closing = self._program.go_on(self._subject.close, 1, lambda: None, self._sound_account())[0]
        return clock.joined([*self._program.after_the_loop, closing], 1)

    @_handles(protocol.RunExitHandlers)
    def _run_exit_handlers(self, request: protocol.RunExitHandlers) -> Slice:
        def handlers() -> None:
            threading._shutdown()  # type: ignore[attr-defined]
            atexit._run_exitfuncs()
            del self._subject  # A program's objects are finalized when it ends, and so are the workload's.

        return self._program.go_on(handlers, 1, lambda: None, self._sound_account())[0]

    @_handles(protocol.FirstStep)
    def _first_step(self, request: protocol.FirstStep) -> Slice:
        returned = []
        piece = self._time(lambda: returned.append(self._subject.step()), 1)
        if self._subject.job.verifying:
            self._subject.check_device()
            self._returned = unrun.Returned(returned[0])
        if request.output:
            outputs.save(returned[0], request.output, self._subject.job.rank or process_group.rank())
        return piece

    @_handles(protocol.TimeSteps)
    def _time_steps(self, request: protocol.TimeSteps) -> Slice:
        piece = clock.time_steps(self._subject.step, request.steps, self._subject.synchronize, self._sound_account())
        self._drain_after(piece.wall)
        return piece

    @_handles(protocol.TimeEachStep)
    def _time_each_step(self, request: protocol.TimeEachStep) -> list[int]:
        return clock.time_each(self._subject.step, request.steps, self._subject.synchronize, self._sound_account())

    @_handles(protocol.TimeHost)
    def _time_host(self, request: protocol.TimeHost) -> list[Host]:
        subject, clocked = self._subject, waits.Waits()
        with clocked.clocking(waits.for_the_device() if subject.device.type == "cuda" else waits.for_the_ranks()):
            host = clock.time_host(subject.step, request.steps, subject.synchronize, lambda: clocked.lasted)
        self._drain_after(host.own + host.waited)
        return [host]

    @_handles(protocol.TimeDevice)
    def _time_device(self, request: protocol.TimeDevice) -> list[int]:
        times = waits.on_the_device(self._subject.step, request.steps, request.seconds_per_step)
        self._drain_after(round(request.steps * request.seconds_per_step * 1e9))
        return times

    @_handles(protocol.RunSteps)
    def _run_steps(self, request: protocol.RunSteps) -> None:
        self._time(self._subject.step, request.steps)

    @_handles(protocol.RecordCalls)
    def _record_calls(self, request: protocol.RecordCalls) -> list[int]:
        return finding.record(self._subject.step, request.steps)

    @_handles(protocol.ReadCalls)
    def _read_calls(self, request: protocol.ReadCalls) -> Call:
        return finding.ROOT

    @_handles(protocol.ReadTraining)
    def _read_training(self, request: protocol.ReadTraining) -> list[TrainingState]:
        return [training.after(self._subject.step, request.steps)]

    @_handles(protocol.CountInstructions)
    def _count_instructions(self, request: protocol.CountInstructions) -> Slice:
        return Slice(request.steps, 0, 0, instructions=callgrind.count(self._subject.step, request.steps))

    @_handles(protocol.CountSynchronizes)
    def _count_synchronizes(self, request: protocol.CountSynchronizes) -> Synchronizing:
        return waits.synchronizing(self._subject.step, request.steps, request.seconds_per_step)

    @_handles(protocol.CountCalls)
    def _count_calls(self, request: protocol.CountCalls) -> dict[str, float]:
        return calls.per_step(self._subject.step, request.steps, request.functions)

    @_handles(protocol.FindSkippedWork)
    def _find_skipped_work(self, request: protocol.FindSkippedWork) -> SkippedWork:
        if request.eagerly:
            torch.compiler.set_stance("force_eager")
        return skipped_work.find(self._subject.step, request.first, request.between, request.later)

    @_handles(protocol.ClockEvents)
    def _clock_events(self, request: protocol.ClockEvents) -> list[ClockedRound]:
        subject = self._subject
        return event_costs.rounds(subject.feature, lambda: self._time(subject.step, request.steps), request.rounds)

    @_handles(protocol.ProfileFunctions)
    def _profile_functions(self, request: protocol.ProfileFunctions) -> list[Profile]:
        program, roots = self._subject.program, (*request.roots, *map(self.loader.seen_as, request.roots))
        found = profiling.functions(self._subject.step, request.steps, roots, program.frames if program else list)
        self._subject.synchronize()
        return [found]

    @_handles(protocol.ProfileOperators)
    def _profile_operators(self, request: protocol.ProfileOperators) -> list[Profile]:
        subject = self._subject
        return [profiling.operators(subject.step, request.steps, subject.device, subject.end_open_labels)]

    @_handles(protocol.TraceStep)
    def _trace_step(self, request: protocol.TraceStep) -> list[Entry]:
        def step() -> None:
            self._subject.step()
            self._subject.end_open_labels()

        self._subject.end_open_labels()
        entries = self._subject.feature._entries(step)
        return profiles.of_step(step) if entries is None else entries

    @_handles(protocol.ReadNotes)
    def _read_notes(self, request: protocol.ReadNotes) -> list[str]:
        return self._subject.feature._notes(self._subject.state, self._subject.step)

    @_handles(protocol.CountEvents)
    def _count_events(self, request: protocol.CountEvents) -> int | None:
        return self._subject.events()

    @_handles(protocol.CountEventsByMember)
    def _count_events_by_member(self, request: protocol.CountEventsByMember) -> dict[str, int]:
        return self._subject.events_by_member()

    @_handles(protocol.ReadPeakMemory)
    def _read_peak_memory(self, request: protocol.ReadPeakMemory) -> tuple[int, int | None]:
        return resident.peak(), self._subject.gpus.peak_memory() if self._subject.gpus else None

    @_handles(protocol.NoteBoundedQueues)
    def _note_bounded_queues(self, request: protocol.NoteBoundedQueues) -> None:
        self._queues = queues.BoundedQueues()

    @_handles(protocol.DropQueuedItems)
    def _drop_queued_items(self, request: protocol.DropQueuedItems) -> float:
        return self._queues.drop_additions()

    @_handles(protocol.ReadMemory)
    def _read_memory(self, request: protocol.ReadMemory) -> int | None:
        if (used := heap.in_use(self._subject.device)) is None:
            return None
        self._memory_at_first = self._memory_at_first or used
        return used - self._memory_at_first

    @_handles(protocol.ReadCompilation)
    def _read_compilation(self, request: protocol.ReadCompilation) -> Compilation | None:
        found = self._compiler.so_far() if self._compiler else None
        return found if found != Compilation() else None

    @_handles(protocol.DescribeState)
    def _describe_state(self, request: protocol.DescribeState) -> tuple[bool, bool]:
        feature = self._subject.feature
        return feature._listens_to_more, self._subject.state in feature._clocked_states()

    @_handles(protocol.ReadHabits)
    def _read_habits(self, request: protocol.ReadHabits) -> Habits:
        found = Habits(self._io.used_io, self._timers.was_read)
        self._io.used_io = self._timers.was_read = False
        return found

    @_handles(protocol.DescribeLoaded)
    def _describe_loaded(self, request: protocol.DescribeLoaded) -> Loaded:
        loader, dynamo = self.loader, sys.modules.get("torch._dynamo.utils")
        compiled = bool(dynamo and dynamo.counters["stats"]["unique_graphs"])
        memory = resident.peak() - self._inherited_memory, devices.least_free(self._subject.device)
        code = loader.files(), loader.packages(), loader.shadowed()
        found = Loaded(*code, compiled, torch.get_num_threads(), *memory, loader.opened(), loader.started_python())
        found = replace(found, has_children=clock.has_children(), gpu=devices.in_use(self._subject.device))
        if program := self._subject.program:
            found = replace(
                found, loads=tuple(program.loads), model=program.model, holds_a_lock=io_audit.holds_a_lock()
            )
        return found

    def _time(self, step: Step, steps: int) -> Slice:
        return clock.time_steps(step, steps, self._subject.synchronize, self._sound_account())

    def _drain_after(self, nanoseconds: int) -> None:
        self._undrained += nanoseconds
        if self._subject.active and self._undrained > _NANOSECONDS_BETWEEN_DRAINS:
            self._subject.feature.drain()
            self._undrained = 0

    def _sound_account(self) -> clock.Account | None:
        """A device works on while its host is pre-empted, so on a GPU the wall clock is taken as it is."""
        return self._account if self._subject.device.type == "cpu" else None
