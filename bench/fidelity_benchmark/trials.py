"""What is tried, how often, and what is kept of each trial."""

import itertools
import math
from dataclasses import dataclass, field

from fidelity_benchmark.costs import COSTS

STEPS = ("short", "medium", "long")
FEATURES = (
    "profiler",
    "module_hooks",
    "dispatch_mode",
    "anomaly_detection",
    "execution_trace",
    "flop_counter",
    "record_function",
    "python_dispatcher",
    "profiler_shapes",
    "profiler_memory",
)
LOADS = ("quiet", "busy")
IDENTICAL_RUNS, SHORT_RUNS = 100, 30
_SHORT_SECONDS = (4, 2.5, 5, 0.5, 3.5, 6, 3, 2, 4.5, 7)
"""Start-up takes two or three of these seconds, so a gate gets anything from no trial to a few."""


@dataclass(frozen=True)
class Trial:
    """One whole torchtare command."""

    experiment: str
    name: str = ""
    """The planted cost, the feature, or the load on the machine."""
    step: str = ""
    time: float = 90
    """The seconds that the command is given as `--time`."""
    number: int = 0


@dataclass(frozen=True)
class Result:
    """What torchtare said of the row, and what the plain programs showed. Ratios are plain: 1.05 is 5% more."""

    code: int
    seconds: float
    verdict: str | None = None
    steps: dict[str, float] | None = None
    """The row's `change` in a gate, and otherwise its `overhead`."""
    total: dict[str, float] | None = None
    """The change of the check `total` in a gate, and otherwise the row's `total_overhead`."""
    horizon: dict[str, float] | None = None
    true_totals: list[float] = field(default_factory=list)
    """One ratio for each pair of plain programs."""
    true_steps: list[float] = field(default_factory=list)
    reason: str | None = None
    """Why the row failed or was skipped."""


Results = dict[Trial, Result]


def schedule(share: float = 1) -> dict[str, list[Trial]]:
    """Returns each experiment's trials. A smaller share is the start of a larger one, so a log can be extended."""

    def first(trials: list[Trial]) -> list[Trial]:
        return trials[: math.ceil(len(trials) * share)]

    identical = zip(range(math.ceil(IDENTICAL_RUNS * share)), itertools.cycle(STEPS))
    short = zip(range(SHORT_RUNS), itertools.cycle(STEPS), itertools.cycle(_SHORT_SECONDS))
    return {
        "planted": first([Trial("planted", name, cost.step) for name, cost in COSTS.items()]),
        "features": first([Trial("features", name) for name in FEATURES]),
        "short": first([Trial("short", "", step, time, number) for number, step, time in short]),
        "identical": [Trial("identical", load, step, number=number) for number, step in identical for load in LOADS],
    }
