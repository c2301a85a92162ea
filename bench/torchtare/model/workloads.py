"""The workloads that users already have: scripts, pytest-benchmark tests and asv benchmarks."""

from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class Script:
    """A program that owns its loop."""

    source: str
    argv: tuple[str, ...] = ()
    step: str | None = None
    """The function whose every call ends a step. None stands for the `step` of any optimizer."""
    from_start: bool = False
    """Whether all that comes before the first step is part of that step, and not of the set-up."""


@dataclass(frozen=True)
class PytestTest:
    """A test that uses the `benchmark` fixture. Until it is collected, it stands for all those in a file or folder."""

    source: str
    node: str = ""
    """The part of its node id that follows the file."""
    argv: tuple[str, ...] = ()


@dataclass(frozen=True)
class AsvBenchmark:
    """One combination of a benchmark's parameters. Until it is collected, it stands for all that the folder has."""

    source: str
    """The folder of benchmarks."""
    name: str = ""
    values: tuple[str, ...] = ()
    """The parameters, as asv spells them."""


Existing = Script | PytestTest | AsvBenchmark


class Found(NamedTuple):
    """One workload that collecting has found."""

    name: str = ""
    file: str = ""
    """Its path from the folder that was collected, or nothing if it lies in the file that was."""
    params: tuple[tuple[str, str], ...] = ()
    code: str = ""
