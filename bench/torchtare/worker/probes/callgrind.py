"""Counts instructions, in a process that runs under valgrind's callgrind."""

import ctypes
import functools
import itertools
import mmap
import os
import re
from pathlib import Path

from torchtare.feature import Step
from torchtare.model.jobs import COUNTS_FOLDER
from torchtare.worker.off_clock import LEDGER

# A client request is a run of instructions that does nothing on a real CPU, and that valgrind answers. Valgrind's
# headers offer requests only to C, so these bytes are the x86-64 function `void request(size_t arguments[6])`.
_REQUEST = bytes.fromhex(
    "4889f8"  # mov rax, rdi
    "48c1c703 48c1c70d 48c1c73d 48c1c733"  # rol rdi by 3, 13, 61 and 51
    "4887db"  # xchg rbx, rbx
    "c3"  # ret
)
_TOOL = ord("C") << 24 | ord("T") << 16
_DUMP, _ZERO, _TOGGLE, _START, _STOP = _TOOL, _TOOL + 1, _TOOL + 2, _TOOL + 4, _TOOL + 5


def count(step: Step, steps: int) -> int:
    """Returns the instructions that the steps execute, in all threads.

    Only these steps are instrumented, because importing torch under callgrind would be far too slow.
    """
    code = mmap.mmap(-1, mmap.PAGESIZE, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
    code.write(_REQUEST)
    request = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(ctypes.addressof(ctypes.c_char.from_buffer(code)))
    start, zero, dump, stop = ((ctypes.c_size_t * 6)(number) for number in (_START, _ZERO, _DUMP, _STOP))
    repeats = itertools.repeat(None, steps)
    toggle = functools.partial(request, (ctypes.c_size_t * 6)(_TOGGLE))
    with LEDGER.observed(toggle, toggle):
        request(start)
        request(zero)
        for _ in repeats:
            step()
        request(dump)
    request(stop)
    total = 0
    for profile in Path(os.environ[COUNTS_FOLDER]).glob(f"{os.getpid()}.callgrind.*"):
        total += sum(map(int, re.findall(rb"(?m)^totals: (\d+)", profile.read_bytes())))
        profile.unlink()
    if not total:
        raise RuntimeError("callgrind counted no instruction; VALGRIND_OPTS or a .valgrindrc may be turning it off")
    return total
