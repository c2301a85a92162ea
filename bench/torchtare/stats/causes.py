"""Finds what grew between two sides' profiles."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from torchtare.model.profiles import NATIVE, Cause, Profile, Share, Spot

Round = tuple[Profile, Profile]
"""A round is a profile of the base and one of the head, taken one right after the other."""
_Pairs = list[tuple[Share, Share]]

_MAX_CAUSES_PER_KIND = 3
_MIN_CALL_RATIO = 1.01
_MIN_TIME_RATIO = 1.1
"""Memory layout alone makes two processes differ by a few per cent in everything, so less than this is noise."""
FULL_ROUNDS = 5
"""With fewer rounds than this, a time has to grow by more than that ratio."""
_MIN_SHARE_OF_ROUNDS = 0.8
_MIN_SHARE_OF_GROWTH = 0.05
_MIN_SHARE_OF_SLOWDOWN = 0.15
_SHARE_THAT_EXPLAINS = 0.5
_MAX_CALLER_DEPTH = 100


class Slowdown(NamedTuple):
    """What is known of a slower row before it is profiled."""

    seconds: float = 0
    """The time that the head adds to a step."""
    libraries_differ: bool = False
    """Whether the sides have different interpreters, or torch is patched."""


_UNKNOWN = Slowdown()


def between(rounds: Sequence[Round], known: Sequence[Cause] = (), slowdown: Slowdown = _UNKNOWN) -> list[Cause]:
    """Returns what grew between the sides, given one rank's rounds under one profiler.

    Operators slow down a little when new code crowds them out of the caches. An operator's growth therefore counts only
    if it is also notable beside that of the `known` functions.
    """
    growth = _Growth(rounds, slowdown)
    grown = growth.of_each()
    if known and len(rounds) < FULL_ROUNDS:
        # The rounds stop early once a function is known, and so few cannot tell a slower operator from noise.
        grown = {spot: each for spot, each in grown.items() if spot.kind != "operator" or growth.is_called_more(spot)}
    here = sum(seconds for spot, seconds in grown.items() if spot.kind != "label")
    least = _MIN_SHARE_OF_GROWTH * max(here, sum(cause.seconds or 0 for cause in known if cause.kind == "function"))
    charged = grown | growth.charged_to_suspects(grown)
    return [
        growth.cause(spot, seconds)
        for spot, seconds in charged.items()
        if (seconds > least or spot.kind == "label") and not growth.is_bystander(spot)
    ]


def of_ranks(ranks: Sequence[Sequence[Round]], known: list[Cause], slowdown: Slowdown) -> list[Cause]:
    """Returns the leading causes, with those that are `known`, given each rank's rounds.

    A rank that waits for another also takes longer. So where some have to compute more, only those are blamed.
    """
    added = [statistics.median_low(head.cpu - base.cpu for base, head in rounds) for rounds in ranks]
    is_plain = max(added) > _SHARE_THAT_EXPLAINS * slowdown.seconds > 0
    blamed = [rank for rank, own in enumerate(added) if not is_plain or own > _SHARE_THAT_EXPLAINS * max(added)]
    each_ranks = {rank: between(ranks[rank], known, slowdown) for rank in blamed}
    shown_by = Counter((cause.name, cause.file) for found in each_ranks.values() for cause in found)
    return leading(
        known
        + [
            cause if shown_by[cause.name, cause.file] >= len(ranks) else replace(cause, rank=rank)
            for rank, found in each_ranks.items()
            for cause in found
        ]
    )


def account_for(found: Iterable[Cause], slowdown: Slowdown) -> bool:
    """Whether the causes of some kind add up to so much of the slowdown that more rounds are not worth their time."""
    totals = defaultdict[str, float](float)
    for cause in found:
        totals[cause.kind] += cause.seconds or 0
    return max(totals.values(), default=0) > _SHARE_THAT_EXPLAINS * slowdown.seconds


def leading(causes: Iterable[Cause]) -> list[Cause]:
    """Returns the few largest causes of each kind. A cause that several ranks show is listed once."""
    kinds: dict[str, dict[tuple[str, str | None], Cause]] = {"function": {}, "library": {}, "operator": {}, "label": {}}
    for cause in sorted(causes, key=lambda each: (each.seconds or 0, each.head_calls - each.base_calls), reverse=True):
        kinds[cause.kind].setdefault((cause.name, cause.file), cause)
    return [cause for found in kinds.values() for cause in list(found.values())[:_MAX_CAUSES_PER_KIND]]


def _calls(pairs: _Pairs) -> tuple[float, float]:
    base, head = (statistics.fmean(share.calls for share in side) for side in zip(*pairs, strict=True))
    return round(base, 6), round(head, 6)


def _called_more(pairs: _Pairs) -> bool:
    base, head = _calls(pairs)
    return head > base * _MIN_CALL_RATIO


class _Growth:
    def __init__(self, rounds: Sequence[Round], slowdown: Slowdown) -> None:
        self._rounds = rounds
        self._slowdown = slowdown
        self._origins = {spot: origin for _, head in rounds for spot, origin in head.origins.items()}
        before = {spot: origin.digest for base, _ in rounds for spot, origin in base.origins.items()}
        self._edited = {
            spot
            for spot, origin in self._origins.items()
            if (before[spot] != origin.digest if spot in before else origin.is_users)
        }
        self._spots = list(dict.fromkeys(spot for _, head in rounds for spot in head.shares))

    def of_each(self) -> dict[Spot, float]:
        """Returns the seconds by which each spot's own time grew, for the spots where that is beyond the noise."""
        grown = defaultdict[Spot, float](float)
        for spot in self._spots:
            for owner, pairs in self._pieces(spot):
                if seconds := self._of_piece(spot, owner, pairs):
                    grown[owner] += seconds
        return dict(grown) or self._of_large_edited_functions()

    def charged_to_suspects(self, grown: dict[Spot, float]) -> dict[Spot, float]:
        """Charges growth in a library to the nearest callers that are under test and may have caused it."""
        charged: dict[Spot, float] = defaultdict(float)
        climbing = grown
        for depth in range(_MAX_CALLER_DEPTH):
            above: dict[Spot, float] = defaultdict(float)
            for spot, seconds in climbing.items():
                if self._is_suspect(spot):
                    charged[spot] += seconds
                elif seconds > 1e-10 and spot not in self._edited:  # An edited library answers for its own growth.
                    for caller, part in self._parts(spot, "whole" if depth else "own").items():
                        above[caller] += seconds * part
            climbing = above
        return charged

    def cause(self, spot: Spot, seconds: float) -> Cause:
        file, line = self._origins[spot][:2] if spot in self._origins else (None, None)
        is_library = spot.kind == "function" and not self._is_suspect(spot)
        added = None if spot.kind == "label" else seconds
        return Cause("library" if is_library else spot.kind, spot.name, file, line, *_calls(self._pairs(spot)), added)

    def is_called_more(self, spot: Spot) -> bool:
        return _called_more(self._pairs(spot))

    def is_bystander(self, spot: Spot) -> bool:
        """Whether the function is the user's, and unchanged above libraries that differ.

        Such a function's own time can grow too, because an expression such as `a + b` runs torch without a call.
        """
        return self._is_users(spot) and not self._is_suspect(spot) and not spot.module.startswith("torch/")

    def _is_suspect(self, spot: Spot) -> bool:
        return self._is_users(spot) and (spot in self._edited or not self._slowdown.libraries_differ)

    def _is_users(self, spot: Spot) -> bool:
        return spot in self._origins and self._origins[spot].is_users

    def _pairs(self, spot: Spot, caller: Spot | None = None) -> _Pairs:
        def share(profile: Profile) -> Share:
            return profile.callers.get(spot, {}).get(caller, Share()) if caller else profile.shares.get(spot, Share())

        return [(share(base), share(head)) for base, head in self._rounds]

    def _pieces(self, spot: Spot) -> list[tuple[Spot, _Pairs]]:
        """Returns the parts of a spot's time that are judged apart, each with the spot that answers for it.

        A C function is judged for each caller, so that a small cost is not lost in the noise of a large operator that
        the same function calls. The caller answers for it, unless only the C function can have changed.
        """
        callers = {each for _, head in self._rounds for each in head.callers.get(spot, ())}
        if spot.module != NATIVE or not callers:
            return [(spot, self._pairs(spot))]
        differ = self._slowdown.libraries_differ
        return [(spot if differ and each not in self._edited else each, self._pairs(spot, each)) for each in callers]

    def _of_piece(self, spot: Spot, owner: Spot, pairs: _Pairs) -> float:
        base_calls, head_calls = _calls(pairs)
        if not _called_more(pairs):
            return 0 if spot.kind == "label" else self._longer(owner, pairs, 1)
        each_call = statistics.median_low(head.own / head.calls for _, head in pairs if head.calls)
        in_all = _calls(self._pairs(spot))  # Calls that only moved from one caller to another add nothing.
        by_calls = each_call * max(0, min(head_calls - base_calls, in_all[1] - in_all[0]))
        return by_calls + (self._longer(owner, pairs, head_calls / base_calls) if base_calls else 0)

    def _longer(self, owner: Spot, pairs: _Pairs, scale: float) -> float:
        """Returns the growth in time that is left after allowing for `scale` times as many calls.

        Other programs only ever add time, so the head's quickest round also has to be slower than the base's usual one.
        Code that was not edited needs more evidence, since there is much more of it in which noise can strike.
        """
        shortfall = max(1, FULL_ROUNDS / len(pairs))
        ratio = 1 + (_MIN_TIME_RATIO - 1) * shortfall ** (1 if owner in self._edited else 2)
        bases, heads = [base.own for base, _ in pairs], [head.own / scale for _, head in pairs]
        wins = sum(head > base * ratio for base, head in zip(bases, heads, strict=True))
        if wins < _MIN_SHARE_OF_ROUNDS * len(pairs) or min(heads) <= ratio * statistics.median_low(bases):
            return 0
        seconds = min(heads) - min(bases)
        return seconds if seconds > _MIN_SHARE_OF_SLOWDOWN * self._slowdown.seconds else 0

    def _of_large_edited_functions(self) -> dict[Spot, float]:
        """Returns the growth of edited functions that are too large for the slowdown to stand out in their time.

        This is weaker evidence, so it is used only when nothing else grew.
        """
        grown, least = {}, _SHARE_THAT_EXPLAINS * self._slowdown.seconds
        natives = [spot for spot in self._spots if spot.module == NATIVE]
        for spot in filter(self._is_users, self._edited) if least and len(self._rounds) >= FULL_ROUNDS else ():
            pieces = [self._pairs(spot), *(self._pairs(native, spot) for native in natives)]
            added = [sum(head.own - base.own for base, head in pairs) for pairs in zip(*pieces, strict=True)]
            if (seconds := statistics.median_low(added)) > least:
                grown[spot] = seconds
        return grown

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
