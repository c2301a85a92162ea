"""Runs a command as it would run on another kind of Linux: systems.py KIND FOLDER COMMAND...

The command starts in namespaces of its own, in which FOLDER/volume is mounted at FOLDER/project/data if both exist.
"""

import ctypes
import os
import platform
import struct
import subprocess
import sys
from pathlib import Path

USER, SECONDARY_GROUP = 4321, 4322
KINDS = {
    "root": (),
    "user": (),
    "docker": ("unshare", "mount"),
    "no landlock": ("unshare", "mount", "landlock"),
    "no seccomp": ("seccomp",),
}
"""The system calls that fail on each. `user` is an ordinary user, who also belongs to a secondary group."""
_NUMBERS = {"unshare": 272, "mount": 165, "landlock": 444, "seccomp": 317}


def prefix(kind, folder):
    import pytest

    has_landlock = sys.platform == "linux" and ctypes.CDLL(None).syscall(_NUMBERS["landlock"], None, 0, 1) > 0
    if not (has_landlock and platform.machine() == "x86_64" and os.getuid() == 0) or subprocess.call(
        ["unshare", "-m", "true"]
    ):
        pytest.skip("playing another system takes root, mount namespaces and Landlock, on x86-64")
    return ["unshare", "--mount", sys.executable, __file__, kind, str(folder)]


def _become_a_user(folder):
    """The interpreter may lie in root's home. In this namespace, the way to it is opened to all."""
    needed = [Path(each).resolve() for each in (sys.base_prefix, sys.prefix, Path(__file__).parents[1], folder)]
    here, kept = os.getcwd(), {path: os.open(path, os.O_PATH) for path in needed}
    for path, descriptor in sorted(kept.items()):
        if closed := [each for each in path.parents if each.exists() and not each.stat().st_mode & 1]:
            subprocess.run(["mount", "-t", "tmpfs", "-o", "mode=755", "none", closed[-1]], check=True)
        if not path.exists():
            path.mkdir(parents=True)
            source = f"/proc/{os.getpid()}/fd/{descriptor}"
            subprocess.run(["mount", "--no-canonicalize", "--rbind", source, path], check=True)
    subprocess.run(["chown", "-hR", str(USER), folder], check=True)
    subprocess.run(["find", folder, "-gid", "0", "-exec", "chgrp", "-h", str(USER), "{}", "+"], check=True)
    os.chdir(here)
    os.setgroups([SECONDARY_GROUP])
    os.setgid(USER)
    os.setuid(USER)


def _deny(calls):
    program = [(0x20, 0, 0, 0)]
    for name in calls:
        program += [(0x15, 0, 1, _NUMBERS[name]), (6, 0, 0, 0x50001)]
    code = ctypes.create_string_buffer(
        b"".join(struct.pack("HBBI", *each) for each in [*program, (6, 0, 0, 0x7FFF0000)])
    )
    assert ctypes.CDLL(None).prctl(22, 2, struct.pack("HP", len(program) + 1, ctypes.addressof(code)), 0, 0) == 0


if __name__ == "__main__":
    kind, folder, *command = sys.argv[1:]
    if os.path.isdir(f"{folder}/volume") and os.path.isdir(f"{folder}/project/data"):
        subprocess.run(["mount", "--bind", f"{folder}/volume", f"{folder}/project/data"], check=True)
    if kind == "user":
        _become_a_user(folder)
    if KINDS[kind]:
        _deny(KINDS[kind])
    os.execvp(command[0], command)
