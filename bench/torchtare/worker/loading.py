"""Imports a side's code and the files that a suite names."""

import importlib
import importlib.util
import inspect
import os
import site
import sys
import sysconfig
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

from torchtare.errors import suggest
from torchtare.feature import Feature
from torchtare.model.jobs import STATES, CallableSignature, FeatureSignature, Imports, Reference, Signature
from torchtare.taps import names

HARNESS = os.path.dirname(os.path.dirname(__file__)) + os.sep
_INSTALLED_FOLDERS = tuple(
    os.path.realpath(folder) + os.sep
    for folder in (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
)


class Loader:
    """Imports what a suite refers to.

    It is also an import hook, so that a suite's file becomes one module whether the suite names it or another file
    imports it.
    """

    def __init__(self, imports: Imports) -> None:
        self._first = list(imports.first)
        self._inherited = set(sys.modules)
        self._files: dict[str, str] = {}
        sys.path[:0] = self._first
        if imports.suite_dir:
            sys.path.append(imports.suite_dir)
        for file, twin in imports.twins:
            self._name(file, twin)
        for name, file in imports.lent:
            if name not in sys.modules and importlib.util.find_spec(name) is None:
                self._files[name] = file
        sys.meta_path.insert(0, self)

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

    def files(self) -> dict[str, str]:
        """Returns the file of each module that was imported since the fork, leaving out installed libraries."""
        return {name: file for name, file in self._imported().items() if not is_installed(file)}

    def packages(self) -> dict[str, tuple[str, tuple[str, ...]]]:
        imported = self._imported()
        tops = (name for name in imported if "." not in name and name not in sys.stdlib_module_names)
        folders = {top: Path(imported[top]).parent for top in tops if imported[top].endswith("__init__.py")}
        return {
            top: (
                str(folder),
                tuple(os.path.relpath(file, folder) for file in imported.values() if file.startswith(f"{folder}/")),
            )
            for top, folder in folders.items()
        }

    def _imported(self) -> dict[str, str]:
        return {name: file for name in sorted(set(sys.modules) - self._inherited) if (file := _file_of(name))}

    def shadowed(self) -> dict[str, str]:
        """Returns the side's packages that the parent had already imported from elsewhere, each with that file."""
        tops = {name for name in self._inherited if "." not in name}
        tops -= {*sys.stdlib_module_names, "torchtare", "__main__", "__mp_main__"}
        specs = (PathFinder.find_spec(name, self._first) for name in sorted(tops))
        return {spec.name: _file_of(spec.name) for spec in specs if spec and spec.origin}

    def _name(self, file: str, twin: str) -> str:
        """Returns a module name for the file: its stem, or a made-up name if the stem would hide another module."""
        for name, known in self._files.items():
            if known == file:
                return name
        name = Path(file).stem
        taken = not name.isidentifier() or name in sys.modules or name in self._files
        spec = None if taken else importlib.util.find_spec(name)
        if taken or (spec and os.path.realpath(spec.origin or "") not in (file, twin)):
            name = f"_suite_file_{len(self._files)}"
        self._files[name] = file
        return name


def is_installed(real_path: str) -> bool:
    return real_path.startswith(_INSTALLED_FOLDERS)


def module_files() -> dict[str, str]:
    """Returns each module's file with links unresolved, so that it matches the module's code objects."""
    return {name: file for name in list(sys.modules) if (file := _declared_file(name))}


def _file_of(module: str) -> str:
    return (file := _declared_file(module)) and os.path.realpath(file)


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
