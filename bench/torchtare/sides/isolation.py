"""Makes each side import its own code, and checks afterwards that it did."""

import os
from dataclasses import replace
from pathlib import Path

import yaml

import torchtare
from torchtare.model.jobs import Imports, Loaded
from torchtare.model.plan import Group, Side

_HARNESS = Path(torchtare.__file__).resolve().parent
# torchgen, which the dispatch trace is built with, needs PyYAML, and torch does not install it.
_LENT_PACKAGES = (
    ("torchtare_features", str(_HARNESS.parent / "torchtare_features" / "__init__.py")),
    ("yaml", yaml.__file__),
)


def imports(group: Group, side: Side, sides: list[Side]) -> Imports:
    twins = []
    for file in group.named_files:
        owner = _owner(file, sides)
        twins.append((str(file), str(side.root / file.relative_to(owner.root) if owner else file)))
    return replace(plain_imports(side, group.suite_file), twins=tuple(twins))


def plain_imports(side: Side, suite_file: Path) -> Imports:
    folder = suite_file.resolve().parent
    beside = None if (folder / "torch" / "__init__.py").exists() else str(folder)
    return Imports(tuple(map(str, side.import_path)), beside, lent=_LENT_PACKAGES)


def own_packages(group: Group, side: Side, loaded: Loaded) -> dict[str, str]:
    """Maps each top-level package or module that was loaded from the side to its path within the side."""
    found = {}
    for module, file in _under_test(group, loaded).items():
        for folder in side.import_path:
            top = folder / module.partition(".")[0]
            if file.is_relative_to(top) or file.with_suffix("") == top:
                found[top.name] = os.path.relpath(top if top.is_dir() else file, side.root)
    return found


def leak(group: Group, side: Side, sides: list[Side], loaded: Loaded) -> str | None:
    """Returns the reason to doubt that the side ran its own code, or None if there is none."""
    if len({each.root for each in sides}) == 1:
        return None
    for package, origin in loaded.shadowed.items():
        return f"torch imports '{package}' from {origin}, so the {side.role} cannot load its own; uninstall it"
    suite_dir = group.suite_file.parent
    for module, file in _under_test(group, loaded).items():
        owner = _owner(file, sides)
        if owner is None or owner is side:
            continue
        beside_suite = (suite_dir / module.replace(".", "/")) in (file.with_suffix(""), file.parent)
        if not beside_suite or suite_dir in owner.import_path:
            return (
                f"the {side.role} loaded '{module}' from the {owner.role}'s {file}, so both would run one copy; "
                "if the side has its own, add the folder that holds it to the config's 'source'"
            )
    return _passed_over(side, loaded)


def _passed_over(side: Side, loaded: Loaded) -> str | None:
    """Reports a package that was imported from elsewhere because the side's own copy is not on its import path."""
    for package, (folder, files) in loaded.packages.items():
        for own in () if Path(folder).is_relative_to(side.root) else side.root.glob(f"*/{package}"):
            is_top_level = not (own.parent / "__init__.py").exists() and not own.parent.name.startswith("test")
            if is_top_level and all((own / file).exists() for file in files if file.endswith(".py")):
                return (
                    f"the {side.role} loaded '{package}' from {folder} and not its own copy; "
                    f"add '{own.parent.name}' to the config's 'source'"
                )
    return None


def _under_test(group: Group, loaded: Loaded) -> dict[str, Path]:
    files = {module: Path(file) for module, file in loaded.files.items()}
    shared = group.named_files
    return {name: file for name, file in files.items() if file not in shared and _HARNESS not in file.parents}


def _owner(file: Path, sides: list[Side]) -> Side | None:
    """The side that holds the file. One side's directory may lie inside the other's."""
    holders = [side for side in sides if file.is_relative_to(side.root)]
    return max(holders, key=lambda side: len(side.root.parts), default=None)
