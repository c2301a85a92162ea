"""How a parent is started so that its workers can count instructions."""

import platform
import shutil
from pathlib import Path

from torchtare.errors import UsageError
from torchtare.model.jobs import COUNTS_FOLDER

SLOWDOWN = 50
"""About how much longer a step takes there, and so how much a timeout has to grow."""


def command() -> list[str]:
    """The words that start valgrind, by its full path, since a side may have a PATH of its own. Raises UsageError."""
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        raise UsageError("--metric instructions works only on Linux on x86-64; leave it out to measure time")
    if not (program := shutil.which("valgrind")):
        raise UsageError(
            "--metric instructions needs valgrind, which is not on the PATH; "
            "install it, as with 'apt install valgrind' or 'conda install valgrind'"
        )
    options = ["--tool=callgrind", "--quiet", "--vgdb=no", "--instr-atstart=no", "--dump-line=no"]
    return [program, *options, f"--callgrind-out-file=%q{{{COUNTS_FOLDER}}}/%p.callgrind"]


def environment(folder: Path) -> dict[str, str]:
    """With one hash seed, and valgrind's fixed addresses, a parent comes out the same every time."""
    return {COUNTS_FOLDER: str(folder), "PYTHONHASHSEED": "0"}
