"""Turns an audit into a suite, with a case and a budget for each piece."""

import dataclasses
import math
import os
import re
import shlex
from pathlib import Path
from typing import Any

import yaml

from torchtare import redaction
from torchtare.audit import proof
from torchtare.audit.model import Audit, Cost
from torchtare.errors import UsageError
from torchtare.model.jobs import Reference
from torchtare.model.plan import Group
from torchtare.model.workloads import Command

_HEAD = "# Each case holds one piece of instrumentation to a budget a little above the cost that an audit found.\n"
_SPARE_SHARE, _SPARE_POINTS = 0.25, 0.03
"""A budget has to lie clear of the cost, or no run could show the piece to be within it."""


def check(group: Group, file: Path) -> None:
    """Raises UsageError if the suite could not be written."""
    if os.path.lexists(file):
        raise UsageError(f"{file} exists already; remove it, or give --write another file")
    words = group.workload.words if isinstance(group.workload, Command) else ()
    if (shown := redaction.hidden_arguments(words)) != words or group.name != group.name.without_secrets:
        fix = "have the program read it from a variable"
        raise UsageError(f"the suite would hold a secret ({shlex.join(shown) or group.name.variant}); {fix}")


def text(audit: Audit, file: Path) -> str:
    program = _program(audit.group, file.resolve().parent)
    features: dict[str, Any] = {}
    cases = []
    for cost in audit.costs:
        name = re.sub(r"\W+", "_", cost.name.lower()).strip("_")[:40] or "piece"
        name += f"_{len(features)}" * (name in features)
        removal = dataclasses.asdict(proof.together(cost.pieces))
        features[name] = {"take_out": {key: value for key, value in removal.items() if value}}
        cases.append({"name": name, **program, "features": [name], **_bounds(cost)})
    suite = {"features": features, "cases": cases} if cases else {"cases": [{"name": audit.group.name.case, **program}]}
    written = yaml.dump(suite, None, _Dumper, default_flow_style=None, allow_unicode=True, sort_keys=False)
    return _HEAD * bool(cases) + written


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def _bounds(cost: Cost) -> dict[str, Any]:
    most = max(cost.overhead.high - 1, (cost.overhead.estimate - 1) * (1 + _SPARE_SHARE)) + _SPARE_POINTS
    period = max(each.period for each in cost.pieces)
    return {"budget": {"active": f"{math.ceil(100 * most)}%"}, "horizon": cost.steps} | (
        {"period": period} if period > 1 else {}
    )


def _program(group: Group, folder: Path) -> dict[str, Any]:
    """The keys of a case that say what to run, and how."""
    workload, world, is_a_program = group.workload, group.world, group.is_a_program
    keys: dict[str, Any]
    if isinstance(workload, Command):
        is_a_script = workload.words[:2] == ("python", workload.source)
        rest = {"script": os.path.relpath(workload.source, folder), "argv": workload.words[2:]} if is_a_script else {}
        keys = (rest or {"command": workload.words}) | {"step": workload.step}
    else:
        assert isinstance(workload, Reference)
        source = os.path.relpath(workload.source, folder) if workload.is_file else workload.source
        keys = {"workload": f"{source}:{workload.name}", "params": {k: [v] for k, v in group.name.params.items()}}
    keys |= {
        "devices": None if group.picks_its_device else group.name.device,
        "ranks": world and world.size,
        "backend": world and world.backend,
        "cores": group.cores,
        "threads": group.threads,
        "timeout": None if group.waits_for_progress else f"{group.timeout:g}s",
        "writable": group.writable,
        "network": is_a_program and group.network,
    }
    return {key: value for key, value in keys.items() if value}
