"""Measure what PyTorch instrumentation costs. Only the names in `__all__` are public."""

import importlib
from typing import TYPE_CHECKING

from torchtare.errors import UsageError
from torchtare.feature import Feature, Skip, with_setup

__all__ = ["Feature", "Result", "Row", "Skip", "UsageError", "gate", "run", "with_setup"]

if TYPE_CHECKING:
    from torchtare.api.commands import gate, run
    from torchtare.api.results import Result, Row
else:
    # On first use, since `--help`, every worker and every pytest session import this package.
    _LATE = {"gate": "commands", "run": "commands", "Result": "results", "Row": "results"}

    def __getattr__(name):
        if name not in _LATE:
            raise AttributeError(f"module 'torchtare' has no attribute '{name}'")
        return getattr(importlib.import_module(f"torchtare.api.{_LATE[name]}"), name)

    def __dir__():
        return sorted({*globals(), *__all__})
