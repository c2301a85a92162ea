"""Reads the log of a watched row, and keeps footprints from one gate to the next."""

import contextlib
import json
import os
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from torchtare.model.footprints import Footprint, Item
from torchtare.sides import caches, functions
from torchtare.sides.difference import Difference, Tree, sort_of

_MOST_KEPT_OF_A_ROW = 4
_KEPT = TypeAdapter(list[tuple[str, Footprint]])


class Log:
    """The processes of a row append to it while it is read."""

    def __init__(self, file: Path, difference: Difference) -> None:
        self._file, self._difference = file, difference
        self._position = 0
        self._items: set[Item] = set()
        self._functions: dict[str, set[Item]] = {}
        """The function of each mark. Files with the same content have the same marks."""
        self._marks: set[str] = set()

    def items(self) -> frozenset[Item]:
        with contextlib.suppress(FileNotFoundError), self._file.open("rb") as log:
            log.seek(self._position)
            for line in (each for each in log if each.endswith(b"\n")):
                self._position += len(line)
                self._take(*json.loads(line))
        ran = (item for mark in self._marks for item in self._functions.get(mark, ()))
        return frozenset((*self._items, *ran, *[Item("blind")] * (not self._position)))

    def _take(self, kind: str, *values: Any) -> None:
        if kind == "ran":
            self._marks.add(values[0])
        elif kind in ("variable", "package"):
            self._items.add(Item(kind, name=values[0]))  # type: ignore[arg-type]
        elif kind in ("opaque", "blind"):
            self._items.add(Item(kind))  # type: ignore[arg-type]
        elif kind in ("module", "source"):
            self._take_code(kind, *values)
        elif values:
            self._take_a_path(kind, self._difference.relative(values[0]))

    def _take_code(self, kind: str, file: str, *values: Any) -> None:
        path = self._difference.relative(file)
        for name, function in functions.read(Path(file)).functions.items():
            for line, _ in function.lines:
                if kind == "module":
                    self._functions.setdefault(f"{values[0]} {line}", set()).add(Item("function", path, name))
                elif values[0] <= line < values[1]:
                    self._items.add(Item("function", path, name))
        self._items |= {Item("outline", path), Item("names", path)}

    def _take_a_path(self, kind: str, path: str) -> None:
        """Of what lies outside the sides, only code and configs are kept. They tell whether a footprint still holds."""
        is_inside = not os.path.isabs(path) and ".git" not in Path(path).parts
        if kind == "native" and is_inside:
            self._items |= {Item("whole", path), Item("opaque")}
        elif kind == "whole" and (sort_of(path) != "other" if is_inside else sort_of(path) in ("python", "config")):
            self._items.add(Item("whole", path))
        elif kind in ("exists", "listed") and is_inside:
            self._items.add(Item(kind, path))  # type: ignore[arg-type]


def recall(key: str, difference: Difference, tree: Tree) -> list[Footprint]:
    """Returns the row's kept footprints that hold for these files, whichever commit they were taken on."""
    return [each for fingerprint, each in _load(key) if fingerprint == difference.fingerprint(each, tree)]


def keep(key: str, footprint: Footprint, difference: Difference, tree: Tree) -> None:
    if fingerprint := difference.fingerprint(footprint, tree):
        caches.keep("footprints", key, _KEPT, [(fingerprint, footprint), *_load(key)][:_MOST_KEPT_OF_A_ROW])


def _load(key: str) -> list[tuple[str, Footprint]]:
    return caches.recall("footprints", key, _KEPT) or []
