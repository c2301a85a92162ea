"""Questions that only a process with torch, or the user's code, in it can answer."""

import math
from dataclasses import replace
from pathlib import Path

from torchtare.engine import setup
from torchtare.engine.context import Deadline, RunContext
from torchtare.errors import USES_THE_GPU, SetupError, in_one_line
from torchtare.model import protocol
from torchtare.model.jobs import PLAIN, Folders, Interpreter, Reference, Sandbox, Signature
from torchtare.model.plan import Group, Side
from torchtare.model.workloads import Command, Existing, Found
from torchtare.process.launcher import Failed, Launcher, Skipped
from torchtare.sides import existing, gaps, isolation, sandboxes

_TIMEOUT_SECONDS = 120.0


def interpreters(launcher: Launcher, sides: list[Side], *, with_gpu: bool) -> dict[str, Interpreter]:
    return {side.role: _interpreter(launcher, side, with_gpu) for side in sides}


def signature(
    launcher: Launcher, side: Side, reference: Reference, suite_file: Path, sandbox: Sandbox | None
) -> Signature:
    imports = replace(isolation.plain_imports(side, suite_file), folders=Folders(checkouts=sandboxes.checkouts([side])))
    with launcher.worker(replace(side.launch, sandbox=sandbox), _TIMEOUT_SECONDS) as worker:
        try:
            worker.ask(protocol.EnterSide(imports))
            return worker.ask(protocol.ReadSignature(reference))
        except (Failed, Skipped) as error:
            cause = f" from {reference.source}: {error}" if reference.source else f": {in_one_line(error)}"
            cause += f"\n{gap}" if (gap := gaps.certain(side, str(error))) else ""
            raise ValueError(f"cannot load '{reference.name}'{cause}") from None


def collect(launcher: Launcher, side: Side, workloads: Existing, suite_file: Path) -> list[Found]:
    """Finds nothing where the side lacks the file or folder. Raises ValueError."""
    own, side = existing.on_side(workloads, side), existing.with_asv_config(side, workloads)
    if own.source and not Path(own.source).exists():
        return []
    if isinstance(own, Command):
        return [Found()]
    with launcher.folder() as folder, launcher.worker(side.launch, _TIMEOUT_SECONDS) as worker:
        try:
            imports = replace(isolation.plain_imports(side, suite_file), folders=Folders(folder))
            worker.ask(protocol.EnterSide(existing.with_libraries(imports)))
            return worker.ask(protocol.Collect(own))
        except (Failed, Skipped) as error:
            cause = "\n".join(filter(None, [str(error), gaps.certain(side, str(error))]))
            raise ValueError(f"cannot collect the benchmarks of the {side.role}: {cause}") from None


def takes_the_gpu(launcher: Launcher, side: Side, group: Group) -> bool:
    """Runs a program, with no feature, to its second step. What goes wrong here is left for the inspection."""
    assert isinstance(group.workload, Command)
    plain = replace(group, feature=None, workload=replace(group.workload, from_start=False), first_step=False)
    try:
        ready = setup.ready(RunContext(launcher, [side], [], Deadline(math.inf), 1), plain, side)
        with ready.opened(PLAIN) as worker:
            ready.set_up(worker, replace(ready.job, verifying=True), (PLAIN,))
            worker.ask(protocol.FirstStep())
    except (Failed, Skipped) as error:
        return str(error) == USES_THE_GPU
    return False


def _interpreter(launcher: Launcher, side: Side, with_gpu: bool) -> Interpreter:
    try:
        with launcher.worker(side.launch, _TIMEOUT_SECONDS) as worker:
            found = worker.ask(protocol.DescribeInterpreter(with_gpu))
    except (Failed, SetupError) as error:
        raise SetupError(f"torch does not work on the {side.role}: {error}") from None
    if side.overlay and not Path(found.torch_file).is_relative_to(side.overlay):
        raise SetupError(f"the {side.role} imports {found.torch_file} and not its patched torch; use a plain wheel")
    return found
