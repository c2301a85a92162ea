"""Puts each side together from its source, interpreter, environment and torch patch."""

import itertools
import os
from dataclasses import dataclass, field, replace
from pathlib import Path

from torchtare import redaction
from torchtare.errors import UsageError
from torchtare.model.jobs import Launch
from torchtare.model.plan import BASE, HEAD, Side
from torchtare.sides import caches, changes, directories, functions, gaps, interpreters, patches
from torchtare.sides.git import Repository
from torchtare.sides.interpreters import InstalledTorch
from torchtare.sides.overlay import Overlay
from torchtare.sides.sources import Sources, digest


@dataclass(frozen=True)
class SideSpec:
    """What the command line says about one side."""

    source: str | None = None
    python: str | None = None
    patch: Path | None = None
    env: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class Comparison:
    base: SideSpec = field(default_factory=SideSpec)
    head: SideSpec = field(default_factory=SideSpec)
    accept: tuple[str, ...] = ()


@dataclass(frozen=True)
class Pair:
    base: Side
    head: Side
    accept: tuple[str, ...]
    notes: list[str]

    def twin(self, file: Path) -> Path:
        """Returns the base's copy of a file in the head. A file outside the head is returned unchanged."""
        base, head = self.base.root, self.head.root
        inside_base = file.is_relative_to(base) and base.is_relative_to(head)
        return base / file.relative_to(head) if file.is_relative_to(head) and not inside_base else file


def assemble(comparison: Comparison, sources: Sources, scratch: Path) -> Pair:
    pair = _paired(comparison, sources, scratch)
    changed = changes.between(pair.base, pair.head, sources.repository)
    base, head = (replace(side, changed=changed, built=sources.has_build) for side in (pair.base, pair.head))
    if base.ref and head.directory is None and not changed:
        base = replace(base, directory=None)  # The user's own directory already holds exactly the base's files.
    notes = list(pair.notes)
    if sources.repository and base.root != head.root:
        notes += gaps.uncompared(base, head, sources.repository)
        notes += _lent_builds(base, head, sources.repository)
    return replace(
        pair,
        notes=notes,
        base=replace(base, caches=caches.variables(base, head, scratch)),
        head=replace(head, caches=caches.variables(head, base, scratch)),
    )


def _lent_builds(base: Side, head: Side, repository: Repository) -> list[str]:
    """Says which of the working tree's built files a checkout is given. An inspection shows if a row uses them."""
    checkouts = [side for side in (base, head) if side.ref and not side.built]
    parts = repository.with_submodules() if checkouts else ()
    options = ("--others", "--ignored", "--exclude-standard", "--directory")
    ignored = (prefix + name for prefix, part in parts for name in part.paths(*options))
    built = (name for name in ignored if directories.is_built_code(name) and not directories.is_version_stamp(name))
    lent = sorted(name for name in built if any((side.root / name).parent.is_dir() for side in checkouts))
    return [f"the config has no 'build', so both sides get the working tree's {_some(lent)}"] if lent else []


def _paired(comparison: Comparison, sources: Sources, scratch: Path) -> Pair:
    specs = {BASE: comparison.base, HEAD: comparison.head}
    head = sources.head(comparison.head.source)
    differ_otherwise = replace(comparison.base, source=None) != replace(comparison.head, source=None)
    same_source = comparison.base.source is None and differ_otherwise
    base = sources.working_tree(BASE) if same_source else sources.base(comparison.base.source, head)
    accept = comparison.accept
    if sources.repository and base.ref:
        accept += tuple(sources.repository.trailers("Perf-Accept", base.ref, head.ref or "HEAD"))
    diffs = {role: patches.read(spec.patch) for role, spec in specs.items() if spec.patch}
    sides = {side.role: _launched(side, specs[side.role], diffs.get(side.role), scratch) for side in (base, head)}
    derived = sources.repository if sources.in_pytorch and not same_source else None
    if not (derived or diffs):
        return Pair(sides[BASE], sides[HEAD], accept, [])
    overlays = {}
    for role, side in sides.items():
        torch = interpreters.installed_torch(role, side.launch, scratch)
        from_git = _derived(derived, torch, sources.patches_start_at or str(base.ref), side) if derived else None
        # A side with no patch gets an overlay too, so that the two differ in nothing else.
        overlays[role] = Overlay(torch, scratch / f"torch-of-{role}")
        for patch in filter(None, [from_git, diffs.get(role)]):
            overlays[role].apply(patch)
    return _overlaid(sides, overlays, accept, pytorch_only=derived is not None)


