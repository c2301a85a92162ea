"""The features that need no entry in a suite: the built-in ones, and those that installed packages add."""

import importlib.metadata
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from torchtare.model.jobs import STATES, Reference
from torchtare.spec import values

ENTRY_POINTS = "torchtare.features"
_IDLE_AND_ACTIVE = ("idle", "active")


@dataclass(frozen=True)
class Builtin:
    """Describes a built-in feature, so that a suite can be checked without importing torch.

    A test checks each description against the feature's class.
    """

    target: str
    states: tuple[str, ...]
    summary: str
    arguments: dict[str, Callable[[object], Any]] = field(default_factory=dict)
    """Maps each argument's name to the function that parses its value."""

    @property
    def reference(self) -> Reference:
        module, name = self.target.split(":")
        return Reference(f"torchtare_features.{module}", name)


BUILTIN = {
    "dispatch_trace": Builtin("dispatch_trace:DispatchTrace", STATES, "torch's nested trace of dispatcher calls"),
    "fsdp_prefetch": Builtin("fsdp_prefetch:FsdpPrefetch", STATES, "the labels around FSDP's prefetching"),
    "sync_timer": Builtin("sync_timer:SyncTimer", STATES, "dynamo_timed around the autotuner's device synchronize"),
    "pipeline_log": Builtin("pipeline_log:PipelineLog", STATES, "the pipeline runtime's debug line for each action"),
    "rank_folding": Builtin(
        "rank_folding:RankFolding", ("absent", "active"), "Dynamo's folding of get_rank() and get_world_size()"
    ),
    "record_function": Builtin("record_function:RecordFunction", STATES, "all of a step's record_function labels"),
    "record_function_fast": Builtin(
        "record_function_fast:RecordFunctionFast", STATES, "its _RecordFunctionFast labels"
    ),
    "profiler": Builtin("profiler:Profiler", _IDLE_AND_ACTIVE, "torch.profiler, on the host's operators"),
    "profiler_shapes": Builtin("profiler:ProfilerShapes", _IDLE_AND_ACTIVE, "the profiler with record_shapes"),
    "profiler_memory": Builtin("profiler:ProfilerMemory", _IDLE_AND_ACTIVE, "the profiler with profile_memory"),
    "profiler_stack": Builtin("profiler:ProfilerStack", _IDLE_AND_ACTIVE, "the profiler with with_stack"),
    "profiler_sampled": Builtin(
        "profiler_sampled:ProfilerSampled", STATES, "the profiler on one step in 100, exported", {"every": values.count}
    ),
    "execution_trace": Builtin("execution_trace:ExecutionTrace", STATES, "the ExecutionTraceObserver"),
    "flop_counter": Builtin("flop_counter:FlopCounter", _IDLE_AND_ACTIVE, "FlopCounterMode"),
    "anomaly_detection": Builtin(
        "anomaly_detection:AnomalyDetection", _IDLE_AND_ACTIVE, "autograd's anomaly detection"
    ),
    "module_hooks": Builtin("module_hooks:ModuleHooks", STATES, "forward hooks that time every module"),
    "dispatch_mode": Builtin(
        "dispatch_mode:DispatchMode", _IDLE_AND_ACTIVE, "a TorchDispatchMode that logs each operator"
    ),
    "python_dispatcher": Builtin(
        "python_dispatcher:PythonDispatcher", _IDLE_AND_ACTIVE, "the Python dispatcher, logging each operator and key"
    ),
    "debug_mode": Builtin("debug_mode:DebugMode", _IDLE_AND_ACTIVE, "DebugMode's log of calls"),
    "torch_trace": Builtin("torch_trace:TorchTrace", _IDLE_AND_ACTIVE, "the compiler's structured log, TORCH_TRACE"),
    "wait_counter": Builtin("wait_counter:WaitCounter", STATES, "a step's _WaitCounter guards"),
    "compile_markers": Builtin(
        "compile_markers:CompileMarkers", STATES, "the labels of Dynamo's record_runtime_overhead"
    ),
    "nvtx": Builtin("nvtx:Nvtx", _IDLE_AND_ACTIVE, "CUDA: emit_nvtx, a range for each operator"),
    "profiler_cuda": Builtin(
        "profiler_cuda:ProfilerCuda", _IDLE_AND_ACTIVE, "CUDA: the profiler on the host and the GPU"
    ),
    "memory_history": Builtin("memory_history:MemoryHistory", _IDLE_AND_ACTIVE, "CUDA: the allocator's history"),
    "sync_debug": Builtin("sync_debug:SyncDebug", _IDLE_AND_ACTIVE, "CUDA: a warning for each operator that waits"),
    "launch_blocking": Builtin("launch_blocking:LaunchBlocking", _IDLE_AND_ACTIVE, "CUDA: CUDA_LAUNCH_BLOCKING=1"),
    "event_timing": Builtin(
        "region_timing:EventTiming", _IDLE_AND_ACTIVE, "CUDA: timing the step with a pair of events"
    ),
    "synchronize_timing": Builtin(
        "region_timing:SynchronizeTiming", _IDLE_AND_ACTIVE, "CUDA: timing the step between two synchronizes"
    ),
}


def installed() -> dict[str, list[importlib.metadata.EntryPoint]]:
    """Returns the features that installed packages offer, keyed by name.

    None of them is imported here, because the controller never imports torch.
    """
    found: dict[str, list[importlib.metadata.EntryPoint]] = {}
    for point in importlib.metadata.entry_points(group=ENTRY_POINTS):
        if point.name not in BUILTIN:
            found.setdefault(point.name, []).append(point)
    return found
