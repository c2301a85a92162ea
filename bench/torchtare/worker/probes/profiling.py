"""Profiles steps by Python function and by operator. A profile explains a result and never decides one."""

import cProfile
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from types import CodeType
from typing import Any

import torch

from torchtare.feature import Step
from torchtare.model.profiles import Origin, Profile, Share, Spot
from torchtare.taps import profiles
from torchtare.taps.operators import shares
from torchtare.worker import loading


def functions(step: Step, steps: int, roots: Sequence[str]) -> Profile:
    """Profiles Python functions, counting time in C as the caller's own. `roots` hold the code under test."""
    with cProfile.Profile(builtins=False) as profiler:
        for _ in range(steps):
            step()
    modules = {file: name for name, file in loading.module_files().items()}
    entries: list[Any] = [each for each in profiler.getstats() if _is_wanted(each.code)]
    spots = {each.code: _spot(each.code, modules) for each in entries}
    found = Profile({})
    for entry in entries:
        spot = spots[entry.code]
        _add(found.shares, spot, entry, steps)
        found.origins[spot] = _origin(entry.code, roots)
        for call in entry.calls or ():
            if call.code in spots:
                _add(found.callers.setdefault(spots[call.code], {}), spot, call, steps)
    return found


def operators(step: Step, steps: int, device: torch.device) -> Profile:
    """Profiles operators, after ending any profiler that the feature has running."""
    profiles.stop()
    with torch.autograd.profiler.profile(use_kineto=True, use_device="cuda" if device.type == "cuda" else None) as ran:
        for _ in range(steps):
            step()
    return Profile(shares(ran.kineto_results.events(), steps))


def _is_wanted(code: CodeType | str) -> bool:
    return not (isinstance(code, str) or code.co_filename.startswith(loading.HARNESS))


def _spot(code: CodeType, modules: dict[str, str]) -> Spot:
    return Spot("function", getattr(code, "co_qualname", code.co_name), modules.get(code.co_filename, ""))


def _add(known: dict[Spot, Share], spot: Spot, entry: Any, steps: int) -> None:
    """Adds the entry to the spot's share, because several functions can have one name, as lambdas do."""
    calls, own, whole = known.get(spot, Share())
    known[spot] = Share(
        calls + entry.callcount / steps, own + entry.inlinetime / steps, whole + entry.totaltime / steps
    )


def _origin(code: CodeType, roots: Sequence[str]) -> Origin:
    if not os.path.isabs(code.co_filename):
        # This is generated code. torch.fx appends where it was generated, which differs between the sides.
        return Origin(code.co_filename.partition(" from ")[0], code.co_firstlineno, is_users=False)
    file = Path(code.co_filename).resolve()
    root = (
        None if loading.is_installed(str(file)) else next((each for each in roots if file.is_relative_to(each)), None)
    )
    folders = [root] if root else [each for each in map(os.path.realpath, sys.path) if file.is_relative_to(each)]
    shown = file.relative_to(max(folders, key=len)) if folders else file
    return Origin(str(shown), code.co_firstlineno, is_users=root is not None)
