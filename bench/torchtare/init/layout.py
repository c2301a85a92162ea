"""Finds where the project's packages are, and those of the same repository that it depends on."""

import os
from pathlib import Path

from torchtare.init.project import Project, items, read_toml, table


def source(project: Project, package: Path) -> list[str]:
    """Returns the config's `source`, whose entries are looked for in the current directory and at the top.

    `package` is the folder that the project is installed from.
    """
    others = [each for each in _neighbours(project, package) if each != project.root]
    own = _declared(project.root) if package == project.root else ["src"]
    places = [place for folder in dict.fromkeys([package, *others]) if folder != project.root for place in _of(folder)]
    inside = (place.relative_to(project.top) for place in places if project.top in place.parents)
    return list(dict.fromkeys([*own, *map(str, inside)]))


def workspace_members(folder: Path) -> list[Path]:
    """Returns the members of the uv workspace whose root is this folder, apart from that root."""
    workspace = table(read_toml(folder / "pyproject.toml"), "tool", "uv", "workspace")

    def matching(key: str) -> set[Path]:
        patterns = (os.path.normpath(each) for each in items(workspace.get(key)) if isinstance(each, str))
        return {path for each in patterns if each != "." and not os.path.isabs(each) for path in folder.glob(each)}

    return sorted(filter(os.path.isdir, matching("members") - matching("exclude")))


def _neighbours(project: Project, package: Path) -> list[Path]:
    """Returns the other packages of its uv workspace, and those that it depends on by path."""
    found = []
    for folder in project.upwards(package):
        if (members := workspace_members(folder)) and package in (folder, *members):
            found += [folder, *members]
    tools = table(read_toml(package / "pyproject.toml"), "tool")
    for entry in (table(tools, "uv", "sources") | table(tools, "poetry", "dependencies")).values():
        if isinstance(path := table(entry).get("path"), str):
            found.append(package / path)
    return [Path(os.path.normpath(each)) for each in found if os.path.isdir(each)]


def _of(package: Path) -> list[Path]:
    folders = (Path(os.path.normpath(package / name)) for name in _declared(package))
    return list(filter(os.path.isdir, folders)) or [package]


def _declared(folder: Path) -> list[str]:
    """Returns the folders that pyproject.toml says its packages are in, relative to that file."""
    tools = table(read_toml(folder / "pyproject.toml"), "tool")
    wheel = table(tools, "hatch", "build") | table(tools, "hatch", "build", "targets", "wheel")
    named = [
        table(tools, "setuptools", "package-dir").get(""),
        *items(table(tools, "setuptools", "packages", "find").get("where")),
        *(table(each).get("from") for each in items(table(tools, "poetry").get("packages"))),
        *(os.path.dirname(str(each).rstrip("/")) for each in items(wheel.get("packages"))),
        table(tools, "uv", "build-backend").get("module-root"),
        table(tools, "pdm", "build").get("package-dir"),
        table(tools, "maturin").get("python-source"),
    ]
    folders = ["src", *(os.path.normpath(each) for each in named if isinstance(each, str))]
    return [each for each in dict.fromkeys(folders) if each != "."]
