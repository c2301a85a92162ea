"""Works out how CI should install the project: with which tool, from which files, and with which extras."""

import importlib.metadata
import os
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from torchtare.init import layout
from torchtare.init.project import Project, items, read_text, read_toml, table

_BENCHMARK_TOOLS = {"pytest-benchmark", "pytest-codspeed", "asv"}
_UNREAD_FILES = ("pdm.lock", "Pipfile.lock", "pixi.lock", "pylock.toml", "environment.yml", "environment.yaml")

Tool = Literal["pip", "uv", "poetry"]


@dataclass(frozen=True)
class Installation:
    tool: Tool
    folder: Path
    """Where the commands run. It is above the project's root when that is only a part of a package."""
    commands: list[list[str]]
    python: str
    unread: list[Path]
    """Files that say how to install the project, in a format that the commands do not follow."""
    cuda_lock: Path | None
    """The lock file, if following it brings CUDA's libraries."""


def installation(project: Project, benchmarks: list[Path]) -> Installation:
    """`benchmarks` are the files and folders that the suite names, which may have requirements of their own."""
    above = project.upwards(project.root)
    listing = (each for each in above if (each / "requirements.txt").is_file())
    folder = next(filter(_is_package, above), None) or next(listing, project.root)
    extras, groups = _optional_parts(read_toml(folder / "pyproject.toml"), _BENCHMARK_TOOLS if benchmarks else set())
    tool, lock = _tool(project, folder)
    if tool == "pip":
        inside = (each for path in benchmarks for each in project.upwards(path) if each.is_relative_to(folder))
        commands = _with_pip(folder, dict.fromkeys([folder, project.root, *inside]), extras, groups)
    elif tool == "uv":
        commands = [["uv", "sync", "--locked", *_flags("--extra", extras), *_flags("--group", groups)]]
    else:
        commands = [["pipx", "run", "poetry", "install", *_flags("--extras", extras), *_flags("--with", groups)]]
    unread = [] if lock else [folder / name for name in _UNREAD_FILES if (folder / name).is_file()]
    has_cuda = lock and "cpu" not in extras + groups and 'name = "nvidia-cublas' in read_text(lock)
    return Installation(tool, folder, commands, _python(above), unread, lock if has_cuda else None)


def _is_package(folder: Path) -> bool:
    """A pyproject.toml that only configures tools is no package, and pip may fail on it."""
    document = read_toml(folder / "pyproject.toml")
    declared = "project" in document or "build-system" in document or table(document, "tool", "poetry")
    return bool(declared) or (folder / "setup.py").is_file()


def _tool(project: Project, folder: Path) -> tuple[Tool, Path | None]:
    """Returns the tool and its lock file. A member of a uv workspace has its lock file at the workspace's root."""
    for each in project.upwards(folder):
        if (each / "uv.lock").is_file() and (each == folder or folder in layout.workspace_members(each)):
            return "uv", each / "uv.lock"
    return ("poetry", folder / "poetry.lock") if (folder / "poetry.lock").is_file() else ("pip", None)


def _with_pip(folder: Path, places: Iterable[Path], extras: list[str], groups: list[str]) -> list[list[str]]:
    lists = [place / "requirements.txt" for place in places if os.path.isfile(place / "requirements.txt")]
    # A list with hashes cannot share a command with anything that has none.
    commands = [["pip", "install", "--requirement", f"./{each.relative_to(folder)}"] for each in lists]
    if groups:
        commands += [["pip", "install", "pip>=25.1"], ["pip", "install", *_flags("--group", groups)]]
    if _is_package(folder):
        commands.append(["pip", "install", "--editable", f".[{','.join(extras)}]" if extras else "."])
    return commands or [["pip", "install", _installed_torch()]]


def _installed_torch() -> str:
    """Where a project declares nothing, its torch is the release that is installed beside torchtare."""
    try:
        return f"torch=={importlib.metadata.version('torch').partition('+')[0]}"
    except importlib.metadata.PackageNotFoundError:
        return "torch"


def _optional_parts(document: dict[str, Any], tools: set[str]) -> tuple[list[str], list[str]]:
    """Returns the extras and the dependency groups to install: one that brings torch, and one with the tools.

    Only one is taken for each, because two that name torch usually conflict.
    """
    parts = {
        (kind, name): set(_names(requirements))
        for kind, keys in (("extra", ("project", "optional-dependencies")), ("group", ("dependency-groups",)))
        for name, requirements in table(document, *keys).items()
    }
    with_torch = [part for part, names in parts.items() if "torch" in names]
    if "torch" in _names(table(document, "project").get("dependencies")):
        with_torch = [part for part in with_torch if part[1] == "cpu"]
    with_tools = [part for part, names in parts.items() if names & tools]
    chosen = {
        *sorted(with_torch, key=lambda part: ("cpu" not in part[1], "torch" not in part[1], len(parts[part])))[:1],
        *sorted(with_tools, key=lambda part: ("bench" not in part[1], len(parts[part])))[:1],
    }
    extras, groups = (sorted(name for kind, name in chosen if kind == wanted) for wanted in ("extra", "group"))
    return extras, groups


def _names(requirements: object) -> Iterator[str]:
    for requirement in items(requirements):
        if isinstance(requirement, str) and (name := re.match(r"\s*([\w.-]+)", requirement)):
            yield re.sub(r"[_.]", "-", name[1]).lower()


def _flags(flag: str, values: list[str]) -> list[str]:
    return [f"{flag}={value}" for value in values]


def _python(folders: list[Path]) -> str:
    pinned = (re.match(r"3\.\d+", read_text(folder / ".python-version")) for folder in folders)
    return next((each[0] for each in pinned if each), f"3.{sys.version_info.minor}")
