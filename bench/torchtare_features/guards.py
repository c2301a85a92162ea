"""Removes uses of a context manager that is written in C.

`nullcontext` cannot stand in for such a manager, because it costs more than the real one.
"""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torchtare.taps import names


class _Nothing:
    """A context manager that does nothing.

    For speed, its methods are built-in functions that accept the same arguments and return a false value.
    """

    __enter__ = staticmethod(tuple)
    __exit__ = staticmethod("".format)
    guard: Any


_NOTHING = _Nothing()
_NOTHING.guard = itertools.repeat(_NOTHING).__next__


@contextmanager
def filtered(owner: object, name: str, seen: set[str], *, drop: bool) -> Iterator[None]:
    """Passes calls through a filter that adds their labels to `seen`, and drops them if `drop` is set.

    Use it in every state, so that the filter's own cost cancels.
    """
    real = getattr(owner, name)

    def make(label: str, *args: object, **kwargs: object) -> object:
        seen.add(label)
        return _NOTHING if drop else real(label, *args, **kwargs)

    with names.rebound(owner, name, make):
        yield
