"""The processes of a command. A launcher such as torchrun puts its ranks in process groups of their own."""

import contextlib
import os
import signal
import time

import psutil

_SHARE_OF_A_CORE_THAT_IS_WORK = 0.02
"""A launcher that polls its ranks uses less."""
_BYTES_THAT_ARE_WORK = 1 << 20
_SECONDS_TO_END = 1.0


class Family:
    def __init__(self, worker: int) -> None:
        """The worker adopts orphans, so every process of its command stays its descendant."""
        self._worker = psutil.Process(worker)
        self._known: set[psutil.Process] = set()
        self._leaders: list[psutil.Process] = []
        self._work: dict[psutil.Process, tuple[float, float]] = {}
        self._printed = 0

    def look(self) -> None:
        with contextlib.suppress(psutil.Error):
            self._known |= set(self._worker.children(recursive=True))
        self._leaders = []
        for each in self._known:
            with contextlib.suppress(ProcessLookupError):
                self._leaders += [each] * (os.getpgid(each.pid) == each.pid)

    def signal_other_groups(self, number: int) -> None:
        for leader in self._leaders:
            if leader.is_running():  # Once it is reaped, its id may belong to another process.
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(leader.pid, number)

    def has_worked(self, seconds: float, printed: int) -> bool:
        """Whether any has computed, read or written since the last call, which was about so long ago."""
        self.look()
        before, self._work = self._work, {}
        for each in self._known:
            with contextlib.suppress(psutil.Error):
                moved: float = sum(each.io_counters()[-2:]) if psutil.LINUX else 0
                self._work[each] = sum(each.cpu_times()[:4]), moved
        used, moved = (
            sum(now[part] - before.get(each, (0, 0))[part] for each, now in self._work.items()) for part in (0, 1)
        )
        has_printed, self._printed = printed != self._printed, printed
        return has_printed or used > _SHARE_OF_A_CORE_THAT_IS_WORK * seconds or moved > _BYTES_THAT_ARE_WORK

    def end(self) -> None:
        """Each is halted before the next look, since a process can fork between being listed and being killed."""
        halted: set[psutil.Process] = set()
        while fresh := {self._worker, *self._known} - halted:
            for each in fresh:
                with contextlib.suppress(psutil.Error):
                    each.send_signal(signal.SIGSTOP)
            halted |= fresh
            self.look()
        for each in self._known:
            with contextlib.suppress(psutil.Error):
                each.kill()
        end = time.monotonic() + _SECONDS_TO_END
        while any(map(_is_alive, self._known)) and time.monotonic() < end:  # They may hold a port, a lock or a GPU.
            time.sleep(0.005)


def _is_alive(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error):
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    return False
