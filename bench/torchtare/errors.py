"""Exit codes, the errors that end a command before anything is measured, and the wording that errors share."""

import difflib
import re
from collections.abc import Iterable

EXIT_CODES = {"pass": 0, "regression": 1, "usage": 2, "error": 3, "undecided": 4}
_MAX_NAMES_LISTED = 60
_HANG_OR_DEATH = re.compile(r"\bhung: no answer|\bthe worker ")
_END_OF_A_TRACEBACK = re.compile(r"Traceback \(most recent call last\):\n(?:[ \t].*\n)+(\S.*)")


class UsageError(Exception):
    """The command line, a suite, the config or a side is invalid. Each problem names its place and its fix."""

    def __init__(self, *problems: str) -> None:
        self.problems = tuple(dict.fromkeys(problems))
        super().__init__("\n".join(self.problems))


class SetupError(Exception):
    """The input is sound, but this machine could not start measuring it."""


def suggest(typed: str, valid: Iterable[str]) -> str:
    """Returns advice for a name that is not among the valid ones, such as the nearest match."""
    names = sorted(valid)
    if nearest := difflib.get_close_matches(typed.lower(), names, n=1):
        return f"did you mean '{nearest[0]}'?"
    if len(names) > _MAX_NAMES_LISTED:
        return "check its spelling"
    return f"choose from: {', '.join(names)}" if names else "remove it"


def in_one_line(error: Exception | str) -> str:
    """Returns the line that names an error's cause, and not a stack frame, printed output or advice that follows it."""
    lines = str(error).strip().splitlines() or [""]
    if _HANG_OR_DEATH.search(lines[0]):
        return lines[0]
    raised: list[str] = _END_OF_A_TRACEBACK.findall(str(error))
    return (raised or lines)[-1]


class Explained(Exception):
    """A workload cannot be run. The message is the row's whole reason, and needs no traceback."""


class ScriptEnded(Explained):
    def __init__(self, message: str, steps: int) -> None:
        super().__init__(message)
        self.steps = steps
