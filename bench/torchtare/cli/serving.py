"""Serves a folder over HTTP, on the loopback interface only."""

import contextlib
import functools
import http.server
from collections.abc import Callable
from pathlib import Path

from torchtare.errors import UsageError

_LOOPBACK = "127.0.0.1"


class _Quiet(http.server.SimpleHTTPRequestHandler):
    def log_message(self, format: str, *args: object) -> None:
        pass


def serve(folder: Path, port: int, announce: Callable[[str], None]) -> None:
    """Serves the folder until Ctrl-C, which is the normal way to stop and so is not an error."""
    try:
        server = http.server.ThreadingHTTPServer((_LOOPBACK, port), functools.partial(_Quiet, directory=str(folder)))
    except OSError as error:
        raise UsageError(f"cannot serve on port {port}: {error.strerror}; choose another with --port") from None
    with server, contextlib.suppress(KeyboardInterrupt):
        announce(f"http://{_LOOPBACK}:{server.server_port}/")
        server.serve_forever()
