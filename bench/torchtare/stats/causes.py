"""Finds what grew between two sides' profiles."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence

from torchtare.model.profiles import Cause, Origin, Profile, Share, Spot

Round = tuple[Profile, Profile]
"""A round is a profile of the base and one of the head, taken one right after the other."""

_MAX_CAUSES_PER_KIND = 3
_MIN_CALL_RATIO = 1.01
_MIN_TIME_RATIO = 1.1
"""Memory layout alone makes two processes differ by a few per cent in everything, so less than this is noise."""
_MIN_SHARE_OF_ROUNDS = 0.8
_MIN_SHARE_OF_GROWTH = 0.05
_MAX_CALLER_DEPTH = 100


def between(rounds: Sequence[Round], known: Sequence[Cause] = ()) -> list[Cause]:
    """Returns what grew between the sides, given one rank's rounds under one profiler.

    Operators slow down a little when new code crowds them out of the caches. An operator's growth therefore counts only
    if it is also notable beside that of the `known` functions.
    """
    growth = _Growth(rounds)
    grown = {spot: seconds for spot in growth.spots if (seconds := growth.of(spot))}
    here = sum(seconds for spot, seconds in grown.items() if spot.kind != "label")
    least = _MIN_SHARE_OF_GROWTH * max(here, sum(cause.seconds or 0 for cause in known if cause.kind == "function"))
    charged = grown | growth.charged_to_users(grown)
    return [growth.cause(spot, seconds) for spot, seconds in charged.items() if seconds > least or spot.kind == "label"]


def leading(causes: Iterable[Cause]) -> list[Cause]:
    """Returns the few largest causes of each kind. A cause that several ranks show is listed once."""
    kinds: dict[str, dict[tuple[str, str | None], Cause]] = {"function": {}, "library": {}, "operator": {}, "label": {}}
    for cause in sorted(causes, key=lambda each: (each.seconds or 0, each.head_calls - each.base_calls), reverse=True):
        kinds[cause.kind].setdefault((cause.name, cause.file), cause)
    return [cause for found in kinds.values() for cause in list(found.values())[:_MAX_CAUSES_PER_KIND]]


class _Growth:
    def __init__(self, rounds: Sequence[Round]) -> None:
        self._rounds = rounds
        self._origins = {spot: origin for _, head in rounds for spot, origin in head.origins.items()}
        self.spots = list(dict.fromkeys(spot for _, head in rounds for spot in head.shares))

    def of(self, spot: Spot) -> float:
        """Returns the seconds by which the spot's own time grew, or 0 if that is within the noise."""
        pairs = [
            (base.shares.get(spot, Share()).own, head.shares.get(spot, Share()).own) for base, head in self._rounds
        ]
        base_calls, head_calls = self._calls(spot)
        if head_calls > base_calls * _MIN_CALL_RATIO:
            by_calls = statistics.fmean(head for _, head in pairs) * (1 - base_calls / head_calls)
            return by_calls + (self._longer(pairs, head_calls / base_calls) if base_calls else 0)
        return 0 if spot.kind == "label" else self._longer(pairs, 1)

    def charged_to_users(self, grown: dict[Spot, float]) -> dict[Spot, float]:
        """Charges growth in a library to the nearest callers that are in the code under test."""
        charged: dict[Spot, float] = defaultdict(float)
        climbing = grown
        for depth in range(_MAX_CALLER_DEPTH):
            above: dict[Spot, float] = defaultdict(float)
            for spot, seconds in climbing.items():
                if self._is_users(spot):
                    charged[spot] += seconds
                elif seconds > 1e-10:
                    for caller, part in self._parts(spot, "whole" if depth else "own").items():
                        above[caller] += seconds * part
            climbing = above
        return charged

    def cause(self, spot: Spot, seconds: float) -> Cause:
        file, line, _ = self._origins.get(spot, (None, None, False))
        is_library = spot.kind == "function" and not self._is_users(spot)
        added = None if spot.kind == "label" else seconds
        return Cause("library" if is_library else spot.kind, spot.name, file, line, *self._calls(spot), added)

    @staticmethod
    def _longer(pairs: list[tuple[float, float]], scale: float) -> float:
        """Returns the growth in time that is left after allowing for `scale` times as many calls."""
        longer = sum(head > base * scale * _MIN_TIME_RATIO for base, head in pairs) >= _MIN_SHARE_OF_ROUNDS * len(pairs)
        return statistics.median(head / scale - base for base, head in pairs) if longer else 0

    def _calls(self, spot: Spot) -> tuple[float, float]:
        base, head = (
            statistics.fmean(profile.shares.get(spot, Share()).calls for profile in side)
            for side in zip(*self._rounds, strict=True)
        )
        return round(base, 6), round(head, 6)

    def _is_users(self, spot: Spot) -> bool:
        return self._origins.get(spot, Origin("", 0, is_users=False)).is_users

    def _parts(self, spot: Spot, time: str) -> dict[Spot, float]:
        """Splits the spot's growth among its callers.

        If some of them call it more often than before, the growth is charged to those alone.
        """
        seconds, calls = defaultdict[Spot, float](float), defaultdict[Spot, float](float)
        for pair in self._rounds:
            for sign, profile in zip((-1, 1), pair, strict=True):
                for caller, share in profile.callers.get(spot, {}).items():
                    seconds[caller] += sign * getattr(share, time)
                    calls[caller] += sign * share.calls
        weights = {caller: grew for caller, grew in seconds.items() if grew > 0 and caller != spot}
        weights = {caller: grew for caller, grew in weights.items() if calls[caller] > 1e-6} or weights
        return {caller: grew / sum(weights.values()) for caller, grew in weights.items()}
