"""Finds a side's own copy of a program or a test, and gives such a workload its folders."""

import importlib.util
import os
import shutil
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from torchtare.model.jobs import Imports, Loaded, Workload
from torchtare.model.paths import repository_top
from torchtare.model.plan import Side
from torchtare.model.workloads import AsvBenchmark, Command, Existing, PytestTest

E = TypeVar("E", bound=Existing)

_LENT_PACKAGES = ("asv_runner", "greenlet")
_FILES_OF = "files-of-"


def on_side(workload: E, side: Side) -> E:
    """Returns the workload with the path of the side's copy. The same relative path leads to both."""
    own = replace(workload, source=workload.source and str(_on_side(Path(workload.source), side)))
    if not isinstance(own, Command):
        return own
    return replace(own, words=tuple(own.source if word == workload.source else _led(word, side) for word in own.words))


def _led(word: str, side: Side) -> str:
    """Leads the full path of a file in which the sides differ to the side's copy, also where it follows `=`."""
    flag, equals, path = word.rpartition("=")
    if not (side.changed and os.path.isabs(path) and os.path.isfile(path)):
        return word
    own = _on_side(Path(path), side)
    return f"{flag}{equals}{own}" if os.path.relpath(own, side.root) in side.changed else word


def _on_side(path: Path, side: Side) -> Path:
    here = Path.cwd().resolve()
    if path.is_relative_to(side.root):
        return path
    stand_in = side.directory or (here if here.is_relative_to(side.root) else side.import_path[0])
    return (stand_in / os.path.relpath(path, here)).resolve()


def to_run(workload: Existing, side: Side, sides: list[Side]) -> Existing:
    """Each side runs its own programs and tests. As in asv itself, both run the head's asv benchmarks."""
    is_shared = isinstance(workload, AsvBenchmark) and not Path(workload.source).is_relative_to(side.root)
    return on_side(workload, sides[-1] if is_shared else side)


def with_asv_config(side: Side, workload: Workload) -> Side:
    """asv installs the project that its config names, and sets the variables of its matrix."""
    if not isinstance(workload, AsvBenchmark):
        return side
    folders = []
    if workload.project and side.import_path:
        project = _on_side(Path(workload.project), side)
        if not project.is_relative_to(side.root):  # The stand-in of a directory is a mixture of two.
            top = repository_top(Path(workload.project)) or Path.cwd().resolve()
            project = side.root / os.path.relpath(workload.project, top)
        folders = [each for each in (project, project / "src") if each.is_dir()]
    launch = replace(side.launch, env=tuple((dict(workload.matrix) | dict(side.launch.env)).items()))
    path = tuple(dict.fromkeys([*side.import_path, *folders]))
    return replace(side, import_path=path, launch=launch, caches=side.caches + workload.variables)


def own_files(workload: Workload, side: Side, loaded: Loaded) -> dict[str, str]:
    """Maps the name of each file that counts as code under test, though it is in no package, to its path in the side.

    A program's main file always counts. A test, and a module beside either, counts if it differs between the sides.
    """
    if not isinstance(workload, Command | PytestTest):
        return {}
    inside = (os.path.relpath(file, side.root) for file in (workload.source, *loaded.files.values()) if file)
    found = [
        path for path in inside if path in side.changed and not (side.root / path).with_name("__init__.py").exists()
    ]
    for main in (workload.source, loaded.files.get("__main__", "")) if isinstance(workload, Command) else ():
        if Path(main).is_relative_to(side.root) and not Path(main).with_name("__init__.py").exists():
            found.append(os.path.relpath(main, side.root))
    return {Path(path).stem: path for path in found}


def with_libraries(imports: Imports) -> Imports:
    """Lends our copies to an interpreter that has none. That of greenlet loads only in the same version of Python."""
    specs = filter(None, map(importlib.util.find_spec, _LENT_PACKAGES))
    return replace(imports, lent=(*imports.lent, *((spec.name, str(spec.origin)) for spec in specs)))


def imports(usual: Imports, own_folder: str, side: Side) -> Imports:
    folders = usual.folders._replace(own=own_folder, sides=str(Path(own_folder).with_name(_FILES_OF + side.role)))
    return replace(with_libraries(usual), folders=folders)


def forget_files(scratch: Path) -> None:
    """Removes what the workloads of each side have kept for its later processes, before other code takes its role."""
    for folder in scratch.glob(f"{_FILES_OF}*"):
        shutil.rmtree(folder, ignore_errors=True)
