"""What `run --commits` did, as text and as JSON."""

import textwrap
from collections import Counter
from typing import Any

from torchtare.model.backfill import Backfill, Filled
from torchtare.report import findings, json_report, units
from torchtare.report.text import table

_MOST_PROBLEMS_OF_A_COMMIT = 3
_SUBJECT_LENGTH = 60


def render(done: Backfill) -> str:
    lines = [
        [each.commit.id[:7], each.status, textwrap.shorten(each.commit.subject, _SUBJECT_LENGTH), _largest_change(each)]
        for each in done.commits
    ]
    problems = (
        f"FAILED  {each.commit.id[:7]}\n{textwrap.indent(problem, '    ')}"
        for each in done.commits
        for problem in each.problems[:_MOST_PROBLEMS_OF_A_COMMIT]
    )
    tally = ", ".join(f"{count:,} {status}" for status, count in Counter(each.status for each in done.commits).items())
    count = units.plural(len(done.commits), "commit")
    blocks = [
        *problems,
        table(["commit", "result", "subject", "against the commit before"], lines, words=4),
        "'torchtare report' shows the history.",
        f"{findings.WORDS[done.outcome]}  {count}: {tally}, in {done.seconds:.0f} s",
    ]
    return "\n".join(line.rstrip() for line in "\n\n".join(blocks).split("\n"))


def document(done: Backfill) -> dict[str, Any]:
    commits = [
        {
            "commit": each.commit.id,
            "subject": each.commit.subject,
            "status": each.status,
            "problems": each.problems,
            "rows": json_report.rows(list(each.rows.values())),
        }
        for each in done.commits
    ]
    return {"version": 1, "outcome": done.outcome, "commits": commits}


def _largest_change(filled: Filled) -> str:
    compared = [(row.change, row) for row in filled.rows.values() if row.change]
    for verdict, pick in (("slower", max), ("faster", min)):
        if moved := [(change, row.id) for change, row in compared if row.verdict == verdict]:
            change, name = pick(moved)
            others = f", and {units.plural(len(moved) - 1, 'other row')}" * (len(moved) > 1)
            return f"{verdict}: {name} {units.ratio(change)}{others}"
    return "unsure" if any(row.verdict == "unsure" for _, row in compared) else "same" * bool(compared)
