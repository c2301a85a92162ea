"""How a command tells the Python API the way in which it ended: through a file that the API names."""

import json
from pathlib import Path
from typing import NamedTuple

VARIABLE = "_TORCHTARE_ENDING_FILE"
"""The environment variable that holds the file's path. It is private, and only the API sets it."""


class Ending(NamedTuple):
    kind: str
    """A key of `errors.EXIT_CODES`."""
    messages: list[str]
    """What stopped the command. The list is empty when the command ran to its end and wrote its report."""


def write(path: Path, ending: Ending) -> None:
    path.write_text(json.dumps(ending), encoding="utf-8")


def read(path: Path) -> Ending | None:
    """Returns None if the command died before it had written the whole file."""
    try:
        return Ending(*json.loads(path.read_bytes()))
    except (OSError, ValueError):
        return None
