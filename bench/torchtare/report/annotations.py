"""A run's unsure rows as annotations of GitHub Actions, which a pull request shows even when its job passes."""

from collections.abc import Iterator

from torchtare.model.results import Row, Run
from torchtare.report import doubts, findings, units
from torchtare.report.text import harmless

_MAX_OF_A_LEVEL = 10
"""GitHub shows so many warnings and so many errors for a step, and drops the rest without a word."""


def render(run: Run) -> str:
    """Returns one workflow command to a line. Users' text appears only in a command's message, escaped."""
    unsure = [row for row in run.rows if findings.word(row) == "unsure"]
    levels = {
        "error": [row for row in unsure if doubts.blocks(row, run)],
        "warning": [row for row in unsure if not doubts.blocks(row, run)],
    }
    return "\n".join(
        f"::{level} title=torchtare could not tell::{_escaped(message)}"
        for level, rows in levels.items()
        for message in _messages(rows, run)
    )


def _messages(rows: list[Row], run: Run) -> Iterator[str]:
    named = rows if len(rows) <= _MAX_OF_A_LEVEL else rows[: _MAX_OF_A_LEVEL - 1]
    explanations = findings.explanations(run)
    advice = f" --time {units.duration(run.time_to_decide)} should decide it." if run.time_to_decide else ""
    for row in named:
        said = "; ".join(sentence for each, sentence in explanations if each is row)
        yield f"{row.id} is unsure{said and ': '}{said}.{'' if row.accepted else advice}"
    if left_out := len(rows) - len(named):
        yield f"{left_out:,} more rows are unsure. The job's log names them."


def _escaped(message: str) -> str:
    """The runner decodes these two in a message. `harmless` has already spelled out any carriage return."""
    return harmless(message).replace("%", "%25").replace("\n", "%0A")
