"""Exit codes, the errors that end a command before anything is measured, and the wording that errors share."""

import difflib
import re
from collections.abc import Iterable

from torchtare import redaction

EXIT_CODES = {"pass": 0, "regression": 1, "usage": 2, "error": 3, "undecided": 4}
REFUSED = "refused: "
"""It starts the line that says what a sandbox kept a program from doing."""
HOW_TO_CONNECT = "pass --network if each of its many starts may really do that"
RUNS_ON_THE_HEAD = "it runs on the head"
"""It starts the advice that follows a failure of the base alone."""
USES_THE_GPU = "it uses the GPU, whose work a row on the CPU would not time; pass --device cuda"
_MAX_NAMES_LISTED = 60
_SIDE = re.compile(r"on the (base|head): ")
_HANG_OR_DEATH = re.compile(r"\bhung: no answer|\bthe worker ")
_END_OF_A_TRACEBACK = re.compile(r"Traceback \(most recent call last\):\n(?:[ \t].*\n)+(\S.*)")


class UsageError(Exception):
    """The command line, a suite, the config or a side is invalid. Each problem names its place and its fix."""

    def __init__(self, *problems: str) -> None:
        self.problems = tuple(dict.fromkeys(map(redaction.hide, problems)))
        super().__init__("\n".join(self.problems))


class WithoutSecrets(Exception):
    """Its message may quote a program's output, and ends up in reports."""

    def __init__(self, message: object = "") -> None:
        super().__init__(redaction.hide(str(message)))


class SetupError(WithoutSecrets):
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
    if REFUSED in lines[-1]:
        return lines[-1]
    if _HANG_OR_DEATH.search(lines[0]):
        return lines[0]
    raised: list[str] = _END_OF_A_TRACEBACK.findall(str(error))
    return (raised or lines)[-1]


def naming_the_side(role: str, reason: object) -> str:
    return f"on the {role}: {reason}"


def side_and_cause(reason: str) -> str:
    """Returns a failed row's reason in one line, which starts with the side if the reason does."""
    side = found[0] if (found := _SIDE.match(reason)) else ""
    without_advice = reason.removeprefix(side).partition(f"\n{RUNS_ON_THE_HEAD}")[0]
    return side + in_one_line(without_advice)


class Explained(Exception):
    """A workload cannot be run. The message is the row's whole reason, and needs no traceback."""


class ProgramEnded(Explained):
    """A program ended when it was asked for another step."""


class OnlyInfers(Explained):
    """A program calls its model again and again, and has made no optimizer."""
