"""Questions that only a process with torch, or the user's code, in it can answer."""

from pathlib import Path

from torchtare.errors import SetupError
from torchtare.model import protocol
from torchtare.model.jobs import Interpreter, Reference, Signature
from torchtare.model.plan import Side
from torchtare.process.launcher import Failed, Launcher, Skipped
from torchtare.sides import isolation

_TIMEOUT_SECONDS = 120.0


def interpreters(launcher: Launcher, sides: list[Side], *, with_gpu: bool) -> dict[str, Interpreter]:
    return {side.role: _interpreter(launcher, side, with_gpu) for side in sides}


def signature(launcher: Launcher, side: Side, reference: Reference, suite_file: Path) -> Signature:
    with launcher.worker(side.launch, _TIMEOUT_SECONDS) as worker:
        try:
            worker.ask(protocol.EnterSide(isolation.plain_imports(side, suite_file)))
            return worker.ask(protocol.ReadSignature(reference))
        except (Failed, Skipped) as error:
            cause = f" from {reference.source}: {error}" if reference.source else f": {str(error).splitlines()[-1]}"
            raise ValueError(f"cannot load '{reference.name}'{cause}") from None


def _interpreter(launcher: Launcher, side: Side, with_gpu: bool) -> Interpreter:
    try:
        with launcher.worker(side.launch, _TIMEOUT_SECONDS) as worker:
            found = worker.ask(protocol.DescribeInterpreter(with_gpu))
    except (Failed, SetupError) as error:
        raise SetupError(f"torch does not work on the {side.role}: {error}") from None
    if side.overlay and not Path(found.torch_file).is_relative_to(side.overlay):
        raise SetupError(f"the {side.role} imports {found.torch_file} and not its patched torch; use a plain wheel")
    return found
