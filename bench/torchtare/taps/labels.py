"""Removes `record_function` labels from running code."""

import fnmatch
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from torch.autograd.profiler import record_function

from torchtare.taps.names import assigned


def matcher(globs: Iterable[str]) -> Callable[[str], object]:
    return re.compile("|".join(map(fnmatch.translate, globs))).match


@contextmanager
def filtered(globs: Iterable[str], *, drop: bool) -> Iterator[None]:
    """Passes labels through a filter, which removes those that match if `drop` is set.

    Use it in every state, so that the filter's own cost cancels. It patches the class itself, and so also reaches
    labels that were imported by name and decorators that already exist.
    """
    matches = matcher(globs)
    real: Any = record_function
    make, enter, leave = real.__init__, real.__enter__, real.__exit__

    def make_unless_dropped(label: Any, name: str, args: str | None = None) -> None:
        label.name = name
        if not (matches(name) and drop):
            make(label, name, args)

    def enter_unless_dropped(label: Any) -> Any:
        return label if matches(label.name) and drop else enter(label)

    def leave_unless_dropped(label: Any, kind: Any, error: Any, traceback: Any) -> Any:
        return None if matches(label.name) and drop else leave(label, kind, error, traceback)

    with ExitStack() as stack:
        stack.enter_context(assigned(record_function, "__init__", make_unless_dropped))
        stack.enter_context(assigned(record_function, "__enter__", enter_unless_dropped))
        stack.enter_context(assigned(record_function, "__exit__", leave_unless_dropped))
        yield
