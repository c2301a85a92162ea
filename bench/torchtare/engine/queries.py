"""Questions that only a process with torch, or the user's code, in it can answer."""

from dataclasses import replace
from pathlib import Path

from torchtare.errors import SetupError, in_one_line
from torchtare.model import protocol
from torchtare.model.jobs import Folders, Interpreter, Reference, Sandbox, Signature
from torchtare.model.plan import Side
from torchtare.model.workloads import Existing, Found, Script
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
    if not Path(own.source).exists():
        return []
    if isinstance(own, Script):
        return [Found()]
    with launcher.folder() as folder, launcher.worker(side.launch, _TIMEOUT_SECONDS) as worker:
        try:
            imports = replace(isolation.plain_imports(side, suite_file), folders=Folders(folder))
            worker.ask(protocol.EnterSide(existing.with_libraries(imports)))
            return worker.ask(protocol.Collect(own))
        except (Failed, Skipped) as error:
            cause = "\n".join(filter(None, [str(error), gaps.certain(side, str(error))]))
            raise ValueError(f"cannot collect the benchmarks of the {side.role}: {cause}") from None


def _interpreter(launcher: Launcher, side: Side, with_gpu: bool) -> Interpreter:
    try:
        with launcher.worker(side.launch, _TIMEOUT_SECONDS) as worker:
            found = worker.ask(protocol.DescribeInterpreter(with_gpu))
    except (Failed, SetupError) as error:
        raise SetupError(f"torch does not work on the {side.role}: {error}") from None
    if side.overlay and not Path(found.torch_file).is_relative_to(side.overlay):
        raise SetupError(f"the {side.role} imports {found.torch_file} and not its patched torch; use a plain wheel")
    return found
