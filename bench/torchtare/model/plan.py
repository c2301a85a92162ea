"""What to measure, how, and on which code."""

import functools
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

from torchtare import redaction
from torchtare.model.jobs import Declaration, FeatureSource, Launch, Reference, Watched, Workload, World, parts_of
from torchtare.model.workloads import Command

BASE = "base"
HEAD = "head"
Metric = Literal["time", "instructions"]
CHECKS = ("memory", "host", "p99", "peak_memory", "start_up", "residue", "path", "device")
"""The quantities that can fail a gate, besides its metric."""
USUAL_CHECKS = ("memory",)
START_METHODS = ("fork", "spawn")
USUAL_START_METHOD = "fork" if sys.platform == "linux" else "spawn"
"""On macOS, system libraries that torch loads do not survive a fork."""


@dataclass(frozen=True)
class GroupName:
    suite: str
    case: str
    params: dict[str, Any]
    feature: str | None
    device: str

    @property
    def without_secrets(self) -> "GroupName":
        return replace(self, case=redaction.hidden(self.case), params=redaction.hidden(self.params))

    @functools.cached_property
    def variant(self) -> str:
        """The case with its parameters, as a row's id spells it."""
        shown = self.without_secrets
        listed = ",".join(f"{key}={spell(value)}" for key, value in sorted(shown.params.items()))
        return f"{shown.case}[{listed}]" if listed else shown.case

    @property
    def parts(self) -> list[str]:
        return [self.suite, self.variant, *([self.feature] if self.feature else []), self.device]

    @property
    def id(self) -> str:
        return "/".join(self.parts)

    def row_id(self, state: str) -> str:
        return f"{self.id}/{state}"

    def with_feature(self, feature: str) -> "GroupName":
        return replace(self, feature=feature)


def spell(value: object) -> str:
    """Writes a parameter's value as YAML does, without spaces."""
    if isinstance(value, list):
        return f"[{','.join(map(spell, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{spell(item)}" for key, item in sorted(value.items())) + "}"
    if isinstance(value, bool):
        return str(value).lower()
    return "null" if value is None else str(value)


class Budget(NamedTuple):
    """The most that a state may add to its baseline: a fraction of it, or seconds for each step."""

    limit: float
    in_seconds: bool


class Horizon(NamedTuple):
    """How long each state of each side runs in one go. It has to reach both the steps and the seconds."""

    steps: int
    seconds: float
    asked: bool = True
    """Whether the user set it. The default may shrink to fit the run's time, and one that was asked for may not."""


DEFAULT_HORIZON = Horizon(128, 3.0, asked=False)
PROGRAMS_HORIZON = Horizon(1, 34.5, asked=False)
"""The default for a program, which runs to its end if that comes first.

It has to cover a plain run's first 30 s, and steps take up to 15% longer beside another process.
"""


