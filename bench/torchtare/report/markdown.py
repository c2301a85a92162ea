"""A run as a summary for a pull request. Users' text appears only inside code spans and fences."""

from torchtare.model.plan import HEAD
from torchtare.model.results import Row, Run
from torchtare.report import answer, changes, findings, overheads, readings, summary, units, watching
from torchtare.report.markdown_parts import bullets, cell, code, fence, fitted, folded, table_lines, titled

LIMIT = 60_000
"""The most bytes in a summary. GitHub takes 65,536 characters in a comment and 1 MiB in a job summary."""
_ROWS_SHOWN, _SENTENCES_SHOWN = 10, 3


def render(run: Run) -> str:
    """The answer fits one screen, and the rest is folded. Each part gets a share of the size limit."""
    outcome, tally = findings.headline(run)
    rows, worst = findings.by_urgency(run.rows), findings.worst(run)
    failed = [f"**Failed:** {code(row.id)}\n{fence(str(row.reason))}" for row in rows if row.status == "failed"]
    urgent = [row for row in rows if row.status == "ok" and (row.regressed or row.undecided)]
    rest = urgent[_ROWS_SHOWN:] + [row for row in rows if row.status == "ok" and not (row.regressed or row.undecided)]
    skipped = [row for row in rows if row.status == "skipped" and not (row.verdict or row.unreached)]
    explanations = [f"- {code(row.id)}: {sentence}." for row, sentence in findings.explanations(run)]
    explained = changes.explained_rows(run)
    reproduction = findings.reproduction(run)
    titles, costs = summary.costs(run)
    more = [
        fitted(map(fence, run.errors[1:]), 2000),
        fitted(failed[1:], 6000),
        fitted(explanations[_SENTENCES_SHOWN:], 4000),
        *(titled(title, _named_table(*body, words=words)) for title, words, body in readings.tables(run)),
        titled("Why other rows are slower", _causes([row for row in explained if row is not worst], 3000)),
        titled("The torch patch", bullets(findings.patched_functions(run), 3000)),
        titled("Notes", bullets(run.notes, 2000)),
        titled("Skipped", bullets((f"{row.id}: {row.reason}" for row in skipped), 2000)),
        titled("Warnings", bullets((f"{ids[0]}: {each}" for each, ids in findings.warnings(run).items()), 2500)),
        titled("What it ran on", bullets(findings.setting(run), 1500)),
    ]
    blocks = [
        f"## torchtare: {outcome}\n\n**{tally}**",
        answer.sentence(run, code),
        answer.conclusion(run).capitalize() + "." if run.outcome == "pass" and answer.conclusion(run) else "",
        findings.busy(run),
        "Figures are instructions, which cannot see waiting." if run.metric == "instructions" else "",
        *map(fence, run.errors[:1]),
        *failed[:1],
        _table(run, urgent[:_ROWS_SHOWN], 3000),
        "" if run.is_gate or urgent or not costs else _named_table(titles, costs[:_ROWS_SHOWN], words=1),
        fitted(explanations[:_SENTENCES_SHOWN], 2000),
        titled("Why it is slower", _causes([row for row in explained if row is worst], 3000)),
        titled("What the change reaches", bullets(watching.sentences(run), 2000)),
        titled("Changes to the suites", bullets(run.suite_changes, 2000)),
        titled(findings.next_title(run), fence(reproduction, 3000) if reproduction else ""),
        folded(units.plural(len(rest), "other row"), _table(run, rest, 10_000)),
        folded("Details", "\n\n".join(filter(None, more))),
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


def _causes(rows: list[Row], limit: int) -> str:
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
