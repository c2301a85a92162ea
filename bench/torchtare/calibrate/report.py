"""A calibration, as plain text and as JSON."""

import statistics
from typing import Any

from torchtare.calibrate.model import Calibration, Level
from torchtare.report import units
from torchtare.report.text import table

VERSION = 1
_WORDS = {True: "yes", False: "no", None: "unfinished"}


def render(found: Calibration) -> str:
    header = ["slowdown", "threshold", "false alarms", "cleared", "found", "read as", "median gate", "reliable"]
    levels = [level for level in found.levels if level.slowed]
    alarms, gates = _false_alarms(found)
    lines = [f"skipped  {group}: {reason}" for group, reason in found.skipped.items()]
    if levels:
        lines += [table(header, list(map(_cells, levels)), words=0), ""]
        lines.append(
            f"False alarms: {alarms} in {units.plural(gates, 'gate')} of identical sides, "
            f"so under {found.false_alarm_limit:.0%} with 95% confidence."
        )
    if found.cut_short:
        lines.append(f"The search is unfinished: {found.cut_short}.")
    within = f"in a gate of {found.gate_seconds:g} s"
    if advice := found.advice:
        lines.append(f"The smallest slowdown found reliably {within}: {_percent(advice.change)}. For your config:")
        lines += ["", f"    threshold: {_percent(advice.threshold)}", f"    time: {advice.seconds:g}s"]
    elif not found.cut_short:
        lines.append(f"No slowdown was found reliably {within}; raise --gate-time, or use a quieter machine.")
    return "\n".join(lines)


def document(found: Calibration) -> dict[str, Any]:
    """Returns the calibration as JSON. Users rely on its fields, so none may be removed or renamed."""
    alarms, gates = _false_alarms(found)
    return {
        "version": VERSION,
        "outcome": found.outcome,
        "gate_seconds": found.gate_seconds,
        "false_alarms": alarms,
        "identical_gates": gates,
        "advice": found.advice and found.advice._asdict(),
        "levels": [
            {
                "change": level.change,
                "threshold": level.threshold,
                "identical_gates": len(level.identical),
                "false_alarms": level.false_alarms,
                "cleared": level.cleared,
                "slowed_gates": len(level.slowed),
                "found": level.found,
                "ratio": _ratio(level),
                "reliable": level.reliable,
            }
            for level in found.levels
        ],
    }


def _cells(level: Level) -> list[str]:
    ratio = _ratio(level)
    return [
        _percent(level.change),
        _percent(level.threshold),
        *(f"{count} of {len(level.identical)}" for count in (level.false_alarms, level.cleared)),
        f"{level.found} of {len(level.slowed)}",
        units.percent(ratio) if ratio else "",
        f"{statistics.median(gate.seconds for gate in level.identical + level.slowed):.1f} s",
        _WORDS[level.reliable],
    ]


def _false_alarms(found: Calibration) -> tuple[int, int]:
    return sum(level.false_alarms for level in found.levels), sum(len(level.identical) for level in found.levels)


def _ratio(level: Level) -> float | None:
    changes = [change for gate in level.slowed for change in gate.changes]
    return statistics.geometric_mean(changes) if changes else None


def _percent(share: float) -> str:
    return f"{round(share * 100, 3):g}%"
