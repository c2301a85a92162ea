"""The sentence that a report starts with: what failed, by how much, and where."""

import math
from collections.abc import Callable

from torchtare.errors import side_and_cause
from torchtare.model.plan import HEAD
from torchtare.model.results import Coverage, Row, Run
from torchtare.report import doubts, findings, readings, units

Quote = Callable[[str], str]
"""It marks a user's text, such as a row's id, so that a format can keep it from being read as markup."""
_CHECKS = {
    "total": "is slower with the work that it puts off until the end,",
    "first_step": "is slower in its first step",
    "host": "is slower on the host",
    "memory": "keeps more memory with each step,",
}


def sentence(run: Run, quote: Quote = str) -> str:
    rows = findings.by_urgency(run.rows)
    if run.outcome == "error":
        return _error(run, [row for row in rows if row.status == "failed"], quote)
    if failing := [row for row in rows if row.regressed and not row.accepted]:
        return f"{quote(failing[0].id)} {_fault(failing[0])}{_place(failing[0], quote)}{_others(failing)}."
    if run.reaches_no_row:
        return "Nothing that the rows run has changed, so none was measured."
    if run.outcome == "undecided":
        return _undecided(run, [row for row in rows if doubts.blocks(row, run)], quote)
    measured = [row for row in rows if row.status == "ok"]
    return _passed(measured, quote) if run.is_gate else _dearest(measured, quote)


def conclusion(run: Run) -> str:
    """What the last line adds to the outcome: the cause of an error, or how much a gate that passes has ruled out."""
    if run.outcome == "error":
        return sentence(run)
    compared = [row for row in run.rows if row.change and not row.accepted]
    if run.outcome != "pass" or not compared:
        return ""
    totals = [check.change for row in compared for check in row.checks if check.name == "total"]
    most = max(each.high for each in (*totals, *(row.change for row in compared)) if each)
    covered = [_covered(row) for row in compared]
    over = units.plural(min(each.steps for each in covered), "step")
    if run.metric == "time":
        over += f" and {units.seconds(min(each.seconds for each in covered))}"
    size = f"a slowdown of more than {math.ceil(round((most - 1) * 1000, 6)) / 10:g}%" if most > 1 else "any slowdown"
    return f"{size} is ruled out, over {'at least ' * (len(compared) > 1)}{over}"


def _covered(row: Row) -> Coverage:
    if row.horizon and row.horizon.steps:
        return row.horizon
    return Coverage(row.steps, row.steps * row.sides[HEAD].per_step.estimate)


def _error(run: Run, failed: list[Row], quote: Quote) -> str:
    if failed:
        cause = side_and_cause(str(failed[0].reason))
        return f"{quote(failed[0].id)} could not be measured{_others(failed)}: {quote(cause)}"
    if run.errors:
        return "The run has an error: " + quote(run.errors[0].partition("\n")[0])
    return "No row ran the sides' source." if run.why_uncompared else "No row was measured."


def _fault(row: Row) -> str:
    threshold = f"against a threshold of {units.share(row.threshold)}"
    if row.verdict == "slower":
        return f"is slower by {units.ratio(row.change)}, {threshold}"
    if row.budget == "over" and row.limit:
        return f"adds {units.ratio(row.sides[HEAD].overhead)}, over its budget of {units.budget(row.limit)}"
    check = next((check for check in row.checks if check.verdict == "slower"), None)
    if check and check.name in _CHECKS:
        return f"{_CHECKS[check.name]} by {units.ratio(check.change)}" + f", {threshold}" * (check.name != "memory")
    at_fault = [each for each in row.readings if each.standing == "over" or (check and each.name == check.name)]
    return f"fails, as {readings.fault(at_fault[0])}" if at_fault else "fails"


def _place(row: Row, quote: Quote) -> str:
    if (cause := row.culprit) is None:
        return ""
    where = " at " + quote(f"{cause.file}:{cause.line}") if cause.file else ""
    return f", from {quote(cause.name)}{where}"


def _others(rows: list[Row]) -> str:
    count = len(rows) - 1
    return f", and {units.plural(count, 'other row')} fail{'s' * (count == 1)} too" if count else ""


def _undecided(run: Run, blocking: list[Row], quote: Quote) -> str:
    if not blocking:
        return (
            "No timed step ran some of the patched code." if run.untimed_in_the_patch else "No row could be compared."
        )
    row = blocking[0]
    read = f" at {units.ratio(row.change)}, against a threshold of {units.share(row.threshold)}" if row.change else ""
    others = f", as {'is' if len(blocking) == 2 else 'are'} {units.plural(len(blocking) - 1, 'other row')}"
    return f"{quote(row.id)} is undecided{read}{others * (len(blocking) > 1)}."


def _passed(measured: list[Row], quote: Quote) -> str:
    compared = [row for row in measured if row.change]
    if not compared:
        return "No row could be compared."
    if accepted := [row for row in measured if row.regressed]:
        return f"{quote(accepted[0].id)} {_fault(accepted[0])}{_others(accepted)}, which was accepted."
    low, high = (units.share(pick(row.threshold for row in compared)) for pick in (min, max))
    threshold = f"the threshold of {low}" if low == high else f"its threshold, which is {low} to {high}"
    if unsure := sum(row.undecided for row in measured):
        return f"No row was shown to be slower by {threshold}, and {units.plural(unsure, 'row')} stayed unsure."
    return f"No row is slower by {threshold}."


def _dearest(measured: list[Row], quote: Quote) -> str:
    costs = [(overhead, row.id) for row in measured if (overhead := row.sides[HEAD].overhead)]
    count = f"{units.plural(len(measured), 'row')} {'was' if len(measured) == 1 else 'were'} measured"
    if not costs:
        return f"{count}."
    overhead, name = max(costs)
    return f"{count}, and {quote(name)} adds the most, {units.ratio(overhead)}."
