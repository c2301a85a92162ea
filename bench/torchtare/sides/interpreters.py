"""Finds a side's interpreter and its torch, without importing torch."""

import ast
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from torchtare.errors import UsageError
from torchtare.model.jobs import Launch

_LOCATE = (
    "import sys; assert sys.version_info >= (3, 10), 'it is older than Python 3.10'; "
    "import importlib.util as u; s = u.find_spec('torch'); assert s and s.origin, 'it has no torch'; "
    "print(ascii(s.origin))"
)


@dataclass(frozen=True)
class InstalledTorch:
    folder: Path
    version: str
    commit: str | None


def executable(role: str, typed: str) -> str:
    found = shutil.which(os.path.expanduser(typed))
    if found is None:
        fix = f"did you mean {Path(typed, 'bin', 'python')}?" if Path(typed).is_dir() else "give the path of a python"
        raise UsageError(f"--{role}-python '{typed}' is not a program; {fix}")
    return os.path.abspath(found)  # Links stay unresolved: a virtual environment is found by its own path.


def installed_torch(role: str, launch: Launch, empty_folder: Path) -> InstalledTorch:
    python = launch.python or sys.executable
    try:
        done = subprocess.run(
            [python, "-c", _LOCATE],
            cwd=empty_folder,
            env={**os.environ, **dict(launch.env)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=60,
            check=True,
        )
        folder = Path(ast.literal_eval(done.stdout.splitlines()[-1].decode())).parent
        written = dict(re.findall(r"(?m)^(\w+) = ['\"](.*)['\"]$", (folder / "version.py").read_text("utf-8")))
    except (OSError, subprocess.SubprocessError, IndexError, SyntaxError, ValueError) as error:
        said = os.fsdecode(getattr(error, "stderr", None) or b"").strip().splitlines()
        cause = said[-1].removeprefix("AssertionError: ") if said else "it does not answer as a Python with torch"
        raise UsageError(f"the {role} cannot use {python}: {cause}; it needs Python 3.10 and torch 2.9") from None
    return InstalledTorch(folder, written.get("__version__", "of unknown version"), written.get("git_version"))
