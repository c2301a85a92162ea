"""Decides whether what differs between two sides touches a footprint. When in doubt, it does.

A row that touches nothing in which the sides differ runs alike on both, so one side's footprint can speak for both.
"""

import functools
import hashlib
import os
import re
import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Literal

from torchtare.model.footprints import Footprint, Item
from torchtare.model.plan import Side
from torchtare.sides import functions
from torchtare.sides.git import Repository

_PROSE = re.compile(
    r"(.*/)?([^/]*\.(md|rst)|(LICEN[CS]E|NOTICE|AUTHORS|CODEOWNERS|CITATION)[^/]*|\.gitignore)|(docs?|\.github)/.*"
)
_TESTS = re.compile(r"(.*/)?(tests?/.*|test_[^/]*|conftest\.py)")
_LARGEST_FILE_TO_READ = 1 << 20


def sort_of(path: str) -> Literal["python", "config", "prose", "other"]:
    """Python is what opens the first three. Native code may open any other file, which no watch would see."""
    if path.endswith(".py"):
        return "python"
    if path.endswith((".yaml", ".yml", ".toml", ".cfg", ".ini")) and not path.startswith(".github/"):
        return "config"
    return "prose" if _PROSE.fullmatch(path) else "other"


class Tree:
    """One side's files."""

    def __init__(self, side: Side) -> None:
        self.side = side
        self.digest = functools.cache(self._digest)
        self.module = functools.cache(lambda path: functions.read(self.place(path)))

    def place(self, path: str) -> Path:
        return (self.side.overlay if self.side.overlay and path in self.side.patched else self.side.root) / path

    def _digest(self, item: Item) -> object:
        place = self.place(item.path)
        match item.kind:
            case "outline":
                return self.module(item.path).outline.digest
            case "names":
                return sorted(self.module(item.path).names)
            case "function":
                return functions.digest_of(self.module(item.path), item.name)
            case "whole" if item.path.endswith(".py"):
                module = self.module(item.path)
                return module.outline.digest, sorted((name, each.digest) for name, each in module.functions.items())
            case "whole":
                return _content(place, is_read=not os.path.isabs(item.path))
            case "exists":
                return os.path.exists(place)
            case "listed":
                return (
                    sorted(set(os.listdir(place)) - {".git", "__pycache__"})
                    if os.access(f"{place}/.", os.R_OK)
                    else None
                )
            case "variable":
                return (os.environ | dict(self.side.launch.env)).get(item.name)
        return None


