"""Adds to the summary of a GitHub Actions step, within its limit. GitHub shows nothing of a larger one."""

import os
from pathlib import Path

from torchtare.errors import SetupError

VARIABLE = "GITHUB_STEP_SUMMARY"
MOST_BYTES = 1 << 20
_FULL = b"\n**torchtare left out further results, since this summary is full. They are in the log.**\n"


def path() -> Path | None:
    return Path(name) if (name := os.environ.get(VARIABLE)) else None


def append(file: Path, text: str) -> None:
    """Appends the text. If it does not fit, a notice says so once, and nothing more is added."""
    data = text.encode()
    try:
        before = file.read_bytes() if file.is_file() else b""
        room = MOST_BYTES - len(before) - len(_FULL)
        if room >= 0 and _FULL not in before:
            with file.open("ab") as summary:
                summary.write(data if len(data) <= room else _FULL)
    except OSError as error:
        raise SetupError(f"cannot write {file}: {error.strerror}") from None
