"""The memory that steps keep. It hardly varies between processes, so a few looks settle it."""

import contextlib
import functools
import statistics
from collections.abc import Sequence
from dataclasses import replace

from torchtare.metrics import compile_path
from torchtare.metrics.quantity import Quantity
from torchtare.model import protocol
from torchtare.model.jobs import Reference, parts_of
from torchtare.model.plan import BASE, HEAD, Group
from torchtare.model.results import Check, Interval, Memory, Row
from torchtare.model.samples import Growth, Measurement
from torchtare.sampling.pacing import Rhythm
from torchtare.sampling.participants import Participant, ParticipantFailed
from torchtare.stats import verdicts
from torchtare.stats.series import Series
from torchtare.verify.lineup import Lineup

Look = dict[str, Growth]
"""What one fresh process of each side kept."""

GROWS = "it keeps memory with each step, and had not stopped growing when measuring ended"
THRESHOLD = 0.25
"""It is wide because a list or a vector grows in jumps, which a stretch of steps can cut at any place."""
SHORT_LOOK_SECONDS, LONG_LOOK_SECONDS = 0.2, 2.0
"""For how long memory has to keep growing to be reported, and for how long to fail a gate."""

_LONG_LOOKS = 2
_SUSPECT_RATIO = 1.05
_FIRST_STRETCH_SECONDS, _FEWEST_STEPS = 0.03, 4
_USUAL_DRIFT_BYTES, _MOST_DRIFT_BYTES = 600, 8192
"""Free lists and malloc's own caches move by this much in a stretch of steps that keeps nothing."""
_PLENTY_OF_BYTES = 64 << 20
_MOST_BYTES_IN_FULL_QUEUES = 1 << 30
"""A queue that could come to hold more is bounded only in name."""
_SPARE_BYTES_OF_A_QUEUE = 16 * 544
"""A deque keeps up to 16 of its blocks when it shrinks."""
_SECONDS_TO_CLEAN_UP = 2.0


class KeptMemory(Quantity):
    name = "memory"

    def probe(self, lineup: Lineup) -> None:
        if lineup.group.first_step and not lineup.group.feature:
            return
        for state in lineup.measurement.alive(lineup.group.selected):
            while not _has_looked(lineup, state):
                lineup.measurement.growth.pop(state, None)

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


def growth(participant: Participant, rhythm: Rhythm, seconds: float) -> Growth | None:
    """Run stretches of steps that double for as long as each adds memory, so that a bounded buffer gets to fill.

    Both sides take the same steps, and so meet a buffer's reallocations alike. None means that malloc does not tell.
    """
    pace = participant.pace
    steps = first = rhythm.whole(max(_FEWEST_STEPS, pace.stretch(_FIRST_STRETCH_SECONDS, rhythm)))
    participant.ask(protocol.ReadMemory())  # The first reading allocates what the later ones reuse.
    if (before := participant.ask(protocol.ReadMemory())) is None:
        return None
    while True:
        for run in pace.runs(steps):
            participant.ask(protocol.RunSteps(run))
        after = participant.ask(protocol.ReadMemory()) or 0
        if (added := after - before) <= _USUAL_DRIFT_BYTES:
            return Growth(steps, 0)
        is_clear = added > _MOST_DRIFT_BYTES
        too_long = 2 * steps * pace.seconds > (seconds if is_clear else LONG_LOOK_SECONDS)
        # The stretches so far and the next one come to under four times this one.
        is_last = 4 * steps + pace.warm_up + pace.steps(3) > pace.most_steps
        could_clear = added * max(1, LONG_LOOK_SECONDS / (steps * pace.seconds)) > _MOST_DRIFT_BYTES
        if not could_clear or is_last or (steps > first and (too_long or added > _PLENTY_OF_BYTES)):
            return _outside_queues(participant, steps, after, added) if is_clear and steps > first else Growth(steps, 0)
        participant.ask(protocol.NoteBoundedQueues())
        before, steps = participant.ask(protocol.ReadMemory()) or 0, 2 * steps


def _outside_queues(participant: Participant, steps: int, in_use: int, added: int) -> Growth:
    """Leave out what the stretch put into bounded queues, by taking it out of them and reading the memory again."""
    if not (times_to_fill := participant.ask(protocol.DropQueuedItems())):
        return Growth(steps, added)
    queued = max(0, in_use - (participant.ask(protocol.ReadMemory()) or 0))
    left = added - queued if queued * times_to_fill <= _MOST_BYTES_IN_FULL_QUEUES else added
    drift = _MOST_DRIFT_BYTES + min(queued, _SPARE_BYTES_OF_A_QUEUE)
    return Growth(steps, left if left > drift else 0, has_dropped_items=True)


