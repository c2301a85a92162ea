"""Turns the messages of a job into JSON and back. Nothing is unpickled, and only our own plain data is rebuilt.

Machines keep the same things in different places. So a path that lies in a known place travels as that place's name.
"""

import dataclasses
import json
import os
import re
from collections.abc import Mapping
from typing import Any

from torchtare.model import jobs, messages, profiles, protocol, requests, samples, traces, workloads

_MODULES = (jobs, messages, profiles, protocol, requests, samples, traces, workloads)
_CLASSES = {
    f"{module.__name__.rpartition('.')[2]}.{name}": kind
    for module in _MODULES
    for name, kind in vars(module).items()
    if isinstance(kind, type) and kind.__module__ == module.__name__
}
_NAMES = {kind: name for name, kind in _CLASSES.items()}
_PLACE = re.compile("\0([^\0]*)\0")
"""No path has a null character in it."""


class Wire:
    def __init__(self, places: Mapping[str, str]) -> None:
        """`places` maps names to absolute paths. Of two names for one path, the first is sent."""
        self._paths = dict(places)
        self._names = {path: name for name, path in reversed(self._paths.items()) if path != os.sep}
        longest_first = "|".join(map(re.escape, sorted(self._names, key=len, reverse=True))) or "(?!)"
        self._known = re.compile(f"(?<![^{os.pathsep}])(?:{longest_first})(?![^{os.sep}{os.pathsep}])")

    def encode(self, message: object) -> bytes:
        return json.dumps(self._plain(message), separators=(",", ":")).encode()

    def decode(self, data: bytes) -> Any:
        """Raises ValueError for anything that `encode` could not have made."""
        try:
            return self._rebuilt(json.loads(data))
        except (TypeError, LookupError, RecursionError) as error:
            raise ValueError(f"it is not a message of this release of torchtare ({error!r})") from None

    def _plain(self, value: Any) -> Any:
        if isinstance(value, str | os.PathLike):
            return self._known.sub(lambda found: f"\0{self._names[found[0]]}\0", os.fspath(value))
        if value is None or isinstance(value, bool | int | float):
            return value
        if type(value) in _NAMES:
            is_a_dataclass = dataclasses.is_dataclass(value)
            fields = [getattr(value, each.name) for each in dataclasses.fields(value)] if is_a_dataclass else ()
            return [_NAMES[type(value)], *map(self._plain, value if isinstance(value, tuple) else fields)]
        if isinstance(value, dict):
            return ["dict", *map(self._plain, value.items())]
        if type(value) in (list, tuple):
            return [type(value).__name__, *map(self._plain, value)]
        raise TypeError(f"a {type(value).__name__} cannot be sent to another machine")

    def _rebuilt(self, value: Any) -> Any:
        if isinstance(value, str):
            return _PLACE.sub(lambda found: self._paths[found[1]], value)
        if not isinstance(value, list):
            return value
        kind, items = value[0], list(map(self._rebuilt, value[1:]))
        containers: dict[str, Any] = {"dict": dict, "list": list, "tuple": tuple}
        return containers[kind](items) if kind in containers else _CLASSES[kind](*items)
