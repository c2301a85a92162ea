"""All that `--verbose` prints of a run, above its outcome."""

import os
import shlex
import sys
import textwrap
from pathlib import Path

from torchtare.model.results import Run
from torchtare.report import changes, findings, overheads, readings, time_spent, watching
from torchtare.report.text import Footnotes, table

_MAX_ROWS_NAMED = 6


def render(run: Run) -> str:
    footnotes = Footnotes()
    blocks = [
        "\n".join(findings.setting(run)),
        *overheads.tables(run, footnotes),
        *(_titled(title, body, words) for title, words, body in readings.tables(run)),
        changes.verdict_table(run, footnotes),
        str(footnotes),
        "\n".join(f"{row.id}: {sentence}." for row, sentence in findings.explanations(run)),
        *_causes(run),
        *_unmeasured(run, "skipped"),
        *_unmeasured(run, "failed"),
        "\n".join(watching.sentences(run)),
        _listed("CHANGES TO THE SUITES", run.suite_changes),
        _listed("THE TORCH PATCH", findings.patched_functions(run)),
        "\n".join([*(f"note: {note}" for note in run.notes), *(f"error: {error}" for error in run.errors)]),
        time_spent.at_the_end(run),
        f"In asv: {shlex.join([_asv(), *run.asv_compare[1:]])}" if run.asv_compare else "",
        findings.busy(run),
    ]
    return "\n".join(line.rstrip() for line in "\n\n".join(filter(None, blocks)).split("\n"))


def _titled(title: str, body: overheads.Table, words: int) -> str:
    return f"{title}\n{table(*body, words=words)}" if body[1] else ""


def _causes(run: Run) -> list[str]:
    rows = changes.explained_rows(run)
    bodies = (
        table(changes.CAUSES_HEADER, changes.cause_lines(row), words=3) if row.causes else changes.NO_CAUSES
        for row in rows
    )
    blocks = [_listed(f"WHY {row.id} IS SLOWER", body.split("\n")) for row, body in zip(rows, bodies, strict=True)]
    return blocks + [changes.CAUSES_CAVEAT] * any(row.causes for row in rows)


def _listed(title: str, lines: list[str]) -> str:
    return "\n    ".join([title, *lines]) if lines else ""


def _unmeasured(run: Run, status: str) -> list[str]:
    blocks = []
    for reason, names in findings.unmeasured(run, status).items():
        lines = [f"{status.upper() if status == 'failed' else status}  {name}" for name in names[:_MAX_ROWS_NAMED]]
        if len(names) > _MAX_ROWS_NAMED:
            lines.append(f"and {len(names) - _MAX_ROWS_NAMED:,} more")
        blocks.append("\n".join([*lines, textwrap.indent(reason, "    ")]))
    return blocks


def _asv() -> str:
    """Returns the path of the asv installed beside torchtare, because under nox it is not on the reader's PATH."""
    beside = Path(sys.executable).with_name("asv")
    if not beside.exists():
        return "asv"
    return os.path.join(".", beside.relative_to(Path.cwd())) if beside.is_relative_to(Path.cwd()) else str(beside)
