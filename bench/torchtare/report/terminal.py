"""A run on one screen. The outcome comes last, where a terminal or a log leaves the reader."""

from collections.abc import Iterator

from torchtare import redaction
from torchtare.errors import side_and_cause
from torchtare.model.results import Row, Run
from torchtare.report import answer, changes, details, findings, overheads, screen, summary, units, watching
from torchtare.report.text import harmless, table
from torchtare.spec.loading import Selection

_HEIGHT_OF_A_PASS = 6
"""It holds where one row was measured."""
_ROWS_THAT_ALL_MATTER, _MOST_CAUSES, _LINES_OF_A_REASON = 6, 5, 10


def render(run: Run, *, verbose: bool = False) -> str:
    """`verbose` puts every table and remark in place of the few that matter most."""
    is_said_by_the_last_line = run.outcome in ("pass", "error") and not (run.reaches_no_row or _accepts_a_row(run))
    sentence = [] if is_said_by_the_last_line else [answer.sentence(run)]
    words = [harmless(redaction.for_a_shell([each])) for each in findings.next_command(run)]
    command = [f"{findings.next_title(run)}:", *screen.command(words)]
    if verbose:
        whole = [f"{command[0]} {' '.join(words)}"] * bool(words)
        return "\n\n".join([details.render(run), *whole, *sentence, _last_line(run)])
    ending = [command if words else [], screen.wrapped("".join(sentence)) + _outcome(run)]
    figures = _changes(run) if run.is_gate else screen.table(*summary.costs(run), words=1, names=0, are_ids=True)
    remarks = ["\n".join(lines) for each in _remarks(run) if (lines := screen.wrapped(each))]
    is_one_pass = run.outcome == "pass" and sum(row.status == "ok" for row in run.rows) <= 1
    suite = [line for each in run.suite_changes for line in screen.wrapped(f"The suite changed: {each}")]
    blocks = [figures, _failures(run), _causes(run), suite, remarks]
    return screen.fitted(blocks, ending, _HEIGHT_OF_A_PASS if is_one_pass else screen.HEIGHT)


def render_selection(selection: Selection) -> str:
    ids = [group.name.row_id(state) for group in selection.groups for state in group.selected]
    features = table(["feature", ""], list(selection.features.items()), words=2)
    return "\n".join([*ids, "", units.plural(len(ids), "row"), "", *map(str.rstrip, features.split("\n"))])


def _accepts_a_row(run: Run) -> bool:
    return run.outcome == "pass" and any(row.regressed for row in run.rows)


def _last_line(run: Run) -> str:
    return ": ".join(filter(None, ["  ".join(findings.headline(run)), answer.conclusion(run)]))


def _outcome(run: Run) -> list[str]:
    """A last line that would be too long keeps its conclusion, or the cause of its error, and the tally goes above."""
    if len(whole := harmless(_last_line(run))) <= screen.WIDTH:
        return [whole]
    (word, tally), conclusion = findings.headline(run), harmless(answer.conclusion(run))
    if failed := [row for row in run.rows if row.status == "failed" and not run.errors]:
        conclusion = harmless(side_and_cause(str(failed[0].reason)))
    if not conclusion:
        tally, _, conclusion = tally.rpartition(", ")
    return [*screen.wrapped(tally), screen.shortened(f"{word}  {conclusion}")]


def _changes(run: Run) -> list[str]:
    """Rows that stayed the same are left to the tally, unless there are few rows."""
    rows = [row for row in findings.by_urgency(run.rows) if row.status == "ok"]
    if len(rows) > _ROWS_THAT_ALL_MATTER:
        rows = [row for row in rows if findings.word(row) != "same"] or rows[:1]
    titles = changes.header(run)[:-1]
    whole = overheads.without_empty((titles, [changes.cells(row)[:-1] for row in rows]), titles[2:])
    return screen.table(*whole, words=2, names=1, are_ids=True)


def _failures(run: Run) -> list[str]:
    lines = [line for error in run.errors for line in screen.wrapped(f"error: {error}")]
    for reason, names in findings.unmeasured(run, "failed").items():
        lines += screen.wrapped(f"FAILED  {_some(names)}")
        why = screen.wrapped(reason, "    ")
        lines += [why[0], "    …", *why[2 - _LINES_OF_A_REASON :]] if why[_LINES_OF_A_REASON:] else why
    return lines


def _causes(run: Run) -> list[str]:
    row = findings.worst(run)
    if not (row and row.causes):
        return []
    lines = [line[1:] for line in changes.cause_lines(row)[:_MOST_CAUSES]]
    return screen.table(["what grew, in a profile", *changes.CAUSES_HEADER[2:]], lines, words=2, names=0)


def _remarks(run: Run) -> Iterator[str]:
    """The most telling come first, since the last may be cut off. What holds for several rows is said once."""
    yield from (f"{_some(names)}: {each}." for each, names in _by_text(findings.explanations(run)).items())
    yield from watching.sentences(run)
    yield from findings.patched_functions(run)
    yield from (f"warning: {each} ({_some(names)})" for each, names in findings.warnings(run).items())
    yield findings.busy(run)
    yield from (f"note: {each}" for each in run.notes)
    yield from (f"skipped {_some(names)}: {why}" for why, names in findings.unmeasured(run, "skipped").items())
    for row, each, others in summary.side_costs_in_short(run):
        more = f" --verbose has this for {units.plural(others, 'more row')}."
        yield f"{row.id}: {each}.{more * bool(others)}"


def _by_text(remarks: list[tuple[Row, str]]) -> dict[str, list[str]]:
    names: dict[str, list[str]] = {}
    for row, text in remarks:
        if text != findings.THE_WORKLOAD:
            names.setdefault(text, []).append(row.id)
    return names


def _some(names: list[str]) -> str:
    return names[0] + f" and {len(names) - 1:,} more" * (len(names) > 1)
