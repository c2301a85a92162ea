"""What a worker tells the Python processes of its command, and how they get in touch with it."""

import contextlib
import os
import pickle
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from torchtare.model.jobs import Imports
from torchtare.model.protocol import Request, SetUp
from torchtare.model.workloads import Command
from torchtare.sandbox.private_files import Copy

VARIABLE, HOOK_VARIABLE = "TORCHTARE_ORDER", "TORCHTARE_HOOK"
HOOK = Path(__file__).with_name("hook") / "sitecustomize.py"
_LONGEST_ADDRESS = 100


class Order(NamedTuple):
    folder: Path
    """It belongs to the worker, and every process of the command sees the same files in it."""
    imports: Imports
    copy: Copy | None
    view: tuple[object, ...]
    before: tuple[Request[Any], ...]
    """The requests that came before `set_up`."""
    set_up: SetUp
    libraries: tuple[str, ...]
    """The shared libraries that have to be loaded before torch."""
    stacks: str
    """The file that a process writes its stack to when it gets SIGUSR2."""
    has_one_core: bool
    torch_file: str | None
    """The torch that has to be imported, if the side has asked for a certain one."""

    @property
    def command(self) -> Command:
        assert isinstance(self.set_up.job.workload, Command)
        return self.set_up.job.workload

    def publish(self) -> None:
        """Makes every Python that is started from here on run the hook, and find this order."""
        (file := self.folder / "order").write_bytes(pickle.dumps(self))
        given = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
        path = [str(HOOK.parent), *(map(self.copy.seen_as, given) if self.copy else given)]
        os.environ.update({VARIABLE: str(file), HOOK_VARIABLE: str(HOOK), "PYTHONPATH": os.pathsep.join(path)})

    @contextlib.contextmanager
    def address(self) -> Iterator[str]:
        """Yields the path of the worker's socket, in a form that is short enough for the kernel."""
        path, descriptor = str(self.folder / "socket"), os.open(self.folder, os.O_RDONLY)
        try:
            yield path if len(os.fsencode(path)) < _LONGEST_ADDRESS else f"/proc/self/fd/{descriptor}/socket"
        finally:
            os.close(descriptor)


class Hello(NamedTuple):
    """The first message of a process that has taken a step."""

    pid: int
    rank: int
    peers: int
    """How many processes of its job are on this machine."""


def received() -> Order:
    order: Order = pickle.loads(Path(os.environ[VARIABLE]).read_bytes())
    return order
