"""What torchtare keeps in an asv result file beside asv's own fields, under a key that asv ignores.

It is in the same file so that whatever carries the points from one CI job to the next carries this too.
"""

from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from torchtare.store import files

KEY = "torchtare"
UNREACHED = "unreached"
"""The verdict of a change that was not measured, since the row runs alike on both sides."""
_Ratio = Annotated[float, Field(gt=0)]


class Change(NamedTuple):
    """A gate's paired change in one benchmark: the head over the base."""

    estimate: _Ratio
    low: _Ratio
    high: _Ratio
    threshold: float
    verdict: str
    version: str


class Gate(BaseModel):
    """The changes from one base to the file's commit."""

    model_config = ConfigDict(extra="allow")

    base_tree: str | None = None
    head_tree: str | None = None
    """The trees find the two sides again after a squash or a rebase has given them other hashes."""
    changes: dict[str, Change] = {}
    culprits: dict[str, str] = {}
    """For a benchmark that got slower, the function or operator that a profile blamed."""


class Additions(BaseModel):
    """Unknown fields are kept, so that this release does not drop what a later one has added."""

    model_config = ConfigDict(extra="allow")

    version: Literal[1] = 1
    titles: dict[str, str] = {}
    """The title of each benchmark whose name does not give it."""
    gates: dict[str, Gate] = {}
    """By the hash of the base."""
    carried: list[str] = []
    """The benchmarks that were not measured at this commit, and hold the result of an earlier one that runs alike."""
    failures: dict[str, str] = {}
    """Why each benchmark that is stored as a failure has failed."""


def read(data: dict[str, Any], path: Path) -> Additions:
    """Files of the first release have none."""
    try:
        return Additions.model_validate(data.get(KEY, {}))
    except ValidationError as error:
        first = error.errors()[0]
        raise files.DamagedFile(path, f"{'.'.join(map(str, (KEY, *first['loc'])))}: {first['msg']}") from None
