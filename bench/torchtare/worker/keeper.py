"""The script that runs a command for the controller, and ends every process that the command started.

The keeper adopts orphans, so even a daemon that left its session stays its descendant. It ends them all when the
command ends, or when its standard input closes, which the kernel does for a controller that is killed outright.
`process/kept.py` is the other end.
"""

import contextlib
import ctypes
import marshal
import os
import select
import signal
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_SECONDS_TO_WAIT_FOR_THE_KILLED = 1.0


def adopt_orphans(adopts: bool = True) -> None:
    _prctl(_PR_SET_CHILD_SUBREAPER, adopts)


def die_with_parent() -> None:
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def end_descendants() -> None:
    """Kills in rounds, because a process can fork between being listed and being killed."""
    killed: set[int] = set()
    deadline = time.monotonic() + _SECONDS_TO_WAIT_FOR_THE_KILLED
    with contextlib.suppress(ChildProcessError):  # No child is left.
        while (found := _descendants() - killed) or time.monotonic() < deadline:
            for pid in found:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.kill(pid, signal.SIGKILL)
            killed |= found
            time.sleep(0.005)
            _reap()
            os.waitpid(-1, os.WNOHANG)


def ancestors(pid: int) -> list[int]:
    """Returns those of a process up to this one, itself included. It is empty unless it descends from this one."""
    parents, found = dict(_processes()), [pid]
    while (parent := parents.get(found[-1])) and parent != os.getpid():
        found.append(parent)
    return found if parent else []


def is_running(pid: int) -> bool:
    """A process that has ended and waits to be reaped is not."""
    if sys.platform != "linux":
        state = subprocess.run(["ps", "-o", "state=", "-p", str(pid)], capture_output=True, check=False).stdout.strip()
        return state[:1] not in (b"", b"Z")
    with contextlib.suppress(OSError, IndexError), open(f"/proc/{pid}/stat", "rb") as file:
        return file.read().rpartition(b")")[2].split()[0] not in (b"Z", b"X")
    return False


def _keep() -> int:
    """Returns the command's exit code as a shell would: 128 and the number of the signal, if one ended it."""
    command, env, folder, descriptors = marshal.load(sys.stdin.buffer)
    adopt_orphans()
    if sys.platform == "linux":  # The thread that started it may be pinned, and libraries count the cores as they load.
        os.sched_setaffinity(0, os.sched_getaffinity(os.getppid()))
    signals, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake)
    for number in (signal.SIGCHLD, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    try:
        child = subprocess.Popen(
            command, env=env, cwd=folder, stdin=subprocess.DEVNULL, pass_fds=descriptors, start_new_session=True
        )
    except OSError as error:
        sys.exit(str(error))
    try:
        for descriptor in descriptors:
            os.close(descriptor)
        while (code := _reap().get(child.pid)) is None:
            ready, _, _ = select.select([sys.stdin, signals], [], [])
            if sys.stdin in ready or signal.SIGTERM in os.read(signals, 4096):
                return 128 + signal.SIGTERM
        return code if code >= 0 else 128 - code
    finally:
        end_descendants()
        if sys.platform != "linux":  # No orphan is adopted there, so the command's group is the best that is known.
            with contextlib.suppress(OSError):
                os.killpg(child.pid, signal.SIGKILL)


def _reap() -> dict[int, int]:
    """Returns the exit code of each child that has ended, by its id."""
    codes = {}
    with contextlib.suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            codes[ended[0]] = os.waitstatus_to_exitcode(ended[1])
    return codes


def _descendants() -> set[int]:
    children = defaultdict(list)
    for pid, parent in _processes():
        children[parent].append(pid)
    family = [os.getpid()]
    for pid in family:
        family += children.pop(pid, [])
    return set(family[1:])


def _processes() -> Iterator[tuple[int, int]]:
    """Yields each process's id with its parent's. psutil cannot be used, since a side's interpreter may lack it."""
    if sys.platform == "linux":
        for name in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as file:
                yield int(name), int(file.read().rpartition(b")")[2].split()[1])
    else:
        with subprocess.Popen(["ps", "-A", "-o", "pid=", "-o", "ppid="], stdout=subprocess.PIPE) as listing:
            pairs = [line.split() for line in listing.communicate()[0].splitlines()]
        yield from ((int(pid), int(parent)) for pid, parent in pairs if int(pid) != listing.pid)


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, value, 0, 0, 0)


if __name__ == "__main__":
    with contextlib.suppress(EOFError):  # The controller died before it had named a command.
        os._exit(_keep())
