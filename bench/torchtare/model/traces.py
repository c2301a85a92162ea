"""Describes what a feature recorded during one step."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Entry:
    name: str
    start: int | None = None
    """The time in nanoseconds since 1970, or None if the feature records no time."""
    duration: int | None = None
    """The length in nanoseconds, or None for an instant such as a log line."""
    thread: int = 1
    """The thread's number, as torch's profiler gives it."""
    depth: int = 0
    """The nesting depth, which is used when the entry has no times to nest it by."""
    counted: bool = True
    """True for one of the feature's events, and False for the work around them."""


@dataclass(frozen=True)
class Trace:
    row: str
    entries: list[Entry]
    events: int | None
    first_step: bool
    notes: list[str]
