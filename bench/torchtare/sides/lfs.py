"""Replaces the Git LFS pointers in a checkout with their files, downloading as few as it can."""

import hashlib
import os
import re
import shutil
import time
from pathlib import Path
from typing import NamedTuple

from torchtare.sides import git
from torchtare.sides.git import Repository

_POINTER = re.compile(rb"version https://\S+/spec/v1\r?\n(ext-.*\n)*oid sha256:([0-9a-f]{64})\r?\nsize (\d+)\s*")
_MOST_POINTER_BYTES = 1024
_MOST_SECONDS_OF_FAILURES = 10
_DOWNLOAD = (
    *("-c", "lfs.dialTimeout=5", "-c", "lfs.tlsTimeout=5", "-c", "lfs.activityTimeout=10"),
    *("-c", "lfs.transfer.maxRetries=1", "lfs", "smudge", "--"),
)


class Pointer(NamedTuple):
    sha256: str
    size: int
    is_plain: bool
    """Whether LFS stores the file as it is, and not as an extension has encoded it."""


def pointer(file: Path) -> Pointer | None:
    try:
        small = file.is_file() and file.stat().st_size < _MOST_POINTER_BYTES
        found = _POINTER.fullmatch(file.read_bytes()) if small else None
    except OSError:
        return None
    return Pointer(found[2].decode(), int(found[3]), not found[1]) if found else None


def pointers(repository: Repository) -> dict[str, Pointer]:
    """Returns the LFS files of which the repository's working tree has only the pointer."""
    files = (repository.root / path for path in repository.paths("--", ":(attr:filter=lfs)"))
    found = ((file, pointer(file)) for file in files if not file.is_symlink())
    return {str(file.relative_to(repository.root)): each for file, each in found if each}


def fill(checkout: Repository, source: Repository) -> None:
    """A file that cannot be had stays a pointer, which matters only to code that reads it."""
    if not (wanted := pointers(checkout)):
        return
    store, lost_seconds = source.lfs_store(), 0.0
    for path, each in wanted.items():
        file, users = checkout.root / path, source.root / path
        if local := _local_copy(each, store, users):
            shutil.copyfile(local, file)
        # A pointer in the working tree shows that the user does without the file.
        elif not pointer(users) and lost_seconds < _MOST_SECONDS_OF_FAILURES:
            started = time.monotonic()
            if not _download(checkout, path):
                lost_seconds += time.monotonic() - started
    # The index has the sizes of the pointers, so a build that asks git would be told that the files were edited.
    names = b"".join(os.fsencode(path) + b"\0" for path in wanted)
    done = checkout.run(*git.WITHOUT_LFS, "update-index", "--assume-unchanged", "-z", "--stdin", stdin=names)
    git.output(done, "update the checkout's index")


def _local_copy(wanted: Pointer, store: Path, users: Path) -> Path | None:
    def fits(file: Path) -> bool:
        return wanted.is_plain and file.is_file() and file.stat().st_size == wanted.size

    if fits(stored := store / wanted.sha256[:2] / wanted.sha256[2:4] / wanted.sha256):
        return stored
    return users if fits(users) and _sha256(users) == wanted.sha256 else None


def _download(checkout: Repository, path: str) -> bool:
    file, fetched = checkout.root / path, checkout.location.git_dir / "download"
    env = {"GIT_TERMINAL_PROMPT": "0", "GIT_LFS_SKIP_SMUDGE": "0"}
    done = checkout.run(*_DOWNLOAD, path, stdin=file.read_bytes(), to=fetched, **env)
    if done.returncode or pointer(fetched):
        return False
    shutil.copymode(file, fetched)
    fetched.replace(file)
    return True


def _sha256(file: Path) -> str:
    digest = hashlib.sha256()
    with file.open("rb") as stream:
        while block := stream.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()
