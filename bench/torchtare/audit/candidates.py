"""Decides, from a recording, what may be instrumentation and what is periodic work.

The outermost candidate owns all that it calls, so nothing is counted twice.
"""

import functools
import itertools
import statistics
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from torchtare.audit.model import Piece, Recording
from torchtare.model.kinds import EVALUATION
from torchtare.model.pieces import Call, Removal, Spot

_LEAST_SHARE = 0.002
"""A function, a callback or a logger that takes less of a step is not worth a proof."""
_OWN_ADVICE = "It only observes, so call it every 50 steps or so."
_RARE_ADVICE = "It only observes, so call it more rarely or let it look at less."


@dataclass
class Doubts:
    """What the proofs have shown so far."""

    needed: set[Spot] = field(default_factory=set)
    """The program fails or trains otherwise without these."""
    with_needed_arguments: set[Spot] = field(default_factory=set)
    known_kinds_only: bool = False


class Found(NamedTuple):
    pieces: list[Piece]
    periodic: list[Piece]


def find(recording: Recording, doubts: Doubts) -> Found:
    """Each list has its largest share first."""
    search = _Search(recording, doubts)
    outermost = list(search.outermost(recording.root))
    found = Found([], [])
    by_name: dict[tuple[bool, str], list[Call]] = defaultdict(list)
    for call in outermost:
        by_name[search.is_periodic(call), _identity(call.spot)].append(call)
    for (is_periodic, _), calls in by_name.items():
        found[is_periodic].append(search.piece(calls, outermost))
    return Found(*(sorted(each, key=lambda piece: -piece.share) for each in found))


def _identity(spot: Spot) -> str:
    if spot.kind is None or spot.title == "lambda":
        return spot.target
    return f"{spot.kind.name} {spot.title}"


def _name(spot: Spot) -> str:
    if spot.kind is None:
        return spot.target.partition(":")[2]
    return f"hook {spot.title}" if spot.kind.role == "hooks" else spot.title or spot.kind.name


def _walk(call: Call) -> Iterator[Call]:
    yield call
    for each in call.inside.values():
        yield from _walk(each)


def _lasts(spot: Spot) -> bool:
    return bool(spot.kind and spot.kind.role in ("lasts", "hooks"))


class _Search:
    def __init__(self, recording: Recording, doubts: Doubts) -> None:
        self._recording, self._doubts = recording, doubts
        everything = list(_walk(recording.root))
        # A spot is taken out on all of its paths, so one path on which it trains rules it out.
        self._ruled_out = doubts.needed | {each.spot for each in everything if self._trains(each)}
        self._by_spot: dict[str, list[Call]] = defaultdict(list)
        for each in everything:
            self._by_spot[_identity(each.spot)].append(each)

    def outermost(self, above: Call) -> Iterator[Call]:
        for call in above.inside.values():
            if self.is_periodic(call) or self._is_a_candidate(call):
                yield call
            elif not (call.spot.kind and call.spot.kind.role == "trains") or any(map(self._is_rare_work, _walk(call))):
                yield from self.outermost(call)

    def is_periodic(self, call: Call) -> bool:
        """A function of the project that evaluates or saves is periodic work as a whole."""
        is_whole = call.spot.form == "function" and not self._trains(call)
        return any(map(self._is_rare_work, _walk(call) if is_whole else [call]))

    def piece(self, calls: list[Call], outermost: list[Call]) -> Piece:
        times, steps = self._times(calls), self._recording.steps
        dearest = max(calls, key=lambda each: self._times([each]).total())
        spot, heavy = dearest.spot, _heavy_steps(times, len(steps))
        gaps = [later - earlier for earlier, later in itertools.pairwise(heavy)]
        period = statistics.median_high(gaps) if gaps else len(steps) if heavy else 1
        count = sum(number for each in calls for step, (number, _) in each.steps.items() if step in steps)
        return Piece(
            name=_name(spot),
            where=dearest.where,
            advice=spot.kind.advice if spot.kind else _OWN_ADVICE if period == 1 else _RARE_ADVICE,
            spots=frozenset(each.spot for each in calls),
            removal=functools.reduce(Removal.__or__, (self._removal(each, outermost) for each in calls)),
            calls_per_step=count / len(steps) or None,
            share=times.total() / self._recording.nanoseconds,
            period=period,
            first=min(heavy or times or [0]),
            is_once=len(heavy) == 1,
            lacks_its_arguments=any(map(self._keeps_its_arguments, calls)),
        )

    def _is_a_candidate(self, call: Call) -> bool:
        spot, kind = call.spot, call.spot.kind
        if spot in self._ruled_out or any(map(self._is_rare_work, _walk(call))):
            return False
        if kind and kind.role == "lasts":
            return bool(call.steps) and min(call.steps) < self._recording.steps.stop
        if not self._times([call]) or (kind and kind.role == "periodic"):
            return False
        if spot.form == "call":
            return True
        share = self._times(self._by_spot[_identity(spot)]).total() / self._recording.nanoseconds
        return share >= _LEAST_SHARE and (bool(kind) or not self._doubts.known_kinds_only)

    def _trains(self, call: Call) -> bool:
        inside = (each.trains or (each.spot.kind and each.spot.kind.role == "trains") for each in _walk(call))
        return "data" in call.results or any(inside)

    def _is_rare_work(self, call: Call) -> bool:
        """A model that runs without gradients in most steps is a teacher, or the program does nothing but infer."""
        kind, steps = call.spot.kind, len(self._times([call]))
        is_usual = kind == EVALUATION and steps > len(self._recording.steps) / 2
        return bool(kind and kind.role == "periodic" and steps and not is_usual)

    def _times(self, calls: Collection[Call]) -> Counter[int]:
        """The nanoseconds in each warm step."""
        times = Counter[int]()
        for call in calls:
            times.update({step: sums[1] for step, sums in call.steps.items() if step in self._recording.steps})
        return times

    def _keeps_its_arguments(self, call: Call) -> bool:
        if call.spot.kind and (call.spot.kind.switch or call.spot.form == "method"):
            return False
        return call.needs_its_arguments or call.spot in self._doubts.with_needed_arguments

    def _removal(self, call: Call, outermost: list[Call]) -> Removal:
        spot, target = call.spot, (call.spot.target,)
        if spot.kind is None:
            results = {result for each in self._by_spot[_identity(spot)] for result in each.results}
            size = max((int(each) for each in results if each.isdigit()), default=None)
            result = results == {"true"} if results in ({"true"}, {"false"}) else size
            return Removal(functions=target, results={} if result is None else {spot.target: result})
        if spot.form == "method":
            others = (each for each in outermost if _identity(each.spot) != _identity(spot))
            around = (each for each in others if any(inner.spot == spot for inner in _walk(each)))
            return Removal(methods=target, except_in=tuple(sorted({name for each in around for name in each.names})))
        if spot.kind.switch:
            return Removal(keywords={spot.target: dict([spot.kind.switch])}, lasting=True)
        if self._keeps_its_arguments(call):
            return Removal(calls_after_arguments=target, lasting=_lasts(spot))
        return Removal(calls=target, lasting=_lasts(spot))


def _heavy_steps(times: Counter[int], steps: int) -> list[int]:
    """The steps in which something does its work, if that is under half of them. It may be called in every one."""
    if not times:
        return []
    usual = sum(each**2 for each in times.values()) / times.total()  # The step that its usual nanosecond is in.
    heavy = sorted(step for step in times if times[step] > usual / 4)
    is_most_of_it = sum(times[step] for step in heavy) > 0.7 * times.total()
    return heavy if len(heavy) <= steps / 2 + 1 and is_most_of_it else []