class Difference:
    """Make it after the sides have been built."""

    def __init__(self, base: Side, head: Side, repository: Path | None) -> None:
        self.base, self.head, self._repository = Tree(base), Tree(head), repository
        listed = (path for path in (*head.changed, *head.patched) if "__pycache__" not in path)
        self._files = sorted(filter(self._differs, listed))
        self.relative = functools.cache(self._relative)
        self._folders = {str(each) for path in self._files for each in (path, *PurePath(path).parents)}

    @property
    def is_only_prose(self) -> bool:
        return all(sort_of(path) == "prose" for path in self._files)

    @functools.cached_property
    def doubt(self) -> str | None:
        """Why every row counts as reached, if it does."""
        if _launched(self.base.side) != _launched(self.head.side):
            return "the sides differ in their interpreter or environment"
        for path in self._files:
            places = [tree.place(path) for tree in (self.base, self.head)]
            is_odd = any(map(os.path.islink, places)) or not any(map(os.path.isfile, places))
            if sort_of(path) == "other" or (is_odd and sort_of(path) != "prose"):
                return f"{path} has changed, and it cannot be told which rows use such a file"
        return None

    @functools.cached_property
    def functions(self) -> dict[Item, int]:
        """The line of each function of the project, tests aside, that the head has changed or added."""
        found = {}
        for path in (each for each in self._files if each not in self.head.side.patched and not _TESTS.fullmatch(each)):
            new = self.head.module(path)
            for name in set(functions.differing(self.base.module(path), new)) & new.functions.keys():
                found[Item("function", path, name)] = new.functions[name].lines[0][0]
        return found

    def _relative(self, path: str) -> str:
        """Returns the path that leads to either side's copy of a file."""
        real, sides = Path(os.path.realpath(path)), (self.base.side, self.head.side)
        roots = (root for side in sides for root in (side.root, side.overlay) if root and real.is_relative_to(root))
        root = max(roots, key=lambda each: len(each.parts), default=None)
        return str(real.relative_to(root) if root else real)

    def touches(self, footprint: Footprint) -> bool:
        items = footprint.items
        if self.doubt or any(self._has_changed(item) for item in items if item.kind != "names"):
            return True
        unseen = [path for path in self._files if sort_of(path) != "prose"]
        if unseen and Item("blind") in items:
            return True
        if Item("opaque") in items and any(sort_of(path) == "config" or path.endswith("setup.py") for path in unseen):
            return True
        return self._has_another_copy(items, unseen) or self._names_a_function_of_one_side(items)

    def holds_for_both(self, footprint: Footprint) -> bool:
        """It does not if a module has a function on one side alone, since a library may call that by its name."""
        return not any(self._has_changed(item) for item in footprint.items if item.kind == "names")

    def fingerprint(self, footprint: Footprint, tree: Tree) -> str | None:
        """It is the same for any files on which the row would do the same. None means that this cannot be told."""
        if tree.side.overlay or tree.side.launch.python or (others := self._other_files) is None:
            return None
        digests = [tree.digest(item) for item in (*sorted(footprint.items), *others)]
        return hashlib.sha256(repr((others, digests)).encode(errors="surrogateescape")).hexdigest()

    @functools.cached_property
    def _other_files(self) -> list[Item] | None:
        """The files that a row may have read unseen."""
        if not (repository := self._repository and Repository.around(self._repository)):
            return None
        paths = sorted({*repository.tracked(), *self._files})
        return [Item("whole", path) for path in paths if sort_of(path) in ("config", "other")]

    def _differs(self, path: str) -> bool:
        """A file that git lists has changed, unless both sides share it or it is Python that means the same."""
        places, whole = [tree.place(path) for tree in (self.base, self.head)], Item("whole", path)
        if all(map(os.path.exists, places)) and os.path.samefile(*places):
            return False
        is_python = path.endswith(".py") and all(each.is_file() and not each.is_symlink() for each in places)
        return not is_python or self.base.digest(whole) != self.head.digest(whole)

    def _has_changed(self, item: Item) -> bool:
        """Files that git ignores count where they are read, as a build's output does, but not for being there."""
        if item.kind in ("exists", "listed") and item.path not in self._folders:
            return False
        if item.kind == "whole" and item.path in self._files:
            return True
        return self.base.digest(item) != self.head.digest(item)

    def _has_another_copy(self, items: Iterable[Item], paths: list[str]) -> bool:
        """Whether the row imports a changed package from outside the sides. Its inspection will say what to do."""
        loaded = (item.path for item in items if item.kind in ("outline", "whole") and not os.path.isabs(item.path))
        own = {part for path in loaded for part in PurePath(path.removesuffix(".py")).parts}
        foreign = {item.name for item in items if item.kind == "package"} - own - sys.stdlib_module_names
        modules = (PurePath(path.removesuffix(".py")).parts for path in paths if path not in self.head.side.patched)
        return any(foreign.intersection(parts[:-1] if parts[2:] else parts) for parts in modules)

    def _names_a_function_of_one_side(self, items: frozenset[Item]) -> bool:
        """Code can ask whether a function exists without calling it."""
        modules = [(self.base.module(each.path), self.head.module(each.path)) for each in items if each.kind == "names"]
        names = {
            name.rpartition(".")[2] for old, new in modules for name in old.functions.keys() ^ new.functions.keys()
        }
        for item in items if names else ():
            module = self.head.module(item.path) if item.kind in ("outline", "function", "whole") else None
            parts = [module.outline, *module.functions.values()] if module else []
            if module and item.kind != "whole":
                parts = [module.functions.get(item.name, module.outline)]
            if any(names & part.words for part in parts):
                return True
        return False


def _launched(side: Side) -> object:
    """How the side is started, apart from the place of its patched torch."""
    env = tuple((name, value.replace(str(side.overlay), "")) for name, value in side.launch.env)
    return replace(side.launch, env=env)


def _content(file: Path, *, is_read: bool) -> object:
    """Large data goes by its size, so that it is not read before every gate. Git has said whether it changed."""
    try:
        size = file.stat().st_size
        is_small = size <= _LARGEST_FILE_TO_READ or (is_read and ".so" in file.suffixes)
        return hashlib.sha256(file.read_bytes()).hexdigest() if is_small and file.is_file() else size * file.is_file()
    except OSError:
        return None
