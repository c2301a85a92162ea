"""What to measure, how, and on which code."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torchtare.model.jobs import Reference

BASE = "base"
HEAD = "head"


@dataclass(frozen=True)
class GroupName:
    suite: str
    case: str
    params: dict[str, Any]
    feature: str | None
    device: str

    @property
    def variant(self) -> str:
        """The case with its parameters, as a row's id spells it."""
        listed = ",".join(f"{key}={spell(value)}" for key, value in sorted(self.params.items()))
        return f"{self.case}[{listed}]" if listed else self.case

    @property
    def parts(self) -> list[str]:
        return [self.suite, self.variant, *([self.feature] if self.feature else []), self.device]

    @property
    def id(self) -> str:
        return "/".join(self.parts)

    def row_id(self, state: str) -> str:
        return f"{self.id}/{state}"


def spell(value: object) -> str:
    """A parameter's value as YAML would have it, with no spaces added."""
    if isinstance(value, list):
        return f"[{','.join(map(spell, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{spell(item)}" for key, item in sorted(value.items())) + "}"
    if isinstance(value, bool):
        return str(value).lower()
    return "null" if value is None else str(value)


@dataclass(frozen=True)
class Group:
    """The rows that are timed against each other: one case, parameter set, feature and device."""

    name: GroupName
    suite_file: Path
    workload: Reference
    feature: Reference | None
    states: tuple[str, ...]
    selected: tuple[str, ...]
    """The states that are rows of this run. The others are only verified."""
    threshold: float
    timeout: float
    fake_ranks: int | None
    check_output: bool
    version: str
    """Changes when the definition does, so that a history never joins unlike things."""

    @property
    def named_files(self) -> list[Path]:
        return [Path(ref.source) for ref in (self.workload, self.feature) if ref and ref.is_file]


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


@dataclass(frozen=True)
class Side:
    """One version of the code under test."""

    role: str
    label: str
    root: Path
    import_path: tuple[Path, ...]
    commit: str | None = None
    """Set only when the files are exactly that commit's."""
    committed_at: int | None = None
