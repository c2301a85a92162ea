"""NVML's view of the simulated card. It has no function that sets anything."""

import os
from types import SimpleNamespace

import ledger

NVML_CLOCK_SM, NVML_CLOCK_MEM = 1, 2
NVML_COMPUTEMODE_EXCLUSIVE_PROCESS = 3


class NVMLError(Exception):
    pass


def _processes(handle):
    strangers = [0] if "SIMULATED_TROUBLE" in os.environ else []
    return [SimpleNamespace(pid=pid) for pid in [*ledger.held(), *strangers]]


globals().update(
    nvmlInit=lambda: None,
    nvmlDeviceGetHandleByUUID={"GPU-0": "the card"}.__getitem__,
    nvmlSystemGetDriverVersion=lambda: "580.1",
    nvmlDeviceGetMemoryInfo=lambda handle: SimpleNamespace(free=ledger.free()),
    nvmlDeviceGetClockInfo=lambda handle, kind: {NVML_CLOCK_SM: 1500, NVML_CLOCK_MEM: 2600}[kind],
    nvmlDeviceGetComputeMode=lambda handle: NVML_COMPUTEMODE_EXCLUSIVE_PROCESS * ledger.is_exclusive(),
    nvmlDeviceGetMaxClockInfo=lambda handle, kind: 1980,
    nvmlDeviceGetCurrentClocksThrottleReasons=lambda handle: int(os.environ.get("SIMULATED_TROUBLE", "1")),
    nvmlDeviceGetComputeRunningProcesses=_processes,
)
