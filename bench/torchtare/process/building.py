"""Runs the config's `build` command in a side's directory."""

import contextlib
import os
import select
import sys
import tempfile
import time

import filelock

from torchtare.errors import UsageError
from torchtare.model.plan import Side
from torchtare.process.kept import KeptCommand
from torchtare.sides import git, sources

_MOST_BYTES_KEPT = 1 << 16
_LINES_SHOWN = 20


def build(command: str, side: Side, timeout: float) -> None:
    """Runs the command with the side's environment, and with its interpreter first on PATH."""
    inherited = git.without_location(os.environ) if side.ref else os.environ
    env = {**inherited, **dict(side.launch.env), **dict(side.caches)}
    env["PATH"] = os.pathsep.join([os.path.dirname(side.launch.python or sys.executable), env.get("PATH", "")])
    folder = side.import_path[0] if side.import_path else side.root
    if is_new := not folder.exists():  # The command was started in a folder that the commit does not have.
        folder.mkdir(parents=True)
    deadline = time.monotonic() + timeout
    ours, theirs = os.pipe()
    with open(ours, "rb", buffering=0) as output:
        with open(theirs, "wb") as sink:
            process = KeptCommand(["/bin/sh", "-c", command], env, sink, folder)
        with contextlib.closing(process):
            printed = _last_bytes(output.fileno(), deadline)
            code = process.exit_code(max(0, deadline - time.monotonic()))
    if code != 0:
        what = (
            f"was stopped on the {side.role} after {timeout:g} s; if it needs longer, raise 'build_timeout'"
            if code is None
            else f"failed on the {side.role}, with code {code}"
        )
        if is_new:
            what += f"; that side has no {folder.relative_to(side.root)}, so the command ran in an empty folder"
        last = printed.decode(errors="replace").splitlines()[-_LINES_SHOWN:]
        raise UsageError("\n".join([f"the config's build {what}", *last]).strip())


def one_at_a_time(side: Side) -> filelock.BaseFileLock:
    """The ranks of a job that are on one machine share its working tree, and each of them builds there."""
    name = f"torchtare-{os.getuid()}-build-{sources.digest(str(side.root))}.lock"
    return filelock.FileLock(os.path.join(tempfile.gettempdir(), name))


def _last_bytes(descriptor: int, deadline: float) -> bytes:
    """Reads until the pipe closes or time is up. Only the end is kept, so endless output fills no disk or memory."""
    kept = b""
    while (left := deadline - time.monotonic()) > 0 and select.select([descriptor], [], [], left)[0]:
        if not (more := os.read(descriptor, _MOST_BYTES_KEPT)):
            break
        kept = (kept + more)[-_MOST_BYTES_KEPT:]
    return kept
