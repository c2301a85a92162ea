"""Starts a command under `worker/keeper.py`, so that none of its processes outlives it or the controller."""

import contextlib
import marshal
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO

_KEEPER = Path(__file__).resolve().parents[1] / "worker" / "keeper.py"


class KeptCommand:
    def __init__(
        self,
        command: Sequence[str],
        env: Mapping[str, str],
        output: IO[bytes],
        folder: Path | None = None,
        descriptors: Sequence[int] = (),
    ) -> None:
        self._lock = threading.Lock()
        self._keeper = subprocess.Popen(
            [sys.executable, "-I", "-S", str(_KEEPER)],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            pass_fds=descriptors,
            start_new_session=True,
        )
        assert self._keeper.stdin
        self._lifeline = self._keeper.stdin
        # The environment is sent and not inherited, because a side's variables may not suit the keeper's interpreter.
        order = (list(command), dict(env), str(folder) if folder else None, list(descriptors))
        with contextlib.suppress(BrokenPipeError):
            self._lifeline.write(marshal.dumps(order))
            self._lifeline.flush()

    def exit_code(self, seconds: float = 0) -> int | None:
        """Returns None if the command is still running after this wait. The code is negative for a signal."""
        try:
            code = self._keeper.wait(seconds)
        except subprocess.TimeoutExpired:
            return None
        return 128 - code if 128 < code < 128 + signal.NSIG else code

    def close(self) -> None:
        """Ends the command and all that it started, and waits for that."""
        with self._lock:
            self._keeper.terminate()  # A fork of the controller could be holding the pipe open.
            with contextlib.suppress(BrokenPipeError):
                self._lifeline.close()
            self._keeper.wait()


def how_it_ended(code: int) -> str:
    names = {each.value: each.name for each in signal.Signals}
    return f"was killed by {names.get(-code, f'signal {-code}')}" if code < 0 else f"exited with code {code}"
