"""The script that runs a command in a sandbox: guard.py SCRATCH RULES DESCRIPTOR COMMAND...

`RULES` is a `Sandbox` as JSON, and `DESCRIPTOR` is passed on to the command. The guard chooses the best way that the
system offers, and then answers for the system calls that this way cannot settle by itself.
"""

import contextlib
import errno
import json
import os
import queue
import subprocess
import sys
import threading
import traceback
from pathlib import Path
from typing import Literal, NoReturn

if __name__ == "__main__":
    sys.path.append(str(Path(__file__).resolve().parents[2]))

from torchtare.model.jobs import Sandbox
from torchtare.sandbox import layout, linux, network, overlay, ports, seccomp, writes

_CANNOT_PROTECT_FILES = (
    "the program was not started, since this system offers neither mount namespaces nor Landlock with seccomp to keep "
    "it from changing your files; if it may change any file, pass --writable /"
)
_CANNOT_STOP_CONNECTIONS = (
    "the program was not started, since this system has no seccomp listener to keep it off the network; "
    "if it may connect to anything, pass --network"
)
_OF_THE_NETWORK = {trap.name for trap in network.TRAPS}
_OF_PORTS = {trap.name for trap in ports.TRAPS}
_Judges = tuple[Sandbox, writes.Judge | None, ports.Ports | None]
_ADOPT_ORPHANS = 36
_WITH_PRIVILEGES, _WITHOUT_PRIVILEGES = 10, 11


def _guard(scratch: Path, rules: Sandbox, descriptor: int, command: list[str]) -> int:
    """Returns the command's exit code as a shell would."""
    arrangement, needs_a_judge = _arranged(scratch, rules) if rules.writable is not None else (None, False)
    traps = [*(writes.TRAPS if needs_a_judge else ()), *(() if rules.network else network.TRAPS)]
    traps += [each for each in ports.TRAPS if rules.own_ports and each not in traps]
    if arrangement:
        (file := scratch / f"sandbox-{os.getpid()}.json").write_text(json.dumps(arrangement))
        os.environ[layout.VARIABLE] = str(file)
    # The filter and Landlock bind only the thread that asks for them, so the thread that answers starts first.
    listeners: queue.SimpleQueue[seccomp.Listener] = queue.SimpleQueue()
    judges = rules, arrangement and writes.Judge(arrangement), ports.Ports(scratch) if rules.own_ports else None
    threading.Thread(target=lambda: _serve(listeners.get(), judges, scratch), daemon=True).start()
    lacks = []
    if traps:
        try:
            listeners.put(seccomp.Listener(traps))
            linux.call("prctl", _ADOPT_ORPHANS, 1, 0, 0, 0)  # A process may read the memory only of its descendants.
        except OSError:
            lacks = [_CANNOT_STOP_CONNECTIONS] * (not rules.network)
            needs_a_judge = False
    if arrangement and arrangement.way == "copy":
        if needs_a_judge and linux.landlock_version():
            linux.allow_writes_only_in([str(scratch), *arrangement.writable, *writes.shared_folders()], writes.KERNELS)
        elif "/" not in arrangement.writable:
            lacks.append(_CANNOT_PROTECT_FILES)
    if lacks:
        sys.exit("\n".join(lacks))
    child = subprocess.Popen(command, pass_fds=[descriptor], start_new_session=True)
    os.close(descriptor)
    while (ended := os.wait())[0] != child.pid:
        pass
    code = os.waitstatus_to_exitcode(ended[1])
    return code if code >= 0 else 128 - code


def _arranged(scratch: Path, rules: Sandbox) -> tuple[layout.Arrangement, bool]:
    """Also returns whether the guard has to look at each write."""
    found = layout.Arrangement("overlay", str(scratch), rules.repository, list(rules.writable or ()), [])
    outcome = _try_an_overlay(found)
    if outcome == _WITH_PRIVILEGES:
        return found, False
    if outcome != _WITHOUT_PRIVILEGES:
        return found._replace(way="copy"), True
    entries = set(overlay.foreign_entries(Path(rules.repository), map(Path, rules.named)))
    folders = {each for each in entries if each.is_dir()}
    return found._replace(foreign=sorted(map(str, folders))), folders != entries


def _try_an_overlay(arrangement: layout.Arrangement) -> int:
    """A fork tries it, since a process cannot leave a namespace in which it then may not mount."""
    if sys.platform != "linux":
        return 1
    if (pid := os.fork()) == 0:
        try:
            tried = overlay.Overlay(arrangement)
            tried.enter(layout.private_folder(Path(arrangement.scratch), os.getpid()), [arrangement.repository])
            os._exit(_WITH_PRIVILEGES if tried.is_privileged else _WITHOUT_PRIVILEGES)
        finally:
            os._exit(1)
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    layout.remove(layout.private_folder(Path(arrangement.scratch), pid))
    return code


def _serve(listener: seccomp.Listener, judges: _Judges, scratch: Path) -> NoReturn:
    """If this fails, the guard ends, since the program would otherwise wait for ever."""
    try:
        while True:
            call = listener.receive()
            listener.answer(call, _result(call, listener, judges, scratch))
    except BaseException:
        traceback.print_exc()
    os._exit(1)


def _result(call: seccomp.Call, listener: seccomp.Listener, judges: _Judges, scratch: Path) -> int | None:
    """A call that cannot be judged fails."""
    rules, judge, own_ports = judges

    def refuse(kind: Literal["write", "network"], target: str) -> None:
        with contextlib.suppress(OSError):
            worker = layout.worker_of(scratch, call.thread)
            steps = call.thread in (worker, *layout.programs(layout.private_folder(scratch, worker)))
            layout.note_refusal(scratch, worker, layout.Refusal(kind, target, steps))

    try:
        if call.name in _OF_PORTS and own_ports and (result := own_ports.result(call)) is not None:
            return result
        if judge and call.name not in _OF_THE_NETWORK | _OF_PORTS:
            return judge.judge(call, lambda path: refuse("write", path))
        if rules.network or call.name not in _OF_THE_NETWORK:
            return None
        return network.judge(call, listener, lambda address: refuse("network", address))
    except (OSError, OverflowError) as error:
        return -(getattr(error, "errno", None) or errno.EFAULT)


if __name__ == "__main__":
    folder, text, number, *words = sys.argv[1:]
    os._exit(_guard(Path(folder), Sandbox(*json.loads(text)), int(number), words))