def _has_looked(lineup: Lineup, state: str) -> bool:
    """Returns False if a script has shown its length, and so is to be looked at again within that."""
    try:
        _look_until_settled(lineup, state)
    except ParticipantFailed as broken:
        if lineup.learn_length(broken):
            return False
        lineup.after_failure(broken)
    return True


def _look_until_settled(lineup: Lineup, state: str) -> None:
    """Growth has to show again, for longer and in fresh processes, before it gets a warning or fails a gate."""
    measurement, participants = lineup.measurement, lineup.participants((state,))
    horizon, baseline = lineup.group.horizon, measurement.alive(lineup.group.selected)[0]
    long = LONG_LOOK_SECONDS
    if horizon and horizon.asked:  # A stretch is as long as all before it together.
        long = max(long, horizon.seconds, horizon.steps * participants[0].pace.seconds)
    for seconds in (SHORT_LOOK_SECONDS, *[long] * _LONG_LOOKS):
        grown = lineup.untimed(functools.partial(_examine, lineup, seconds), participants)
        look = {each.side: found for each, found in zip(participants, grown, strict=True) if found}
        if len(look) < len(participants):
            if not lineup.group.first_step:
                measurement.warn((state,), "memory was not measured: that needs the malloc of glibc 2.33 or later")
            return
        looks = measurement.growth.setdefault(state, [])
        looks.append(look)
        may_be_filling = len(looks) == 1 and not _keeps_its_records(lineup.group, state)
        if not (_is_suspect(looks, measurement.events) or (may_be_filling and _grows(state, baseline, measurement))):
            return


def _keeps_its_records(group: Group, state: str) -> bool:
    """A built-in feature that grows is known to go on growing, so a longer look would only take time."""
    built_in = (
        isinstance(each, Reference) and each.source.startswith("torchtare_features.")
        for each in parts_of(group.feature)
    )
    return state == "active" and all(built_in)


def _grows(state: str, baseline: str | None, measurement: Measurement) -> bool:
    usual = _kept_by(baseline, measurement) if state != baseline else 0
    return _kept_by(state, measurement) > usual * (1 + THRESHOLD)


def _examine(lineup: Lineup, seconds: float, participant: Participant, cores: Sequence[int]) -> Growth | None:
    """The same process also shows what the compiler did, since compiling in another would take as long again."""
    lineup.context.deadline.check()
    weighed = replace(participant.setup, job=replace(participant.setup.job, weighs_memory=True))
    with compile_path.warmed_up(lineup, replace(participant, setup=weighed), cores) as warm:
        compile_path.note(lineup, warm)
        found = None if lineup.group.first_step else growth(warm, lineup.leader.rhythm, seconds)
        if found and found.has_dropped_items:
            with contextlib.suppress(ParticipantFailed):  # A clean-up may wait for those items, or count them.
                warm.ask(protocol.CleanUp(), _SECONDS_TO_CLEAN_UP)
        else:
            warm.finish([])
    return found


def _is_suspect(looks: Sequence[Look], events: dict[str, float]) -> bool:
    """Whether to look again. The first look is short, so a smaller rise is enough there."""
    return BASE in looks[-1] and _ratio(looks[-1], events) > (1 + THRESHOLD if len(looks) > 1 else _SUSPECT_RATIO)


def _ratio(look: Look, events: dict[str, float]) -> float:
    """What the head kept over what the base keeps in as many steps. More events may keep that much more memory.

    The allocator's drift is added to both, or a base that keeps nothing would make the ratio infinite.
    """
    more = events[HEAD] / events[BASE] if events.get(BASE) and events.get(HEAD) else 1
    allowed = _per_step(look, BASE) * look[HEAD].steps * max(1, more)
    return (look[HEAD].bytes + _MOST_DRIFT_BYTES) / (allowed + _MOST_DRIFT_BYTES)


def _per_step(look: Look, side: str) -> float:
    return look[side].bytes / look[side].steps


def _kept_by(state: str | None, measurement: Measurement) -> float:
    looks = measurement.growth.get(state or "")
    return _per_step(looks[-1], HEAD) if looks else 0
