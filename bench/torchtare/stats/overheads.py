"""Figures that follow from several overheads: how one changed, and what features cost together beyond their sum."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from torchtare.model.plan import HEAD
from torchtare.model.results import Interval, Row


class Interaction(NamedTuple):
    """Both are ratios to the baseline, as an overhead is."""

    sum_alone: Interval
    """The overhead that the members would have if their costs simply added up."""
    beyond_sum: Interval
    """What they add together beyond that. 1.02 is two per cent of the baseline."""


def quotient(over: Interval, under: Interval) -> Interval:
    """The ratio of two independent ratios."""
    estimate = over.estimate / under.estimate
    down = math.hypot(math.log(over.estimate / over.low), math.log(under.high / under.estimate))
    up = math.hypot(math.log(over.high / over.estimate), math.log(under.estimate / under.low))
    return Interval(estimate, estimate * math.exp(-down), estimate * math.exp(up))


def interactions(rows: Sequence[Row]) -> dict[str, Interaction | None]:
    """Maps the id of each combined row with an overhead to its figures, or to None if a member was not measured."""
    measured = {row.id: row for row in rows if row.status == "ok"}
    return {row.id: _interaction(row, measured) for row in measured.values() if row.members and _overhead(row)}


def _interaction(row: Row, measured: dict[str, Row]) -> Interaction | None:
    alone = [measured.get(row.group.with_feature(name).row_id(state)) for name, state in row.members.items()]
    overheads = [found for each in alone if each and (found := _overhead(each))]
    together = _overhead(row)
    if not together or len(overheads) < len(alone):
        return None
    total = _sum(overheads)
    return Interaction(total, _sum([together, Interval(2 - total.estimate, 2 - total.high, 2 - total.low)]))


def _sum(ratios: Sequence[Interval]) -> Interval:
    """Adds up what independent ratios add to 1."""
    estimate = 1 + sum(each.estimate - 1 for each in ratios)
    down = math.hypot(*(each.estimate - each.low for each in ratios))
    up = math.hypot(*(each.high - each.estimate for each in ratios))
    return Interval(estimate, estimate - down, estimate + up)


def _overhead(row: Row) -> Interval | None:
    return row.sides[HEAD].overhead
