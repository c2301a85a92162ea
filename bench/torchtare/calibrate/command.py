"""Carries out `calibrate`: real gates of the working tree against itself, as it is and slowed down."""

import time
from collections.abc import Callable
from dataclasses import replace

from torchtare.calibrate import search as calibration
from torchtare.calibrate.model import Calibration, Gate, Level
from torchtare.commands.machine import Machine, open_machine
from torchtare.commands.measure import Measuring
from torchtare.commands.planning import Plan
from torchtare.engine.context import Deadline
from torchtare.engine.experiment import OUT_OF_TIME
from torchtare.errors import SetupError
from torchtare.model.plan import BASE, Group
from torchtare.model.results import Row
from torchtare.model.samples import Progress
from torchtare.quantities.total import Total
from torchtare.stats.intervals import Risk

_DEFAULT_SECONDS_PER_ROW = 10


class _CutShort(Exception):
    pass


def calibrate(
    plan: Plan,
    tell: Callable[[Progress], None],
    *,
    seconds: float,
    gate_seconds: float | None,
    runs: int,
    threshold: float | None,
) -> Calibration:
    """Raises SetupError when a row fails, or none can run."""
    levels: list[Level] = []
    cut_short = None
    with open_machine(plan, plan.groups) as here:
        obstacles, groups = here.obstacles, here.runnable
        for why in obstacles.values():
            if why.status == "failed":
                raise SetupError(why.reason)
        skipped = {group: why.reason for group, why in obstacles.items()}
        row_count = sum(len(group.selected) for group in groups)
        gate_seconds = gate_seconds or min(plan.settings.time, _DEFAULT_SECONDS_PER_ROW * row_count)
        runs = max(runs, len(groups))
        gates = _Gates(plan, here, skipped, gate_seconds, Deadline(seconds))

        def gate(change: float, threshold: float, number: int) -> Gate:
            activity = f"gating {change:+.1%} at a threshold of {threshold:.1%}"
            return gates.run(change, threshold, number, lambda group: tell(Progress(group, activity, number, runs)))

        try:
            calibration.search(gate, runs, threshold, levels)
        except _CutShort as why:
            cut_short = str(why)
        except KeyboardInterrupt:
            cut_short = "it was interrupted"
    limit = calibration.false_alarm_limit(levels)
    return Calibration(levels, gate_seconds, limit, calibration.advice(levels), skipped, cut_short)


class _Gates:
    """Each gate takes one group, with the share of the time and the risk that it would have in a gate of them all."""

    def __init__(self, plan: Plan, here: Machine, skipped: dict[str, str], seconds: float, end: Deadline) -> None:
        self._plan, self._here, self._groups = plan, here, here.runnable
        self._skipped, self._seconds, self._end = skipped, seconds, end

    def run(self, change: float, threshold: float, number: int, announce: Callable[[str], None]) -> Gate:
        while self._groups:
            group = self._groups[number % len(self._groups)]
            announce(group.name.id)
            began = time.monotonic()
            # An extra step may change what the first one returns.
            found = self._rows(replace(group, threshold=threshold, budgets={}, check_output=False), change)
            if judged := [row for row in found if row.status != "skipped"]:
                return _gate(group, judged, bool(change), time.monotonic() - began)
            self._skipped[group.name.id] = str(found[0].reason)
            self._groups.remove(group)
        raise SetupError(f"every row is skipped: {'; '.join(dict.fromkeys(self._skipped.values()))}")

    def _rows(self, group: Group, change: float) -> list[Row]:
        plan, row_count = self._plan, sum(len(each.selected) for each in self._groups)
        [side] = plan.sides
        deadline = Deadline(min(self._seconds * len(group.selected) / row_count, self._end.left()))
        sides = [replace(side, role=BASE, extra=0), replace(side, extra=change)]
        here = self._here._replace(context=replace(self._here.context, sides=sides, deadline=deadline))
        plan = replace(plan, quantities=(plan.quantities[0], Total()))
        measuring = Measuring(plan, here, [group], Risk.of(plan.settings.confidence, row_count), lambda _: None)
        measuring.run()
        found = measuring.rows()
        for row in found:
            if row.status == "failed" and row.reason != OUT_OF_TIME:
                raise SetupError(f"{row.id} failed: {row.reason}")
        if not self._end.has_time():
            raise _CutShort("its time ran out; raise --time or select fewer rows")
        return found


def _gate(group: Group, found: list[Row], slowed: bool, seconds: float) -> Gate:
    verdicts = {row.verdict for row in found}
    changes = [row.change.estimate for row in found if row.change]
    if verdicts & ({"same", "faster"} if slowed else {"slower"}):
        return Gate(group.name.id, "wrong", seconds, changes)
    return Gate(group.name.id, "undecided" if verdicts & {"unsure", None} else "right", seconds, changes)
