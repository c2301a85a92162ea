"""Decides what a group's next trial does: which programs it has, what they inherit, and for how long they step."""

import math
from collections.abc import Sequence
from dataclasses import replace

from torchtare.engine.lineup import Lineup
from torchtare.engine.placement import Placement
from torchtare.engine.programs import Program
from torchtare.engine.series import Kind, Need, Series, Trial
from torchtare.engine.trial import Course, Length
from torchtare.model.plan import DEFAULT_HORIZON, HEAD, Horizon

_SHORTEST_SECONDS, _MOST_SECONDS_FOR_A_SLOW_START = 0.15, 2.0
_TRIALS_AT_THE_FIRST_LENGTH = 8
_BRIEF_SHARE = 0.25
_SECONDS_TO_COUNT = 0.04
"""These are seconds at full speed, outside callgrind."""
_CALLS_TO_SPECIALIZE, _SECONDS_TO_SPECIALIZE = 10, 0.02
"""After so many calls, Python has rewritten a function's bytecode, which changes its count of instructions."""
_LEAST_SHARE_OF_THE_HORIZON, _LEAST_SECONDS_OF_A_CHECK = 0.1, 1.0
_LONGEST_CHECK, _LONGEST_DEFAULT_SECONDS = 3, 30
_SHARE_FOR_AN_ASKED_HORIZON, _SHARE_FOR_A_DEFAULT_HORIZON = 0.8, 0.4


def course(lineup: Lineup, series: Series, needs: Sequence[Need], placement: Placement, pilots: int) -> Course:
    """The needs are of one kind. So many pilots, each the first long trial of its programs, share the time left."""
    measurement, kind, sides = lineup.measurement, needs[0].kind, lineup.context.sides
    programs = [measurement.programs[key] for key in dict.fromkeys(key for need in needs for key in need.keys)]
    as_programs = any(need.as_programs for need in needs)
    programs = [_prepared(each, programs, kind, measurement.metric == "instructions", as_programs) for each in programs]
    most_steps, horizon, like = measurement.most_steps or math.inf, measurement.horizon, pilot(series, needs[0])
    made = Course({}, placement, exits=kind != "short", tears_down=kind == "long")
    if needs[0].steps:
        lengths = [Length(needs[0].steps)] * len(programs)
    elif kind == "short" or horizon is None:
        done = len(series.trials(*needs[0].keys))
        lengths = [_short(each, done, is_brief=all(need.tops_up for need in needs)) for each in programs]
        differ_in_torch = len({(side.launch.python, side.overlay) for side in sides}) > 1
        made = replace(made, times_imports=as_programs, with_torch=differ_in_torch)
    elif like:  # Later long trials repeat the pilot's steps, so that all estimate the same thing.
        processes = [like.processes[each.key] for each in programs]
        lengths = [whole(horizon) if each.is_whole else Length(each.steps) for each in processes]
    elif kind == "check":
        seconds = max(_LEAST_SECONDS_OF_A_CHECK, _LEAST_SHARE_OF_THE_HORIZON * horizon.seconds)
        lengths = [Length(math.ceil(_LEAST_SHARE_OF_THE_HORIZON * horizon.steps), seconds, _LONGEST_CHECK)] * len(
            programs
        )
    else:
        lengths = [whole(horizon)] * len(programs)
        waves = max(1, pilots / (1 if placement.is_alone else lineup.context.lanes // placement.lanes or 1))
        # A default horizon leaves room for the further trials that its pilot may call for.
        share = _SHARE_FOR_AN_ASKED_HORIZON if horizon.asked else _SHARE_FOR_A_DEFAULT_HORIZON
        allowance = share * lineup.context.deadline.left() / waves
        made = replace(made, allowance=allowance, least_share=0 if horizon.asked else _LEAST_SHARE_OF_THE_HORIZON)
    limited = (length._replace(most_steps=most_steps) for length in lengths)
    return replace(made, lengths=dict(zip(programs, limited, strict=True)))


def pilot(series: Series, need: Need) -> Trial | None:
    return next(iter(series.trials(*need.keys, kind="long")), None) if need.kind == "long" else None


def whole(horizon: Horizon) -> Length:
    """A default horizon ends early for very long steps. A program's slower side gets time for the other's steps."""
    most = math.inf if horizon.asked else max(_LONGEST_DEFAULT_SECONDS, 2 * horizon.seconds)
    return Length(horizon.steps, horizon.seconds, most)


def _short(program: Program, done: int, *, is_brief: bool) -> Length:
    """Steps average out the machine's noise but not a process's luck, so many short trials tell more than a few long.

    A trial is timed for about half as long as it takes to start, and for longer once many have not been enough.
    """
    pace, setup = program.pace, program.setup
    if setup.group.first_step:
        return Length(0)
    if setup.counted:
        return Length(max(pace.whole(2), pace.steps_in(_SECONDS_TO_COUNT)))
    seconds = max(_SHORTEST_SECONDS, min(pace.start_up / 2, _MOST_SECONDS_FOR_A_SLOW_START))
    seconds *= _BRIEF_SHARE if is_brief else max(1, done / _TRIALS_AT_THE_FIRST_LENGTH)
    seconds = max(min(seconds, DEFAULT_HORIZON.seconds), 2 * (setup.group.slice or 0))
    if setup.group.has_all_cores:  # Its threads spin, so a parent's imports may have slowed its inspection many times.
        return Length(max(pace.whole(2), pace.steps_in(0)), seconds)
    return Length(max(pace.whole(2), pace.steps_in(seconds)))


def _prepared(program: Program, company: list[Program], kind: Kind, counts: bool, as_program: bool) -> Program:
    setup, pace = program.setup, program.pace
    if as_program:
        setup = replace(setup, imports=replace(setup.imports, maps_libraries=True), inherits=False, bare=True)
    elif counts:
        settling = min(_CALLS_TO_SPECIALIZE, int(_SECONDS_TO_SPECIALIZE / pace.seconds))
        setup, pace = replace(setup, counted=True), replace(pace, warm_up=pace.warm_up + settling)
    elif kind != "short":
        # A further part of torch makes collections and the exit longer, though by little beside Dynamo.
        parts = {each.key: each.inspection.parts_of_torch for each in company}
        sides_differ = any(own != parts.get((HEAD, state), own) for (_, state), own in parts.items())
        common = set.intersection(*parts.values())
        bare = sides_differ or ("torch._dynamo" not in common and common != set.union(*parts.values()))
        # What a worker inherits was imported before its side's code was in place, so no pass may rest on that alone.
        may_pass = kind == "long" and len({each.key[0] for each in company}) > 1
        setup = replace(setup, inherits=not (bare or may_pass), bare=bare)
    return replace(program, setup=setup, pace=pace)
