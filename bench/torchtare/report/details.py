"""A run as plain text. The outcome comes last, where a terminal or a log leaves the reader."""

import os
import shlex
import sys
import textwrap
from collections import Counter
from pathlib import Path

from torchtare.model.results import Run
from torchtare.report import answer, changes, findings, overheads, readings, summary, time_spent, units, watching
from torchtare.report.text import Footnotes, table
from torchtare.spec.loading import Selection

_MAX_ROWS_NAMED = 6


def render(run: Run, *, verbose: bool = False) -> str:
    """`verbose` prints every side cost, in place of those that stand out."""
    footnotes = Footnotes()
    reproduction = findings.reproduction(run)
    commands = [
        f"Reproduce: {reproduction}" if reproduction else "",
        f"In asv: {shlex.join([_asv(), *run.asv_compare[1:]])}" if run.asv_compare else "",
    ]
    blocks = [
        "\n".join(findings.setting(run)),
        *overheads.tables(run, footnotes, with_side_costs=verbose),
        "" if verbose else _titled("Side costs that stand out (--verbose prints all)", summary.side_costs(run), 1),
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
        "\n".join(filter(None, commands)),
        findings.busy(run),
        ""
        if run.is_gate
        else _titled(f"Summary, with ± at {units.share(run.confidence)} confidence", summary.features(run), 2),
        answer.sentence(run) if run.outcome != "error" and (run.is_gate or run.outcome != "pass") else "",
        ": ".join(filter(None, ["  ".join(findings.headline(run)), answer.conclusion(run)])),
    ]
    return "\n".join(line.rstrip() for line in "\n\n".join(filter(None, blocks)).split("\n"))


def render_selection(selection: Selection) -> str:
    ids = [group.name.row_id(state) for group in selection.groups for state in group.selected]
    features = table(["feature", ""], list(selection.features.items()), words=2)
    return "\n".join([*ids, "", units.plural(len(ids), "row"), "", *map(str.rstrip, features.split("\n"))])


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
    """Lists each reason once, under the rows that it applies to. A whole group takes one line."""
    sizes = Counter(row.group.id for row in run.rows)
    reasons: dict[str, dict[str, list[str]]] = {}
    for row in run.rows:
        if row.status == status and row.verdict != "removed" and not row.unreached:
            reasons.setdefault(str(row.reason), {}).setdefault(row.group.id, []).append(row.id)
    blocks = []
    for reason, groups in reasons.items():
        names = [
            name for group, ids in groups.items() for name in ([f"{group}/*"] if 1 < len(ids) == sizes[group] else ids)
        ]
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
