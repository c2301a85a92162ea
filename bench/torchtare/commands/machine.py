"""Finds out what this machine can run of a plan, and opens the context in which it is run."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from torchtare.commands.planning import Plan
from torchtare.engine import queries
from torchtare.engine.context import Deadline, RunContext
from torchtare.engine.shared_imports import SharedImports
from torchtare.model.jobs import Interpreter
from torchtare.model.plan import BASE, HEAD, Group
from torchtare.model.samples import Unmeasured
from torchtare.process import cores
from torchtare.process.gpu import GpuMonitor
from torchtare.quantities import instructions


class Machine(NamedTuple):
    context: RunContext
    interpreters: dict[str, Interpreter]
    """The interpreter of each side."""
    obstacles: dict[str, Unmeasured]
    """Why a group cannot be measured here, for each group's id."""
    runnable: list[Group]


@contextlib.contextmanager
def open_machine(plan: Plan, groups: list[Group]) -> Iterator[Machine]:
    """The run's time allowance starts now. Raises SetupError."""
    settings = plan.settings
    with_gpu = any(group.name.device == "cuda" for group in groups)
    found = queries.interpreters(plan.pool, plan.sides, with_gpu=with_gpu)
    obstacles = {group.name.id: why for group in groups if (why := _obstacle(group, found, plan))}
    runnable = [group for group in groups if group.name.id not in obstacles]
    gpu = found[HEAD].gpu
    with cores.claim(max([1, *(group.cores_wanted(settings.threads) for group in runnable)])) as claimed:
        monitor = GpuMonitor(gpu) if gpu else None
        shared = SharedImports() if settings.share_imports else None
        lanes = min(settings.lanes or cores.available(), cores.available())
        deadline = Deadline(settings.time)
        rest = monitor, shared, settings.require, settings.time_is_set
        context = RunContext(plan.pool, plan.sides, claimed, deadline, lanes, *rest)
        yield Machine(context, found, obstacles, runnable)


def build_warning(found: dict[str, Interpreter]) -> str | None:
    """Says how the sides' builds differ in more than their version, if they do."""
    base, head = found.get(BASE, found[HEAD]).build, found[HEAD].build
    differences = [f"{key} {base[key]} against {head[key]}" for key in base if base[key] != head.get(key, base[key])]
    if not differences:
        return None
    listed = ", ".join(differences)
    return f"the base's build differs from the head's in more than its version ({listed}), which may explain a change"


def _obstacle(group: Group, found: dict[str, Interpreter], plan: Plan) -> Unmeasured | None:
    """Why the group cannot be measured here, as far as that is known before it is tried."""
    on_gpu = group.name.device == "cuda"
    lacking = {role: reason for role, each in found.items() if (reason := _lack(group, each))}
    reason = lacking.get(HEAD) or lacking.get(BASE)
    no_device = on_gpu and not all(each.gpu for each in found.values())
    if plan.settings.metric == "instructions" and (unfit := instructions.obstacle(group)):
        lacking, no_device, reason = {}, on_gpu, unfit
    if no_device and "cuda" in plan.settings.require:
        return Unmeasured("failed", f"'cuda' is required, and {reason}")
    if list(lacking) == [HEAD] and BASE in found:
        return Unmeasured("failed", f"skipped on the head alone: {reason}")
    if reason:
        return Unmeasured("skipped", reason)
    if (needed := group.cores or group.threads or 1) > cores.available():
        return Unmeasured("skipped", f"the case needs {needed} cores, and this machine has {cores.available()}")
    return None


def _lack(group: Group, found: Interpreter) -> str | None:
    on_gpu, world = group.name.device == "cuda", group.world
    if on_gpu and not found.gpu:
        return f"no CUDA device is available to torch {found.torch}"
    if world and world.backend == "nccl" and not on_gpu:
        return "NCCL runs only on GPUs"
    if world and world.backend not in found.backends:
        return f"this build of torch {found.torch} has no {world.backend} backend"
    if world and world.backend == "nccl" and found.gpu and group.local_processes > found.gpu.count:
        return f"NCCL needs a GPU for each of {world.size} ranks, and there are {found.gpu.count}"
    return None
