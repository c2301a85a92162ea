"""Runs the config's `build` command in a side's directory."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile

from torchtare.errors import UsageError
from torchtare.model.plan import Side


def build(command: str, side: Side) -> None:
    """Runs the command with the side's environment, and with its interpreter first on PATH."""
    env = {**os.environ, **dict(side.launch.env), **dict(side.caches)}
    env["PATH"] = os.pathsep.join([os.path.dirname(side.launch.python or sys.executable), env.get("PATH", "")])
    folder = next((folder for folder in side.import_path if folder.is_dir()), side.root)
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        process = subprocess.Popen(
            command,
            shell=True,
            cwd=folder,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            process.wait()
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        if process.returncode:
            output.seek(0)
            last = "".join(output.readlines()[-20:])
            raise UsageError(
                f"the config's build failed on the {side.role}, with code {process.returncode}\n{last}".strip()
            )
