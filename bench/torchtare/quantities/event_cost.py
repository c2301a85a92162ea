"""What one event costs, clocked where it stands. Whole steps vary by more than a few cheap events add to them."""

import statistics
from collections.abc import Iterator
from dataclasses import replace

from torchtare.engine.programs import Program, ProgramFailed
from torchtare.engine.quantity import Quantity
from torchtare.engine.series import Need, Series
from torchtare.engine.trial import Extra, LiveTrial
from torchtare.errors import in_one_line
from torchtare.model import protocol
from torchtare.model.plan import HEAD
from torchtare.model.results import SHARP_COST_PER_EVENT, Interval, Row
from torchtare.model.samples import ClockedRound, cost
from torchtare.stats.estimates import FIRST_TRIALS
from torchtare.stats.intervals import FEWEST_TRIALS, interval_of_mean

_FEWEST_PROCESSES, _MOST_PROCESSES = 5, 8
_SECONDS_IN_A_PROCESS, _MOST_SECONDS_IN_A_PROCESS, _SHORTEST_TURN_SECONDS = 0.12, 2.0, 0.0005
_FEWEST_ROUNDS = 3


class EventCost(Quantity):
    """It is measured on the head alone, and no overhead or verdict depends on it."""

    name = "event"

    def needs(self, series: Series, state: str) -> Iterator[Need]:
        """A gate takes what its trials give anyway."""
        program, done = series.measurement.programs[HEAD, state], len(series.trials((HEAD, state)))
        if _can_be_clocked(series, program) and not series.sides(state) and done < _MOST_PROCESSES:
            share = _share(series, state)
            wanted = SHARP_COST_PER_EVENT * share.estimate if share else 0
            if done < _FEWEST_PROCESSES or (share and wanted < share.margin < 2 * wanted):
                yield Need((program.key,), "short", max(1, _FEWEST_PROCESSES - done))

    def extra(self, series: Series) -> Extra | None:
        def clock(trial: LiveTrial) -> None:
            for member in [each for each in trial.members if _can_be_clocked(series, each.program)]:
                try:
                    member.samples.event_share = share_of_the_step(member.ask(_request(member.program)))
                except ProgramFailed as broken:
                    trial.members.remove(member)
                    warning = f"its events could not be clocked where they stand ({in_one_line(broken.error)})"
                    series.measurement.warn((member.program.state,), warning)

        states = series.measurement.alive(series.group.selected)
        is_wanted = len(series.trials()) < FIRST_TRIALS or any(any(self.needs(series, state)) for state in states)
        return clock if is_wanted else None

    def added_to(self, row: Row, series: Series) -> Row:
        """A machine's speed drifts, so each process gives a share of its step, which is applied to the row's step."""
        share, head = _share(series, row.state), row.sides[HEAD]
        if not (share and head.events):
            return row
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


def _share(series: Series, state: str) -> Interval | None:
    shares = [each.event_share for each in series.processes((HEAD, state)) if each.event_share is not None]
    return interval_of_mean(shares, series.risk.alone) if len(shares) >= FEWEST_TRIALS else None


def _can_be_clocked(series: Series, program: Program) -> bool:
    """Dynamo would trace the clocking, and a first step cannot be repeated."""
    found, request = program.inspection, _request(program)
    fits = 2 * (request.rounds + 1) * request.steps * program.pace.seconds < _MOST_SECONDS_IN_A_PROCESS
    is_possible = found.clocks_events and not (found.loaded.compiled or series.group.first_step)
    return fits and is_possible and program.key[0] == HEAD and bool(series.measurement.events.get(HEAD))


def _request(program: Program) -> protocol.ClockEvents:
    steps = program.pace.steps_in(_SHORTEST_TURN_SECONDS)
    rounds = round(_SECONDS_IN_A_PROCESS / (2 * steps * program.pace.seconds))
    return protocol.ClockEvents(steps, max(_FEWEST_ROUNDS, rounds))
