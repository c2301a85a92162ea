"""Finds what git tracks and a side does not have, and whether that is why a row failed there.

A gap is a submodule that is not checked out, a file that a sparse checkout leaves out, or the pointer of an LFS file.
"""

import os
import re
import shlex
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from torchtare.errors import SetupError, UsageError
from torchtare.model.plan import Side
from torchtare.sides import lfs
from torchtare.sides.git import Repository

_QUOTED = re.compile(r"'([^'\n]+)'")
_NOT_FOUND = re.compile(r"^(ImportError|ModuleNotFoundError|FileNotFoundError)\b", re.MULTILINE)


class Gap(NamedTuple):
    kind: Literal["submodule", "sparse", "lfs"]
    path: str
    within: str = ""
    """The submodule that it lies in, with a slash at the end."""


def certain(side: Side, traceback: str, used_by_the_other: Collection[str] = ()) -> str | None:
    """Describes a gap that the error names, or at whose path the other side had a file that it used."""
    asked_for = _QUOTED.findall(traceback.strip().rpartition("\n")[2])
    missing = _missing(side, asked_for) if _NOT_FOUND.search(traceback) else set()
    for gap in _of(side):
        used = any(path == gap.path or path.startswith(f"{gap.path}/") for path in used_by_the_other)
        if used or _is_named(gap, asked_for, missing, traceback):
            return _described(gap, side)
    return None


def possible(side: Side, other: Side | None, traceback: str) -> str | None:
    """Describes a gap that could have caused the error. With another side that ran, it is one that only this has."""
    if other:
        shared = set(_of(other))
        found = (gap for gap in _of(side) if gap.kind != "sparse" and gap not in shared)
    else:
        found = (gap for gap in _of(side) if gap.kind == "submodule" and _NOT_FOUND.search(traceback))
    return next((_described(gap, side) for gap in found), None)


def read_pointer(side: Side, other: Side, opened: Collection[str]) -> str | None:
    """Describes an LFS pointer that the side read without an error, unless the other side has the same one."""
    for file in (file for file in map(Path, opened) if file.is_relative_to(side.root)):
        path = str(file.relative_to(side.root))
        if (found := lfs.pointer(file)) and found != lfs.pointer(other.root / path):
            return _described(next((gap for gap in _of(side) if gap.path == path), Gap("lfs", path)), side)
    return None


def uncompared(base: Side, head: Side, repository: Repository) -> Iterator[str]:
    """Yields a note for each change that the two sides do not show. Raises SetupError for one that a row could run."""
    if head.root == repository.root and base.ref:
        _check_submodules_are_updated(repository, base)
    unseen = {name for name in base.changed if not any(os.path.lexists(side.root / name) for side in (base, head))}
    if unseen and (left_out := [gap.path for gap in _of(base) if gap.kind == "sparse" and gap.path in unseen]):
        more = f" and {len(left_out) - 1} more" if len(left_out) > 1 else ""
        yield f"a change is not compared, because the sparse checkout leaves out {left_out[0]}{more}"
    changed_folders = (name for name in base.changed if (base.root / name).is_dir() or (head.root / name).is_dir())
    if not any(changed_folders):
        return
    empty = {gap.path: _described(gap, side) for side in (base, head) for gap in _of(side) if gap.kind == "submodule"}
    yield from (f"a change is not compared, because {text}" for path, text in empty.items() if path in base.changed)


def _check_submodules_are_updated(repository: Repository, base: Side) -> None:
    """Switching branches leaves a submodule where it was, so the working tree may lack the branch's change to it."""
    on_base = _submodule_commits(Repository.around(base.root))
    in_tree = _submodule_commits(repository) if on_base else {}
    for path, (pinned, actual) in in_tree.items():
        if actual != pinned and on_base.get(path) == (actual, actual):
            raise SetupError(
                f"a change would not be compared, because the submodule {path} is still at the base's commit and not "
                f"at {pinned[:7]}; run 'git submodule update --recursive'"
            )


def _submodule_commits(top: Repository | None) -> dict[str, tuple[str, str | None]]:
    """Maps each submodule that is checked out to the commit that is pinned, and the one that it is at."""
    return {
        prefix + entry.path: (entry.pinned, submodule.commit("HEAD"))
        for prefix, repository in (top.with_submodules() if top else ())
        for entry in repository.entries()
        if entry.pinned and (submodule := repository.submodule(entry.path))
    }


def _of(side: Side) -> list[Gap]:
    top, found = Repository.around(side.root), []
    if not (top and top.root == side.root):
        return []
    try:
        for prefix, repository in top.with_submodules():
            for path, pinned, left_out in repository.entries():
                if left_out and not os.path.lexists(repository.root / path):
                    found.append(Gap("sparse", prefix + path, prefix))
                elif pinned and not any((repository.root / path).glob("*")):
                    found.append(Gap("submodule", prefix + path, prefix))
            found += (Gap("lfs", prefix + path, prefix) for path in lfs.pointers(repository))
    except UsageError:  # The row's own error is still reported.
        return []
    return found


def _missing(side: Side, asked_for: Collection[str]) -> set[str]:
    """Returns the paths, from the side's root, at which it looked for the modules or files and found nothing."""
    files = [(side.directory or Path.cwd()) / each for each in asked_for]
    modules = (folder / each.replace(".", "/") for each in asked_for for folder in side.import_path)
    files += (Path(f"{module}{suffix}") for module in modules for suffix in ("", ".py"))
    return {os.path.relpath(file, side.root) for file in files if not os.path.lexists(file)}


def _is_named(gap: Gap, asked_for: Collection[str], missing: Collection[str], traceback: str) -> bool:
    """`asked_for` holds the modules and paths that the error quotes."""
    name = os.path.basename(gap.path)
    if gap.kind == "lfs":  # The file opens, so the error is about its content and only the code names it.
        return bool(re.search(rf"""['"/]{re.escape(name)}['"]""", traceback))
    if gap.kind == "submodule":
        return any(name.replace("-", "_") in re.split(r"[./]", each.replace("-", "_")) for each in asked_for)
    return any(gap.path == path or gap.path.startswith(f"{path}/") for path in missing)


def _described(gap: Gap, side: Side) -> str:
    """The command works from the current directory, which may lie below the top of the repository."""
    users = Repository.around(Path.cwd()) if side.ref else None
    top = users.root if users else side.root
    git = _git_in(top / gap.within)
    path = gap.path.removeprefix(gap.within)
    if gap.kind == "sparse":
        fix = f"{git} sparse-checkout add {shlex.quote(os.path.dirname(path) or path)}"
        return f"the {side.role} lacks {gap.path}, which the sparse checkout leaves out; run '{fix}'"
    if gap.kind == "lfs":
        holder = Repository.around(side.root / gap.within) if side.ref else None
        command = f"fetch origin {holder.commit('HEAD')}" if holder else "pull"
        fix = f"{git} lfs {command} -I {shlex.quote(path)}"
        return f"the {side.role} has only the Git LFS pointer of {gap.path}; run '{fix}'"
    fix = f"run '{git} submodule update --init --recursive {shlex.quote(path)}'"
    where = f", at {side.ref[:7]} if the working tree no longer has it" if side.ref else ""
    return f"the submodule {gap.path} is empty on the {side.role}; {fix}{where}"


def _git_in(folder: Path) -> str:
    path = os.path.relpath(folder)
    return "git" if path == "." else shlex.join(["git", "-C", path])
