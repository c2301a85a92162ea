"""The page, in Markdown."""

import time
from collections.abc import Iterable

from cost_page import cases
from cost_page.cases import Case
from torchtare.model.plan import HEAD
from torchtare.model.results import Row, Run
from torchtare.report import findings, overheads, units

_PAGE = """\
# What instrumentation costs

`nox -s costs` writes this page from one run of `configs/nightly.yaml`. For your own model,
[name a feature in a suite](suites.md).

| | |
|---|---|
| Measured on | {setting}, {cores} cores, {os}, {date} |
| The run | {tally} |
| [Method](method.md) | Fresh processes share one core. Figures are means, and ranges are {intervals}s |

`idle` is the cost of having the feature in the code with nobody listening, and `active` the cost of recording. Both
are over the feature's baseline. A dash means that the state is the baseline, or that the feature has no such state.
A total adds the work that is put off until the feature stops or the process exits. Totals and figures with "no interval
yet" are rough, since they can rest on a single long trial. Nothing here ran on a GPU.

## For each event

From each feature's dense case. [The features](features.md) says what an event is. `<` is an upper bound, where the
interval includes no cost. A figure for a whole step stands where `active` records more than the events that it counts,
where most steps have none, and where there is no interval.

{dense}

An event costs more inside a model, probably because its code has left the caches by the time that it runs again.

## On a transformer

A training step of a two-layer decoder, unless the case names another. The model is small, so that a step is many
small operators. A wider one has as many events and more arithmetic: carry the cost per event over, and not the
percentage.

{transformers}

## What time per step misses

The same cases, while `active`. They take too few steps for a p99, and the longest step includes the machine's own
stalls. [The quantities](quantities.md#how-each-is-measured) explain the columns.

{side_costs}

## The profiler on each network

{models}
"""


def render(run: Run) -> str:
    dense, transformers = cases.dense(run).items(), cases.transformers(run).items()
    return _PAGE.format(
        setting=findings.setting(run)[0],
        cores=run.environment.cores,
        os=run.environment.os,
        date=time.strftime("%Y-%m-%d", time.gmtime(run.started)),
        tally=findings.headline(run)[1],
        intervals=overheads.interval_title(run),
        dense=_table(
            ["Feature", "Case", "Events", "Idle", "Active"],
            ([f"`{name}`", _name(case), _events(case), *map(_per_event, _states(case))] for name, case in dense),
        ),
        transformers=_table(
            ["Feature", "Case", "Step", "Events", "Idle", "Active", "Active, in total", "Active, for each event"],
            (
                [f"`{name}`", *_figures(case), _overhead(case.get("idle")), *_while_active(case)]
                for name, case in transformers
            ),
        ),
        side_costs=_table(
            ["Feature", *map(str.capitalize, overheads.SIDE_COST_HEADER[1:])],
            ([f"`{name}`", *overheads.side_cost_cells(case["active"])[1:]] for name, case in transformers),
            words=1,
        ),
        models=_table(
            ["Case", "Step", "Events", "Active", "In total", "For each event"],
            ([*_figures(case), *_while_active(case)] for case in cases.models(run)),
            words=1,
        ),
    )


def _table(header: list[str], lines: Iterable[list[str]], words: int = 2) -> str:
    rule = ["---"] * words + ["--:"] * (len(header) - words)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [header, rule, *lines])


def _baseline(case: Case) -> Row:
    return next(iter(case.values()))


def _states(case: Case) -> list[Row | None]:
    return [case.get("idle"), case["active"]]


def _name(case: Case) -> str:
    group = case["active"].group
    return f"`{group.suite}/{group.variant}`"


def _events(case: Case) -> str:
    return units.count(case["active"].sides[HEAD].events or 0)


def _figures(case: Case) -> list[str]:
    return [_name(case), units.seconds(_baseline(case).sides[HEAD].per_step.estimate), _events(case)]


def _per_event(row: Row | None) -> str:
    if row is None or not (overhead := row.sides[HEAD].overhead):
        return "-"
    added = row.sides[HEAD].per_step.estimate * (1 - 1 / overhead.estimate)
    is_rare = (row.sides[HEAD].events or 0) < 1
    return (not is_rare and overheads.per_event(row)) or f"{units.seconds(added, signed=True)} a step"


def _while_active(case: Case) -> list[str]:
    row = case["active"]
    return [_overhead(row), overheads.total_cell(row) or "-", overheads.per_event(row)]


def _overhead(row: Row | None) -> str:
    return units.ratio(row.sides[HEAD].overhead if row else None) or "-"
