"""Learns which libraries a workload imports, and imports them ahead of it in a process that workers are forked from."""

import builtins
import contextlib
import functools
import importlib.util
import itertools
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable, Collection, Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any, cast

import torch

from torchtare.model.jobs import Imported, Library, OwnCode
from torchtare.worker.clock import has_children
from torchtare.worker.installed import is_installed
from torchtare.worker.loading import PRELOADED

_PARENTS_PATH = list(sys.path)
_WITH_TORCH = frozenset(sys.modules)
_NEVER_LISTED = frozenset({*sys.stdlib_module_names, "numpy", "torch", "torchtare"})
_THREADS_THAT_SURVIVE_A_FORK = (b"jemalloc_bg_thd\n",)
"""Arrow's allocator starts this one, and works without it in a fork."""


class _NotALibrary(BaseException):
    """It is no ImportError, because libraries catch those and go on without the module."""


class Watch:
    """Reports each import of a library, other than those that one library makes while it is being imported.

    An import is reported as it begins, so that a parent can do the same meanwhile, and again when it has ended.
    """

    def __init__(self, own: OwnCode, report: Callable[[Imported], None]) -> None:
        self._is_library = functools.cache(functools.partial(_is_library, own))
        self._report = report
        self._seen: set[tuple[str, str]] = set()
        self._usual_env = dict(os.environ)
        self._inside = False
        self._watcher: tuple[int, int] | None = os.getpid(), threading.get_ident()
        self._bootstrap = cast(Any, sys.modules["importlib._bootstrap"])
        self._statement, self._by_name = builtins.__import__, self._bootstrap._gcd_import
        builtins.__import__ = self._import_statement
        self._bootstrap._gcd_import = self._import_module

    def stop(self) -> None:
        self._watcher = None
        self._bootstrap._gcd_import = self._by_name
        if builtins.__import__ == self._import_statement:  # The workload may have put a hook of its own around it.
            builtins.__import__ = self._statement

    def _import_statement(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        with self._noting(name, (globals or {}).get("__package__") if level else None, level, fromlist or [""]):
            return self._statement(name, globals, locals, fromlist, level)

    def _import_module(self, name: str, package: str | None = None, level: int = 0) -> Any:
        with self._noting(name, package, level, [""]):
            return self._by_name(name, package, level)

    def _noting(
        self, name: str, package: str | None, level: int, members: Sequence[str]
    ) -> contextlib.AbstractContextManager[None]:
        if self._inside or self._watcher != (os.getpid(), threading.get_ident()) or (level and not package):
            return contextlib.nullcontext()
        module = importlib.util.resolve_name("." * level + name, package)
        new = [(module, member) for member in members if (module, member) not in self._seen]
        top = module.partition(".")[0]
        listed = top not in _NEVER_LISTED or bool(_part_of_torch(module))
        self._inside = True  # Looking for the package may import something too.
        try:
            is_foreign = bool(new) and (top in _NEVER_LISTED or self._is_library(top))
        finally:
            self._inside = False
        return self._importing(new, listed=listed) if is_foreign else contextlib.nullcontext()

    @contextlib.contextmanager
    def _importing(self, new: list[tuple[str, str]], *, listed: bool) -> Iterator[None]:
        self._seen.update(new)
        self._inside, began, before, libraries = True, time.monotonic(), dict(os.environ), []
        try:
            if listed:
                importer, env = _importing_package(), _changes(self._usual_env, before)
                indirect = self._is_library(importer)
                libraries = [Library(module, member, env, indirect, _part_of_torch(module)) for module, member in new]
            for library in libraries:
                self._report(Imported(library, 0))
            yield
        finally:
            # What a library sets for itself is not the workload's doing.
            _update(self._usual_env, _changes(before, dict(os.environ)))
            if libraries:
                self._report(Imported(libraries[0], time.monotonic() - began))
            self._inside = False


def preload(library: Library, own: OwnCode, refused: Collection[str]) -> bool:
    """Import a library as the workload did. Returns False if forks of this process would now be unlike a program.

    That is so if the library looked for the code under test or for a refused package, or if it left behind something
    that a fork loses or shares: a thread, a child process, an open file or a CUDA context.
    """
    guard, known, held = _Guard(own, refused), set(sys.modules), _held()
    usual = [(name, os.environ.get(name)) for name, _ in library.env]
    _update(os.environ, library.env)
    sys.meta_path.insert(0, guard)
    try:
        # The workload may have been ready for the import to fail, and it will then fail again in each worker.
        with contextlib.suppress(ImportError):
            __import__(library.module, fromlist=[library.member] if library.member else [])
    except BaseException:
        return False
    finally:
        sys.meta_path.remove(guard)
        _update(os.environ, usual)
    PRELOADED.update(set(sys.modules) - known)
    return not guard.tripped and (_held() <= held or _held_after_a_fork() <= held)


def _held_after_a_fork() -> set[tuple[str, str]]:
    """OpenBLAS ends its threads before a fork, and starts them again when it needs them."""
    if (pid := os.fork()) == 0:
        os._exit(0)
    os.waitpid(pid, 0)
    return _held()


class _Guard:
    def __init__(self, own: OwnCode, refused: Collection[str]) -> None:
        self.tripped = False
        self._own = own
        self._refused = refused

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if path is not None:
            return
        others = (
            each.find_spec(name, None) for each in sys.meta_path if each is not self and hasattr(each, "find_spec")
        )
        if name in self._refused or _is_own(self._own, name, next(filter(None, others), None)):
            self.tripped = True
            raise _NotALibrary(name)


def _part_of_torch(module: str) -> str:
    outer_first = itertools.accumulate(module.split("."), "{}.{}".format)
    return next((each for each in outer_first if each.startswith("torch.") and each not in _WITH_TORCH), "")


def _importing_package() -> str:
    names = (str(frame.f_globals.get("__name__")) for frame, _ in traceback.walk_stack(sys._getframe()))
    packages = (name.partition(".")[0] for name in names)
    return next((each for each in packages if each not in ("torchtare", "contextlib", "importlib")), "__main__")


def _is_library(own: OwnCode, package: str) -> bool:
    """Whether a parent would find the same package as the workload does, and it is no code under test."""
    here, in_a_parent = PathFinder.find_spec(package), PathFinder.find_spec(package, _PARENTS_PATH)
    return bool(here) and _places(here) == _places(in_a_parent) and not _is_own(own, package, here)


def _is_own(own: OwnCode, package: str, found: ModuleSpec | None) -> bool:
    """An editable install reaches into a side, and a virtual environment may lie in one without being part of it."""
    places = (place for place in _places(found) if not is_installed(str(place)))
    inside = any(place.is_relative_to(root) for place in places for root in own.roots)
    return inside or PathFinder.find_spec(package, list(own.folders)) is not None


def _places(spec: ModuleSpec | None) -> list[Path]:
    if spec is None:
        return []
    listed = [spec.origin] if spec.has_location else spec.submodule_search_locations or []
    return [Path(str(each)).resolve() for each in listed]


def _held() -> set[tuple[str, str]]:
    if sys.platform != "linux":  # Threads cannot be listed there, so nothing counts as harmless.
        return {("unknown", str(time.monotonic_ns()))}
    held = {("descriptor", name) for name in os.listdir("/proc/self/fd")}
    for thread in Path("/proc/self/task").iterdir():
        with contextlib.suppress(OSError):  # The thread has just ended.
            if (thread / "comm").read_bytes() not in _THREADS_THAT_SURVIVE_A_FORK:
                held.add(("thread", thread.name))
    if has_children():
        held.add(("child", ""))
    if torch.cuda.is_initialized():
        held.add(("cuda", ""))
    return held


def _changes(old: dict[str, str], new: dict[str, str]) -> tuple[tuple[str, str | None], ...]:
    return tuple((name, new.get(name)) for name in sorted(old.keys() | new.keys()) if old.get(name) != new.get(name))


def _update(env: Any, changes: Sequence[tuple[str, str | None]]) -> None:
    for name, value in changes:
        if value is None:
            env.pop(name, None)
        else:
            env[name] = value
