"""Puts one of the further quantities on a row: as a check where it can fail a gate, and else as a warning."""

from dataclasses import replace

from torchtare.model.results import UNKNOWN, Check, Reading, Row


def added(row: Row, reading: Reading, *, can_fail: bool) -> Row:
    row = replace(row, readings=[*row.readings, reading])
    if can_fail and reading.verdict:
        return replace(row, checks=[*row.checks, Check(reading.name, reading.change or UNKNOWN, reading.verdict)])
    if reading.verdict == "slower":
        asked_as = reading.name.replace("_gpu", "")
        warning = f"its {reading.name} is worse than on the base; '{asked_as}' in 'fail_on' makes that fail the gate"
        return replace(row, warnings=[*row.warnings, warning])
    return row
