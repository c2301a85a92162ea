"""Finds work that a step returns instead of doing it: a generator, a coroutine or a lazy iterator that nobody runs."""

import dis
import gc
import inspect
import itertools
import operator
import sys
from collections.abc import Iterable, Iterator, Sized
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any

_CALL_A_FUNCTION = (map, filter, itertools.starmap, itertools.filterfalse, itertools.takewhile, itertools.dropwhile)
_PASS_ITEMS_ON = (zip, enumerate, itertools.chain, itertools.islice, itertools.zip_longest, itertools.accumulate)
_CONTAINERS = (list, tuple, dict, set, frozenset, str, bytes)
_MOST_ITEMS, _MOST_DEPTH = 1000, 10
_RANGE_ITERATOR = type(iter(range(0)))


class Returned:
    """Keeps the unstarted work in one step's output, since a later step, a thread or the clean-up may yet run it."""

    def __init__(self, output: object = None) -> None:
        self._work = {id(leaf): (name, leaf) for name, leaf in _leaves(output, "output", set()) if _is_unrun(leaf)}

    def problems(self) -> list[str]:
        """Describes the work that is still unstarted, and that the workload no longer holds."""
        found = []
        for name, work in self._work.values():
            # The three references are the entry in `_work`, the loop's variable and the argument.
            if sys.getrefcount(work) <= 3 and _is_unrun(work):
                kind, fix = _kind_and_fix(work)
                found.append(
                    f"the step's {name} is {kind} that nobody runs, so its work would not be timed; "
                    f"run it inside the step, as with {fix}, or leave it out of what the step returns"
                )
        return found

    def check_that_it_ran(self) -> None:
        for problem in self.problems():
            raise TypeError(problem)


def _leaves(value: object, name: str, seen: set[int], depth: int = 0) -> Iterator[tuple[str, object]]:
    """Yields what the dicts, lists and tuples hold, without calling the methods that a subclass overrides."""
    items: Iterable[tuple[object, object]]
    if isinstance(value, dict):
        items = dict.items(value)
    elif isinstance(value, list | tuple):
        items = enumerate(list.__iter__(value) if isinstance(value, list) else tuple.__iter__(value))
    else:
        yield name, value
        return
    if id(value) not in seen and depth < _MOST_DEPTH:
        seen.add(id(value))
        for key, item in itertools.islice(items, _MOST_ITEMS):
            yield from _leaves(item, f"{name}[{key!r}]", seen, depth + 1)


def _kind_and_fix(work: object) -> tuple[str, str]:
    if isinstance(work, CoroutineType):
        return "a coroutine", "asyncio.run(...)"
    if isinstance(work, AsyncGeneratorType):
        return "an async generator", "'async for' under asyncio.run(...)"
    return "a generator" if isinstance(work, GeneratorType) else f"a lazy '{type(work).__name__}'", "list(...)"


def _is_unrun(value: object) -> bool:
    parts = list(_parts(value))
    runs_code = (GeneratorType, CoroutineType, AsyncGeneratorType, *_CALL_A_FUNCTION)
    return any(type(part) in runs_code for part in parts) and all(map(_is_at_its_start, parts))


def _parts(value: object) -> Iterator[object]:
    """Yields the value and, if it is one of Python's lazy iterators, all the iterators that it draws from."""
    yield value
    if type(value) in (*_CALL_A_FUNCTION, *_PASS_ITEMS_ON):
        for held in gc.get_referents(value):
            for source in held if type(held) is tuple else (held,):
                if isinstance(source, Iterator):
                    yield from _parts(source)
                    if type(value) is itertools.chain:  # It holds an iterator over its sources, and not the sources.
                        for sources in filter(lambda each: type(each) is tuple, gc.get_referents(source)):
                            yield from itertools.chain.from_iterable(map(_parts, _iterators(sources)))


def _iterators(values: tuple[object, ...]) -> list[object]:
    return [value for value in values if isinstance(value, Iterator)]


def _is_at_its_start(part: object) -> bool:
    """An iterator that does not show its position, such as a file, is taken to have been drawn from."""
    if isinstance(part, GeneratorType):
        return inspect.getgeneratorstate(part) == inspect.GEN_CREATED
    if isinstance(part, CoroutineType):
        return inspect.getcoroutinestate(part) == inspect.CORO_CREATED
    if isinstance(part, AsyncGeneratorType):
        if sys.version_info >= (3, 12):
            return inspect.getasyncgenstate(part) == inspect.AGEN_CREATED
        at = part.ag_frame.f_lasti if part.ag_frame else None
        return at is not None and (at < 0 or dis.opname[part.ag_code.co_code[at]] == "RETURN_GENERATOR")
    if type(part) is _RANGE_ITERATOR:
        # From Python 3.12 on it has no index, and keeps the part of its range that is left.
        pickled: Any = part.__reduce__()
        _, (left,), index = pickled
        return bool(left) and (left.start if index is None else index) == 0
    if type(part) in (*_CALL_A_FUNCTION, *_PASS_ITEMS_ON):
        return len(list(_parts(part))) > 1
    sources: list[Sized] = [each for each in gc.get_referents(part) if isinstance(each, _CONTAINERS)]
    return type(part).__module__ == "builtins" and any(0 < len(each) == operator.length_hint(part) for each in sources)
