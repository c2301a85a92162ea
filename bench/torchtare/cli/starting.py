"""Runs `torchtare init`, and shows what it wrote."""

import sys
from pathlib import Path

from torchtare.errors import EXIT_CODES
from torchtare.report import guidance
from torchtare.report.text import say
from torchtare.starter import origin, writing


def init() -> int:
    say(guidance.after_init(writing.write(Path.cwd(), origin.installed_from())), sys.stdout)
    return EXIT_CODES["pass"]
