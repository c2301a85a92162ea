"""Runs `torchtare init`, and shows what it wrote."""

import os
import sys
from pathlib import Path

from torchtare.errors import EXIT_CODES
from torchtare.report import guidance
from torchtare.report.text import say
from torchtare.sides.git import Repository
from torchtare.starter import writing


def init() -> int:
    source, repository = writing.installed_from(), Repository.around(Path.cwd())
    written = writing.write(Path.cwd(), source)
    top = os.path.relpath(repository.root) if repository else None
    say(guidance.after_init(written, top=top, source_is_known=source is not None), sys.stdout)
    return EXIT_CODES["pass"]
