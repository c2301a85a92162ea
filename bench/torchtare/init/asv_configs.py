"""Finds the project's own asv configs that have something to time."""

import re
from pathlib import Path
from typing import NamedTuple

from torchtare.init.project import read_text, table

_NAMES = ("asv.conf.json", "asv.conf.jsonc")
_TIMED = re.compile(r"\bdef (time_|Time[A-Z_])")


class Found(NamedTuple):
    usable: list[Path]
    unreadable: list[Path]


def find(files: list[Path]) -> Found:
    found = Found([], [])
    for config in (file for file in files if file.name in _NAMES):
        from asv import util  # This is late, because asv is slow to import and most projects have no config.

        try:
            settings = table(util.load_json(str(config), js_comments=True))
        except (util.UserError, OSError, ValueError):
            found.unreadable.append(config)
            continue
        folder = config.parent / str(settings.get("benchmark_dir", "benchmarks"))
        if any(_TIMED.search(read_text(file)) for file in folder.rglob("*.py")):
            found.usable.append(config)
    return found
