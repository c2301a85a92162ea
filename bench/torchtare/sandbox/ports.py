"""Gives each copy of a program other ports in place of the fixed ones that it listens on, so that copies can coexist.

A copy's own connections to such a port follow it there. They then reach neither another copy nor the user's real job.
"""

import contextlib
import os
import socket
import struct
from pathlib import Path

from torchtare.sandbox import layout, network
from torchtare.sandbox.seccomp import Call, Trap

TRAPS = (Trap("bind"), Trap("getsockname"), network.CONNECT)
_OFFSET_OF_THE_PORT = 2
_FIRST_PORT_TO_BE_DRAWN = 32768
"""From here on, the kernel may since have given a port that one copy listened on to any other server."""


class Ports:
    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._fixed: set[int] = set()
        """The ports that any copy has listened on. A rank may connect to one before its own server is up."""
        self._stand_ins: dict[tuple[int, int], int] = {}
        """By the worker and the fixed port."""
        self._asked_for: dict[str, bytes] = {}
        """The address that each such socket was to have."""

    def result(self, call: Call) -> int | None:
        """Returns None if the call is to go ahead, as it also does where the caller's memory is out of reach."""
        with contextlib.suppress(OSError):
            descriptor, place, length = call.arguments[:3]
            name = os.readlink(f"/proc/{call.thread}/fd/{descriptor & 0xFFFFFFFF}")
            if call.name != "getsockname":
                self._redirect(call, name, place, length)
            elif address := self._asked_for.get(name):  # Servers check that they have got the port that they wanted.
                call.write(place, address[: struct.unpack("I", call.read(length, 4))[0]])
                call.write(length, struct.pack("I", len(address)))
                return 0
        return None

    def _redirect(self, call: Call, name: str, place: int, length: int) -> None:
        address = network.address_at(call, place, length)
        if not (address and address.port) or (call.name != "bind" and address.port not in self._fixed):
            return
        key = layout.worker_of(self._scratch, call.thread), address.port
        is_its_own = call.name == "bind" or key in self._stand_ins or address.port < _FIRST_PORT_TO_BE_DRAWN
        if is_its_own and address.is_this_machines:
            if key not in self._stand_ins:
                self._stand_ins[key] = self._free_port()
            asked_for = call.read(place, min(length, 28))
            call.write(place + _OFFSET_OF_THE_PORT, self._stand_ins[key].to_bytes(2, "big"))
            if call.name == "bind":
                self._fixed.add(address.port)
                self._asked_for[name] = asked_for

    def _free_port(self) -> int:
        while True:
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", 0))
                if (port := probe.getsockname()[1]) not in self._fixed:
                    return int(port)
