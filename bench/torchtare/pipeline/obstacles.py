"""Why a group cannot be measured here, as far as that is known before it is tried."""

from torchtare.measure import cores
from torchtare.model.jobs import Interpreter
from torchtare.model.plan import BASE, HEAD, Group, Settings
from torchtare.model.samples import Unmeasured


def obstacle(group: Group, found: dict[str, Interpreter], settings: Settings) -> Unmeasured | None:
    if group.name.device == "cuda":
        lacking = [role for role, each in found.items() if not each.gpu]
        reason = lacking and f"no CUDA device is available to torch {found[lacking[-1]].torch}"
        if settings.metric == "instructions":
            lacking, reason = [], "instructions are counted on the CPU alone"
        if reason and "cuda" in settings.require:
            return Unmeasured("failed", f"'cuda' is required, and {reason}")
        if lacking == [HEAD] and BASE in found:
            return Unmeasured("failed", f"skipped on the head alone: {reason}")
        if reason:
            return Unmeasured("skipped", reason)
    if (group.cores or 1) > cores.available():
        return Unmeasured("skipped", f"the case needs {group.cores} cores, and this machine has {cores.available()}")
    return None
