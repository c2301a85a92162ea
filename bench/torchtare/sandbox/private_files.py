"""Moves a process that runs under the guard into its private view of the user's files."""

import json
import os
import tempfile
import uuid
from collections.abc import Collection
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from torchtare.sandbox import copies, layout
from torchtare.sandbox.overlay import Overlay

_LONGEST_TEMPORARY_FOLDER = 70
"""A data loader puts sockets there, whose paths can have only 107 bytes."""
_arrangement: layout.Arrangement | None = None
_overlay: Overlay | None = None
_own: Path | None = None


class Copy:
    """The copy that a process works in, which has another path than the user's folder."""

    def __init__(self, root: Path, tops: Collection[Path]) -> None:
        self.root, self._tops = str(root), tuple(os.path.join(top, "") for top in tops)

    def seen_as(self, text: str) -> str:
        """Leads a path in the repository to the copy, also where it follows `=` in an argument."""
        flag, equals, path = ("", "", text) if text.startswith("/") else text.partition("=")
        return f"{flag}{equals}{self.root}{path}" if f"{path}/".startswith(self._tops) else text

    def original(self, path: str) -> str:
        return path.removeprefix(self.root)


def start() -> None:
    """Call this first in a command of the guard, while it has one thread. It does nothing in any other process."""
    global _arrangement, _overlay
    if file := os.environ.pop(layout.VARIABLE, None):
        _arrangement = layout.Arrangement(*json.loads(Path(file).read_bytes()))
        _overlay = Overlay(_arrangement) if _arrangement.way == "overlay" else None
        _enter_own_folder(_arrangement, "start", ())  # Libraries write files even while they are imported.


def enter(checkouts: Collection[str], import_path: Collection[str] = ()) -> Copy | None:
    """Gives this process a view of its own, in which the sides' checkouts are private too."""
    if _arrangement is None:
        return None
    folder = _enter_own_folder(_arrangement, "own", checkouts)
    if _overlay:
        return None
    if len(os.fsencode(tempfile.gettempdir())) > _LONGEST_TEMPORARY_FOLDER:
        os.symlink(tempfile.gettempdir(), short := f"/tmp/tmp-{uuid.uuid4().hex[:12]}")
        os.environ["TMPDIR"] = tempfile.tempdir = short
    here, tops = Path.cwd(), [Path(each) for each in (_arrangement.repository, *checkouts)]
    top = min((each for each in tops if here.is_relative_to(each)), default=here)
    if copies.is_within(top, _arrangement.writable, but_not=top):
        return None
    with_code = (each for each in tops if each != top and any(Path(path).is_relative_to(each) for path in import_path))
    copies.make(folder / layout.COPY, here, [top, *with_code], _arrangement.writable)
    copy = Copy(folder / layout.COPY, [top, *tops])
    os.environ["PWD"] = copy.seen_as(str(here))
    os.chdir(os.environ["PWD"])
    _move_modules_into(copy)
    return copy


def state() -> tuple[object, ...]:
    """What a new interpreter inside this process's view has to give to `take_over`."""
    return _arrangement, _overlay, _own


def take_over(inherited: tuple[Any, ...]) -> None:
    global _arrangement, _overlay, _own
    _arrangement, _overlay, _own = inherited


def is_private(path: str) -> bool:
    """Whether a write to the path stays with this process."""
    if _arrangement is None or copies.is_within(
        Path(path), _arrangement.writable, but_not=Path(_arrangement.repository)
    ):
        return False
    return bool(_overlay) or _own in Path(path).parents


def _enter_own_folder(arrangement: layout.Arrangement, name: str, checkouts: Collection[str]) -> Path:
    global _own
    own = _own = layout.private_folder(Path(arrangement.scratch), os.getpid())
    (own / "tmp").mkdir(parents=True, exist_ok=True)
    if _overlay:
        _overlay.enter(own / name, [arrangement.repository, *checkouts])
    else:
        for shared in map(Path, arrangement.writable):
            if shared.parent == Path(arrangement.scratch).parent and not (own / "tmp" / shared.name).is_symlink():
                (own / "tmp" / shared.name).symlink_to(shared)  # It lies in the temporary folder that this replaces.
        os.environ["TMPDIR"] = tempfile.tempdir = str(own / "tmp")
    return own


def _move_modules_into(copy: Copy) -> None:
    """Programs often write beside one of their modules, so a module's `__file__` has to lead into the copy."""
    run = SourceFileLoader.exec_module

    def exec_module(self: SourceFileLoader, module: ModuleType) -> None:
        if (file := vars(module).get("__file__")) and "/site-packages/" not in file:
            module.__file__ = copy.seen_as(file)
        run(self, module)

    SourceFileLoader.exec_module = exec_module  # type: ignore[method-assign, assignment]
