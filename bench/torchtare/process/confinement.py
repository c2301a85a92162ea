"""The controller's watch over a worker in a sandbox: what it was refused, how much it has written, and its clearing."""

import contextlib
import os
import re
import shutil
import threading
import time
from collections import Counter
from pathlib import Path

import psutil

from torchtare.errors import HOW_TO_CONNECT, REFUSED
from torchtare.model import protocol
from torchtare.model.jobs import Refused, Sandbox
from torchtare.process.launcher import Failed
from torchtare.sandbox import layout

MOST_BYTES = 16 * 10**9
"""The most that a process may keep in private files. It may also keep no more than half as much as is still free."""
_SECONDS_BETWEEN_LOOKS = 0.2
_SECONDS_OF_RETRIES, _RETRIES = 5, 4
"""A program that tries for so long and so often within one request is waiting for the network."""
_SETTING_UP = (protocol.EnterSide, protocol.SetUp, protocol.FirstStep)
_NO_WRITE = re.compile(
    r"Permission denied|cannot be opened|Read-only file system|Value too large for defined data type"
)
_NO_OVERLAY = re.compile(r".*(Read-only file system|Value too large for defined data type|Invalid cross-device link).*")
_NO_NETWORK = re.compile(r"(?i)network is unreachable|name resolution|connect|hung: no answer")
_OFFLINE = re.compile(r"(?i)offline.?mode|HF_HUB_OFFLINE|outgoing traffic has been disabled|couldn't connect to")
_HOW_TO_WRITE = "have it write below the current folder, or pass --writable with a folder that it may really change"

_alive: Counter[Path] = Counter()
"""How many such workers each scratch folder has."""
_counting = threading.Lock()


class Confinement:
    def __init__(self, sandbox: Sandbox, scratch: Path, pid: int) -> None:
        self.refused: set[Refused] = set()
        self._sandbox, self._scratch, self._pid = sandbox, scratch, pid
        self._in_steps = False
        self._tries: set[float] = set()
        self._is_in_memory = _is_in_memory(scratch)
        self._room_at_first, self._looked_at = self._room(), time.monotonic()
        with _counting:
            _alive[scratch] += 1

    def begin(self, request: protocol.Request[object]) -> None:
        self._in_steps = not isinstance(getattr(request, "request", request), _SETTING_UP)
        self._tries.clear()

    def check(self) -> None:
        """Raises Failed. A refusal in set-up is let pass, since libraries try their config folders and do without."""
        now = time.monotonic()
        for kind, target, by_the_main_thread in self._take_refusals():
            if kind == "write" and self._in_steps:
                raise Failed(_of_a_write(target))
            if kind == "network" and by_the_main_thread:
                self._tries.add(now)
                if len(self._tries) >= _RETRIES and now > min(self._tries) + _SECONDS_OF_RETRIES:
                    raise Failed(f"{REFUSED}it keeps trying to reach {target}; {HOW_TO_CONNECT}")
        if self._sandbox.writable is not None and now > self._looked_at + _SECONDS_BETWEEN_LOOKS:
            self._check_room()
            self._looked_at = time.monotonic()

    def explained(self, reason: str) -> str:
        """Adds the refusal that seems to be the cause of a failure, with the flag that lifts it."""
        self._take_refusals()
        paths = sorted((each.target for each in self.refused if each.kind == "write"), key=lambda path: path in reason)
        addresses = sorted(each.target for each in self.refused if each.kind == "network")
        if paths and (paths[-1] in reason or _NO_WRITE.search(reason) or "Command " in reason):
            return f"{reason}\n{_of_a_write(paths[-1])}"
        if self._sandbox.writable is not None and (errors := [each[0] for each in _NO_OVERLAY.finditer(reason)]):
            return f"{reason}\n{REFUSED}a write cannot be kept private on this system ({errors[-1]}); {_HOW_TO_WRITE}"
        if addresses and (_NO_NETWORK.search(reason) or "Command " in reason):
            return f"{reason}\n{REFUSED}it tried to reach {addresses[0]}; {HOW_TO_CONNECT}"
        if not self._sandbox.network and _OFFLINE.search(reason):
            fix = f"run it once by itself to fill its caches, or {HOW_TO_CONNECT}"
            return f"{reason}\n{REFUSED}it needs a hub, and was told to work offline; {fix}"
        return reason

    def close(self) -> None:
        """Workers that live at the same time may share litter, so that goes with the last of them."""
        layout.remove(layout.private_folder(self._scratch, self._pid))
        self._take_refusals()
        with _counting:
            _alive[self._scratch] -= 1
            if not _alive[self._scratch]:
                layout.Litter(self._scratch).remove()

    def _take_refusals(self) -> list[layout.Refusal]:
        new = layout.take_refusals(self._scratch, self._pid)
        self.refused.update(Refused(each.kind, each.target, self._in_steps and each.by_the_main_thread) for each in new)
        return new

    def _room(self) -> int:
        free = shutil.disk_usage(self._scratch).free
        return min(free, psutil.virtual_memory().available) if self._is_in_memory else free

    def _check_room(self) -> None:
        """Adding the files up takes time, so that is done only once the disk has lost as much as the limit."""
        room, litter = self._room(), layout.Litter(self._scratch).paths()
        limit = min(MOST_BYTES, room // 2)
        own = [layout.private_folder(self._scratch, self._pid)] * (self._room_at_first - room > limit)
        if (used := sum(map(_size, [*own, *litter]))) > limit:
            raise Failed(
                f"{REFUSED}it has written {used / 1e9:.3g} GB of private files, and the limit is "
                f"{MOST_BYTES / 1e9:g} GB or half of the room left in {self._scratch.parent}; have it write less, "
                "set TMPDIR to a larger disk, or pass --writable with a folder that it may really fill"
            )


def _of_a_write(path: str) -> str:
    return f"{REFUSED}it tried to change {path}, which this system cannot keep private; {_HOW_TO_WRITE}"


def _is_in_memory(folder: Path) -> bool:
    kinds = {Path(each.mountpoint): each.fstype for each in psutil.disk_partitions(all=True)}
    return next((kinds[each] for each in (folder, *folder.parents) if each in kinds), "") == "tmpfs"


def _size(top: Path) -> int:
    total = 0
    for path in (str(top), *(os.path.join(parent, name) for parent, _, names in os.walk(top) for name in names)):
        with contextlib.suppress(OSError):
            total += os.lstat(path).st_blocks * 512
    return total
