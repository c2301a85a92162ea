"""Tells installed libraries and the harness from all other code."""

import os
import site
import sys
import sysconfig

HARNESS = os.path.dirname(os.path.dirname(__file__)) + os.sep
_PREFIXES = [sys.prefix, *site.PREFIXES]
"""While `torchtare.pth` runs, `site` does not yet list the virtual environment."""
_FOLDERS = tuple(
    os.path.realpath(folder) + os.sep
    for folder in (sysconfig.get_path("stdlib"), *site.getsitepackages(_PREFIXES), site.getusersitepackages())
)


def is_installed(real_path: str) -> bool:
    return real_path.startswith(_FOLDERS)
