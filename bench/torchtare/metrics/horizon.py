"""The horizon: long runs that check the short replicates, and the total, which adds what is put off until the end."""

import functools
import math
import random
import statistics
import sys
from dataclasses import replace

from torchtare.errors import SetupError
from torchtare.metrics.quantity import Quantity
from torchtare.model.plan import BASE, HEAD
from torchtare.model.results import Check, Coverage, Row
from torchtare.model.samples import LongRun, Measurement, Question, Unmeasured
from torchtare.model.workloads import Script
from torchtare.sampling import lanes, long_runs
from torchtare.sampling.long_runs import Length
from torchtare.sampling.participants import Participant, ParticipantFailed
from torchtare.sampling.samplers import Conditions
from torchtare.stats import ratios, verdicts
from torchtare.stats.intervals import FIRST_LOOK, looks
from torchtare.stats.ratios import FIRST_LONG_LOOK, Ratio
from torchtare.stats.series import Series
from torchtare.verify import dry_run
from torchtare.verify.lineup import Lineup

RAN_OUT = "its horizon was cut because the workload ran out of input; make the input repeat, as with itertools.cycle"
TOOK_TURNS = "its long runs took turns for want of a second core, so any work that goes by the clock weighs double"
NEVER_ENDS = (
    "its process does not end by itself, as when a thread or a child is never stopped, so its exit was cut short"
)
STOPPED = (
    "the script was stopped at the horizon, so its code after the loop was not measured; "
    "to include that, give it a --horizon that it ends within"
)
_LONGEST_DEFAULT_SECONDS = 30
_SPARE_STEPS = 1.15
"""A run gets so many more steps than its time asks for, so that both of a pair end on the same count."""
_LIKE_SPEED = 2
_MOST_PAIRS_FOR_A_SIZE = 8
_MOST_REPLICATES_BEFORE_A_LONG_PAIR = 12
_SECONDS_TO_START_AND_END = 1.0
_LEAST_SHARE_OF_THE_HORIZON = 0.02
_LEAST_SECONDS_IN_STEPS = 0.2
"""Fewer would save little beside starting and ending a pair, and the noise of its exit would swamp them."""
_SHARE_OF_THE_INPUT = 0.9
_LEAST_EXIT_TO_SHOW = 0.015


class LongRuns(Quantity):
    name = "total"

    def wants_follow_up(self, series: Series) -> bool:
        done = series.measurement.long_runs
        return any(question not in done or _wants_more(series, question) for question in series.questions())

    def follow_up(self, lineup: Lineup, series: Series, seconds: float) -> None:
        """Give each question its first long pair, within so many seconds, or give more pairs to those in doubt."""
        measurement, questions = lineup.measurement, series.questions()
        if first := [each for each in questions if each not in measurement.long_runs]:
            first = [each for each in first if not _can_wait(series, each, seconds)]
            if first and not measurement.long_runs:
                measurement.horizon_share = _share_that_fits(lineup, series, first, seconds)
            for question in first:
                _run(lineup, series, question)
            return
        in_doubt = [each for each in questions if _wants_more(series, each)]
        can_fail = [each for each in in_doubt if (ratio := series.ratio_for(each)) and ratio.limit]
        for question in can_fail or in_doubt:  # A figure that cannot fail the run waits for those that can.
            done = len(measurement.long_runs.get(question, []))
            # Until they have an interval, each further pair may show that the first was only noise.
            is_judged = done >= FIRST_LONG_LOOK and question in can_fail
            goal = next(size for size in looks() if size > done) if is_judged else done + 1
            for _ in range(goal - done):
                _run(lineup, series, question)

    def added_to(self, row: Row, series: Series) -> Row:
        if (horizon := series.group.horizon) is None:
            return row
        runs = series.long_runs(row.state)
        covered = _coverage(series, row.state)
        warnings = [NEVER_ENDS] * any(each.teardown is None for each in runs)
        if not runs:
            warnings.append("time ran out before it could run for long, so costs that come later were not looked for")
        elif series.measurement.most_steps:
            warnings.append(RAN_OUT)
        elif series.measurement.horizon_share < 1 and not horizon.asked:
            warnings.append("its horizon was cut to fit the time; raise --time to look for costs that come later")
        if isinstance(series.group.workload, Script) and not all(each.is_whole for each in runs):
            warnings.append(STOPPED)
        change, overhead = series.change(row.state), series.overhead_ratio(HEAD, row.state)
        if any(each and each.contradicted and each.long[0][0].took_turns for each in (change, overhead)):
            warnings.append(TOOK_TURNS)
        checks = []
        if change and runs:
            verdict = change.verdict_on_total(complete=series.reached_horizon(row.state))
            checks.append(Check(self.name, change.of_total(change.floor), verdict))
        return replace(
            row,
            warnings=row.warnings + warnings,
            checks=row.checks + checks,
            horizon=covered,
            total_overhead=overhead.of_total(_LEAST_EXIT_TO_SHOW) if overhead and overhead.long else None,
        )


