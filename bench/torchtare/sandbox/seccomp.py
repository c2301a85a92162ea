"""Has the kernel pause chosen system calls of a program, and ask another thread what is to become of each."""

import contextlib
import errno
import fcntl
import os
import platform
import struct
import sys
from collections.abc import Iterable
from typing import NamedTuple

from torchtare.sandbox import linux

_MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}
"""The column of each in `_NUMBERS`, and the kernel's name for it."""
_NUMBERS = {
    "seccomp": (317, 277),
    "socket": (41, 198),
    "connect": (42, 203),
    "bind": (49, 200),
    "getsockname": (51, 204),
    "sendto": (44, 206),
    "open": (2, None),
    "creat": (85, None),
    "openat": (257, 56),
    "openat2": (437, 437),
    "truncate": (76, 45),
    "mkdir": (83, None),
    "mkdirat": (258, 34),
    "mknodat": (259, 33),
    "rmdir": (84, None),
    "unlink": (87, None),
    "unlinkat": (263, 35),
    "rename": (82, None),
    "renameat": (264, 38),
    "renameat2": (316, 276),
    "link": (86, None),
    "linkat": (265, 37),
    "symlink": (88, None),
    "symlinkat": (266, 36),
    "chmod": (90, None),
    "fchmodat": (268, 53),
    "chown": (92, None),
    "fchownat": (260, 54),
    "utimensat": (280, 88),
}
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_ALLOW, _ASK = 0x7FFF0000, 0x7FC00000
_SET_FILTER, _WITH_A_LISTENER, _WITHOUT_SLOWING_THE_PROCESSOR = 1, 8, 4
_RECEIVE, _SEND, _ADD_DESCRIPTOR, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40182103, 0x40082104
_NOTIFICATION = struct.Struct("QIIiIQ6Q")
_LONGEST_PATH = 4096


class Trap(NamedTuple):
    """A system call to ask about. With an `argument`, only when that has one of the `bits` or lies `outside`."""

    name: str
    argument: int | None = None
    bits: int = 0
    outside: range = range(0)


class Call(NamedTuple):
    """A system call that waits for its answer."""

    id: int
    thread: int
    name: str
    arguments: tuple[int, ...]

    def read(self, address: int, size: int = _LONGEST_PATH) -> bytes:
        """Reads the caller's memory. Raises OSError."""
        descriptor = os.open(f"/proc/{self.thread}/mem", os.O_RDONLY)
        try:
            return os.pread(descriptor, size, address)
        finally:
            os.close(descriptor)

    def write(self, address: int, data: bytes) -> None:
        """Changes the caller's memory. Raises OSError."""
        descriptor = os.open(f"/proc/{self.thread}/mem", os.O_WRONLY)
        try:
            os.pwrite(descriptor, data, address)
        finally:
            os.close(descriptor)


class Listener:
    def __init__(self, traps: Iterable[Trap]) -> None:
        """Filters this thread, and all that it starts. Raises OSError where the system does not offer that."""
        if sys.platform != "linux" or platform.machine() not in _MACHINES:
            raise OSError(errno.ENOSYS, "only Linux on x86-64 and on Arm has the filter")
        column, machine = _MACHINES[platform.machine()]
        numbers = {name: number for name, both in _NUMBERS.items() if (number := both[column]) is not None}
        self._names = {number: name for name, number in numbers.items()}
        program = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, machine), (_RETURN, 0, 0, _ALLOW), (_LOAD, 0, 0, 0)]
        for trap in (each for each in traps if each.name in numbers):
            block = [*_condition(trap), (_RETURN, 0, 0, _ASK), (_RETURN, 0, 0, _ALLOW)]
            program += [(_IF_EQUAL, 0, len(block), numbers[trap.name]), *block]
        code = b"".join(struct.pack("HBBI", *each) for each in [*program, (_RETURN, 0, 0, _ALLOW)])
        linux.give_up_new_privileges()
        flags, header = (
            _WITH_A_LISTENER | _WITHOUT_SLOWING_THE_PROCESSOR,
            struct.pack("HP", len(code) // 8, linux.address_of(code)),
        )
        self._descriptor = linux.call("syscall", numbers["seccomp"], _SET_FILTER, flags, header)
        with contextlib.suppress(OSError):  # From Linux 6.6 on, this answers on the caller's core, which is quicker.
            fcntl.ioctl(self._descriptor, _SET_FLAGS, 1)

    def receive(self) -> Call:
        while True:
            with contextlib.suppress(FileNotFoundError):  # A signal has taken the call back.
                fcntl.ioctl(self._descriptor, _RECEIVE, buffer := bytearray(_NOTIFICATION.size))
                identity, thread, _, number, _, _, *arguments = _NOTIFICATION.unpack(buffer)
                return Call(identity, thread, self._names[number], tuple(arguments))

    def answer(self, call: Call, result: int | None) -> None:
        """None lets the call go ahead. Otherwise the call returns the result, which is minus the number of an error."""
        fields = (0, 0, 1) if result is None else (max(0, result), min(0, result), 0)
        with contextlib.suppress(FileNotFoundError):
            fcntl.ioctl(self._descriptor, _SEND, struct.pack("QqiI", call.id, *fields))

    def hand_over(self, call: Call, descriptor: int, flags: int) -> int:
        """Gives the caller a copy of a descriptor, and returns the number that it has there. Raises OSError."""
        request = bytearray(struct.pack("Q4I", call.id, 0, descriptor, 0, flags))
        return int(fcntl.ioctl(self._descriptor, _ADD_DESCRIPTOR, request))


def _condition(trap: Trap) -> list[tuple[int, int, int, int]]:
    """Returns instructions that go on to the next one if the call is to be asked about, and otherwise skip that one."""
    if trap.argument is None:
        return []
    load = (_LOAD, 0, 0, 16 + 8 * trap.argument)
    if trap.bits:
        return [load, (_IF_ANY_BIT, 0, 1, trap.bits)]
    return [load, (_IF_AT_LEAST, 0, 1, trap.outside.start), (_IF_AT_LEAST, 0, 1, trap.outside.stop)]
