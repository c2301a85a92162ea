"""The workloads that users already have: programs, pytest-benchmark tests and asv benchmarks."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

Cut = Literal["optimizer", "model", "whole"]
"""What ends a program's step where the user has named no function: an iteration, a call of its model, or its end."""


@dataclass(frozen=True)
class Command:
    """A program that owns its loop, as its owner starts it."""

    words: tuple[str, ...]
    source: str = ""
    """The file of the project that it runs, if that can be told from its words."""
    step: str | None = None
    """The function whose every call ends a step."""
    from_start: bool = False
    """Whether all that comes before the first step is part of that step, and not of the set-up."""
    cut: Cut = "optimizer"
    name: str = ""
    """What messages call it."""
    needs_an_interpreter: bool = False
    """Whether it has to start a new Python, even if a fork could run its file."""


@dataclass(frozen=True)
class PytestTest:
    """A test with the `benchmark` fixture or marker. Until it is collected, it stands for all in a file or folder."""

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
    # These stay out of the repr, which is part of the name of a stored bisection.
    project: str = field(default="", repr=False)
    """The folder that asv would build and install."""
    variables: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    """Those in which asv describes its run."""
    matrix: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    """The variables of the config's matrix."""
    left_out: str = field(default="", repr=False)
    """Why it is not run, if it stands for a part of the matrix that is not measured."""


Existing = Command | PytestTest | AsvBenchmark


class Found(NamedTuple):
    """One workload that collecting has found."""

    name: str = ""
    file: str = ""
    """Its path from the folder that was collected, or nothing if it lies in the file that was."""
    params: tuple[tuple[str, str], ...] = ()
    code: str = ""
    timeout: float = 0
    """The seconds that its own tool would allow it."""
