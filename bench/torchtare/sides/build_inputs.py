"""Decides whether a changed file may be one that a built file is made from.

Nothing records the inputs of a build, so a change counts as one unless there is a reason to think otherwise.
"""

import functools
import os
import re
from collections.abc import Collection
from pathlib import Path, PurePath

_SOURCE_SUFFIXES = {
    *(".c", ".cc", ".cpp", ".cxx", ".c++", ".h", ".hh", ".hpp", ".hxx", ".inc", ".inl", ".ipp", ".tpp", ".s", ".asm"),
    *(".cu", ".cuh", ".hip", ".cl", ".metal", ".m", ".mm", ".sycl", ".pyx", ".pxd", ".pxi", ".i", ".proto", ".fbs"),
    *(".rs", ".go", ".zig", ".f", ".f90", ".cmake", ".mk", ".bzl"),
}
_SCRIPTS = {"setup.py", "CMakeLists.txt", "Makefile", "meson.build", "build.rs", "BUILD", "BUILD.bazel"}
_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_PROSE_SUFFIXES = {".md", ".rst", ".png", ".jpg", ".svg", ".ipynb", ".pyi"}
_UNBUILT_FOLDERS = {
    *("test", "tests", "bench", "benchmark", "benchmarks"),
    *("doc", "docs", "example", "examples", "tutorials"),
}
_GENERATOR = re.compile(r"(^|[/_])(build|setup|gen|codegen|generate|c?ffi)([/_.]|$)")


def is_source(name: str) -> bool:
    """Whether it is code for a compiler or a build tool, wherever it lies."""
    return PurePath(name).suffix.lower() in _SOURCE_SUFFIXES or PurePath(name).name in _SCRIPTS


def suspects(built: str, changed: Collection[str], root: Path, used: Collection[str]) -> list[str]:
    """Returns the changes that the built file may depend on, the most likely first.

    All paths are from `root`, which holds the version that has no build. `used` is what the row imports or opens.
    """
    project = next((up for up in PurePath(built).parents if _is_project(root / up)), PurePath())
    folders = {str(up) for name in changed for up in PurePath(name).parents}
    files = (name for name in changed if name not in folders)  # A submodule stands for itself only if it is empty.
    found = (name for name in files if _may_feed(PurePath(name), PurePath(built), project, root, used))
    return sorted(found, key=lambda name: (not is_source(name), name))


def declares(root: Path, module: str) -> bool:
    """Whether a build script makes an extension module of this name."""
    start = r"""(Extension\(\s*(name\s*=\s*)?["']|add_module\(\s*|extension_module\(\s*')"""
    return bool(re.search(rf"{start}{re.escape(module)}[\"'\s]", _scripts(root)))


def _may_feed(path: PurePath, built: PurePath, project: PurePath, root: Path, used: Collection[str]) -> bool:
    is_own = (root / path).exists() and (root / path).resolve().is_relative_to(root)
    if is_source(str(path)) or (is_own and (root / path).is_dir()):
        return True
    if path.suffix in _PROSE_SUFFIXES or "__pycache__" in path.parts or not is_own:
        return False  # A build takes a new file up only through another change, or as one of a compiler's sources.
    if _stem(path) == _stem(built) or _is_named(path, root, project):
        return True
    is_aside = any(part in _UNBUILT_FOLDERS and part not in built.parts for part in path.parts[:-1])
    is_a_tools = any(part.startswith((".", "torchtare.conf.")) for part in path.parts)
    if is_aside or is_a_tools or str(path) in used or not path.is_relative_to(project):
        return False
    # A module of a package is there to be imported. Generated Python, though, is often a rewrite of such modules.
    is_module = path.suffix == ".py" and (root / path.parent / "__init__.py").exists()
    imported = is_module and any(name.startswith(f"{_package(path, root)}/") for name in used)
    return not imported or built.suffix == ".py" or bool(_GENERATOR.search(str(path)))


def _is_named(path: PurePath, root: Path, project: PurePath) -> bool:
    """Whether a build script names the file or imports it. Many read `__init__.py`, and only for the version."""
    if path.name == "__init__.py":
        return False
    names = [path.name]
    if path.suffix == ".py" and (root / path.parent / "__init__.py").exists():
        module = ".".join(path.with_suffix("").relative_to(_package(path, root).parent).parts)
        names += [module, " import ".join(module.rsplit(".", 1))]
    return any(re.search(rf"(?<![\w.-]){re.escape(name)}\b", _scripts(root / project)) for name in names)


def _package(module: PurePath, root: Path) -> PurePath:
    """Returns the outermost package around a module."""
    folder = module.parent
    while folder.name and (root / folder.parent / "__init__.py").exists():
        folder = folder.parent
    return folder


@functools.cache
def _scripts(project: Path) -> str:
    """Returns the text of all build scripts. Links are not followed, so ignored folders are left out."""
    texts = []
    for folder, folders, files in os.walk(project):
        folders[:] = [name for name in folders if not name.startswith(".") and name not in _UNBUILT_FOLDERS]
        scripts = (Path(folder, name) for name in files if name in _SCRIPTS or name.endswith(".cmake"))
        for script in filter(Path.is_file, scripts):
            text = script.read_text(errors="replace")
            # A Makefile's recipes also run tests and training. What a target is made from stands on its own line.
            texts.append(re.sub(r"(?m)^\t.*", "", text) if script.name == "Makefile" else text)
    return "\n".join(texts)


def _is_project(folder: Path) -> bool:
    return any((folder / name).is_file() for name in _PROJECT_FILES)


def _stem(path: PurePath) -> str:
    return path.name.partition(".")[0]
