"""Numbers as people read them."""

import math

from torchtare.model.plan import Budget
from torchtare.model.results import Coverage, Interval, Row


def seconds(value: float, *, signed: bool = False) -> str:
    size = float(f"{abs(value):.3g}")
    scale, unit = next((pair for pair in ((1.0, "s"), (1e-3, "ms"), (1e-6, "µs")) if size >= pair[0]), (1e-9, "ns"))
    scaled = size / scale
    sign = "-" if value < 0 else "+" if signed else ""
    return f"{sign}{scaled:.{0 if scaled >= 100 else 1 if scaled >= 10 else 2}f} {unit}"


def duration(value: float) -> str:
    """Rounds a number of seconds up to a time that a flag takes, such as 40s or 4min."""
    if value <= 90:
        return f"{10 * math.ceil(value / 10)}s"
    return f"{math.ceil(value / 60)}min" if value <= 7200 else f"{math.ceil(value / 3600)}h"


def coverage(covered: Coverage | None) -> str:
    if covered is None:
        return ""
    return f"{plural(covered.steps, 'step')}, {seconds(covered.seconds)}" if covered.steps else "not run"


def size(value: float) -> str:
    """Formats a number of bytes."""
    scale, unit = next(
        (pair for pair in ((1e9, "GB"), (1e6, "MB"), (1e3, "kB")) if value >= 0.9995 * pair[0]), (1, "B")
    )
    return f"{count(value / scale)} {unit}"


def cost(value: float, row: Row, *, signed: bool = False) -> str:
    """Formats the value in the unit that the row was measured in."""
    return f"{value:{'+' if signed else ''},.0f}" if row.counted else seconds(value, signed=signed)


def percent(ratio: float) -> str:
    change = (ratio - 1) * 100
    return f"{change:+,.{0 if abs(change) >= 99.95 else 1}f}%"


def span(interval: Interval) -> str:
    if not interval.is_bounded:
        return "no interval yet"
    return f"{percent(interval.low).removesuffix('%')} .. {percent(interval.high)}"


def ratio(interval: Interval | None) -> str:
    return f"{percent(interval.estimate)} ({span(interval)})" if interval else ""


def share(fraction: float) -> str:
    """Formats a fraction that a user wrote, such as a threshold."""
    return f"{fraction * 100:.10g}%"


def budget(limit: Budget) -> str:
    return seconds(limit.limit) if limit.in_seconds else share(limit.limit)


def count(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
