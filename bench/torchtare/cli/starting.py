"""Runs `torchtare init`, and shows what it wrote."""

import sys
from pathlib import Path

from torchtare.errors import EXIT_CODES
from torchtare.init import origin, writing
from torchtare.report import guidance
from torchtare.report.text import say


def init(command: tuple[str, ...]) -> int:
    say(guidance.after_init(writing.write(Path.cwd(), origin.installed_from(), command)), sys.stdout)
    return EXIT_CODES["pass"]