@dataclass(frozen=True)
class Group:
    """The rows that are timed against each other: one case, parameter set, feature and device."""

    name: GroupName
    suite_file: Path
    workload: Workload
    feature: FeatureSource | None
    states: tuple[str, ...]
    selected: tuple[str, ...]
    """The states that are rows of this run. The others are only verified."""
    threshold: float
    timeout: float
    world: World | None
    check_output: bool
    version: str
    """A hash that changes with the group's definition, so that a history never joins results of different ones."""
    budgets: dict[str, Budget] = field(default_factory=dict)
    period: int = 1
    slice: float | None = None
    cores: int | None = None
    first_step: bool = False
    fail_on: tuple[str, ...] = USUAL_CHECKS
    new: tuple[str, ...] = ()
    """The states that the base's version of the suite has no row for."""
    accepted: tuple[str, ...] = ()
    is_edited: bool = False
    """Whether the base's version of the suite defines or bounds it otherwise."""
    horizon: Horizon | None = None
    """None means that no long trial is made."""
    tolerates_doubt: bool = False
    """Whether the config says `unsure: warn`, so that an undecided row passes however slow it may be."""
    limits: dict[str, float] = field(default_factory=dict)
    """The most seconds or bytes that each of these quantities may reach, in every state."""
    threads: int | None = None
    """The case's own number of torch's threads."""
    cold_l2: bool = False
    machines: tuple[str, ...] = ()
    """The host name of each rank, where they span a job."""
    # The fields from here on stay out of the repr, which is part of the name of a stored bisection.
    writable: tuple[str, ...] | None = field(default=None, repr=False)
    """The folders besides the user's caches whose writes are real. None makes all writes real."""
    network: bool = field(default=True, repr=False)
    own_workload: Workload | None = field(default=None, repr=False)
    """The same workload in a side's own file, for a side that cannot import the file that both are meant to run."""
    waits_for_progress: bool = field(default=False, repr=False)
    """Whether the timeout of a set-up starts again whenever the program shows progress."""
    picks_its_device: bool = field(default=False, repr=False)
    """Whether it is a program for which the user has named no device."""

    @property
    def is_a_program(self) -> bool:
        return isinstance(self.workload, Command)

    @property
    def has_all_cores(self) -> bool:
        """A program is not pinned unless the user gives it a number of cores."""
        return self.is_a_program and self.cores is None

    @property
    def processes(self) -> int:
        """The number of processes in one worker, which is more than one only with real ranks."""
        return self.world.size if self.world and self.world.is_real else 1

    @property
    def spans_the_job(self) -> bool:
        return bool(self.world and self.world.spans_the_job)

    @property
    def local_processes(self) -> int:
        """Those of them that this process starts."""
        return 1 if self.spans_the_job else self.processes

    def cores_wanted(self, threads: int) -> int:
        return sys.maxsize if self.has_all_cores else (self.cores or self.threads or threads) * self.local_processes

    def matching(self, texts: tuple[str, ...]) -> tuple[str, ...]:
        """The states whose row's id contains any of the texts."""
        return tuple(state for state in self.states if any(text in self.name.row_id(state) for text in texts))

    @property
    def named_files(self) -> list[Path]:
        parts = parts_of(self.feature)
        named = [
            *parts,
            *(state.manager for each in parts if isinstance(each, Declaration) for state in each.states.values()),
        ]
        return [Path(ref.source) for ref in (self.workload, *named) if isinstance(ref, Reference) and ref.is_file]


@dataclass(frozen=True)
class Settings:
    confidence: float
    time: float
    strict: bool
    threads: int
    require: tuple[str, ...]
    machine: str | None
    source: tuple[str, ...]
    results: Path
    build: str | None
    build_timeout: float
    lanes: int | None
    metric: Metric
    share_imports: bool = True
    start_method: str = USUAL_START_METHOD
    time_is_set: bool = field(default=False, repr=False)
    """Whether the user has set `time`, so that a long set-up counts against it too."""


@dataclass(frozen=True)
class Side:
    """One version of the code under test."""

    role: str
    label: str
    root: Path
    import_path: tuple[Path, ...]
    commit: str | None = None
    """The commit, which is set only when the files are exactly that commit's."""
    committed_at: int | None = None
    ref: str | None = None
    """The commit, when the side was checked out from one."""
    revision: str = ""
    """An identifier that is the same for the same code on any machine."""
    launch: Launch = field(default_factory=Launch)
    overlay: Path | None = None
    """The folder with the patched torch that the side has to import."""
    patched: tuple[str, ...] = ()
    """The files of torch that either side's patch touches."""
    watched: tuple[Watched, ...] = ()
    bodies_changed: tuple[str, ...] = ()
    """The files of torch in which the sides differ, if they differ in nothing but what the functions there do."""
    extra: float | None = None
    """In a calibration, the extra steps that the side runs for each requested one, such as 0.05."""
    directory: Path | None = None
    """The working directory of its workers. None stands for the one that the command was started in."""
    caches: tuple[tuple[str, str], ...] = ()
    """The environment variables that keep what it compiles apart from the other side's."""
    changed: frozenset[str] = frozenset()
    """The files in which the two sides differ, as paths from the root."""
    built: bool = False
    """Whether the config has a `build` for it."""


class Commit(NamedTuple):
    id: str
    subject: str
    parents: tuple[str, ...]


class Shard(NamedTuple):
    number: int
    of: int
