"""The journal of a bisection that has not finished: the comparisons so far, so that the same command can go on.

The search is deterministic, so replaying the answers brings it back to where it stopped. The stored classes here are
version 1 of the file. No field is ever renamed or removed, and a new one needs a default.
"""

import contextlib
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter, ValidationError

from torchtare.model import bisection, profiles
from torchtare.model.bisection import Answer, Question, Signal
from torchtare.model.results import Interval
from torchtare.store import files, format_1

VERSION = 1
FOLDER = "bisect"


@dataclass
class _Reading:
    row: str
    check: str | None
    change: format_1.Interval
    verdict: format_1.Verdict
    threshold: float
    needs_horizon: bool
    causes: list[format_1.Cause] | None
    details: tuple[str, ...] = ()


@dataclass
class _Comparison:
    base: int
    head: int
    signals: list[tuple[str, str | None]]
    either: tuple[float, float] | None
    readings: list[_Reading]
    failures: dict[str, str]
    seconds: float
    ran_out: bool
    outcome: Literal["pass", "regression", "error", "undecided"]
    notes: list[str]


_FORMAT = TypeAdapter(list[_Comparison])


class Journal:
    def __init__(self, results: Path, key: str) -> None:
        """`key` stands for all that the answers depend on."""
        self.path = results / FOLDER / f"{key}.json"
        self.answers: dict[Question, Answer] = {}

    def load(self) -> None:
        """Raises DamagedFile."""
        try:
            stored = _FORMAT.validate_python(files.read(self.path, VERSION).get("comparisons"))
        except FileNotFoundError:
            return
        except OSError as error:
            raise files.DamagedFile(self.path, error.strerror) from None
        except ValidationError as error:
            raise files.DamagedFile(self.path, error.errors()[0]["msg"]) from None
        answers = dict(map(_loaded, stored))
        for question, answer in answers.items():
            if any(each not in answer.readings and each.row not in answer.failures for each in question.signals):
                raise files.DamagedFile(self.path, "a comparison lacks its result")
        self.answers = answers

    def add(self, question: Question, answer: Answer) -> None:
        """Raises OSError."""
        self.answers[question] = answer
        stored = _FORMAT.dump_python([_stored(*each) for each in self.answers.items()], mode="json")
        files.write(self.path, {"version": VERSION, "comparisons": stored})

    def remove(self) -> None:
        with contextlib.suppress(OSError):  # The folder stays if it has the journal of another search.
            self.path.unlink(missing_ok=True)
            self.path.parent.rmdir()


def _stored(question: Question, answer: Answer) -> _Comparison:
    readings = [
        _Reading(
            *signal,
            format_1.Interval(*each.change),
            each.verdict,
            each.threshold,
            each.needs_horizon,
            None if each.causes is None else list(map(_stored_cause, each.causes)),
            each.details,
        )
        for signal, each in answer.readings.items()
    ]
    signals = [(each.row, each.check) for each in question.signals]
    rest = answer.failures, answer.seconds, answer.ran_out, answer.outcome, answer.notes
    return _Comparison(question.base, question.head, signals, question.either, readings, *rest)


def _stored_cause(cause: profiles.Cause) -> format_1.Cause:
    return format_1.Cause(
        cause.kind, cause.name, cause.file, cause.line, cause.base_calls, cause.head_calls, cause.seconds
    )


def _loaded(stored: _Comparison) -> tuple[Question, Answer]:
    readings = {
        Signal(each.row, each.check): bisection.Reading(
            Interval(*each.change),
            each.verdict,
            each.threshold,
            each.needs_horizon,
            None if each.causes is None else [profiles.Cause(**asdict(cause)) for cause in each.causes],
            each.details,
        )
        for each in stored.readings
    }
    question = Question(stored.base, stored.head, tuple(Signal(*each) for each in stored.signals), stored.either)
    return question, Answer(readings, stored.failures, stored.seconds, stored.ran_out, stored.outcome, stored.notes)
