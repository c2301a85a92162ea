"""Passes an open socket from one process to another.

multiprocessing can do that too, but on macOS, and everywhere from Python 3.14, it also waits for an acknowledgement.
The two ends may be different Pythons.
"""

import os
import socket
from multiprocessing.connection import Connection


def send(connection: Connection, descriptor: int) -> None:
    with _socket(connection) as channel:
        socket.send_fds(channel, [b"\0"], [descriptor])


def receive(connection: Connection) -> int:
    with _socket(connection) as channel:
        _, descriptors, _, _ = socket.recv_fds(channel, 1, 1)
    if not descriptors:
        raise EOFError
    return descriptors[0]


def _socket(connection: Connection) -> socket.socket:
    channel = socket.socket(fileno=os.dup(connection.fileno()))
    channel.setblocking(True)  # A library may have set a default timeout, which would apply to the connection too.
    return channel
