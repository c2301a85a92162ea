"""A run as one HTML page that needs no other file, and has no script."""

import datetime
from collections.abc import Iterator
from typing import Any, NamedTuple

import jinja2
from markupsafe import Markup

from torchtare.model.plan import HEAD
from torchtare.model.results import Row, Run
from torchtare.report import answer, changes, doubts, findings, overheads, plots, readings, summary, units, watching
from torchtare.report.text import harmless

_MAX_PLOTTED_INTERVALS, _MAX_PLOTTED_GROUPS = 80, 60
"""Only the most urgent rows are plotted. The tables hold every row."""


class _Case(NamedTuple):
    title: str
    effort: str
    tables: list[overheads.Table]
    plots: dict[str | None, Markup]
    """Maps each feature to its plot."""


def render(run: Run, history: str | None = None) -> str:
    """`history` is the address of the site that the page is part of."""
    outcome, tally = findings.headline(run)
    rows = findings.by_urgency(run.rows)
    measured = [row for row in rows if row.status == "ok"]
    compared = list(_changes(measured))
    costs = list(_overheads(run.rows))
    plotted = list(dict.fromkeys(row.group.id for row in measured))
    return filled(
        outcome=outcome,
        tally=tally,
        history=history,
        answer=answer.sentence(run),
        busy=findings.busy(run),
        summary=summary.features(run),
        side_costs=summary.side_costs(run),
        errors=run.errors,
        unmeasured=[row for row in rows if row.status != "ok" and not row.unreached],
        change_plot=_intervals(compared, f"Head over base, with its {overheads.interval_title(run)}"),
        change_table=(changes.header(run), list(map(changes.cells, measured))) if run.is_gate and measured else None,
        explanations=findings.explanations(run),
        further=list(readings.tables(run)),
        causes=[(row.id, changes.cause_lines(row)) for row in changes.explained_rows(run)],
        reproduction=findings.reproduction(run),
        overhead_plot=_intervals(costs, f"Over the baseline, with its {overheads.interval_title(run)}"),
        cases=list(_cases(run, set(plotted[:_MAX_PLOTTED_GROUPS]))),
        left_out=max(len(compared), len(costs)) > _MAX_PLOTTED_INTERVALS or len(plotted) > _MAX_PLOTTED_GROUPS,
        lists={
            "Warnings": _warnings(rows),
            "What the change reaches": watching.sentences(run),
            "Changes to the suites": run.suite_changes,
            "The torch patch": findings.patched_functions(run),
            "Notes": run.notes,
            "What it ran on": [*findings.setting(run), *_provenance(run)],
        },
    )


def render_error(message: str) -> str:
    return filled(outcome="ERROR", tally="Nothing was measured", errors=[message], lists={})


def filled(**parts: Any) -> str:
    def visible(value: object) -> object:
        return harmless(value) if type(value) is str else value

    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__, ""), autoescape=True, finalize=visible)
    return templates.get_template("page.html").render(parts, words=changes)


def _intervals(marks: list[plots.Mark], quantity: str) -> Markup | None:
    if not marks:
        return None
    urgent = {row.id for row in findings.by_urgency([mark.row for mark in marks])[:_MAX_PLOTTED_INTERVALS]}
    return Markup(plots.intervals([mark for mark in marks if mark.row.id in urgent], quantity))


def _changes(rows: list[Row]) -> Iterator[plots.Mark]:
    """Where the total and not the steps gave a row its word, the total is the interval that explains the word."""
    for row in rows:
        total, word = next((check for check in row.checks if check.name == "total"), None), changes.cells(row)[0]
        if total and total.verdict in ("slower", "unsure") and row.verdict not in ("slower", total.verdict):
            yield plots.Mark(row, total.change, f"{word} (the total)", threshold=row.threshold)
        elif row.change:
            yield plots.Mark(row, row.change, word, threshold=row.threshold)


def _overheads(rows: list[Row]) -> Iterator[plots.Mark]:
    for row in rows:
        if (head := row.sides.get(HEAD)) and head.overhead:
            yield plots.Mark(row, head.overhead, overheads.budget_cell(row), doubts.budget_as_fraction(row))


def _cases(run: Run, plotted: set[str]) -> Iterator[_Case]:
    for title, rows in overheads.by_case(run).items():
        groups = {row.group.id: [each for each in rows if each.group == row.group] for row in rows}
        drawn = {
            states[0].group.feature: Markup(
                plots.states(states, run.samples.get(group, []), run.long_runs.get(group, []))
            )
            for group, states in groups.items()
            if group in plotted
        }
        tables = [overheads.main_table(run, rows), *overheads.further_tables(rows)]
        yield _Case(title, overheads.effort(rows), tables, drawn)


def _warnings(rows: list[Row]) -> list[str]:
    warned: dict[str, list[str]] = {}
    for row in rows:
        for warning in row.warnings:
            warned.setdefault(warning, []).append(row.id)
    return [f"{', '.join(ids)}: {warning}" for warning, ids in warned.items()]


def _provenance(run: Run) -> list[str]:
    about, started = run.environment, datetime.datetime.fromtimestamp(run.started, datetime.timezone.utc)
    hardware = f"{units.plural(about.cores, 'core')}, {units.size(about.memory)}, {about.os} on {about.arch}"
    return [
        *([] if run.is_gate else [f"code: {run.sides[HEAD].label}"]),
        f"machine: {about.machine}, {hardware}",
        f"run {run.id} of torchtare {about.torchtare}, started {started:%Y-%m-%d %H:%M} UTC",
    ]
