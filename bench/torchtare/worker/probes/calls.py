"""Counts the calls of the functions that a patch to torch changed."""

import cProfile
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from types import CodeType

from torchtare.feature import Step
from torchtare.model.jobs import Watched
from torchtare.worker.off_clock import LEDGER

_Place = tuple[str, int, str]


def per_step(step: Step, steps: int, functions: Sequence[Watched]) -> dict[str, float]:
    with cProfile.Profile() as profile, LEDGER.observed(profile.disable, profile.enable):
        for _ in range(steps):
            step()
    counts = _counts(profile)
    calls: dict[str, float] = defaultdict(float)
    for each in functions:
        calls[each.name] += counts[_of_watched(each)] / steps
    return dict(calls)


def _counts(profile: cProfile.Profile) -> Counter[_Place]:
    counts = Counter[_Place]()
    for entry in profile.getstats():
        if not isinstance(entry.code, str):
            counts[_of_code(entry.code)] += entry.callcount
    return counts


def _of_code(code: CodeType) -> _Place:
    return code.co_filename, code.co_firstlineno, code.co_name


def _of_watched(function: Watched) -> _Place:
    return function.file, function.line, re.split("[.:]", function.name)[-1]
