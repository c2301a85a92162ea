"""The command line that repeats a run."""

import os

from torchtare.model.plan import Side
from torchtare.sides.assembly import Comparison
from torchtare.spec.loading import Request


def command(request: Request, comparison: Comparison | None, sides: list[Side]) -> list[str]:
    """Without `-k`. A ref becomes its commit, which means the same in the reader's clone."""
    suites = [os.path.join(".", suite) if suite.startswith("-") else suite for suite in request.suites]
    threshold = request.overrides.threshold
    horizon = request.overrides.horizon
    flags: list[tuple[str, object]] = [
        ("--config", request.config),
        ("--threshold", threshold and f"{threshold * 100:.10g}%"),
        ("--time", request.time and f"{request.time:g}s"),
        ("--horizon", horizon and (f"{horizon.seconds:g}s" if horizon.seconds else str(horizon.steps))),
        ("--metric", request.metric != "time" and request.metric),
        *(("--device", device) for device in request.overrides.devices),
        *(("--feature", feature) for feature in request.overrides.features),
        ("--script", request.cases.script),
        ("--step", request.cases.step),
        *(("--pytest", path) for path in request.cases.pytest),
        ("--asv", request.cases.asv),
    ]
    for side in sides if comparison else ():
        spec = getattr(comparison, side.role)
        flags += [
            (f"--{side.role}", side.ref or spec.source),
            (f"--{side.role}-python", spec.python),
            (f"--{side.role}-patch", spec.patch),
            *((f"--{side.role}-env", f"{key}={value}") for key, value in spec.env),
        ]
    words = [str(word) for flag, value in flags if value for word in (flag, value)]
    words += (f"--arg={word}" for word in request.cases.argv)  # After `--`, a report could not add `-k`.
    return ["torchtare", "gate" if comparison else "run", *suites, *words]
