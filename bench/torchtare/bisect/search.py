"""Decides which commits a bisection compares next, and what follows from the answers. It measures nothing itself.

1. A stretch of commits is compared in full, as a gate would. If nothing moved, it is cleared.
2. Otherwise rough probes close in on its largest jump, and the stretch is cut on both sides of that.
3. Each piece goes back to step 1. A piece of one commit that is slower there is a culprit.

Rough probes only choose the cuts, and every conclusion comes from step 1. A probe that misleads therefore costs time,
and the slowdown turns up in another piece. Speed-ups are closed in on too, because they can hide a slowdown.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from torchtare.bisect.model import Answer, Finding, Kind, Question, Reading, Signal
from torchtare.model.results import Interval

Ask = Callable[[Question], Answer | None]
"""Gives None once the search has to stop."""

MOST_BROKEN_IN_A_ROW = 24
"""A stretch in which so many commits were tried, and none could be measured, is reported whole."""
_NO_CHANGE = Interval(1, 1, 1)
_SMALLEST_RATIO = 1e-9


class _Lead(NamedTuple):
    """A finding about one signal."""

    kind: Kind
    base: int
    head: int
    signal: Signal
    reading: Reading | None = None


def is_settled(reading: Reading, either: tuple[float, float]) -> bool:
    """Whether a rough probe may stop. A change that lies halfway has a jump on each side, so either choice will do."""
    one, other, low, high = map(_log, (*either, reading.change.low, reading.change.high))
    return not low < (one + other) / 2 < high or high - low < max(abs(other - one) / 2, math.log1p(reading.threshold))


class Search:
    def __init__(self, ask: Ask, last: int, ends: Answer) -> None:
        """`ends` compares commit `last` with commit 0. The signals that are slower there are followed."""
        self._ask = ask
        self._last = last
        self._followed = {signal: each for signal, each in ends.readings.items() if each.verdict == "slower"}
        self._broken: set[tuple[int, str]] = set()
        self.skipped: dict[int, str] = {}
        """Why a commit was stepped over."""

    def findings(self) -> list[Finding]:
        """Runs the search, and returns what it found in the order of the commits."""
        grouped: dict[tuple[int, int, Kind], dict[Signal, Reading | None]] = {}
        for lead in self._explain(0, self._last, self._followed):
            grouped.setdefault((lead.base, lead.head, lead.kind), {})[lead.signal] = lead.reading
        return [Finding(kind, base, head, grouped[base, head, kind]) for base, head, kind in sorted(grouped)]

    def _explain(self, base: int, head: int, readings: dict[Signal, Reading]) -> list[_Lead]:
        """Accounts for what a full comparison of two commits has read."""
        moved = {signal: each for signal, each in readings.items() if head > base + 1 and _has_moved(each)}
        leads = [
            _Lead(kind, base, head, signal, each)
            for signal, each in readings.items()
            if signal not in moved and (kind := _AS_IT_STANDS.get(each.verdict))
        ]
        while moved:
            guide = min(moved, key=lambda signal: self._rank(signal, moved[signal]))
            levels = self._close_in(base, head, guide, moved[guide])
            if levels is None:
                return leads + list(_as_ranges("unfinished", base, head, moved))
            if len(levels) == 2:
                leads += _as_ranges("broken", base, head, {guide: moved.pop(guide)})
                continue
            found, unread = self._in_pieces(_pieces(levels, moved[guide]), guide, tuple(moved))
            for signal in [each for each in moved if each not in unread]:
                own = [each for each in found if each.signal == signal]
                leads += self._summed_up(base, head, signal, moved.pop(signal), own)
        return leads

    def _summed_up(self, base: int, head: int, signal: Signal, whole: Reading, parts: list[_Lead]) -> list[_Lead]:
        """A slowdown that no piece is to blame for becomes one range, the shortest that is known to hold it."""
        if whole.verdict == "faster" or any(each.kind in ("culprit", "broken") for each in parts):
            return parts
        suspects = [each for each in parts if each.kind != "speed-up"]
        if any(each.kind == "unfinished" for each in suspects):
            is_narrowed = any(_accounts_for(each.reading, whole) for each in suspects)
            return parts if is_narrowed else [_Lead("unfinished", base, head, signal, whole)]
        doubts = [each.reading.change.high for each in suspects if each.kind == "unsure" and each.reading]
        is_unsure = whole.verdict == "unsure" or max(doubts, default=0) >= whole.change.estimate
        kind: Kind = "unsure" if is_unsure else "spread"
        if suspects:
            first, last = min(each.base for each in suspects), max(each.head for each in suspects)
            around = suspects[0].reading
            if len(suspects) > 1:
                answer = self._ask(Question(first, last, (signal,))) if (first, last) != (base, head) else None
                around = answer.readings.get(signal) if answer else None
            if _accounts_for(around, whole):
                return [suspects[0] if len(suspects) == 1 else _Lead(kind, first, last, signal, around)]
        return [_Lead(kind, base, head, signal, whole)]

    def _rank(self, signal: Signal, reading: Reading) -> tuple[bool, bool, float]:
        """The best guide is a large slowdown that short processes can see."""
        size = _log(reading.change.estimate)
        return size < 0, self._followed[signal].needs_horizon, -abs(size)

    def _close_in(self, base: int, head: int, signal: Signal, whole: Reading) -> dict[int, Interval] | None:
        """Returns the change since the base at each commit that it probed, and at both ends."""
        levels, low, high = {base: _NO_CHANGE, head: whole.change}, base, head
        while (middle := self._next_to_try(low, high, signal.row)) is not None:
            either = levels[low].estimate, levels[high].estimate
            if (answer := self._ask(Question(base, middle, (signal,), either))) is None:
                return None
            if signal not in answer.readings:
                self._broken.add((middle, signal.row))
                self.skipped.setdefault(middle, answer.failures[signal.row])
                continue
            levels[middle] = answer.readings[signal].change
            low, high = max((low, middle), (middle, high), key=lambda half: _jump(levels, half, whole))
            if _jump(levels, (low, high), whole) < math.log1p(whole.threshold):
                break  # What is left is too small to hold a culprit.
        return levels

    def _next_to_try(self, low: int, high: int, row: str) -> int | None:
        """The middle of the longest run of untried commits, which gets away from a block of broken ones quickly."""
        broken = [commit for commit in range(low + 1, high) if (commit, row) in self._broken]
        start, end = max(itertools.pairwise([low, *broken, high]), key=lambda run: run[1] - run[0])
        return (start + end) // 2 if end - start > 1 and len(broken) < MOST_BROKEN_IN_A_ROW else None

    def _in_pieces(
        self, pieces: list[tuple[int, int]], guide: Signal, signals: tuple[Signal, ...]
    ) -> tuple[list[_Lead], set[Signal]]:
        """Also returns the signals whose row is broken at one of the guide's cuts. Those need cuts of their own."""
        leads: list[_Lead] = []
        unread: set[Signal] = set()
        for base, head in pieces:
            wanted = tuple(signal for signal in signals if signal not in unread)
            if (answer := self._ask(Question(base, head, wanted))) is None:
                leads += (_Lead("unfinished", base, head, signal) for signal in wanted)
                continue
            unread.update(signal for signal in wanted if signal not in answer.readings and signal != guide)
            if guide not in answer.readings:  # Both commits worked before, so one of them fails now and then.
                self.skipped.setdefault(head, answer.failures[guide.row])
                leads.append(_Lead("broken", base, head, guide))
            leads += self._explain(base, head, answer.readings)
        return leads, unread


