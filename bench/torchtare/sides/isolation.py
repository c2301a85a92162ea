"""Makes each side import its own code, and checks afterwards that it did."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import yaml

import torchtare
from torchtare.model.jobs import Imports, Loaded, OwnCode
from torchtare.model.plan import BASE, Group, Side
from torchtare.sides import gaps, shared_builds

_HARNESS = Path(torchtare.__file__).resolve().parent
# torchgen, which the dispatch trace is built with, needs PyYAML, and torch does not install it.
_LENT_PACKAGES = (
    ("torchtare_features", str(_HARNESS.parent / "torchtare_features" / "__init__.py")),
    ("yaml", yaml.__file__),
)
_TEST_FOLDERS = {"test", "tests", "fixtures"}
_FILE_ERROR = re.compile(r"^(ImportError|ModuleNotFoundError|OSError|FileNotFoundError)\b", re.MULTILINE)


def imports(group: Group, side: Side, sides: list[Side]) -> Imports:
    twins = []
    for file in group.named_files:
        owner = _owner(file, sides)
        twins.append((str(file), str(side.root / file.relative_to(owner.root) if owner else file)))
    return replace(plain_imports(side, group.suite_file), twins=(*twins, *_changed_helpers(group, side, sides)))


def _changed_helpers(group: Group, side: Side, sides: list[Side]) -> Iterator[tuple[str, str]]:
    """Yields the side's own copy of each module or package beside the suite that has changed, with the suite's."""
    folder = group.suite_file.parent
    if owner := _owner(folder, sides):
        own = side.root / folder.relative_to(owner.root)
    elif side.ref and side.directory:  # Both sides are checkouts, and the suite is the working tree's.
        own = (side.directory / os.path.relpath(folder, Path.cwd().resolve())).resolve()
    else:
        return
    changed = (side.root / name for name in side.changed if name.endswith(".py"))
    for top in sorted({file.relative_to(own).parts[0] for file in changed if own in file.parents}):
        name = top if top.endswith(".py") else f"{top}/__init__.py"
        is_missed = own != folder and own not in side.import_path and folder / name not in group.named_files
        if is_missed and (own / name).is_file():
            yield str(own / name), str(folder / name)


def plain_imports(side: Side, suite_file: Path) -> Imports:
    folder = suite_file.resolve().parent
    beside = None if (folder / "torch" / "__init__.py").exists() else str(folder)
    return Imports(
        tuple(map(str, side.import_path)),
        beside,
        lent=_LENT_PACKAGES,
        directory=str(side.directory) if side.directory else None,
        env=side.caches,
        uncached=str(side.root) if side.changed else None,
    )


def own_code(group: Group, sides: list[Side]) -> OwnCode:
    beside = [group.suite_file.parent, *(file.parent for file in group.named_files)]
    folders = [*(folder for side in sides for folder in side.import_path), *beside]
    return OwnCode(tuple(str(side.root) for side in sides), tuple(dict.fromkeys(map(str, folders))))


def own_packages(group: Group, side: Side, loaded: Loaded) -> dict[str, str]:
    """Maps each top-level package or module that was loaded from the side to its path within the side."""
    found = {}
    for module, file in _under_test(group, loaded).items():
        for folder in side.import_path:
            top = folder / module.partition(".")[0]
            if file.is_relative_to(top) or file.with_suffix("") == top:
                found[top.name] = os.path.relpath(top if top.is_dir() else file, side.root)
    return found


def reads_a_change(group: Group, side: Side, loaded: Loaded) -> bool:
    """Whether the worker used one of the side's files that differs on the other side.

    A module counts only on the base, since the base borrows a helper of the suite that is new.
    """
    modules = _under_test(group, loaded).values() if side.role == BASE else ()
    inside = (file for file in (*map(Path, loaded.opened), *modules) if file.is_relative_to(side.root))
    return any(str(file.relative_to(side.root)) in side.changed for file in inside)


def leak(group: Group, side: Side, sides: list[Side], loaded: Loaded) -> str | None:
    """Returns the reason to doubt that the side ran its own code, or None if there is none."""
    if len({each.root for each in sides}) == 1:
        return None
    for package, origin in loaded.shadowed.items():
        return f"torch imports '{package}' from {origin}, so the {side.role} cannot load its own; uninstall it"
    for module, file, owner in _borrowed(group, side, sides, loaded):
        path = file.relative_to(owner.root)
        if not _is_helper(group, module, file, owner) or (str(path) in side.changed and (side.root / path).exists()):
            folder = Path(*path.parts[: -module.count(".") - 1 - (file.stem == "__init__")])
            fix = f"if the side has its own, add '{folder}' to the config's 'source'"
            if side.root / folder in side.import_path:
                fix = f"the {side.role} has no such file"
            if _is_unbuilt(path, side):
                fix = "git does not track that file, so set the config's 'build' to the command that makes it"
            return (
                f"the {side.role} loaded '{module}' from the {owner.role}'s {file}, so both would run one copy; {fix}"
            )
    other = _other(side, sides)
    return (
        shared_builds.unsound(group, side, other, loaded)
        or gaps.read_pointer(side, other, loaded.opened)
        or _passed_over(group, side, sides, loaded)
    )


def fell_back(base: Side, on_base: Loaded, head: Side, on_head: Loaded, working_tree: Path) -> str | None:
    """Reports a package of the project that the base has its own copy of, and the head took from somewhere else.

    Where a checked-out commit lacks a package, Python finds the working tree's copy or an installed one.
    """
    for package, (origin, files) in on_base.packages.items():
        own, (found_in, _) = Path(origin, files[0]), on_head.packages.get(package, (str(head.root), ()))
        is_the_projects = own.is_relative_to(base.root) and (working_tree / own.relative_to(base.root)).exists()
        if is_the_projects and not Path(found_in).is_relative_to(head.root):
            return f"the head has no '{package}' of its own, and loaded the one in {found_in}"
    return None


def borrows_only_new_code(group: Group, side: Side, sides: list[Side], loaded: Loaded) -> bool:
    """Whether all that the side took from the other is new source, which an editable install lets it reach."""
    borrowed = _borrowed(group, side, sides, loaded)
    paths = [file.relative_to(owner.root) for name, file, owner in borrowed if not _is_helper(group, name, file, owner)]
    return bool(paths) and all(str(path) in side.changed and not (side.root / path).exists() for path in paths)


def lacks_a_build(base: Side, head: Side, on_head: list[Loaded], traceback: str) -> bool:
    """Whether the traceback of the base's failure shows that it has the code, and not what that code needs to load."""
    files = {Path(file) for loaded in on_head for file in loaded.files.values()}
    paths = (file.relative_to(head.root) for file in files if _owner(file, [base, head]) is head)
    unbuilt = [path.parent if path.stem == "__init__" else path for path in paths if _is_unbuilt(path, base)]
    if re.search(rf'File "{re.escape(str(base.root))}/.*", line \d+, in <module>', traceback):
        return base.root != head.root and bool(unbuilt or _FILE_ERROR.search(traceback))
    named = set(re.findall(r"\w+", traceback.rpartition("\n")[2]))
    return not base.built and any(path.name.partition(".")[0] in named for path in unbuilt)


