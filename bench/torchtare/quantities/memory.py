"""The memory that steps keep. It hardly varies between processes, so a few looks settle it."""

import statistics
from collections.abc import Sequence
from dataclasses import replace

from torchtare.engine import side_costs
from torchtare.engine.lineup import Lineup
from torchtare.engine.programs import Program, ProgramFailed
from torchtare.engine.quantity import Quantity
from torchtare.engine.series import Measurement, Series
from torchtare.engine.side_costs import LONG_LOOK_SECONDS, MOST_DRIFT_BYTES, SHORT_LOOK_SECONDS
from torchtare.model import protocol
from torchtare.model.jobs import Reference, parts_of
from torchtare.model.plan import BASE, HEAD, Group
from torchtare.model.results import Check, Interval, Memory, Row
from torchtare.model.samples import Growth
from torchtare.stats import verdicts

Look = dict[str, Growth]
"""What one process of each side kept."""

GROWS = "it keeps memory with each step, and had not stopped growing when measuring ended"
THRESHOLD = 0.25
"""It is wide because a list or a vector grows in jumps, which a stretch of steps can cut at any place."""
_LONG_LOOKS = 2
_SUSPECT_RATIO = 1.1


class KeptMemory(Quantity):
    name = "memory"

    def after_the_inspections(self, lineup: Lineup, cores: Sequence[int]) -> None:
        for state in () if lineup.group.first_step else lineup.measurement.alive(lineup.group.selected):
            try:
                _look_until_settled(lineup, state, cores)
            except ProgramFailed as broken:
                lineup.after_failure(broken)

    def added_to(self, row: Row, series: Series) -> Row:
        measurement, warnings = series.measurement, list(row.warnings)
        if not (looks := measurement.growth.get(row.state)):
            return row
        kept = _kept_by(row.state, measurement)
        usual = _kept_by(series.baseline, measurement) if row.state != series.baseline else 0
        if _grows(row.state, series.baseline, measurement):
            warnings.append(GROWS)
        found = check(looks, measurement.events) if row.change else None
        can_fail = self.name in series.group.fail_on
        if found and found.verdict == "slower" and not can_fail:
            warnings.append("it keeps more memory than on the base, which the config's 'fail_on' lets pass")
        events = row.own_events if row.state != series.baseline else None
        on_base = _per_step(looks[-1], BASE) if BASE in looks[-1] else None
        return replace(
            row,
            warnings=warnings,
            checks=row.checks + ([found] if found and can_fail else []),
            memory=Memory(kept, max(0, kept - usual) / events if events else None, on_base),
        )


def check(looks: Sequence[Look], events: dict[str, float]) -> Check | None:
    """The interval is the range of the long looks, or the short look where it gave no cause for them."""
    if not looks or BASE not in looks[-1]:
        return None
    ratios = [_ratio(look, events) for look in looks[1:] or looks]
    change = Interval(statistics.geometric_mean(ratios), min(ratios), max(ratios))
    # If time ran out before a suspicion was confirmed, anything from no change to a large one is still possible.
    unconfirmed = _is_suspect(looks, events) and len(ratios) == 1
    judged = Interval(change.estimate, 1, float("inf")) if unconfirmed else change
    return Check("memory", change, verdicts.verdict(judged, THRESHOLD, margin=THRESHOLD))


def _look_until_settled(lineup: Lineup, state: str, cores: Sequence[int]) -> None:
    """Growth in an inspection has to show again, for longer and in fresh processes, before it counts."""
    measurement, group = lineup.measurement, lineup.group
    programs, baseline = (
        [measurement.programs[key] for key in measurement.keys(state)],
        measurement.alive(group.selected)[0],
    )
    inspected = {each.key[0]: found for each in programs if (found := each.inspection.costs.growth)}
    if len(inspected) < len(programs):
        measurement.warn((state,), "memory was not measured: that needs the malloc of glibc 2.33 or later")
        return
    long, looks = LONG_LOOK_SECONDS, measurement.growth.setdefault(state, [inspected])
    if group.horizon and group.horizon.asked:  # A stretch is as long as all before it together.
        long = max(long, group.horizon.seconds, group.horizon.steps * programs[0].pace.seconds)
    for index, seconds in enumerate([SHORT_LOOK_SECONDS, *[long] * _LONG_LOOKS]):
        may_be_filling = len(looks) == 1 and not (state != baseline and _is_built_in(group))
        if not (_is_suspect(looks, measurement.events) or (may_be_filling and _grows(state, baseline, measurement))):
            return
        # The first fresh look takes the place of the inspection's, which could not empty the bounded queues.
        looks[index:] = [{each.key[0]: _look(each, seconds, cores) for each in programs}]


def _look(program: Program, seconds: float, cores: Sequence[int]) -> Growth:
    program.setup.context.deadline.check()
    job = replace(program.setup.job, verifying=True)
    with replace(program, setup=replace(program.setup, job=job)).started(cores) as member, program.taking_the_blame():
        member.set_up()
        member.warm_up()
        found = side_costs.growth(member.worker, program.pace, seconds, empties_queues=True)
        assert found
        member.ask(protocol.CountEvents())  # Counting empties a profile, which the clean-up would otherwise export.
        # A clean-up may wait for the items that were dropped, or count them.
        side_costs.clean_up(member.worker, side_costs.SideCosts(is_spoiled=found.has_dropped_items))
    return found


def _is_built_in(group: Group) -> bool:
    """A built-in feature that grows is known to go on growing, so a longer look would only take time."""
    parts = parts_of(group.feature)
    return all(isinstance(each, Reference) and each.source.startswith("torchtare_features.") for each in parts)


def _grows(state: str, baseline: str | None, measurement: Measurement) -> bool:
    usual = _kept_by(baseline, measurement) if state != baseline else 0
    return _kept_by(state, measurement) > usual * (1 + THRESHOLD)


def _is_suspect(looks: Sequence[Look], events: dict[str, float]) -> bool:
    """Whether to look again. The first look is short, so a smaller rise is enough there."""
    return BASE in looks[-1] and _ratio(looks[-1], events) > (1 + THRESHOLD if len(looks) > 1 else _SUSPECT_RATIO)


def _ratio(look: Look, events: dict[str, float]) -> float:
    """What the head kept over what the base keeps in as many steps. More events may keep that much more memory.

    The allocator's drift is added to both, or a base that keeps nothing would make the ratio infinite.
    """
    more = events[HEAD] / events[BASE] if events.get(BASE) and events.get(HEAD) else 1
    allowed = _per_step(look, BASE) * look[HEAD].steps * max(1, more)
    return (look[HEAD].bytes + MOST_DRIFT_BYTES) / (allowed + MOST_DRIFT_BYTES)


def _per_step(look: Look, side: str) -> float:
    return look[side].bytes / look[side].steps


def _kept_by(state: str | None, measurement: Measurement) -> float:
    looks = measurement.growth.get(state or "")
    return _per_step(looks[-1], HEAD) if looks else 0
