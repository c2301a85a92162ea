"""Measures the memory in use, to the byte.

Resident size would not do: it moves in whole pages, and not at all while a leak fills holes in the heap.
"""

import ctypes
import functools
import gc
import os
import re
import sys
import tempfile

import torch

_PROBE_BYTES = 1 << 20
_SMALL_OBJECTS = re.compile(rb"# bytes in allocated blocks\s*=\s*([\d,]+)")


class _MallocInfo(ctypes.Structure):
    _fields_ = tuple(
        (name, ctypes.c_size_t)
        for name in (
            "arena",
            "ordblks",
            "smblks",
            "hblks",
            "hblkhd",
            "usmblks",
            "fsmblks",
            "uordblks",
            "fordblks",
            "keepcost",
        )
    )


def in_use(device: torch.device) -> int | None:
    """Returns the bytes held by malloc, by Python's allocator of small objects, and on the device.

    It returns None where malloc keeps no statistics.
    """
    if not _malloc_has_statistics():
        return None
    gc.collect()
    # The cache of types keeps a few thousand names alive, which would look like a leak.
    (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
    return _by_malloc() + _by_python() + (torch.cuda.memory_allocated() if device.type == "cuda" else 0)


@functools.cache
def _malloc_has_statistics() -> bool:
    """Only glibc's malloc keeps statistics, and they stand still if another allocator was preloaded."""
    if not hasattr(_libc(), "mallinfo2"):
        return False
    _libc().mallinfo2.restype = _MallocInfo
    before, probe = _by_malloc(), bytes(_PROBE_BYTES)
    return _by_malloc() - before > len(probe) / 2


@functools.cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)


def _by_malloc() -> int:
    info = _libc().mallinfo2()
    return int(info.uordblks + info.hblkhd)


def _by_python() -> int:
    """The interpreter gives this figure only in a report on standard error."""
    stderr = os.dup(2)
    with tempfile.TemporaryFile(buffering=0) as report:
        os.dup2(report.fileno(), 2)
        sys._debugmallocstats()
        os.dup2(stderr, 2)
        os.close(stderr)
        report.seek(0)
        found = _SMALL_OBJECTS.search(report.read())
    return int(found[1].replace(b",", b"")) if found else 0
