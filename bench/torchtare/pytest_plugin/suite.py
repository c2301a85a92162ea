"""Writes a call of the fixture down as a suite and a config, since it is measured in other processes."""

import inspect
import json
import site
import sys
import sysconfig
from pathlib import Path
from typing import Any

from torchtare.errors import UsageError


def write(folder: Path, workload: object, feature: object, params: dict[str, Any], case: dict[str, Any]) -> Path:
    """Writes the suite and its config into `folder`, and returns the config's path."""
    is_named = isinstance(feature, str) and ":" not in feature
    name = feature if is_named else getattr(feature, "__name__", "feature")
    target = _reference(workload)
    listed = {key: [value] for key, value in params.items()}
    suite = {
        "name": "pytest",
        "features": {} if is_named else {name: feature if isinstance(feature, dict) else _reference(feature)},
        "cases": [
            {"name": target.rpartition(":")[2], "workload": target, "features": [name], "params": listed, **case}
        ],
    }
    roots = [_root(each) for each in (workload, feature) if callable(each)]
    config = {"suites": ["suite.yaml"], "source": [*_added_paths(), *roots], "results": "results"}
    config["unsure"] = "warn"  # The fixture's own argument `strict` says whether an unsure budget fails the test.
    folder.mkdir()
    try:
        for stem, document in (("suite", suite), ("config", config)):
            (folder / f"{stem}.yaml").write_text(json.dumps(document, ensure_ascii=False, indent=1), "utf-8")
    except TypeError as error:
        raise UsageError(f"only numbers, text, lists and dicts can be passed to another process: {error}") from None
    return folder / "config.yaml"


def _reference(target: Any) -> str:
    if isinstance(target, str):
        source, colon, name = target.rpartition(":")
        return f"{Path(source).resolve() if source.endswith('.py') else source}{colon}{name}"
    name = getattr(target, "__name__", "")
    if not name or target is not vars(sys.modules[target.__module__]).get(name):
        raise UsageError(f"{target!r} runs in other processes, which import it; define it at the top of a module")
    file = _file(target)
    parts = [part for part in file.relative_to(_root(target)).with_suffix("").parts if part != "__init__"]
    return f"{'.'.join(parts) if len(parts) > 1 or file.stem == '__init__' else file}:{name}"


def _file(target: Any) -> Path:
    return Path(inspect.getfile(inspect.unwrap(target))).resolve()


def _root(target: Any) -> str:
    """The folder that its outermost package is imported from."""
    return str(next(folder for folder in _file(target).parents if not (folder / "__init__.py").exists()))


def _added_paths() -> list[str]:
    """Returns the folders that pytest added to `sys.path`, for `pythonpath`, root directories and conftest files."""
    usual = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
    return [str(Path(entry).resolve()) for entry in sys.path if Path(entry).is_dir() and not entry.startswith(usual)]
