"""A run as one HTML page that needs no other file, and has no script."""

import datetime
from collections.abc import Iterator
from typing import Any, NamedTuple

import jinja2

from torchtare.model.plan import BASE, HEAD
from torchtare.model.results import Interval, Row, Run
from torchtare.model.samples import Process
from torchtare.report import answer, bars, changes, doubts, findings, overheads, readings, summary, units, watching
from torchtare.report.text import harmless

_MAX_PLOTTED_INTERVALS, _MAX_PLOTTED_GROUPS = 80, 60
"""Only the most urgent rows are plotted. The tables hold every row."""


class _Case(NamedTuple):
    title: str
    effort: str
    tables: list[overheads.Table]
    plots: dict[str | None, bars.Plot | None]
    """Maps each feature to its plot."""


def render(run: Run, history: str | None = None) -> str:
    """`history` is the address of the site that the page is part of."""
    outcome, tally = findings.headline(run)
    rows = findings.by_urgency(run.rows)
    measured = [row for row in rows if row.status == "ok"]
    compared = list(_changes(measured))
    costs = list(_overheads(measured))
    plotted = list(dict.fromkeys(row.group.id for row in measured))
    return filled(
        outcome=outcome,
        tally=tally,
        history=history,
        answer=answer.sentence(run),
        busy=findings.busy(run),
        summary=summary.costs(run),
        side_costs=summary.side_cost_sentences(run),
        errors=run.errors,
        unmeasured=[row for row in rows if row.status != "ok" and not row.unreached],
        change_plot=_plot(
            compared, f"The head against the base, with its {overheads.interval_title(run)}", "threshold"
        ),
        change_table=(changes.header(run), list(map(changes.cells, measured))) if run.is_gate and measured else None,
        explanations=findings.explanations(run),
        further=list(readings.tables(run)),
        causes=[(row.id, changes.cause_lines(row)) for row in changes.explained_rows(run)],
        reproduction=(findings.next_title(run), findings.reproduction(run)),
        overhead_plot=_plot(
            costs, f"What each adds to its baseline, with its {overheads.interval_title(run)}", "budget"
        ),
        cases=list(_cases(run, set(plotted[:_MAX_PLOTTED_GROUPS]))),
        left_out=max(len(compared), len(costs)) > _MAX_PLOTTED_INTERVALS or len(plotted) > _MAX_PLOTTED_GROUPS,
        lists={
            "Warnings": [f"{', '.join(ids)}: {warning}" for warning, ids in findings.warnings(run).items()],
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


def _plot(marks: list[bars.Mark], caption: str, limit: str) -> bars.Plot | None:
    shown = marks[:_MAX_PLOTTED_INTERVALS]
    limits = sorted({each.limit - 1 for each in shown if each.limit})
    ends = " to ".join(dict.fromkeys(units.share(round(each, 4)) for each in limits[:1] + limits[-1:]))
    return bars.laid_out(shown, caption + f". A dashed line is the {limit}, {ends}" * bool(limits))


def _mark(row: Row, ratio: Interval, word: str, limit: float | None) -> bars.Mark:
    is_bad, is_unsure = word.partition(" ")[0].isupper(), "unsure" in word or word == "accepted"
    tone = "bad" if is_bad else "unsure" if is_unsure else "good" * (word == "faster")
    return bars.Mark(row.id, ratio, units.ratio(ratio), word, tone, None if limit is None else 1 + limit)


def _changes(rows: list[Row]) -> Iterator[bars.Mark]:
    """Where the total and not the steps gave a row its word, the total is the interval that explains the word."""
    for row in rows:
        total, word = next((check for check in row.checks if check.name == "total"), None), changes.cells(row)[0]
        if total and total.verdict in ("slower", "unsure") and row.verdict not in ("slower", total.verdict):
            yield _mark(row, total.change, f"{word} (the total)", row.threshold)
        elif row.change:
            yield _mark(row, row.change, word, row.threshold)


def _overheads(rows: list[Row]) -> Iterator[bars.Mark]:
    for row in rows:
        if overhead := row.sides[HEAD].overhead:
            yield _mark(row, overhead, overheads.budget_cell(row), doubts.budget_as_fraction(row))


def _cases(run: Run, plotted: set[str]) -> Iterator[_Case]:
    for title, rows in overheads.by_case(run).items():
        groups = {row.group.id: [each for each in rows if each.group == row.group] for row in rows}
        drawn = {own[0].group.feature: _states(run, own) for group, own in groups.items() if group in plotted}
        tables = [overheads.main_table(run, rows), *overheads.further_tables(rows)]
        yield _Case(title, overheads.effort(rows), tables, drawn)


def _states(run: Run, rows: list[Row]) -> bars.Plot | None:
    """One group's states and sides, with a dot for each short trial and a diamond for each long one."""

    def costs(trials: dict[str, list[list[Process]]], row: Row, role: str) -> list[float]:
        own = (each for trial in trials.get(row.group.id, []) for each in trial)
        return [each.per_step(row.metric) or 0 for each in own if (each.side, each.state) == (role, row.state)]

    marks = [
        bars.Mark(
            f"{row.state}, {role}" if run.is_gate else row.state,
            step := row.sides[role].per_step,
            units.cost(step.estimate, row),
            tone="base" if role == BASE else "bad" * row.regressed,
            dots=costs(run.samples, row, role),
            diamonds=costs(run.long_runs, row, role),
        )
        for row in rows
        for role in (BASE, HEAD)
        if role in row.sides
    ]
    caption = f"{'Instructions' if rows[0].counted else 'Time'} for each step"
    caption += ". A dot is a short trial" * any(each.dots for each in marks)
    caption += ", and a diamond a long one, which counts for more" * any(each.diamonds for each in marks)
    return bars.laid_out(marks, caption, zero=0)


def _provenance(run: Run) -> list[str]:
    about, started = run.environment, datetime.datetime.fromtimestamp(run.started, datetime.timezone.utc)
    hardware = f"{units.plural(about.cores, 'core')}, {units.size(about.memory)}, {about.os} on {about.arch}"
    return [
        *([] if run.is_gate else [f"code: {run.sides[HEAD].label}"]),
        f"machine: {about.machine}, {hardware}",
        f"run {run.id} of torchtare {about.torchtare}, started {started:%Y-%m-%d %H:%M} UTC",
    ]
