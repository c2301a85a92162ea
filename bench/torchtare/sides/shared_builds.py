"""Checks that a side ran no built file whose sources differ from its own.

A checkout without a `build` is given the working tree's extension modules and generated Python. Whether that is sound
is decided for each row, from what the row loaded. Withholding them would be less safe, since a package whose extension
is optional would then quietly run its slow path on one side.
"""

import functools
import json
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from torchtare.model.jobs import Loaded
from torchtare.model.plan import Group, Side
from torchtare.sides import build_inputs, directories

_RECORD = ".git/torchtare.json"
_COMPILED_SUFFIXES = (".so", ".ptx", ".fatbin")


class Loan(NamedTuple):
    """What a side has from a folder that holds another version of the code. Paths are from the roots."""

    lender: Path
    copied: frozenset[str]
    differing: frozenset[str]


def record(side: Side, loan: Loan) -> None:
    (side.root / _RECORD).parent.mkdir(exist_ok=True)
    (side.root / _RECORD).write_text(json.dumps([str(loan.lender), sorted(loan.copied), sorted(loan.differing)]))


def is_lent(file: Path, side: Side, other: Side) -> bool:
    """Whether a file of the working tree is an ignored one, which the side reaches through a link of its own."""
    loan = _loan(side, other)
    if not (side.ref and file.is_relative_to(loan.lender)):
        return False
    path = file.relative_to(loan.lender)
    is_change = any(name in loan.differing for up in (path, *path.parents) for name in (str(up), f"{up}/"))
    return not is_change and (side.root / path).resolve() == file


def unsound(group: Group, side: Side, other: Side, loaded: Loaded) -> str | None:
    """Returns the reason why the side cannot use a built file that it loaded."""
    loan, files = _loan(side, other), _files(loaded)
    own = {file for file in files if file.is_relative_to(side.root) and not _is_nested(file, loan.lender, side.root)}
    built = _paths(own, side.root) & loan.copied
    built |= _paths([file for file in files - own if _is_borrowed_build(file, side, other, loaded)], loan.lender)
    if loaded.started_python:  # What that interpreter loads cannot be seen.
        built |= loan.copied
    return _objection(group, side, other, built, files) or _installed(side, loaded)


def would_be_unsound(group: Group, side: Side, other: Side, on_the_other: Collection[Loaded]) -> str | None:
    """Judges a side that failed by the built files that the other side loaded."""
    loan, files = _loan(side, other), {file for loaded in on_the_other for file in _files(loaded)}
    linked = [file for file in files if is_lent(file, side, other) and (file.suffix == ".py" or _is_compiled(file))]
    return _objection(
        group, side, other, (_paths(files, other.root) & loan.copied) | _paths(linked, loan.lender), files
    )


def _is_borrowed_build(file: Path, side: Side, other: Side, loaded: Loaded) -> bool:
    lender = _loan(side, other).lender
    if not file.is_relative_to(lender) or _in_an_environment(file, lender):
        return False
    return _is_compiled(file) or (str(file) in loaded.files.values() and is_lent(file, side, other))


def _objection(group: Group, side: Side, other: Side, built: set[str], files: set[Path]) -> str | None:
    loan, suite = _loan(side, other), {group.suite_file.resolve(), *group.named_files}
    used = _paths(files | suite, side.root, other.root, loan.lender)
    lender = f"the {other.role}" if loan.lender == other.root else "the working tree"
    for path in sorted(built - _paths(suite, loan.lender)):
        if directories.is_version_stamp(path):
            continue
        if changes := build_inputs.suspects(path, loan.differing, side.root, used):
            more = f" and {len(changes) - 1} more" if len(changes) > 1 else ""
            why = f"it may be made from {changes[0]}{more}, which changed"
        elif side.ref and side.launch.python != other.launch.python and not path.endswith(".py"):
            why = "the sides have different interpreters"
        else:
            continue
        return f"the {side.role} would run {lender}'s build of {path}, although {why}; {_fix(side)}"
    return None


def _installed(side: Side, loaded: Loaded) -> str | None:
    """An extension that is a top-level module is found in site-packages even when its package comes from the side."""
    modules = {name.partition(".")[0]: origin for name, (origin, _) in loaded.packages.items() if name.endswith(".so")}
    for module, origin in modules.items():
        source = min(filter(build_inputs.is_source, side.changed), default=None)
        if source and module not in loaded.files and build_inputs.declares(side.root, module):
            return f"the {side.role} loaded '{module}' from {origin}, although {source} changed; {_fix(side)} in place"
    return None


def _fix(side: Side) -> str:
    return (
        "have the config's 'build' make it" if side.built else "set the config's 'build' to the command that makes it"
    )


def _loan(side: Side, other: Side) -> Loan:
    if not (side.ref and (side.root / _RECORD).exists()):
        return Loan(other.root, frozenset(), side.changed)
    return _recorded(side.root / _RECORD)


@functools.cache
def _recorded(file: Path) -> Loan:
    lender, copied, differing = json.loads(file.read_text())
    return Loan(Path(lender), frozenset(copied), frozenset(differing))


def _files(loaded: Loaded) -> set[Path]:
    return {Path(file) for file in (*loaded.files.values(), *loaded.opened)}


def _paths(files: Collection[Path], *roots: Path) -> set[str]:
    return {str(file.relative_to(root)) for file in files for root in roots if file.is_relative_to(root)}


def _is_nested(file: Path, inner: Path, outer: Path) -> bool:
    """Whether the file belongs to a side whose directory lies inside the other's."""
    return inner.is_relative_to(outer) and file.is_relative_to(inner)


def _is_compiled(file: Path) -> bool:
    if file.suffix in _COMPILED_SUFFIXES:
        return True
    try:
        if not file.is_file():
            return False
        with file.open("rb") as stream:
            return stream.read(4) == b"\x7fELF"
    except OSError:
        return False


def _in_an_environment(file: Path, root: Path) -> bool:
    """A virtual environment inside the project holds programs that were installed, and not built from it."""
    folders = (folder for folder in file.parents if root in folder.parents)
    return any((folder / mark).exists() for folder in folders for mark in ("pyvenv.cfg", "conda-meta"))
