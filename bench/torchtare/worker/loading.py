"""Imports a side's code and the files that a suite names."""

import contextlib
import importlib
import importlib.util
import inspect
import os
import re
import sys
from importlib import machinery
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import CodeType
from typing import Any

from torchtare.errors import suggest
from torchtare.feature import Feature
from torchtare.model.footprints import LOG
from torchtare.model.jobs import STATES, CallableSignature, FeatureSignature, Imports, Reference, Signature
from torchtare.sandbox import private_files
from torchtare.taps import names
from torchtare.worker.installed import HARNESS, is_installed
from torchtare.worker.probes import footprints

PRELOADED: set[str] = set()
"""The modules that a parent imported for the workload. They count as the workload's own imports."""
_PYTHON = re.compile(r"(.*/bin/)?python[\d.]*")


class _SourceOnly(machinery.SourceFileLoader):
    """Ignores cached bytecode, which passes for current after an edit that keeps the file's size and time."""

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


class Loader:
    """Moves the process into a side, and imports what a suite refers to.

    It is also an import hook, so that a suite's file becomes one module whether the suite names it or another file
    imports it.
    """

    def __init__(self, imports: Imports, inherited: set[str] | None = None, copy: private_files.Copy | None = None):
        """A new interpreter of a command is on the side already. It gives the modules that it began with."""
        self._first = list(imports.first)
        self._inherited = (inherited or set(sys.modules) - PRELOADED) - {"__main__"}
        self._files: dict[str, str] = {}
        self._located: dict[str, str] = {}
        self._opened: set[str] = set()
        self._started_python = False
        self._left_out: tuple[str, ...] = ()
        self.folders = imports.folders
        if inherited is None:
            _enter(imports)
            copy = private_files.enter(self.folders.checkouts, imports.first)
        self.copy = copy
        if imports.suite_dir:
            sys.path.append(imports.suite_dir)
        for file, twin in imports.twins:
            self._name(file, twin)
        for name, file in imports.lent:
            if name not in sys.modules and importlib.util.find_spec(name) is None:
                self._files[name] = file
        sys.meta_path.insert(0, self)
        if imports.audited:
            sys.addaudithook(self._audit)
        if inherited is None and LOG in dict(imports.env):
            footprints.begin(copy.root if copy else "")

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return importlib.util.spec_from_file_location(name, self._files[name]) if name in self._files else None

    def load(self, reference: Reference) -> Any:
        source = reference.source
        if not source:
            return getattr(*names.locate(reference.name))
        module = importlib.import_module(self._name(source, source) if reference.is_file else source)
        if not hasattr(module, reference.name):
            public = (name for name in vars(module) if not name.startswith("_"))
            raise ImportError(f"{source} defines no '{reference.name}'; {suggest(reference.name, public)}")
        return getattr(module, reference.name)

    def seen_as(self, word: str) -> str:
        """Leads a path or an argument into the copy of the repository that the process works in, if there is one."""
        return self.copy.seen_as(word) if self.copy else word

    def leave_out(self, folder: str) -> None:
        """Says that the modules in the folder are no code under test, since both sides are meant to share them."""
        self._left_out += (folder + os.sep,)

    def files(self) -> dict[str, str]:
        """Returns the file of each module that was imported since the fork, leaving out installed libraries."""
        return {name: file for name, file in self._imported().items() if not is_installed(file)}

    def packages(self) -> dict[str, tuple[str, tuple[str, ...]]]:
        found: dict[str, tuple[str, list[str]]] = {}
        for name, file in self._imported().items():  # They are sorted, so a package comes before its modules.
            parts, is_package = name.split("."), file.endswith("/__init__.py")
            path = Path(file).parts[-len(parts) - is_package :]
            if parts[0] in sys.stdlib_module_names or path[0].partition(".")[0] != parts[0]:
                continue
            above = ("/".join(path[:length]) for length in range(1, len(path)))
            outermost = next((each for each in above if each in found), "/".join(path[: len(parts)]))
            found.setdefault(outermost, (str(Path(file).parents[len(path) - 1]), []))[1].append("/".join(path))
        return {name: (folder, tuple(files)) for name, (folder, files) in found.items()}

    def opened(self) -> tuple[str, ...]:
        """Returns the files that were opened for another purpose than to import them."""
        files = {self._real(file) for file in self._opened.copy() if not is_installed(file)}
        return tuple(sorted(filter(self._counts, files - set(self._imported().values()))))

    def started_python(self) -> bool:
        # multiprocessing starts its interpreters without an audit event.
        launchers = {"multiprocessing.popen_spawn_posix", "multiprocessing.popen_forkserver"} - self._inherited
        return self._started_python or not launchers.isdisjoint(sys.modules)

    def _audit(self, event: str, args: tuple[Any, ...]) -> None:
        if event not in ("open", "ctypes.dlopen", "os.system", "subprocess.Popen", "os.posix_spawn"):
            return
        # A descriptor is not a path, and an error here would be raised in the user's code.
        with contextlib.suppress(TypeError, ValueError, OSError):
            words = [os.fsdecode(args[0])]
            if event not in ("open", "ctypes.dlopen"):
                command = words if event == "os.system" else map(os.fsdecode, args[1])
                words += (word for each in command for word in each.split())
                self._started_python |= any(_PYTHON.fullmatch(word) for word in words)
            self._opened.update(os.path.abspath(word) for word in words if "\0" not in word)

    def _imported(self) -> dict[str, str]:
        names = sorted(set(sys.modules) - self._inherited - {"__mp_main__", "__torchtare_main__"})
        self._located |= {name: self._real(_declared_file(name)) for name in names if name not in self._located}
        return {name: self._located[name] for name in names if self._counts(self._located[name])}

    def _real(self, file: str) -> str:
        return file and os.path.realpath(self.copy.original(file) if self.copy else file)

    def _counts(self, file: str) -> bool:
        return bool(file) and not file.startswith((*self._left_out, HARNESS))

    def shadowed(self) -> dict[str, str]:
        """Returns the side's packages that the parent had already imported from elsewhere, each with that file."""
        tops = {name for name in self._inherited if "." not in name}
        tops -= {*sys.stdlib_module_names, "torchtare", "__main__", "__mp_main__"}
        specs = (PathFinder.find_spec(name, self._first) for name in sorted(tops))
        return {spec.name: self._real(_declared_file(spec.name)) for spec in specs if spec and spec.origin}

    def _name(self, file: str, twin: str) -> str:
        """Returns a module name for the file: its stem, or a made-up name if the stem would hide another module."""
        for name, known in self._files.items():
            if known == file:
                return name
        name = Path(file.removesuffix("/__init__.py")).stem
        taken = not name.isidentifier() or name in sys.modules or name in self._files
        spec = None if taken else importlib.util.find_spec(name)
        if taken or (spec and os.path.realpath(spec.origin or "") not in (file, twin)):
            name = f"_suite_file_{len(self._files)}"
        self._files[name] = file
        return name


