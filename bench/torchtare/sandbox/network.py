"""Decides which of a program's connections go ahead: those that stay on this machine."""

import contextlib
import errno
import ipaddress
import os
import socket
import struct
from collections.abc import Callable

from torchtare.sandbox.seccomp import Call, Listener, Trap

_FAMILIES = (socket.AF_INET, socket.AF_INET6)
_LENGTHS_OF_A_PATH = range(29, 110)
"""Only the address of a Unix socket has such a length. A data loader connects to one for each tensor."""
_PORT_FOR_NAMES = 53
TRAPS = (
    Trap("connect", 2, outside=_LENGTHS_OF_A_PATH),
    Trap("sendto", 5, outside=range(1)),
    Trap("socket", 1, bits=socket.SOCK_DGRAM),
)


def judge(call: Call, listener: Listener, refuse: Callable[[str], None]) -> int | None:
    """Returns the call's result, or None if it may go ahead. Raises OSError."""
    if call.name == "socket":
        return _tied_to_loopback(call, listener)
    place, length = call.arguments[1:3] if call.name == "connect" else call.arguments[4:6]
    data = call.read(place, min(length, 28)).ljust(28, b"\0") if place else bytes(28)
    [family], [port] = struct.unpack_from("H", data), struct.unpack_from("!H", data, 2)
    if family not in _FAMILIES:
        return None
    address = ipaddress.ip_address(data[4:8] if family == socket.AF_INET else data[8:24])
    address = getattr(address, "ipv4_mapped", None) or address
    if _is_this_machines(address, struct.unpack_from("I", data, 24)[0]):
        return None
    refuse("a name server" if port == _PORT_FOR_NAMES else f"{address}, port {port}")
    return -errno.ENETUNREACH


def _is_this_machines(address: ipaddress.IPv4Address | ipaddress.IPv6Address, scope: int) -> bool:
    """gloo and NCCL connect to the machine's own address, which is one that is its own source. Nothing is sent."""
    if address.is_loopback or address.is_unspecified:
        return True
    family, rest = (socket.AF_INET, ()) if address.version == 4 else (socket.AF_INET6, (0, scope))
    with contextlib.suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as probe:
        probe.connect((str(address), 1, *rest))
        return ipaddress.ip_address(probe.getsockname()[0].partition("%")[0]) == address
    return False


def _tied_to_loopback(call: Call, listener: Listener) -> int | None:
    """A datagram can name its destination in `sendmsg`, which is too frequent a call to ask about."""
    family, kind, protocol = (each & 0xFFFFFFFF for each in call.arguments[:3])
    if family not in _FAMILIES:
        return None
    with socket.socket(family, kind, protocol) as made:
        made.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
        return listener.hand_over(call, made.fileno(), kind & os.O_CLOEXEC)
