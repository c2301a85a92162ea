"""Questions that only a process with torch, or the user's code, in it can answer."""

from pathlib import Path

from torchtare.errors import SetupError
from torchtare.model.jobs import Interpreter, Reference, Signature
from torchtare.model.plan import Side
from torchtare.process.workers import Failed, Skipped, WorkerPool
from torchtare.sides import isolation

_TIMEOUT = 120.0


def interpreters(pool: WorkerPool, sides: list[Side], *, with_gpu: bool) -> dict[str, Interpreter]:
    """By side."""
    return {side.role: _interpreter(pool, side, with_gpu) for side in sides}


def signature(pool: WorkerPool, side: Side, reference: Reference, suite_file: Path) -> Signature:
    with pool.worker(side.launch, _TIMEOUT) as worker:
        try:
            worker.ask("enter", isolation.plain_imports(side, suite_file))
            found: Signature = worker.ask("signature", reference)
        except (Failed, Skipped) as error:
            cause = f" from {reference.source}: {error}" if reference.source else f": {str(error).splitlines()[-1]}"
            raise ValueError(f"cannot load '{reference.name}'{cause}") from None
    return found


def _interpreter(pool: WorkerPool, side: Side, with_gpu: bool) -> Interpreter:
    try:
        with pool.worker(side.launch, _TIMEOUT) as worker:
            found: Interpreter = worker.ask("describe", with_gpu)
    except (Failed, SetupError) as error:
        raise SetupError(f"torch does not work on the {side.role}: {error}") from None
    if side.overlay and not Path(found.torch_file).is_relative_to(side.overlay):
        raise SetupError(f"the {side.role} imports {found.torch_file} and not its patched torch; use a plain wheel")
    return found
