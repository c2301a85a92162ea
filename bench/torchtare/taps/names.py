"""Resolves dotted names, and temporarily replaces what they refer to."""

import functools
import inspect
import pkgutil
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

from torchtare.errors import suggest


def locate(dotted: str) -> tuple[Any, str]:
    """The object that holds the name, and the name's last part."""
    path, _, name = dotted.rpartition(".")
    owner = pkgutil.resolve_name(path)
    if not hasattr(owner, name):
        public = (each for each in dir(owner) if not each.startswith("__"))
        raise AttributeError(f"{path} has no '{name}'; {suggest(name, public)}")
    return owner, name


@contextmanager
def assigned(owner: Any, name: str, value: object) -> Iterator[None]:
    """Sets an attribute and later restores it, both by plain assignment.

    `mock.patch` deletes the attribute on its way out, which would reset a torch config to its default.
    """
    before = inspect.getattr_static(owner, name) if isinstance(owner, type) else getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


@contextmanager
def rebound(owner: Any, name: str, value: object) -> Iterator[None]:
    """Replaces the attribute on its owner, and in each module that has imported it from there."""
    with ExitStack() as stack:
        for module, alias in _aliases(_Name(id(owner), name, len(sys.modules), getattr(owner, name))):
            stack.enter_context(assigned(module, alias, value))
        stack.enter_context(assigned(owner, name, value))
        yield


@dataclass(frozen=True)
class _Name:
    owner: int
    name: str
    modules: int
    value: object = field(compare=False)


@functools.cache
def _aliases(wanted: _Name) -> list[tuple[object, str]]:
    """Finds the modules that hold the value.

    The search takes longer than most features take to start, so it is repeated only after a new import.
    """
    found: list[tuple[object, str]] = []
    for module_name, module in list(sys.modules.items()):
        held = getattr(module, "__dict__", {})
        aliases = [wanted.name] if module_name.startswith(("torch.", "sympy.")) else list(held)
        found += [(module, alias) for alias in aliases if held.get(alias) is wanted.value]
    return found


def watched(dotted: str, on_call: Callable[[], None]) -> AbstractContextManager[None]:
    """Reports each call of a function, a method or a class."""
    owner, name = locate(dotted)
    if isinstance(getattr(owner, name), type):
        owner, name = getattr(owner, name), "__init__"

    def wrapper(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def reporting(*args: Any, **kwargs: Any) -> Any:
            on_call()
            return function(*args, **kwargs)

        return reporting

    return wrapped(owner, name, wrapper)


def wrapped(owner: Any, name: str, wrapper: Callable[[Any], Any]) -> AbstractContextManager[None]:
    """Replaces a function or a method of any kind by what the wrapper makes of it."""
    found = inspect.getattr_static(owner, name) if isinstance(owner, type) else getattr(owner, name)
    new = type(found)(wrapper(found.__func__)) if isinstance(found, staticmethod | classmethod) else wrapper(found)
    return (assigned if isinstance(owner, type) else rebound)(owner, name, new)
