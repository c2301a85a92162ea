"""A run as a summary for a pull request. Users' text appears only inside code spans and fences."""

from torchtare.model.plan import HEAD
from torchtare.model.results import Row, Run
from torchtare.report import answer, changes, findings, overheads, readings, units, watching
from torchtare.report.markdown_parts import bullets, cell, code, fence, fitted, folded, table_lines, titled

LIMIT = 60_000
"""The most bytes in a summary. GitHub takes 65,536 characters in a comment and 1 MiB in a job summary."""


def render(run: Run) -> str:
    """Returns the summary. Each part gets a share of the size limit, and says how much it left out."""
    outcome, tally = findings.headline(run)
    rows = findings.by_urgency(run.rows)
    failed = [row for row in rows if row.status == "failed"]
    urgent = [row for row in rows if row.status == "ok" and (row.regressed or row.undecided)]
    rest = [row for row in rows if row.status == "ok" and not (row.regressed or row.undecided)]
    skipped = [row for row in rows if row.status == "skipped" and not (row.verdict or row.unreached)]
    warnings = {warning: row for row in reversed(rows) for warning in row.warnings}
    reproduction = findings.reproduction(run)
    blocks = [
        f"## torchtare: {outcome}\n\n**{tally}**",
        answer.sentence(run, code),
        answer.conclusion(run).capitalize() + "." if run.outcome == "pass" and answer.conclusion(run) else "",
        findings.busy(run),
        "Figures are instructions, which cannot see waiting." if run.metric == "instructions" else "",
        fitted(map(fence, run.errors), 2000),
        fitted((f"**Failed:** {code(row.id)}\n{fence(str(row.reason))}" for row in failed), 8000),
        _table(run, urgent, 10_000),
        fitted((f"- {code(row.id)}: {sentence}." for row, sentence in findings.explanations(run)), 6000),
        *(titled(title, _named_table(*body, words=words)) for title, words, body in readings.tables(run)),
        titled("Why it is slower", _causes(run, 6000)),
        titled("What the change reaches", bullets(watching.sentences(run), 3000)),
        titled("Changes to the suites", bullets(run.suite_changes, 3000)),
        titled("The torch patch", bullets(findings.patched_functions(run), 3000)),
        bullets(run.notes, 2000),
        titled("To reproduce", fence(reproduction, 4000) if reproduction else ""),
        folded(units.plural(len(rest), "other row"), _table(run, rest, 5000)),
        folded("Skipped", bullets((f"{row.id}: {row.reason}" for row in skipped), 2000)),
        folded("Warnings", bullets((f"{row.id}: {warning}" for warning, row in warnings.items()), 2500)),
        folded("What it ran on", bullets(findings.setting(run), 1500)),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def render_error(message: str) -> str:
    return f"## torchtare: ERROR\n\n**Nothing was measured.**\n\n{fence(message, 8000)}\n"


def _table(run: Run, rows: list[Row], limit: int) -> str:
    if not rows:
        return ""
    shown = changes.header(run) if run.is_gate else ["result", "row", "per step", overheads.interval_title(run)]
    whole = [*shown, "overhead", "total", "horizon", "budget"], [_cells(run, row) for row in rows]
    return fitted(table_lines(*overheads.without_empty(whole, {"total", "horizon"}), words=2), limit)


def _named_table(header: list[str], lines: list[list[str]], *, words: int) -> str:
    """A table whose first column is a row's id."""
    return fitted(table_lines(header, ([cell(name), *rest] for name, *rest in lines), words=words), 1600)


def _causes(run: Run, limit: int) -> str:
    rows = changes.explained_rows(run)
    blocks = []
    for row in rows:
        cells = (
            [kind, cell(name), where and cell(where), *figures]
            for kind, name, where, *figures in changes.cause_lines(row)
        )
        body = "\n".join(table_lines(changes.CAUSES_HEADER, cells, words=3)) if row.causes else changes.NO_CAUSES
        blocks.append(f"{code(row.id)}\n\n{body}\n")
    return fitted(blocks + [changes.CAUSES_CAVEAT] * any(row.causes for row in rows), limit)


def _cells(run: Run, row: Row) -> list[str]:
    word, _, *figures = changes.cells(row)
    overhead = row.sides[HEAD].overhead
    if not run.is_gate:
        figures = [figures[1], units.span(overhead) if overhead else ""]
    added = units.percent(overhead.estimate) if overhead else ""
    further = [overheads.total_cell(row), units.coverage(row.horizon)]
    return [word, cell(row.id), *figures, added, *further, overheads.budget_cell(row)]
