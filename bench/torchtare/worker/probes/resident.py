"""Reads the most memory that the process has held."""

import array
import contextlib
import ctypes
import mmap
import os
import resource
import sys
from pathlib import Path

_ENTRY_BYTES, _PRESENT = 8, 1 << 63


def peak() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def map_the_parents_files() -> None:
    """Touch the pages of libraries that the parent holds. A fork starts without them, and a program has them.

    They are a third of what `import torch` takes. Where the kernel hides the parent's pages, the peak is that much
    lower on both sides.
    """
    with contextlib.suppress(OSError), open(f"/proc/{os.getppid()}/pagemap", "rb") as pages:
        for line in Path("/proc/self/maps").read_bytes().splitlines():
            span, mode, _, _, inode, *_ = line.split()
            if inode != b"0" and mode.startswith(b"r") and mode.endswith(b"p"):
                first, end = (int(address, 16) // mmap.PAGESIZE for address in span.split(b"-"))
                entries = os.pread(pages.fileno(), (end - first) * _ENTRY_BYTES, first * _ENTRY_BYTES)
                for page, entry in enumerate(array.array("Q", entries), first):
                    if entry & _PRESENT:
                        ctypes.string_at(page * mmap.PAGESIZE, 1)