def seconds_for_the_first_pairs(series: Series) -> float:
    """About how long the group's whole horizon takes, if its pairs have to take turns."""
    return sum(
        _SECONDS_TO_START_AND_END + sum(_whole_length(series, question, key)[1] for key in question)
        for question in series.questions()
    )


def _coverage(series: Series, state: str) -> Coverage:
    """The least that any side of the row was run for, in its longest run."""
    longest = [
        max(own, key=lambda each: each.steps)
        for side in (HEAD, BASE)
        if (own := [each for each in series.long_runs(state) if each.side == side])
    ]
    return Coverage(
        min((each.steps for each in longest), default=0), min(map(ratios.seconds_in_steps, longest), default=0)
    )


def _wants_more(series: Series, question: Question) -> bool:
    """A figure that cannot fail the run gets pairs until its size is known, and any other until it is decided."""
    if (ratio := series.ratio_for(question)) is None:
        return False
    is_change = question[0][0] != question[1][0]
    if not (ratio.contradicted or ratio.exit_matters(max(ratio.floor, 0 if is_change else _LEAST_EXIT_TO_SHOW))):
        return False
    few = len(ratio.long) < FIRST_LONG_LOOK
    if not is_change:
        vague = len(ratio.long) < _MOST_PAIRS_FOR_A_SIZE and not ratio.size_is_known
        return few or vague or (ratio.contradicted and series.standing(question[0][1]) == "unsure")
    found = [verdicts.verdict(ratio.of_steps, ratio.threshold), ratio.verdict_on_total()]
    if "slower" in found:  # The gate fails whatever the other turns out to be, so only the figure wants more pairs.
        return few and not ratio.size_is_known
    return few or "unsure" in found


def _can_wait(series: Series, question: Question, seconds: float) -> bool:
    """A row that looks slower may never need a horizon of many long steps, so its replicates get a few looks first."""
    change, horizon = _change_of(series, question), series.group.horizon
    if not change or not horizon or horizon.asked or len(change.short) >= _MOST_REPLICATES_BEFORE_A_LONG_PAIR:
        return False
    whole = _whole_length(series, question, question[0])[1]
    looks_slower = change.of_short.estimate > 1 + change.floor
    is_open = len(change.short) < FIRST_LOOK or not verdicts.change_is_decided(
        change.short, change.risk, change.threshold
    )
    return looks_slower and is_open and 2 * horizon.seconds < whole < seconds / 2


def _change_of(series: Series, question: Question) -> Ratio | None:
    return series.ratio_for(question) if question[0][0] != question[-1][0] else None


def _has_failed(series: Series, question: Question) -> bool:
    """Whether the replicates have decided that the row is slower, so that a long pair can only add to its figure."""
    change = _change_of(series, question)
    if not change or len(change.short) < FIRST_LOOK or verdicts.verdict(change.of_steps, change.threshold) != "slower":
        return False
    return change.of_short.low > 1 and verdicts.change_is_decided(change.short, change.risk, change.threshold)


def _whole_length(series: Series, question: Question, key: tuple[str, str]) -> tuple[int, float]:
    """The steps of one run at the whole horizon, and the seconds that they should take.

    Runs of a like speed take the same steps, so that what recurs in the workload hits them alike.
    """
    horizon, paces = series.group.horizon, [series.measurement.seconds_per_step[each] for each in question]
    assert horizon
    own = series.measurement.seconds_per_step[key]
    if series.steps.values(key):
        aside = series.measurement.aside_per_step
        paces = [
            statistics.geometric_mean(series.steps.values(each) or [own]) + aside.get(each, 0) for each in question
        ]
        own = paces[question.index(key)]
    pace = min(paces) if max(paces) < _LIKE_SPEED * min(paces) else own
    steps = max(horizon.steps, math.ceil(_SPARE_STEPS * horizon.seconds / pace))
    if not horizon.asked:
        longest = _SPARE_STEPS * horizon.seconds if _has_failed(series, question) else _LONGEST_DEFAULT_SECONDS
        steps = min(steps, math.ceil(longest / pace))
    return steps, steps * own


def _share_that_fits(lineup: Lineup, series: Series, questions: list[Question], seconds: float) -> float:
    """The default horizon gets the seconds that it is offered. One that was asked for may use all that are left."""
    with lanes.opened(lineup.leader, _lanes_wanted(lineup)) as claimed:
        join = max if len(claimed) > 1 else sum
    in_steps = sum(join(_whole_length(series, question, key)[1] for key in question) for question in questions)
    start_up = min(done.pace.start_up for done in lineup.dry_runs.values())
    fixed = len(questions) * (_SECONDS_TO_START_AND_END + 2 * start_up)
    horizon = lineup.group.horizon
    if horizon and horizon.asked and fixed + in_steps < lineup.context.deadline.left():
        return 1
    spare = max(seconds - fixed, len(questions) * _LEAST_SECONDS_IN_STEPS)
    return min(1, max(_LEAST_SHARE_OF_THE_HORIZON, spare / in_steps))


