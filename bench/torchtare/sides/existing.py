"""Finds a side's own copy of a script or a test, and gives such a workload its folders."""

import importlib.util
import os
import shutil
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from torchtare.model.jobs import Imports, Loaded, Workload
from torchtare.model.plan import Side
from torchtare.model.workloads import AsvBenchmark, Existing, PytestTest, Script

E = TypeVar("E", bound=Existing)

_LENT_PACKAGES = ("asv_runner", "greenlet")
_FILES_OF = "files-of-"


def on_side(workload: E, side: Side) -> E:
    """Returns the workload with the path of the side's copy. The same relative path leads to both."""
    path, here = Path(workload.source), Path.cwd().resolve()
    if path.is_relative_to(side.root):
        return workload
    stand_in = side.directory or (here if here.is_relative_to(side.root) else side.import_path[0])
    own = (stand_in / os.path.relpath(path, here)).resolve()
    return replace(workload, source=str(own))


def to_run(workload: Existing, side: Side, sides: list[Side]) -> Existing:
    """Each side runs its own scripts and tests. As in asv itself, both run the head's asv benchmarks."""
    return on_side(workload, sides[-1] if isinstance(workload, AsvBenchmark) else side)


def own_files(workload: Workload, side: Side, loaded: Loaded) -> dict[str, str]:
    """Maps the name of each file that counts as code under test, though it is in no package, to its path in the side.

    A script always counts. A test, and a module beside either, counts if it differs between the sides.
    """
    if not isinstance(workload, Script | PytestTest):
        return {}
    inside = (os.path.relpath(file, side.root) for file in (workload.source, *loaded.files.values()))
    found = [
        path for path in inside if path in side.changed and not (side.root / path).with_name("__init__.py").exists()
    ]
    if isinstance(workload, Script) and Path(workload.source).is_relative_to(side.root):
        found.append(os.path.relpath(workload.source, side.root))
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