def _enter(imports: Imports) -> None:
    """Takes on the side's directory, variables and import path, in a way that child processes inherit."""
    if imports.directory:
        os.chdir(imports.directory)
        os.environ["PWD"] = imports.directory
    os.environ.update(imports.env)
    sys.path[:0] = imports.first
    if imports.first:
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [*imports.first, os.environ.get("PYTHONPATH")]))
    if root := imports.uncached:

        def finder(folder: str) -> machinery.FileFinder:
            if not Path(folder).is_relative_to(root) or is_installed(folder + os.sep) or not os.path.isdir(folder):
                raise ImportError("the folder is left to the usual finders")
            return machinery.FileFinder(
                folder,
                (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
                (_SourceOnly, machinery.SOURCE_SUFFIXES),
                (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
            )

        sys.path_hooks.insert(0, finder)
        for folder in imports.first:
            sys.path_importer_cache.pop(folder, None)


def _declared_file(module: str) -> str:
    # Not through getattr: lazy modules import things, or fail, when they are asked for an attribute.
    file = inspect.getattr_static(sys.modules.get(module), "__file__", None)
    return file if isinstance(file, str) and os.path.isabs(file) else ""


def states_of(feature: object) -> tuple[str, ...]:
    return tuple(state for state in STATES if getattr(feature, state, None) is not None)


def signature(target: Any) -> Signature:
    if isinstance(target, type) and issubclass(target, Feature):
        return FeatureSignature(states_of(target), target.events is not Feature.events, _signature(target))
    return _signature(target)


def _signature(target: Any) -> CallableSignature:
    try:
        parameters = inspect.signature(target).parameters.values()
    except ValueError:  # Many callables that are written in C have no signature.
        return CallableSignature((), (), takes_any=True)
    named = [each for each in parameters if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)]
    return CallableSignature(
        parameters=tuple(each.name for each in named),
        required=tuple(each.name for each in named if each.default is each.empty),
        takes_any=any(each.kind is each.VAR_KEYWORD for each in parameters),
    )
