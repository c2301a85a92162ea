"""The command line that repeats a run."""

import os
from collections.abc import Mapping
from dataclasses import replace

from torchtare import redaction
from torchtare.model.plan import BASE, HEAD, Side
from torchtare.sides.assembly import Comparison
from torchtare.spec.loading import Request


def command(request: Request, comparison: Comparison | None, sides: list[Side]) -> list[str]:
    """Without `-k`. A ref becomes its commit, which means the same in the reader's clone."""
    refs = {side.role: side.ref or getattr(comparison, side.role).source for side in sides} if comparison else {}
    return ["torchtare", "gate" if comparison else "run", *_words(request, comparison, refs)]


def flags_for_any_commits(request: Request, comparison: Comparison) -> list[str]:
    """What follows the command's name, without `-k`, `--time`, `--base` and `--head`."""
    return _words(replace(request, time=None), comparison, {BASE: None, HEAD: None})


def _words(request: Request, comparison: Comparison | None, refs: Mapping[str, str | None]) -> list[str]:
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
        ("--cores", request.overrides.cores),
        ("--threads", request.overrides.threads),
        ("--timeout", request.overrides.timeout and f"{request.overrides.timeout:g}s"),
        ("--command", request.cases.command),
        ("--script", request.cases.script),
        ("--step", request.cases.step),
        *(("--pytest", path) for path in request.cases.pytest),
        ("--asv", request.cases.asv),
        *(("--writable", folder) for folder in request.overrides.writable),
    ]
    for role, ref in refs.items():
        spec = getattr(comparison, role)
        flags += [
            (f"--{role}", ref),
            (f"--{role}-python", spec.python),
            (f"--{role}-patch", spec.patch),
            *((f"--{role}-env", f"{key}={value}") for key, value in spec.env),
        ]
    words = [str(word) for flag, value in flags if value for word in (flag, value)]
    words += ["--network"] * request.overrides.network + ["--all"] * request.all_rows
    words += (f"--arg={word}" for word in request.cases.argv)  # After `--`, a report could not add `-k`.
    found: list[str] = redaction.hidden_arguments([*suites, *words], with_names=True)
    return found
