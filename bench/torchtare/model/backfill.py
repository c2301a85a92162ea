"""What `run --commits` did."""

from dataclasses import dataclass, field
from typing import Literal

from torchtare.model.plan import Commit
from torchtare.model.results import Outcome, Row

Status = Literal["measured", "carried forward", "already stored", "skipped", "failed", "not reached"]


@dataclass
class Filled:
    """One commit of the range."""

    commit: Commit
    rows: dict[str, Row] = field(default_factory=dict)
    """The rows that were tried now, by id."""
    errors: list[str] = field(default_factory=list)
    was_stored: bool = False
    """Whether the history had some of its rows already."""

    @property
    def problems(self) -> list[str]:
        return self.errors + [f"{row.id}: {row.reason}" for row in self.rows.values() if row.status == "failed"]

    @property
    def status(self) -> Status:
        if self.problems:
            return "failed"
        if any(row.status == "ok" for row in self.rows.values()):
            return "measured"
        if any(row.unreached for row in self.rows.values()):
            return "carried forward"
        return "already stored" if self.was_stored else "skipped" if self.rows else "not reached"


@dataclass(frozen=True)
class Backfill:
    commits: list[Filled]
    seconds: float

    @property
    def outcome(self) -> Outcome:
        """A slowdown among past commits is no failure of the command, and a commit with no result is one."""
        filled = ("measured", "carried forward", "already stored")
        return "pass" if all(each.status in filled for each in self.commits) else "error"
