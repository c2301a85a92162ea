"""What one event costs, clocked where it stands. Whole steps vary by more than a few cheap events add to them."""

import functools
import statistics
from collections.abc import Sequence
from dataclasses import replace

from torchtare.errors import in_one_line
from torchtare.metrics.quantity import Quantity
from torchtare.model import protocol
from torchtare.model.plan import HEAD
from torchtare.model.results import Interval, Row
from torchtare.model.samples import ClockedRound, cost
from torchtare.process.launcher import Hung
from torchtare.sampling import lanes, pacing
from torchtare.sampling.participants import Participant, ParticipantFailed
from torchtare.stats.intervals import interval_of_mean
from torchtare.stats.series import Series
from torchtare.verify import dry_run
from torchtare.verify.lineup import Lineup

_FEWEST_PROCESSES, _MOST_PROCESSES = 5, 8
_SCATTER_THAT_FEW_SETTLE, _SCATTER_THAT_MOST_SETTLE = 0.11, 0.22
"""The relative standard deviations at which the fewest and the most processes give a 99% interval of about 25%."""
_SHARE_OF_THE_TIME_LEFT = 0.05
"""A group whose fewest processes would take more than this share of `--time` is not clocked."""
_SECONDS_IN_A_STATE, _SHORTEST_TURN_SECONDS = 0.12, 0.0005
_FEWEST_ROUNDS = 3


class EventCost(Quantity):
    """It is measured on the head alone, and no overhead or verdict depends on it."""

    name = "event"

    def probe(self, lineup: Lineup) -> None:
        group, measurement, deadline = lineup.group, lineup.measurement, lineup.context.deadline
        states = measurement.alive(group.selected)
        heads = [each for each in lineup.participants(states) if each.side == HEAD and each.state != "absent"]
        # Dynamo would trace the clocking, and a first step cannot be repeated.
        if not (group.feature and heads and measurement.events.get(HEAD)) or group.first_step or lineup.compiles:
            return
        if _FEWEST_PROCESSES * _seconds_in_a_process(lineup, heads) > _SHARE_OF_THE_TIME_LEFT * deadline.left():
            return
        try:
            heads = _that_can_be_clocked(lineup, heads)
            _clock(lineup, heads)
        except ParticipantFailed as broken:
            if isinstance(broken.error, Hung):
                deadline.extend(group.timeout)
            warning = f"its events could not be clocked where they stand ({in_one_line(broken.error)})"
            measurement.warn(tuple(each.state for each in heads), warning)

    def added_to(self, row: Row, series: Series) -> Row:
        """A machine's speed drifts, so each process gives a share of its step, which is applied to the row's step."""
        shares, head = series.measurement.event_shares.get(row.state, []), row.sides[HEAD]
        if len(shares) < _FEWEST_PROCESSES or not head.events:
            return row
        share = interval_of_mean(shares, series.risk.alone)
        return replace(row, clocked_event=Interval(*(each * head.per_step.estimate / head.events for each in share)))


def share_of_the_step(rounds: list[ClockedRound]) -> float:
    """The mean of the middle half of the rounds. Another program can take the core for far longer than an event.

    The machine's speed changes from one turn to the next. The part of a turn that was not clocked shows by how much,
    and corrects for it, unless that part is too small to tell.
    """
    corrects = statistics.median(each.kept / cost(each.kept_steps) for each in rounds) < 0.5

    def share(each: ClockedRound) -> float:
        whole, rest = cost(each.kept_steps), cost(each.dropped_steps) - each.dropped
        slower = (whole - each.kept) / max(1, rest) if corrects else 1
        return (each.kept - each.dropped * slower) / whole

    left_out = (len(rounds) + 1) // 4
    return statistics.fmean(sorted(map(share, rounds))[left_out : len(rounds) - left_out])


def _that_can_be_clocked(lineup: Lineup, heads: list[Participant]) -> list[Participant]:
    assert lineup.group.feature
    with heads[0].started(lineup.leader.cores) as process:
        states = process.ask(protocol.FindClockedStates(lineup.group.feature)) or ()
    return [each for each in heads if each.state in states]


def _clock(lineup: Lineup, heads: list[Participant]) -> None:
    launcher, deadline = lineup.context.launcher, lineup.context.deadline
    overlap = dry_run.can_overlap([lineup.dry_runs[each] for each in heads], lineup.group.timeout)
    shares = lineup.measurement.event_shares
    while any(_wants_another(shares.get(each.state, [])) for each in heads):
        deadline.check()
        with lanes.opened(lineup.leader, _FEWEST_PROCESSES if overlap else 1) as claimed:
            outcomes = lanes.side_by_side(functools.partial(_clock_in_one_process, heads), claimed, launcher)
        for outcome in outcomes:
            for state, share in outcome.result().items():
                shares.setdefault(state, []).append(share)


def _wants_another(shares: list[float]) -> bool:
    """Beyond the fewest, processes are added only where they are both needed and enough for a sharp figure."""
    if len(shares) < _FEWEST_PROCESSES:
        return True
    scatter, mean = statistics.stdev(shares), statistics.fmean(shares)
    is_in_reach = _SCATTER_THAT_FEW_SETTLE * mean < scatter < _SCATTER_THAT_MOST_SETTLE * mean
    return is_in_reach and len(shares) < _MOST_PROCESSES


def _clock_in_one_process(heads: list[Participant], cores: Sequence[int]) -> dict[str, float]:
    """Returns the events' share of the step in each state. One process goes through them all, to be set up once."""
    shares: dict[str, float] = {}
    with heads[0].started(cores) as process:
        process.get_ready(pacing.warm_up(process.pace, process.setup.rhythm, 1))
        for each in heads:
            if shares:
                process.ask(protocol.LeaveState())
                process.ask(protocol.EnterState(each.state))
            shares[each.state] = share_of_the_step(process.ask(_request(each)))
        process.ask(protocol.CountEvents())  # Counting empties a profile, which leaving would otherwise export.
        process.ask(protocol.CleanUp())
    return shares


def _request(participant: Participant) -> protocol.ClockEvents:
    steps = participant.pace.stretch(_SHORTEST_TURN_SECONDS, participant.setup.rhythm)
    rounds = round(_SECONDS_IN_A_STATE / (2 * steps * participant.pace.seconds))
    return protocol.ClockEvents(steps, max(_FEWEST_ROUNDS, rounds))


def _seconds_in_a_process(lineup: Lineup, heads: list[Participant]) -> float:
    requests = {each: _request(each) for each in heads}
    start_up = min(lineup.dry_runs[each].pace.start_up for each in heads)
    return start_up + sum(2 * (asked.rounds + 1) * asked.steps * each.pace.seconds for each, asked in requests.items())
