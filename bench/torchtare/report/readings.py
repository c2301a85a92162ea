"""The tables and sentences of what a row has besides its time: further quantities, and figures from its overheads."""

from collections.abc import Callable, Iterator

from torchtare.model.plan import BASE, HEAD
from torchtare.model.results import GrownImport, Reading, Row, Run
from torchtare.report import overheads, units
from torchtare.report.overheads import Table
from torchtare.report.text import without_markup
from torchtare.stats.overheads import interactions

FAULTS = {
    "p99": "p99 slower",
    "peak_memory": "higher peak memory",
    "peak_gpu_memory": "higher peak GPU memory",
    "start_up": "slower to start",
    "residue": "more residue",
    "path": "worse compile path",
    "device": "device slower",
}
"""The word for a row that fails on each quantity."""
_NOUNS = {
    "step": "mean step",
    "p99": "p99",
    "peak_memory": "peak memory",
    "peak_gpu_memory": "peak GPU memory",
    "start_up": "start-up",
    "residue": "residue",
    "path": "compile path",
    "device": "time on the device",
}
_STANDINGS = {"over": "OVER", "within": "within", "unsure": "unsure of"}
_VERDICTS = {"slower": "worse", "faster": "better"}


def tables(run: Run) -> Iterator[tuple[str, int, Table]]:
    """Yields each table that has lines, after its title and the number of its columns that hold text."""
    found = (
        ("Further quantities", 2, _quantities(run)),
        ("Features together", 1, _together(run)),
        ("The overhead on each side", 1, _overhead_changes(run)),
    )
    return (each for each in found if each[2][1])


def sentences(row: Row) -> Iterator[str]:
    """Says which quantities got worse, are over their limit, or were asked for and could not be measured."""
    for reading in row.readings:
        noun = _NOUNS.get(reading.name, reading.name) + ", with the import of torch," * reading.with_torch
        if not reading.sides:
            yield f"its {noun} was not measured: {'; '.join(reading.notes)}"
            continue
        if reading.verdict == "slower" and reading.notes:
            yield f"its {noun} is worse: {'; '.join(reading.notes)}"
        elif reading.verdict == "slower":
            went = f"from {_value(reading, BASE)} to {_value(reading, HEAD)}, {units.ratio(reading.change)}"
            yield "; ".join([f"its {noun} went {went}", *map(_grown, reading.imports)])
        if reading.limit and reading.standing != "within":
            standing = "over" if reading.standing == "over" else "which may or may not be within"
            yield f"its {noun} is {_with_interval(reading)}, {standing} its limit of {_amount(reading.limit, reading)}"


def fault(reading: Reading) -> str:
    """Says in a few words, none of them the user's, why the quantity fails."""
    noun = _NOUNS.get(reading.name, reading.name)
    if reading.standing == "over" and reading.limit:
        return f"its {noun} of {_with_interval(reading)} is over its limit of {_amount(reading.limit, reading)}"
    if reading.unit == "count":
        return f"its {noun} is worse"
    return f"its {noun} grew by {units.ratio(reading.change)}, against a threshold of {units.share(reading.threshold)}"


def _quantities(run: Run) -> Table:
    """A compile path with no break or recompile has nothing to say, unless it got worse or can fail the gate."""
    lines = [
        [row.id, each.name, _value(each, BASE), _with_interval(each), *_change(each, row), _limit(each)]
        for row in run.rows
        for each in row.readings
        if each.name != "path" or each.notes or each.sides[HEAD].estimate or _is_checked(each, row)
    ]
    titles = ["row", "quantity", "base", "head" if run.is_gate else "value", "change", "verdict", "limit"]
    return overheads.without_empty((titles, lines), {"base", "change", "verdict", "limit"})


def _together(run: Run) -> Table:
    rows, lines = {row.id: row for row in run.rows}, []
    for name, found in interactions(run.rows).items():
        figures = [units.ratio(found.sum_alone), units.ratio(found.beyond_sum)] if found else ["not measured", ""]
        lines.append([name, units.ratio(rows[name].sides[HEAD].overhead), *figures])
    return ["row", "at once", "sum of each alone", "beyond the sum"], lines


def _overhead_changes(run: Run) -> Table:
    lines = [
        [row.id, *(units.ratio(row.sides[role].overhead) for role in (BASE, HEAD)), units.ratio(row.overhead_change)]
        for row in run.rows
        if row.overhead_change
    ]
    return ["row", "base", "head", "head over base"], lines


def _is_checked(reading: Reading, row: Row) -> bool:
    return any(check.name == reading.name for check in row.checks)


def _change(reading: Reading, row: Row) -> list[str]:
    word = _VERDICTS.get(reading.verdict or "", reading.verdict or "")
    fails = reading.verdict == "slower" and _is_checked(reading, row) and not row.accepted
    return ["" if reading.unit == "count" else units.ratio(reading.change), word.upper() if fails else word]


def _limit(reading: Reading) -> str:
    return (
        f"{_STANDINGS[reading.standing]} {_amount(reading.limit, reading)}"
        if reading.standing and reading.limit
        else ""
    )


def _value(reading: Reading, role: str) -> str:
    return _amount(reading.sides[role].estimate, reading) if role in reading.sides else ""


def _with_interval(reading: Reading) -> str:
    if (head := reading.sides.get(HEAD)) is None:
        return "not measured"
    estimate, low, high = (_amount(each, reading) for each in head)
    return estimate if low == high else f"{estimate} ({low} .. {high})"


def _amount(value: float, reading: Reading) -> str:
    formats: dict[str, Callable[[float], str]] = {
        "seconds": units.seconds,
        "bytes": units.size,
        "ratio": units.percent,
        "count": units.count,
    }
    return formats[reading.unit](value)


def _grown(found: GrownImport) -> str:
    by = f" by {without_markup(found.importer)}" if found.importer else ""
    how = f"is newly imported{by}, which adds" if found.is_new else "takes longer to import, by"
    return f"{without_markup(found.module)} {how} {units.seconds(found.seconds)}"