def _is_unbuilt(path: Path, side: Side) -> bool:
    """Whether the side lacks a file of the other side that is not among the changes, such as a build's output."""
    own = side.root / path
    return str(path) not in side.changed and (not own.exists() or _is_link(own, side))


def _is_link(file: Path, side: Side) -> bool:
    return not file.resolve().is_relative_to(side.root)


def _borrowed(group: Group, side: Side, sides: list[Side], loaded: Loaded) -> Iterator[tuple[str, Path, Side]]:
    """Yields each module that was loaded from the other side, with its file and that side."""
    for module, file in _under_test(group, loaded).items():
        owner = _owner(file, sides)
        if owner and owner.root != side.root and not shared_builds.is_lent(file, side, owner):
            yield module, file, owner


def _is_helper(group: Group, module: str, file: Path, owner: Side) -> bool:
    """Whether the module belongs to the suite, which both sides share unless it has changed."""
    folder = group.suite_file.parent
    return folder / module.replace(".", "/") in (file.with_suffix(""), file.parent) and folder not in owner.import_path


def _passed_over(group: Group, side: Side, sides: list[Side], loaded: Loaded) -> str | None:
    """Reports a package that was imported from elsewhere because the side's own copy is not on its import path.

    A copy that did not change may be vendored. It counts only if the row would otherwise run nothing of the side's.
    """
    runs_own_code = bool(own_packages(group, side, loaded))
    suite_folders = {group.suite_file.parent, *(file.parent for file in group.named_files)}
    for package, (origin, files) in loaded.packages.items():
        first = Path(origin, files[0])
        if Path(origin) in suite_folders or (str(first) in loaded.files.values() and _owner(first, sides)):
            continue
        changed = [Path(name) for name in side.changed if package in name]
        folders = {above for path in changed for above in path.parents if path.is_relative_to(above / package)}
        if not runs_own_code:
            folders |= {Path(each.name) for each in side.root.glob("*") if (each / package).is_dir()}
        for folder in sorted(folders):
            if _holds_a_copy(side, folder, files):
                return (
                    f"the {side.role} loaded '{package}' from {origin} and not its own copy; "
                    f"add '{folder}' to the config's 'source'"
                )
    return None


def _holds_a_copy(side: Side, folder: Path, files: tuple[str, ...]) -> bool:
    """Whether the folder could stand on an import path and supply most of the files. An installed copy may be older."""
    place = side.root / folder
    if _TEST_FOLDERS.intersection(folder.parts) or (place / "__init__.py").exists() or _is_link(place, side):
        return False
    sources = [file for file in files if file.endswith(".py")]
    return 2 * sum((place / file).exists() for file in sources) >= len(sources) > 0


def _under_test(group: Group, loaded: Loaded) -> dict[str, Path]:
    files = {module: Path(file) for module, file in loaded.files.items()}
    shared = group.named_files
    return {name: file for name, file in files.items() if file not in shared and _HARNESS not in file.parents}


def _other(side: Side, sides: list[Side]) -> Side:
    return next(each for each in sides if each.root != side.root)


def _owner(file: Path, sides: list[Side]) -> Side | None:
    """The side that holds the file. One side's directory may lie inside the other's."""
    holders = [side for side in sides if file.is_relative_to(side.root)]
    return max(holders, key=lambda side: len(side.root.parts), default=None)