_AS_IT_STANDS: dict[str, Kind] = {"slower": "culprit", "faster": "speed-up", "unsure": "unsure"}
"""What a verdict means for a stretch that is not cut any further."""


def _has_moved(reading: Reading) -> bool:
    looks_slower = reading.verdict == "unsure" and reading.change.estimate > 1 + reading.threshold
    return looks_slower or reading.verdict in ("slower", "faster")


def _as_ranges(kind: Kind, base: int, head: int, moved: dict[Signal, Reading]) -> Iterator[_Lead]:
    return (_Lead(kind, base, head, signal, each) for signal, each in moved.items() if each.verdict != "faster")


def _pieces(levels: dict[int, Interval], whole: Reading) -> list[tuple[int, int]]:
    """Cuts around the largest jump, and at any probe that stands out from both ends of its piece.

    The piece that rises most comes first, so that a search which is cut short has found the worst.
    """
    probed = sorted(levels)
    cuts = {probed[0], probed[-1], *max(itertools.pairwise(probed), key=lambda pair: _jump(levels, pair, whole))}
    for start, end in itertools.pairwise(sorted(cuts)):
        least, most = sorted((levels[start].estimate, levels[end].estimate))
        for commit in (each for each in probed if start < each < end):
            level = levels[commit]
            is_a_peak = level.low > most and level.estimate > most * (1 + whole.threshold)
            is_a_dip = level.high < least and level.estimate < least / (1 + whole.threshold)
            if is_a_peak or is_a_dip:
                cuts.add(commit)
    return sorted(itertools.pairwise(sorted(cuts)), key=lambda piece: -_rise(levels, *piece))


def _accounts_for(part: Reading | None, whole: Reading) -> bool:
    """Whether what the part leaves of the whole's slowdown is under the threshold."""
    return part is not None and whole.change.estimate < part.change.estimate * (1 + whole.threshold)


def _jump(levels: dict[int, Interval], piece: tuple[int, int], whole: Reading) -> float:
    """The rise in the direction in which the whole stretch moved."""
    return math.copysign(1, whole.change.estimate - 1) * _rise(levels, *piece)


def _rise(levels: dict[int, Interval], low: int, high: int) -> float:
    return _log(levels[high].estimate) - _log(levels[low].estimate)


def _log(ratio: float) -> float:
    return math.log(max(ratio, _SMALLEST_RATIO))
