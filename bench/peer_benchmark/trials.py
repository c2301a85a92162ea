"""What is tried, how often, and in which order."""

import itertools
import math
from dataclasses import dataclass, replace
from typing import Literal

OURS = "torchtare"
ASV, ASV_SAME_TIME, ASV_BEST = "asv continuous", "asv, our time", "asv, best settings"
PEERS = {ASV: 9, ASV_SAME_TIME: 3, ASV_BEST: 3, "pytest-benchmark": 9, "pyperf": 3}
"""Maps each peer to its number of runs on each change. The slow ones get one run for each kind of step."""
PLAIN = "plain process"
"""Imports, sets up and runs three steps. Its time, F, is the unit of the targets on real workloads."""
LAUNCHED_KINDS = ("nanogpt", "torchrun", "hydra", "accelerate")
REAL_KINDS = ("transformers", "lightning", "patch", "fsdp", "releases", "bench", *LAUNCHED_KINDS)
KINDS = ("dispatch", "training", "memory")
_HUNDRED_UNITS = ("dispatch", "memory")
"""The training step is 20 units, so it has no exact 1% or 2%."""
Verdict = Literal["slower", "not slower", "undecided", "error", "faster", "wrong", "decided"]
"""The last three are only for real workloads, where "not slower" means `same`."""


@dataclass(frozen=True)
class Trial:
    """One whole command, on a head that is slower than its base by a known amount."""

    experiment: str
    percent: int = 0
    tool: str = OURS
    form: str = "work"
    threshold: float = 3
    rows: int = 1
    kind: str = "dispatch"
    number: int = 0


@dataclass(frozen=True)
class Result:
    verdict: Verdict
    seconds: float
    figure: float | None = None
    """The change in per cent that torchtare estimated. For `harness`, the nanoseconds of a step.

    For `bench`, the error in per cent of the least exact cost per event.
    """
    memory: int | None = None
    horizon: float | None = None
    """The seconds that the row's long trials covered."""
    first_cause: str | None = None
    time_spent: dict[str, float] | None = None
    """The seconds of each stage of the command, as its report gives them."""
    holds_zero: bool = False
    """Whether the interval of the change includes no change."""
    plain_figure: float | None = None
    """For a command, the change in per cent that a plain run had just afterwards."""
    is_sharp: bool = False
    """For `bench`, whether each overhead under 10% is known to 2.5 points, and each other to a tenth of itself."""


def schedule(share: float = 1) -> dict[str, list[Trial]]:
    """Returns each experiment's trials. The series are interleaved evenly, so that drift affects all alike."""

    def series(trial: Trial, count: int, kinds: tuple[str, ...] = KINDS) -> list[Trial]:
        numbered = zip(range(math.ceil(count * share)), itertools.cycle(kinds))
        return [replace(trial, kind=kind, number=number) for number, kind in numbered]

    def both(trial: Trial, count: int, kinds: tuple[str, ...] = KINDS) -> list[list[Trial]]:
        return [series(replace(trial, percent=0), count, kinds), series(trial, count, kinds)]

    def real(trial: Trial, count: int, peers: tuple[str, ...] = (ASV, "pytest-benchmark")) -> list[list[Trial]]:
        counts = {PLAIN: count, OURS: count, **dict.fromkeys(peers, 5)}
        return [series(replace(trial, tool=tool), runs, (trial.kind,)) for tool, runs in counts.items()]

    beside_us = {tool: count for tool, count in PEERS.items() if tool != "pyperf"}
    experiments = {
        "peers": [
            series(Trial("peers"), 100),
            series(Trial("peers", 5), 60),
            *(each for tool, count in beside_us.items() for each in both(Trial("peers", 5, tool), count)),
        ],
        "pyperf": both(Trial("peers", 5, "pyperf"), PEERS["pyperf"]),
        "busy": both(Trial("busy", 5), 30),
        "crowded": [series(Trial("crowded", 70, threshold=10), 10)],
        "large": [series(Trial("large", 10, tool, threshold=5), 10, ("large",)) for tool in (PLAIN, OURS)],
        "fine": both(Trial("fine", 2, threshold=1), 20, _HUNDRED_UNITS),
        "finest": both(Trial("finest", 1, threshold=0.5), 20, _HUNDRED_UNITS),
        "interpreters": both(Trial("interpreters", 5), 20),
        "instructions": both(Trial("instructions", 1, threshold=0.5), 5, _HUNDRED_UNITS),
        "hidden": [series(Trial("hidden", 10, form=form), 10) for form in ("stall", "sleep", "thread")],
        "harness": [series(Trial("harness"), 3, ("nothing",))],
        "scale": [series(Trial("scale", rows=rows), 5, ("dispatch",)) for rows in (10, 100)],
        "transformers": real(Trial("transformers", 3, threshold=2, kind="transformers"), 20),
        "transformers-same": real(Trial("transformers-same", threshold=2, kind="transformers"), 20),
        # pytest-benchmark takes only whole per cents for a threshold.
        "transformers-fine": real(Trial("transformers-fine", 1, threshold=0.5, kind="transformers"), 10, (ASV,)),
        "lightning": real(Trial("lightning", 5, kind="lightning"), 10),
        "patch": real(Trial("patch", 10, kind="patch"), 10),
        "fsdp": real(Trial("fsdp", form="labels", kind="fsdp"), 5, peers=()),
        "releases": real(Trial("releases", threshold=5, kind="releases"), 3, peers=()),
        **{kind: real(Trial(kind, 10, threshold=5, kind=kind), 10, peers=()) for kind in LAUNCHED_KINDS},
        **{f"{kind}-same": [series(Trial(f"{kind}-same", threshold=5), 10, (kind,))] for kind in LAUNCHED_KINDS},
        **{name: [series(Trial(name), 3, ("bench",))] for name in ("bench", "bench-busy")},
    }
    return {name: _interleaved(each) for name, each in experiments.items()}


def _interleaved(series: list[list[Trial]]) -> list[Trial]:
    places = {trial: (trial.number + 0.5) / len(each) for each in series for trial in each}
    return sorted(places, key=places.__getitem__)
