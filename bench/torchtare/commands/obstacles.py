"""Why a group cannot be measured here, as far as that is known before it is tried."""

from torchtare.model.jobs import Interpreter
from torchtare.model.plan import BASE, HEAD, Group, Settings
from torchtare.model.samples import Unmeasured
from torchtare.process import cores


def obstacle(group: Group, found: dict[str, Interpreter], settings: Settings) -> Unmeasured | None:
    on_gpu = group.name.device == "cuda"
    lacking = {role: reason for role, each in found.items() if (reason := _lack(group, each))}
    reason = lacking.get(HEAD) or lacking.get(BASE)
    no_device = on_gpu and not all(each.gpu for each in found.values())
    if settings.metric == "instructions" and (on_gpu or group.processes > 1):
        lacking, no_device = {}, on_gpu
        reason = f"instructions are counted {'on the CPU' if on_gpu else 'in one process'} alone"
    if no_device and "cuda" in settings.require:
        return Unmeasured("failed", f"'cuda' is required, and {reason}")
    if list(lacking) == [HEAD] and BASE in found:
        return Unmeasured("failed", f"skipped on the head alone: {reason}")
    if reason:
        return Unmeasured("skipped", reason)
    if (group.cores or 1) > cores.available():
        return Unmeasured("skipped", f"the case needs {group.cores} cores, and this machine has {cores.available()}")
    return None


def _lack(group: Group, found: Interpreter) -> str | None:
    on_gpu, world = group.name.device == "cuda", group.world
    if on_gpu and not found.gpu:
        return f"no CUDA device is available to torch {found.torch}"
    if world and world.backend == "nccl" and not on_gpu:
        return "NCCL runs only on GPUs"
    if world and world.backend not in found.backends:
        return f"this build of torch {found.torch} has no {world.backend} backend"
    if world and world.backend == "nccl" and found.gpu and world.size > found.gpu.count:
        return f"NCCL needs a GPU for each of {world.size} ranks, and there are {found.gpu.count}"
    return None
