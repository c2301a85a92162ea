"""Reads what an asv config says about running its benchmarks. Its environments and build commands are not used."""

import os
from pathlib import Path
from typing import Any, NamedTuple

from torchtare.model.paths import repository_top


class AsvConfig(NamedTuple):
    benchmark_dir: str
    project: Path
    """The folder that asv would build and install."""
    variables: dict[str, str]
    matrix: dict[str, list[str | None]]
    """The values of each variable. None leaves it unset."""
    timeout: float


def read(path: Path) -> AsvConfig:
    """Raises ValueError. As in asv, a path starts at the config's folder."""
    from asv import util  # This is late, because importing asv takes a while.

    try:
        found = util.load_json(str(path), js_comments=True)
    except (util.UserError, OSError, ValueError) as error:
        raise ValueError(f"cannot read {path} as asv's config: {error}") from None
    try:
        matrix = found.get("matrix") or {}
        return AsvConfig(
            str(found.get("benchmark_dir", "benchmarks")),
            (_repository(path.parent, found.get("repo") or ".") / (found.get("repo_subdir") or "")).resolve(),
            {"ASV": "true", "ASV_PROJECT": str(found.get("project", "project")), "ASV_CONF_DIR": str(path.parent)},
            {name: _values(each) for kind in ("env", "env_nobuild") for name, each in matrix.get(kind, {}).items()},
            float(found.get("default_benchmark_timeout") or 0),
        )
    except (AttributeError, TypeError, ValueError):
        raise ValueError(f"{path} is not asv's config; name the project's asv.conf.json") from None


def _repository(folder: Path, repo: str) -> Path:
    """An address stands for the repository that the config lies in."""
    if os.path.isdir(folder / repo):
        return folder / repo
    return repository_top(folder) or folder


def _values(typed: Any) -> list[str | None]:
    return [None if each is None else str(each) for each in (typed or [""] if isinstance(typed, list) else [typed])]
