"""Questions that only a process with torch, or the user's code, in it can answer."""

from pathlib import Path

from torchtare.errors import SetupError
from torchtare.measure.workers import Failed, Skipped, Workshop
from torchtare.model.jobs import Imports, Launch, Outline, Reference
from torchtare.model.plan import Side

_TIMEOUT = 120.0


def describe(workshop: Workshop, *, with_gpu: bool) -> dict[str, str | None]:
    """The versions of Python and torch, and the name of the GPU if there is one."""
    with workshop.worker(Launch(), _TIMEOUT, pinned=False) as worker:
        try:
            facts: dict[str, str | None] = worker.ask("describe", with_gpu)
        except Failed as error:
            raise SetupError(f"torch does not work here: {error}") from None
    return facts


def outline(workshop: Workshop, side: Side, reference: Reference, suite_file: Path) -> Outline:
    with workshop.worker(Launch(), _TIMEOUT, pinned=False) as worker:
        try:
            worker.ask("enter", Imports(tuple(map(str, side.import_path)), str(suite_file.resolve().parent)))
            found: Outline = worker.ask("outline", reference)
        except (Failed, Skipped) as error:
            raise ValueError(f"cannot load '{reference.name}' from {reference.source}: {error}") from None
    return found
