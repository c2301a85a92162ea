"""Tells installed libraries and the harness from all other code."""

import os
import site
import sysconfig

HARNESS = os.path.dirname(os.path.dirname(__file__)) + os.sep
_FOLDERS = tuple(
    os.path.realpath(folder) + os.sep
    for folder in (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
)


def is_installed(real_path: str) -> bool:
    return real_path.startswith(_FOLDERS)
