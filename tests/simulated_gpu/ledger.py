"""The simulated card's memory, which all processes share: a file for each context, named by its process."""

import functools
import os
from pathlib import Path

import psutil

TOTAL = 1000 << 20
CONTEXT = 50 << 20


def _folder():
    return Path(os.environ["SIMULATED_GPU"])


def held():
    """By living process."""
    found = {}
    for file in _folder().glob("*.context"):
        try:
            if psutil.Process(int(file.stem)).status() != psutil.STATUS_ZOMBIE:
                found[int(file.stem)] = file.stat().st_size
        except psutil.NoSuchProcess:
            file.unlink(missing_ok=True)
    return found


def free():
    return TOTAL - sum(held().values())


def is_exclusive():
    return "SIMULATED_EXCLUSIVE" in os.environ


def open_context():
    if is_exclusive() and set(held()) - {os.getpid()}:
        raise RuntimeError("CUDA error: CUDA-capable device(s) is/are busy or unavailable")
    take(CONTEXT)


def note(book, *words):
    os.write(_opened(book, os.getpid()), f"{' '.join(map(str, words))}\n".encode())


@functools.cache
def _opened(book, pid):
    return os.open(_folder() / book, os.O_WRONLY | os.O_CREAT | os.O_APPEND)


def take(size):
    """The file is sparse."""
    if size > free():
        raise RuntimeError("CUDA out of memory")
    with open(_folder() / f"{os.getpid()}.context", "ab") as file:
        file.truncate(file.tell() + size)