def _launched(side: Side, spec: SideSpec, patch: patches.Patch | None, scratch: Path) -> Side:
    python = interpreters.executable(side.role, spec.python) if spec.python is not None else None
    launch = Launch(tuple(sorted(dict(spec.env).items())), python=python)
    if python:
        interpreters.installed_torch(side.role, launch, scratch)
    shown = tuple(redaction.hidden(dict(launch.env)).items())
    extras = [*filter(None, [spec.python, spec.patch]), *(f"{key}={value}" for key, value in shown)]
    side = replace(side, launch=launch, label=" with ".join([side.label, *map(str, extras)]))
    if patch or spec.env:  # A patch or a variable changes the results, so they must not be stored as the commit's.
        edits = patch.changes if patch else None
        return replace(side, commit=None, revision=f"{side.revision}+{digest(repr((edits, shown)))}")
    return side


def _derived(repository: Repository, torch: InstalledTorch, origin: str, side: Side) -> patches.Patch:
    """Derives the side's torch patch from a pytorch checkout.

    The diff starts at the commit that the wheel was built from, if only Python files changed between that and `origin`.
    Otherwise it starts at `origin`, and the wheel stands in for that commit.
    """
    if torch.folder.resolve() == repository.root / "torch":
        raise UsageError(
            "the installed torch is this checkout itself, so it already holds the head's changes; "
            "install a wheel elsewhere, and name it with --base-python and --head-python"
        )
    built_from = repository.commit(torch.commit) if torch.commit else None
    if built_from and not patches.parse("the base", repository.diff(built_from, origin)).compiled:
        origin = built_from
    text = repository.diff(origin, side.ref, untracked_in="torch")
    return patches.parse(f"the diff from {origin[:7]} to the {side.role}", text)


def _overlaid(
    sides: dict[str, Side], overlays: dict[str, Overlay], accept: tuple[str, ...], *, pytorch_only: bool
) -> Pair:
    """`pytorch_only` says that the sides are two versions of a pytorch checkout, of which only the patches are run."""
    touched = tuple(sorted({file for overlay in overlays.values() for file in overlay.touched}))
    for overlay, file in itertools.product(overlays.values(), touched):
        overlay.own(file)
    changed = functions.changed(overlays[BASE].root, overlays[HEAD].root, touched)
    notes = []
    if left_out := sorted({file for overlay in overlays.values() for file in overlay.left_out}):
        notes.append(f"left out of the patch, as no part of the torch package: {_some(left_out)}")
    if changed.outside_functions:
        notes.append(f"changed outside any function, where calls cannot be counted: {_some(changed.outside_functions)}")
    if not (changed.on_base or changed.on_head or changed.outside_functions):
        notes.append("the patch changes no code of torch")
    done, (base, head) = [], sides.values()
    alike = base.launch == head.launch and (base.root == head.root or pytorch_only)
    bodies = tuple(changed.in_bodies) if alike else ()
    for role, watched in ((BASE, changed.on_base), (HEAD, changed.on_head)):
        launch = sides[role].launch
        inherited = dict(launch.env).get("PYTHONPATH", os.environ.get("PYTHONPATH"))
        path = os.pathsep.join(filter(None, [str(overlays[role].root), inherited]))
        launch = Launch((("PYTHONPATH", path),)).within(launch)
        side = replace(sides[role], launch=launch, overlay=overlays[role].root)
        done.append(replace(side, patched=touched, watched=tuple(watched), bodies_changed=bodies))
    return Pair(done[0], done[1], accept, notes)


def _some(files: list[str]) -> str:
    return ", ".join(files[:8]) + (f" and {len(files) - 8} more" if len(files) > 8 else "")
