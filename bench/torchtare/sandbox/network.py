"""Decides which of a program's connections go ahead: those that stay on this machine."""

import contextlib
import errno
import ipaddress
import os
import socket
import struct
from collections.abc import Callable
from typing import NamedTuple

from torchtare.sandbox.seccomp import Call, Listener, Trap

_FAMILIES = (socket.AF_INET, socket.AF_INET6)
_LENGTHS_OF_A_PATH = range(29, 110)
"""Only the address of a Unix socket has such a length. A data loader connects to one for each tensor."""
_PORT_FOR_NAMES = 53
CONNECT = Trap("connect", 2, outside=_LENGTHS_OF_A_PATH)
TRAPS = (
    CONNECT,
    Trap("sendto", 5, outside=range(1)),
    Trap("socket", 1, bits=socket.SOCK_DGRAM),
)


class Address(NamedTuple):
    host: ipaddress.IPv4Address | ipaddress.IPv6Address
    port: int
    scope: int

    @property
    def is_this_machines(self) -> bool:
        """gloo and NCCL connect to the machine's own address, which is one that is its own source. Nothing is sent."""
        if self.host.is_loopback or self.host.is_unspecified:
            return True
        family, rest = (socket.AF_INET, ()) if self.host.version == 4 else (socket.AF_INET6, (0, self.scope))
        with contextlib.suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as probe:
            probe.connect((str(self.host), 1, *rest))
            return ipaddress.ip_address(probe.getsockname()[0].partition("%")[0]) == self.host
        return False


def address_at(call: Call, place: int, length: int) -> Address | None:
    """Reads an address from the caller's memory, unless it is not one of the internet's. Raises OSError."""
    data = call.read(place, min(length, 28)).ljust(28, b"\0") if place else bytes(28)
    [family], [port] = struct.unpack_from("H", data), struct.unpack_from("!H", data, 2)
    if family not in _FAMILIES:
        return None
    host = ipaddress.ip_address(data[4:8] if family == socket.AF_INET else data[8:24])
    return Address(getattr(host, "ipv4_mapped", None) or host, port, struct.unpack_from("I", data, 24)[0])


def judge(call: Call, listener: Listener, refuse: Callable[[str], None]) -> int | None:
    """Returns the call's result, or None if it may go ahead. Raises OSError."""
    if call.name == "socket":
        return _tied_to_loopback(call, listener)
    place, length = call.arguments[1:3] if call.name == "connect" else call.arguments[4:6]
    if (found := address_at(call, place, length)) is None or found.is_this_machines:
        return None
    address, port, _ = found
    refuse("a name server" if port == _PORT_FOR_NAMES else f"{address}, port {port}")
    return -errno.ENETUNREACH


def _tied_to_loopback(call: Call, listener: Listener) -> int | None:
    """A datagram can name its destination in `sendmsg`, which is too frequent a call to ask about."""
    family, kind, protocol = (each & 0xFFFFFFFF for each in call.arguments[:3])
    if family not in _FAMILIES:
        return None
    with socket.socket(family, kind, protocol) as made:
        made.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
        return listener.hand_over(call, made.fileno(), kind & os.O_CLOEXEC)
