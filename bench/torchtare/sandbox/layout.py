"""What the guard, the processes under it and the controller tell each other, through the run's scratch folder."""

import contextlib
import hashlib
import json
import os
import shutil
from pathlib import Path
from typing import Literal, NamedTuple

VARIABLE = "TORCHTARE_SANDBOX"
"""It holds the path of the file with the `Arrangement`."""
COPY = "copy"
"""The folder that stands for `/`, in the private folder of a process that works in a copy."""
_PROGRAM = "program-"


class Arrangement(NamedTuple):
    """How files are kept private on this system."""

    way: Literal["overlay", "copy"]
    scratch: str
    repository: str
    writable: list[str]
    foreign: list[str]
    """The folders that an overlay has to be given in advance, since it could not copy them for lack of rights."""


class Refusal(NamedTuple):
    kind: Literal["write", "network"]
    target: str
    by_the_main_thread: bool


def private_folder(scratch: Path, pid: int) -> Path:
    """Returns the folder that receives what a process and its children write."""
    return scratch / f"private-{pid}"


def note_as_a_program(private: Path, pid: int) -> None:
    """Marks a process of a worker's command as one that has imported torch, and so may take the steps."""
    (private / f"{_PROGRAM}{pid}").touch()


def programs(private: Path) -> list[int]:
    return [int(each.name.removeprefix(_PROGRAM)) for each in private.glob(f"{_PROGRAM}*")]


def worker_of(scratch: Path, thread: int) -> int:
    """Returns the worker that a thread belongs to or descends from. Raises OSError."""
    pid = thread
    while pid > 1 and not private_folder(scratch, pid).exists():
        status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text("latin-1").split("\n")[1:-1])
        pid = int(status["PPid" if int(status["Tgid"]) == pid else "Tgid"])
    return pid if pid > 1 else os.getpgid(thread)


def note_refusal(scratch: Path, group: int, refusal: Refusal) -> None:
    with (scratch / f"refused-{group}").open("a") as file:
        file.write(json.dumps(refusal) + "\n")


def take_refusals(scratch: Path, group: int) -> list[Refusal]:
    """Returns what a worker has been refused since the last call."""
    file = scratch / f"refused-{group}"
    try:
        lines = file.read_text().split("\n")[:-1]
    except FileNotFoundError:
        return []
    if lines:
        file.unlink()
    return [Refusal(*json.loads(line)) for line in lines]


class Litter:
    """The entries that programs have made in folders which cannot be private without an overlay, such as /dev/shm.

    Each is noted as a link in the scratch folder, so that a later run can clear up after one that was killed.
    """

    def __init__(self, scratch: Path) -> None:
        self._folder = scratch / "litter"

    def __contains__(self, path: str) -> bool:
        return os.path.lexists(self._note(path))

    def add(self, path: str) -> None:
        self._folder.mkdir(exist_ok=True)
        with contextlib.suppress(FileExistsError):
            os.symlink(path, self._note(path))

    def paths(self) -> list[Path]:
        """Returns the entries that still exist, and forgets the others, whose names are free for anyone again."""
        found = []
        for note in self._folder.glob("*"):
            with contextlib.suppress(FileNotFoundError):
                if os.path.lexists(path := note.readlink()):
                    found.append(path)
                elif note.lstat().st_mtime < self._folder.stat().st_mtime - 1:  # A newer one may be about to exist.
                    note.unlink()
        return found

    def remove(self) -> None:
        for path in self.paths():
            remove(path)
        remove(self._folder)

    def _note(self, path: str) -> str:
        return f"{self._folder}/{hashlib.sha256(os.fsencode(path)).hexdigest()}"


def remove(path: Path) -> None:
    """Removes a file or a tree as far as it can, even folders with no permissions, which an overlay leaves."""
    with contextlib.suppress(OSError):
        if path.is_symlink() or not path.is_dir():
            path.unlink()
            return
    shutil.rmtree(path, ignore_errors=True)
    if path.is_dir() and not path.is_symlink():
        for parent, folders, _ in os.walk(path):
            for folder in (os.path.join(parent, name) for name in (".", *folders)):
                with contextlib.suppress(OSError):
                    if not os.path.islink(folder):
                        os.chmod(folder, 0o700)
        shutil.rmtree(path, ignore_errors=True)
