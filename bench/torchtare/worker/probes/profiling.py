"""Profiles steps by Python function and by operator. A profile explains a result and never decides one."""

import cProfile
import dataclasses
import functools
import itertools
import linecache
import os
import re
import sys
import time
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

import torch

from torchtare.feature import Step
from torchtare.model.profiles import NATIVE, Origin, Profile, Share, Spot
from torchtare.taps import profiles
from torchtare.taps.operators import shares
from torchtare.worker import installed
from torchtare.worker.off_clock import LEDGER

_TORCH = os.path.dirname(torch.__file__)
_NATIVE_NAME = re.compile(r"<(?:built-in method |built-in function |function |method )?'?([^\s'>]+)(?:' of '([^']+)')?")


def functions(step: Step, steps: int, roots: Sequence[str], paused_in: Callable[[], list[FrameType]] = list) -> Profile:
    """Profiles Python functions and the C functions that they call. `roots` hold the code under test.

    `paused_in` gives the frames in which a program stands between two steps. The profiler has to see those that end
    with each step begin, so one more step leads, and what that took is subtracted.
    """
    found, frames, before = Profile({}), paused_in(), []
    with cProfile.Profile() as profiler, LEDGER.observed(profiler.disable, profiler.enable):
        if frames:
            step()
            before = profiler.getstats()
        start, used, own = time.perf_counter(), time.process_time(), time.thread_time()
        for _ in range(steps):
            step()
        seconds, cpu, own = time.perf_counter() - start, time.process_time() - used, time.thread_time() - own
        entries = profiler.getstats()
    _take_in(found, entries, steps, tuple(roots))
    _take_in(found, before, -steps, tuple(roots))
    if loops := [frame.f_code for frame in paused_in() if frame in frames and _is_wanted(frame.f_code)]:
        users = (code for code in loops if _origin(code, code.co_filename, tuple(roots)).is_users)
        _add_the_loop(found, next(users, loops[0]), seconds / steps, tuple(roots))
    # Other threads get their share of the wall time, which is longer than their CPU time on a busy machine.
    displaced = min(seconds - own, seconds * (1 - own / max(cpu, 1e-9)))
    return dataclasses.replace(found, cpu=cpu / steps, displaced=max(0, displaced) / steps)


def _take_in(found: Profile, entries: list[Any], steps: int, roots: tuple[str, ...]) -> None:
    # Code objects compare equal across files, so they are told apart by identity.
    entries, spots = [each for each in entries if _is_wanted(each.code)], {}
    for entry in entries:
        spots[id(entry.code)] = spot = _spot(entry.code)
        if not isinstance(entry.code, str) and steps > 0:
            origin = _origin(entry.code, entry.code.co_filename, roots)
            namesakes = found.origins[spot].digest if spot in found.origins else 0
            found.origins[spot] = origin._replace(digest=origin.digest + namesakes)
        _add(found.shares, spot, entry, steps)
    for entry in entries:
        for call in entry.calls or ():
            if id(call.code) in spots:
                _add(found.callers.setdefault(spots[id(call.code)], {}), spots[id(entry.code)], call, steps)


def _add_the_loop(found: Profile, code: CodeType, seconds: float, roots: tuple[str, ...]) -> None:
    """The function that holds a program's loop never returns, so it gets the calls and time that are left over."""
    loop = _spot(code)
    for spot, share in found.shares.items():
        by_callers = map(sum, zip(Share(), *found.callers.get(spot, {}).values(), strict=True))
        rest = Share(*(whole - part for whole, part in zip(share, by_callers, strict=True)))
        if rest.calls > 1e-6:
            found.callers.setdefault(spot, {})[loop] = rest
    found.shares[loop] = Share(1, max(0, seconds - sum(share.own for share in found.shares.values())), seconds)
    found.origins[loop] = _origin(code, code.co_filename, roots)


def _spot(code: CodeType | str) -> Spot:
    if isinstance(code, str):
        return Spot("function", _native_name(code), NATIVE)
    return Spot("function", getattr(code, "co_qualname", code.co_name), _module(code.co_filename))


def operators(
    step: Step, steps: int, device: torch.device, before_stopping: Callable[[], None] = lambda: None
) -> Profile:
    """Profiles operators, after ending any profiler that the feature has running."""
    before_stopping()
    profiles.stop()
    off, on = (functools.partial(torch._C._autograd._enable_record_function, each) for each in (False, True))
    profile = torch.autograd.profiler.profile(use_kineto=True, use_device="cuda" if device.type == "cuda" else None)
    with profile as ran, LEDGER.observed(off, on):
        for _ in range(steps):
            step()
        before_stopping()
    return Profile(shares(ran.kineto_results.events(), steps))


def _is_wanted(code: CodeType | str) -> bool:
    return isinstance(code, str) or not code.co_filename.startswith(installed.HARNESS)


def _native_name(described: str) -> str:
    """Shortens cProfile's description of a C function, which can hold an address that differs between processes."""
    match = _NATIVE_NAME.match(described)
    return ".".join(filter(None, [match[2], match[1]])) if match else described


@functools.cache
def _module(filename: str) -> str:
    """Returns the file's path inside its package, which is the same in every checkout, environment and overlay."""
    if not os.path.isabs(filename):
        return ""
    file = Path(filename)
    # An overlay may hold a patched file of torch without the `__init__.py` files above it.
    torches = (each for each in file.parents if each.name == "torch" and Path(_TORCH, file.relative_to(each)).exists())
    packages = itertools.takewhile(lambda each: (each / "__init__.py").exists(), file.parents)
    top = next(torches, None) or [file, *packages][-1]
    return str(file.relative_to(top.parent))


def _add(known: dict[Spot, Share], spot: Spot, entry: Any, steps: int) -> None:
    """Adds the entry to the spot's share, because several functions can have one name, as lambdas do."""
    calls, own, whole = known.get(spot, Share())
    known[spot] = Share(
        calls + entry.callcount / steps, own + entry.inlinetime / steps, whole + entry.totaltime / steps
    )


@functools.cache
def _origin(code: CodeType, filename: str, roots: tuple[str, ...]) -> Origin:
    if not os.path.isabs(filename):
        # This is generated code. torch.fx appends where it was generated, which differs between the sides.
        return Origin(filename.partition(" from ")[0], code.co_firstlineno, is_users=False)
    shown, is_users = _place(filename, roots)
    last = max((line or 0 for *_, line in code.co_lines()), default=0)
    # The source is compared and not the bytecode, because the sides may run different versions of Python.
    source = "".join(linecache.getlines(filename)[code.co_firstlineno - 1 : last])
    return Origin(shown, code.co_firstlineno, is_users, zlib.crc32(source.encode(errors="replace")))


@functools.cache
def _place(filename: str, roots: tuple[str, ...]) -> tuple[str, bool]:
    """Returns a path that is the same wherever a side keeps the file, and whether the file is under test.

    The path starts at the root that holds the file, or else at the file's entry of the import path.
    """
    file = Path(filename).resolve()
    own = [] if installed.is_installed(str(file)) else [each for each in roots if file.is_relative_to(each)]
    folders = own[:1] or [each for each in map(os.path.realpath, sys.path) if file.is_relative_to(each)]
    return str(file.relative_to(max(folders, key=len)) if folders else file), bool(own)
