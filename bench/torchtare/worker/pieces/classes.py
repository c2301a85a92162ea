"""Finds the classes that are loaded, and wraps their methods."""

import fnmatch
import functools
import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any

Method = Callable[..., Any]


def name_of(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}".replace("__mp_main__", "__main__")


def loaded() -> list[type]:
    found, waiting = dict[int, type](), [object]
    while waiting:
        fresh = {id(each): each for each in type.__subclasses__(waiting.pop()) if id(each) not in found}
        found |= fresh
        waiting += fresh.values()
    return [each for each in found.values() if isinstance(getattr(each, "__module__", None), str)]


def methods(kind: type, glob: str) -> dict[str, Method]:
    """Those that it inherits are included."""
    found = {name: inspect.getattr_static(kind, name) for name in fnmatch.filter(dir(kind), glob)}
    return {name: each for name, each in found.items() if isinstance(each, FunctionType)}


def wrap(kind: type, name: str, method: Method, around: Method) -> None:
    """`around` gets the method, and then the arguments of each call."""

    @functools.wraps(method)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return around(method, *args, **kwargs)

    setattr(kind, name, wrapped)
