"""A run as a summary for a pull request. Users' text appears only inside code spans and fences."""

import re
from collections.abc import Iterable, Iterator

from torchtare.model.plan import HEAD
from torchtare.model.results import Row, Run
from torchtare.report import changes, findings, overheads, readings, units
from torchtare.report.text import harmless

LIMIT = 60_000
"""The most bytes in a summary. GitHub takes 65,536 characters in a comment and 1 MiB in a job summary."""

_MAX_TEXT_BYTES = 1500


def render(run: Run) -> str:
    """Returns the summary. Each part gets a share of the size limit, and says how much it left out."""
    outcome, tally = findings.headline(run)
    rows = findings.by_urgency(run.rows)
    failed = [row for row in rows if row.status == "failed"]
    urgent = [row for row in rows if row.status == "ok" and (row.regressed or row.undecided)]
    rest = [row for row in rows if row.status == "ok" and not (row.regressed or row.undecided)]
    skipped = [row for row in rows if row.status == "skipped" and not row.verdict]
    warnings = {warning: row for row in reversed(rows) for warning in row.warnings}
    reproduction = findings.reproduction(run)
    blocks = [
        f"## torchtare: {outcome}\n\n**{tally}**",
        "Figures are instructions, which cannot see waiting." if run.metric == "instructions" else "",
        _fitted(map(_fence, run.errors), 2000),
        _fitted((f"**Failed:** {_code(row.id)}\n{_fence(str(row.reason))}" for row in failed), 8000),
        _table(run, urgent, 8000),
        _fitted((f"- {_code(row.id)}: {sentence}." for row, sentence in findings.explanations(run)), 6000),
        *(_titled(title, _named_table(*body, words=words)) for title, words, body in readings.tables(run)),
        _titled("Why it is slower", _causes(run, 6000)),
        _titled("Changes to the suites", _bullets(run.suite_changes, 3000)),
        _titled("The torch patch", _bullets(findings.patched_functions(run), 3000)),
        _bullets(run.notes, 2000),
        _titled("To reproduce", _fence(reproduction, 4000) if reproduction else ""),
        _folded(units.plural(len(rest), "other row"), _table(run, rest, 5000)),
        _folded("Skipped", _bullets((f"{row.id}: {row.reason}" for row in skipped), 2000)),
        _folded("Warnings", _bullets((f"{row.id}: {warning}" for warning, row in warnings.items()), 2500)),
        _folded("What it ran on", _bullets(findings.setting(run), 1500)),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def render_error(message: str) -> str:
    return f"## torchtare: ERROR\n\n**Nothing was measured.**\n\n{_fence(message, 8000)}\n"


def _table(run: Run, rows: list[Row], limit: int) -> str:
    if not rows:
        return ""
    shown = changes.header(run) if run.is_gate else ["result", "row", "per step", overheads.interval_title(run)]
    whole = [*shown, "overhead", "total", "horizon", "budget"], [_cells(run, row) for row in rows]
    return _fitted(_table_lines(*overheads.without_empty(whole, {"total", "horizon"}), words=2), limit)


def _named_table(header: list[str], lines: list[list[str]], *, words: int) -> str:
    """A table whose first column is a row's id."""
    return _fitted(_table_lines(header, ([_cell(name), *rest] for name, *rest in lines), words=words), 2400)


def _causes(run: Run, limit: int) -> str:
    rows = changes.explained_rows(run)
    blocks = []
    for row in rows:
        cells = (
            [kind, _cell(name), where and _cell(where), *figures]
            for kind, name, where, *figures in changes.cause_lines(row)
        )
        body = "\n".join(_table_lines(changes.CAUSES_HEADER, cells, words=3)) if row.causes else changes.NO_CAUSES
        blocks.append(f"{_code(row.id)}\n\n{body}\n")
    return _fitted(blocks + [changes.CAUSES_CAVEAT] * any(row.causes for row in rows), limit)


def _table_lines(header: list[str], lines: Iterable[list[str]], *, words: int) -> Iterator[str]:
    rule = ["---"] * words + ["--:"] * (len(header) - words)
    return (f"| {' | '.join(cells)} |" for cells in [header, rule, *lines])


def _cells(run: Run, row: Row) -> list[str]:
    word, _, *figures = changes.cells(row)
    overhead = row.sides[HEAD].overhead
    if not run.is_gate:
        figures = [figures[1], units.span(overhead) if overhead else ""]
    added = units.percent(overhead.estimate) if overhead else ""
    further = [overheads.total_cell(row), units.coverage(row.horizon)]
    return [word, _cell(row.id), *figures, added, *further, overheads.budget_cell(row)]


def _cell(text: str) -> str:
    return _code(text).replace("|", "\\|")


def _fitted(lines: Iterable[str], limit: int) -> str:
    kept: list[str] = []
    left_out = 0
    for line in lines:
        limit -= len(line.encode()) + 1
        if limit < 0:
            left_out += 1
        else:
            kept.append(line)
    return "\n".join(kept + [f"\n{left_out:,} more in the job's log and the JSON."] * bool(left_out))


def _bullets(texts: Iterable[str], limit: int) -> str:
    return _fitted((f"- {_code(text)}" for text in texts), limit)


def _titled(title: str, body: str) -> str:
    return body and f"### {title}\n\n{body}"


def _folded(title: str, body: str) -> str:
    return body and f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"


def _code(text: str) -> str:
    inside = " ".join(_shortened(text, _MAX_TEXT_BYTES).split("\n"))
    ticks = _longer_than_any_run_in(inside)
    return f"{ticks} {inside} {ticks}" if "`" in inside else f"`{inside}`"


def _fence(text: str, longest: int = _MAX_TEXT_BYTES) -> str:
    inside = _shortened(text, longest)
    ticks = _longer_than_any_run_in(inside).ljust(3, "`")
    return f"{ticks}text\n{inside}\n{ticks}"


def _longer_than_any_run_in(text: str) -> str:
    return "`" * (1 + max(map(len, re.findall("`+", text)), default=0))


def _shortened(text: str, longest: int) -> str:
    """Cuts the middle out to leave about `longest` bytes. The end is kept because a traceback has its cause last."""
    data, half = harmless(text).encode(), longest // 2
    return (data if len(data) <= longest else data[:half] + b" [...] " + data[-half:]).decode(errors="ignore")