def _lanes_wanted(lineup: Lineup) -> int:
    """Two runs can go at once if each needs one core and no GPU."""
    one_core = len(lineup.leader.cores) == 1 and lineup.group.processes == 1
    return 2 if one_core and lineup.group.name.device == "cpu" and not lineup.measurement.runs_collide else 1


def _run(lineup: Lineup, series: Series, question: Question) -> None:
    """Add one long pair, unless its row has failed meanwhile. Raises OutOfTime."""
    measurement, context, horizon = lineup.measurement, lineup.context, lineup.group.horizon
    everyone = {(each.side, each.state): each for each in lineup.participants(measurement.alive(lineup.group.selected))}
    if not horizon or not all(key in everyone for key in question):
        return
    earlier, share = measurement.long_runs.get(question, []), measurement.horizon_share
    lengths = {}
    for key in question:
        whole_steps, whole_seconds = _whole_length(series, question, key)
        steps = lineup.leader.rhythm.whole(math.ceil(share * whole_steps))
        most = share * _LONGEST_DEFAULT_SECONDS
        if horizon.asked:  # Even the least share of it may be more than there is time for.
            most = math.inf if share == 1 else max(most, min(share * whole_seconds, context.deadline.left() / 4))
        lengths[everyone[key]] = Length(steps, share * horizon.seconds, most)
        if measurement.most_steps:
            lengths[everyone[key]] = Length(min(steps, measurement.most_steps), 0, most)
        if measurement.runs_to_its_end:
            lengths[everyone[key]] = Length(sys.maxsize, 0, most)
    dry_runs = [lineup.dry_runs[each] for each in lengths]
    # What a worker inherits was imported before its side's code was in place, so no pass may rest on that alone.
    inherits = question[0][0] == question[-1][0] or _has_failed(series, question)
    # A part of torch that only one run imports makes only that one's collections and exit longer.
    bare = dry_runs[0].parts_of_torch != dry_runs[-1].parts_of_torch
    lengths = {
        replace(each, setup=replace(each.setup, inherits=inherits and not bare, bare=bare)): length
        for each, length in lengths.items()
    }
    began = context.deadline.now()
    try:
        # Further pairs from the same two parents would all share one bias.
        if earlier and len({each.setup.launch(each.runs_as) for each in lengths}) > 1:
            lineup.renew_parents(list(lengths), -len(earlier))
        _keep(measurement, question, _sample(lineup, lengths, dry_runs))
    except long_runs.InputRanOut as short:  # The pair is tried again, with room for a longer warm-up.
        measurement.most_steps = max(1, int(_SHARE_OF_THE_INPUT * short.steps))
    except ParticipantFailed as broken:
        lineup.after_failure(broken)
    except SetupError as error:
        measurement.drop(tuple(state for _, state in question), Unmeasured("failed", str(error)))
    measurement.seconds_in_long_runs += context.deadline.now() - began


def _keep(measurement: Measurement, question: Question, pair: list[LongRun]) -> None:
    """Once a script has ended within the horizon, it always runs to its end, so that both of a pair do the same."""
    if any(run.is_whole for run in pair) and not measurement.runs_to_its_end:
        measurement.runs_to_its_end, measurement.horizon_share = True, 1
        measurement.long_runs.clear()
        if not all(run.is_whole for run in pair):
            return
    measurement.long_runs.setdefault(question, []).append(pair)


def _sample(lineup: Lineup, lengths: dict[Participant, Length], dry_runs: list[dry_run.DryRun]) -> list[LongRun]:
    """Two copies that use files or sockets may break each other when they run at once. They then take turns."""
    overlap = dry_run.can_overlap(dry_runs, lineup.group.timeout)
    conditions = Conditions((), lineup.leader.rhythm, random.Random(), lineup.context.deadline, overlap)
    with lanes.opened(lineup.leader, _lanes_wanted(lineup)) as claimed:
        try:
            sample = functools.partial(long_runs.run, lengths, claimed)
            runs = lineup.within_the_gpu(sample, list(lengths), conditions)
            return [next(run for run in runs if (run.side, run.state) == (each.side, each.state)) for each in lengths]
        except ParticipantFailed:
            if len(claimed) == 1 or not any(done.used_io for done in dry_runs):
                raise
    lineup.measurement.runs_collide = True
    return _sample(lineup, lengths, dry_runs)
