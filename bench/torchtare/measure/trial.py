"""Runs a state once, in a process that is never timed, to see what it does."""

from dataclasses import dataclass
from pathlib import Path

from torchtare.measure import pacing
from torchtare.measure.setup import Setup
from torchtare.model.jobs import Loaded
from torchtare.model.samples import Slice


@dataclass(frozen=True)
class Trial:
    output: Path | None
    pace: pacing.Pace
    early_events: int
    """In set-up and warm-up."""
    events_per_step: float
    loaded: Loaded
    notes: list[str]


def run(setup: Setup, *states: str, keep_output: bool = False) -> Trial:
    output = setup.workshop.file("pt") if keep_output else None
    pieces: list[Slice] = []
    with setup.started(*states) as worker:

        def time(steps: int) -> Slice:
            pieces.append(worker.ask("time", steps))
            return pieces[-1]

        def events() -> int:
            return int(worker.ask("events")) if "active" in states else 0

        if output:
            worker.ask("save_output", str(output))
        for _ in range(pacing.MIN_WARM_UP - bool(output)):
            worker.ask("time", 1)
        early = events()
        pace = pacing.probe(time)
        per_step = (events() - early) / sum(piece.steps for piece in pieces)
        trial = Trial(output, pace, early, per_step, worker.ask("loaded"), worker.ask("notes"))
        worker.ask("finish")
    return trial


def first_output(setup: Setup, state: str) -> Path:
    output = setup.workshop.file("pt")
    with setup.started(state) as worker:
        worker.ask("save_output", str(output))
        worker.ask("finish")
    return output
