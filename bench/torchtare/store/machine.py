"""Describes what a run ran on."""

import contextlib
import importlib.metadata
import os
import platform
import re
from pathlib import Path

import psutil
from asv.util import get_cpu_info

from torchtare.model.jobs import Gpu
from torchtare.model.plan import Settings
from torchtare.model.results import Environment, GpuRecord

METHOD = 3
"""The version of the sampling method.

Raise it when new times stop being comparable with old ones, which starts a new series in the history.
"""


def environment(settings: Settings, gpu: Gpu | None, card: GpuRecord | None) -> Environment:
    cpu, cores = get_cpu_info() or arm_model(Path("/proc/cpuinfo")), os.cpu_count() or 1
    hardware = re.sub(r"\((R|TM)\)|@.*", "", cpu)
    return Environment(
        # The default is not the host name, because a CI runner has a new one for every job.
        machine=settings.machine or "-".join([*re.findall(r"[a-z0-9]+", hardware.lower()), f"{cores}core"]),
        os=f"{platform.system()} {platform.release()}",
        arch=platform.machine(),
        cpu=cpu,
        cores=cores,
        memory=psutil.virtual_memory().total,
        threads=settings.threads,
        gpu=gpu.name if gpu else None,
        torchtare=importlib.metadata.version("torchtare"),
        method=METHOD,
        card=card,
    )


def arm_model(cpuinfo: Path) -> str:
    """On Arm the kernel gives no model name, only the numbers of the maker and of the design."""
    numbers = []
    with contextlib.suppress(OSError):
        numbers = re.findall(r"(?m)^CPU (?:implementer|part)\s*: (\w+)", cpuinfo.read_text("utf-8"))
    return " ".join([platform.machine(), *dict.fromkeys(numbers)])
