"""The rows of a config as benchmarks for plain `asv run`: a baseline's time, and each other state's overhead.

asv's own timer cannot pair states or prove that a feature fired, so each benchmark tracks what torchtare measures.
"""

import math
import os
import tempfile
from collections.abc import Callable

import torchtare
from torchtare.commands import planning
from torchtare.model.plan import Group
from torchtare.spec.loading import Request
from torchtare.store.asv_names import safe_name

_CONFIG = os.environ.get("TORCHTARE_ASV_CONFIG", "ci")
_TIMEOUT = 3600
"""Seconds. The config's `time` ends a row long before, but not the dispatch trace's build."""


def _benchmark(group: Group, state: str) -> Callable[[], float]:
    row_id, is_baseline = group.name.row_id(state), state == group.states[0]
    quantity = "time" if is_baseline else "overhead"

    def track() -> float:
        with tempfile.TemporaryDirectory() as results:
            result = torchtare.run(config=_CONFIG, k=row_id, results=results, quiet=True)
        row = next((row for row in result.rows if row.id == row_id), None)
        if row and row.status == "skipped":
            return math.nan
        value = row and (row.seconds if is_baseline else row.overhead and row.overhead.ratio)
        if not value:
            raise RuntimeError(result.text)
        return value

    # asv finds a benchmark by the last part of its name, and takes a hyphen for the start of a parameter's index.
    name = safe_name(".".join([*group.name.parts, state])).replace("-", "~2d~")
    vars(track).update(
        benchmark_name=f"{name}.track_{quantity}",
        pretty_name=f"{row_id} {quantity}, by plain asv",
        unit="seconds" if is_baseline else "ratio",
        less_is_better=True,
        version=group.version,
        timeout=_TIMEOUT,
    )
    return track


_ROWS = [(group, state) for group in planning.select(Request(config=_CONFIG)).groups for state in group.selected]
globals().update({f"row_{index}": _benchmark(*row) for index, row in enumerate(_ROWS)})
