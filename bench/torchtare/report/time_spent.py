"""Where a command's time went, and what a longer `--time` would do."""

from collections.abc import Mapping
from typing import get_args

from torchtare.model.results import Run
from torchtare.model.samples import Shortfall, Stage
from torchtare.report import units

_NAMES = {
    "start_up": "start-up and imports",
    "verifying": "inspections",
    "replicates": "short trials",
    "long_runs": "long trials",
}


def at_the_end(run: Run) -> str:
    """The time that would decide the unsure rows is left to the last line, which counts them."""
    if not (spent := _stages(run.time_spent)):
        return ""
    return f"Time: {spent}." + (f" {_advice(run.time_to_reach)}." if run.time_to_reach else "")


def early(shortfall: Shortfall) -> str:
    so_far = f" (so far: {spent})" if (spent := _stages(shortfall.spent)) else ""
    return f"at this pace, time will run out first; {_advice(shortfall.needed)}{so_far}"


def _advice(seconds: float) -> str:
    return f"--time {units.duration(seconds)} should reach every row"


def _stages(spent: Mapping[Stage, float]) -> str:
    shown = (stage for stage in get_args(Stage) if round(spent.get(stage, 0)))
    return ", ".join(f"{_NAMES.get(stage, stage)} {spent[stage]:.0f} s" for stage in shown)
