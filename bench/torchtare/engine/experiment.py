"""One group's way from its inspection to its rows. It offers the loop one task at a time."""

import functools
import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from torchtare.engine import courses, doubt, refusals, trial
from torchtare.engine.context import RunContext
from torchtare.engine.lineup import Lineup
from torchtare.engine.placement import Placement, place, was_misplaced
from torchtare.engine.programs import ProgramFailed
from torchtare.engine.quantity import Quantity
from torchtare.engine.reach import Reach
from torchtare.engine.series import Kind, Measurement, Need, Series, Trial
from torchtare.errors import SetupError
from torchtare.model.jobs import Combination, Launch
from torchtare.model.plan import Group, Metric
from torchtare.model.results import Row
from torchtare.model.samples import Key, Stage, Unmeasured
from torchtare.stats.estimates import FIRST_TRIALS
from torchtare.stats.intervals import FEWEST_TRIALS, Risk

OUT_OF_TIME = "not measured: time ran out first; raise --time or select fewer rows"
Lanes = Sequence[Sequence[int]]
FIRST_FIGURES, WATCH, INSPECTION, DEAR_FIGURES, PILOT, UNDECIDED, TOP_UP = range(7)
"""The ranks of tasks, from the most pressing. Every row gets a figure before any gets a sharp one."""
_SECONDS_OF_A_CHEAP_TRIAL = 2.0
"""A dearer group waits until all have been inspected, so that it cannot use up the time of cheaper ones."""
_SHORT_TRIALS_IN_A_GENERATION = 2
_USUAL_SECONDS_FOR_A_FIGURE = 60


@dataclass(frozen=True, eq=False)
class Task:
    rank: int
    stage: Stage
    activity: str
    run: Callable[[Lanes], Callable[[], None]]
    """It runs in a thread of its own. What it returns takes the result in, and is called by the loop."""
    is_alone: bool
    lanes: int = 1
    kind: Kind | None = None
    keys: frozenset[Key] = frozenset()
    launches: frozenset[Launch] = frozenset()
    """It is empty unless its programs have several parents."""
    needs_new_parents: bool = False


class Experiment:
    def __init__(self, group: Group, context: RunContext, metric: Metric, quantities: Sequence[Quantity], risk: Risk):
        self.context, self._quantities, self._risk = context, quantities, risk
        for_a_figure = math.inf if context.time_is_set else _USUAL_SECONDS_FOR_A_FIGURE
        self.measurement = Measurement(metric, group.horizon, seconds_for_a_figure=for_a_figure)
        self.lineup = Lineup(group, context, self.measurement)
        self.running: list[Task] = []
        self.seconds = 0.0
        """How long its tasks have taken."""
        self.is_inspected = False
        self._reach: Reach | None = None
        """It is set until the group has been watched."""
        self.needs: list[Need] = []
        self._unserved: list[Need] = []
        self.rank: int | None = INSPECTION
        """The rank of its next task. It is None if those that are running may be all that it needs."""

    @property
    def group(self) -> Group:
        """The inspection of a program can change what its step is."""
        return self.lineup.group

    @property
    def series(self) -> Series:
        return Series(self.group, self.measurement, self._risk)

    @property
    def is_open(self) -> bool:
        alive = self.measurement.alive(self.group.selected)
        return bool(self.running or self.needs or (alive and not self.is_inspected))

    @property
    def has_a_long_trial(self) -> bool:
        return any(each.kind != "short" for each in self.measurement.trials)

    @property
    def lacks_a_figure(self) -> bool:
        return any(map(self._has_too_few_trials, self.measurement.alive(self.group.selected)))

    def watch_first(self, reach: Reach) -> None:
        self._reach, self.rank = reach, WATCH

    def next_task(self, pilots: int) -> Task:
        """Call this only while it has a `rank`. `pilots` is how many groups still need a long trial."""
        if self.is_inspected:
            return self._trial(self.series, self._unserved, pilots)
        is_alone = self.group.name.device != "cpu" or self.group.processes > 1 or self.cores > 1
        if self._reach:
            activity = "watching whether the change reaches it"
            return Task(WATCH, "verifying", activity, functools.partial(self._watch, self._reach), is_alone)
        return Task(INSPECTION, "verifying", "preparing and inspecting", self._inspect, is_alone)

    def set_running(self, tasks: list[Task]) -> None:
        self.running, series = tasks, self.series
        needs = [(self._rank(series, need), need) for need in self.needs if need.trials > len(self._under_way(need))]
        needs.sort(key=lambda each: (each[0], -len(each[1].keys), len(series.trials(*each[1].keys, kind=each[1].kind))))
        self._unserved = [need for _, need in needs]
        first = WATCH if self._reach else INSPECTION
        self.rank = (needs[0][0] if needs else None) if self.is_inspected or tasks else first

    @property
    def cores(self) -> int:
        return 1 if self.lineup.is_narrowed else self.group.cores_wanted(self.context.launcher.threads)

    def forecast(self) -> float:
        """About how many more seconds its rows need in order to be decided, if they go on as they have begun."""
        series, seconds = self.series, 0.0
        for kind in {need.kind for need in self.needs if not need.tops_up}:
            own = [need for need in self.needs if need.kind == kind and not need.tops_up]
            earlier = [each.seconds / len(each.processes) for each in series.trials(kind=kind)]
            each = statistics.fmean(earlier) if earlier else self._seconds_of_the_horizon()
            seconds += each * len({key for need in own for key in need.keys}) * max(need.trials for need in own)
        if any(each.share < 1 for each in series.trials(kind="long")):  # A pilot gets a part of the time that is left.
            seconds += 2 * len(self.measurement.programs) * self._seconds_of_the_horizon()
        return seconds

    def rows(self, why_unfinished: str = OUT_OF_TIME, *, with_long_trials: bool = True) -> list[Row]:
        """The rows as they stand. One with too few trials for an interval has failed, for the given reason."""
        group, own = self.group, self.measurement
        closed = refusals.applied(own, group, dict(self.context.refused[group.name.id]))
        closed.drop(tuple(filter(self._has_too_few_trials, group.selected)), Unmeasured("failed", why_unfinished))
        if group.name.feature in self.context.required and not closed.alive(group.selected):
            for state, why in closed.unmeasured.items():
                if why.status == "skipped" and not why.is_unreached:
                    reason = f"'{group.name.feature}' is required, and {why.reason}"
                    closed.unmeasured[state] = Unmeasured("failed", reason)
        if not with_long_trials:
            closed = replace(closed, horizon=None, trials=[each for each in own.trials if each.kind == "short"])
        return [self._row(state, Series(group, closed, self._risk)) for state in group.selected]

    def _row(self, state: str, series: Series) -> Row:
        group, why = self.group, series.measurement.unmeasured.get(state)
        members = group.feature.members if isinstance(group.feature, Combination) else ()
        row = Row(
            group.name.without_secrets,
            state,
            group.version,
            group.threshold,
            why.status if why else "ok",
            why.reason if why else None,
            metric=self.measurement.metric,
            members={each.name: each.nearest(state) for each in members if each.nearest(state) != each.states[0]},
            threads=group.threads,
            has_own_threads=group.is_a_program and not group.threads,
            unreached=bool(why and why.is_unreached),
            uncompared="same code" if why and why.is_same_code else None,
        )
        for quantity in () if why else self._quantities:
            row = quantity.added_to(row, series)
        return row if why else replace(row, doubt=doubt.of(row, series, self.forecast()))

    def _has_too_few_trials(self, state: str) -> bool:
        series, keys = self.series, self.measurement.keys(state)
        return len(series.values(lambda each: min(each.per_step[key] for key in keys))) < FEWEST_TRIALS

    def _seconds_of_the_horizon(self) -> float:
        """What one process takes, with a second to start and to exit."""
        length = courses.whole(self.measurement.horizon) if self.measurement.horizon else trial.Length(0)
        pace = max(each.pace.seconds for each in self.measurement.programs.values())
        return 1 + min(length.most_seconds, max(length.seconds, length.steps * pace))

    def _under_way(self, need: Need) -> list[Task]:
        return [task for task in self.running if task.kind == need.kind and task.keys.issuperset(need.keys)]

    def _rank(self, series: Series, need: Need) -> int:
        done = series.trials(*need.keys, kind=need.kind)
        if need.kind != "short":
            return UNDECIDED if done else PILOT
        if len(done) + len(self._under_way(need)) >= FIRST_TRIALS:
            return TOP_UP if need.tops_up else UNDECIDED
        seconds = sum(each.pace.start_up for each in self.measurement.programs.values())
        return DEAR_FIGURES if seconds > _SECONDS_OF_A_CHEAP_TRIAL else FIRST_FIGURES

    def _watch(self, reach: Reach, lanes: Lanes) -> Callable[[], None]:
        context = replace(self.context, cores=list(lanes[0] or self.context.cores))
        skipped = reach.skipped(context, self.group, self.measurement.horizon)

        def take_in() -> None:
            self._reach, self.rank = None, INSPECTION
            for state, why in skipped.items():
                self.measurement.drop((state,), why)

        return take_in

    def _inspect(self, lanes: Lanes) -> Callable[[], None]:
        try:
            self.lineup.inspect(lanes[0])
            for quantity in self._quantities if self.measurement.programs else ():
                quantity.after_the_inspections(self.lineup, lanes[0])
        except SetupError as error:  # A parent that was killed costs this group, and the next gets a new one.
            self.measurement.drop(self.group.states, Unmeasured("failed", str(error)))
        return self._ask_the_quantities

    def _ask_the_quantities(self) -> None:
        series, alive = self.series, self.measurement.alive(self.group.selected)
        self.is_inspected = True
        self.needs = [need for each in self._quantities for state in alive for need in each.needs(series, state)]
        self.set_running(self.running)

    def _trial(self, series: Series, needs: list[Need], pilots: int) -> Task:
        """A trial for the first need, which also serves as many of the others as fit."""
        lineup, first, kind = self.lineup, needs[0], needs[0].kind
        programs = self.measurement.programs.values()
        placement = place(programs, kind, room_for=lineup.room_for, collide=lineup.collide)
        like, served, keys = courses.pilot(series, first), [], set(first.keys)
        for need in needs:
            is_alike = (need.kind, need.steps) == (kind, first.steps) and courses.pilot(series, need) is like
            if is_alike and len(keys.union(need.keys)) <= max(placement.most, len(first.keys)):
                served.append(need)
                keys.update(need.keys)
        course = courses.course(lineup, series, served, placement, pilots)
        extras = [extra for each in self._quantities if kind == "short" and (extra := each.extra(series))]
        course = replace(course, extras=extras, after_each_round=self._watch_the_gpu)
        # A fork inherits its parent's luck, which cancels only if all programs of the trial have the same parent.
        launches = frozenset(each.launch for each in course.lengths)
        has_bias = len(launches) > 1 and not any(each.counted for each in launches)
        generation = self.context.launcher.generation(launches) if has_bias else None
        used = [each for each in series.trials(*first.keys, kind=kind) if each.generation == generation]
        most = _SHORT_TRIALS_IN_A_GENERATION if kind == "short" and not placement.is_alone else 1
        return Task(
            self._rank(series, first),
            "replicates" if kind == "short" else "long_runs",
            "timing short trials" if kind == "short" else "running a long trial",
            functools.partial(self._run, course, kind, like.share if like else 1, generation),
            placement.is_alone,
            placement.lanes,
            kind,
            frozenset(keys),
            launches if generation is not None else frozenset(),
            needs_new_parents=generation is not None and len(used) + len(self._under_way(first)) >= most,
        )

    def _run(
        self, course: trial.Course, kind: Kind, share: float, generation: int | None, lanes: Lanes
    ) -> Callable[[], None]:
        now, metric = self.context.deadline.now, self.measurement.metric
        began, first = now(), next(iter(course.lengths))
        course = replace(course, placement=course.placement.on(len(lanes)))
        self.lineup.turn_to_its_gpu()
        try:
            if generation is not None:  # The parents then import at the same time.
                self.context.launcher.wait_until_ready({each.launch for each in course.lengths}, first.setup.preload)
            samples, covered = trial.run(course, lanes)
        except (ProgramFailed, trial.InputRanOut, SetupError) as error:
            return functools.partial(self._after_failure, error, course.placement, len(course.lengths), len(lanes))
        was_narrowed = first.setup.group.cores != self.group.cores
        if misplaced := [each for each in samples if was_misplaced(course.placement, each, was_narrowed=was_narrowed)]:
            return functools.partial(self._place_otherwise, [(each.side, each.state) for each in misplaced])
        processes = {(each.side, each.state): replace(each, generation=generation) for each in samples}
        per_step = {key: cost for key, each in processes.items() if (cost := each.per_step(metric))}
        done = Trial(kind, processes, per_step, now() - began, min(share, covered), generation)
        return functools.partial(self._add, done)

    def _add(self, done: Trial) -> None:
        self.measurement.trials.append(done)
        self.lineup.check_that_it_fired(done)
        if (room := self.lineup.room_for) and room < len(self.measurement.programs):
            how = "one worker, so whole processes" if room == 1 else f"{room} workers, so sets of them"
            where = "the GPU has" if self.group.name.device == "cuda" else "a lock or a port that it holds leaves"
            warning = f"{where} room for only {how} ran one after another, which is noisier"
            self.measurement.warn(self.group.states, warning)
        self._ask_the_quantities()

    def _place_otherwise(self, keys: list[Key]) -> None:
        for found in (self.measurement.programs[key].inspection for key in keys):
            found.only_computes, found.tells_the_time = False, True
        if self.lineup.is_narrowed:
            self.lineup.widen()

    def _after_failure(self, error: Exception, placement: Placement, processes: int, lanes: int) -> None:
        if isinstance(error, ProgramFailed):
            self.lineup.after_failure(error, min(processes, placement.most) - 1, was_apart=lanes > 1)
        elif isinstance(error, trial.InputRanOut):
            self.measurement.most_steps = error.steps
        else:
            self.measurement.drop(self.group.states, Unmeasured("failed", str(error)))
        self._ask_the_quantities()

    def _watch_the_gpu(self, workers: int) -> None:
        if (gpu := self.context.gpu) and self.group.name.device == "cuda":
            ranks = max(each.inspection.loaded.processes for each in self.measurement.programs.values())
            self.measurement.warn(self.group.states, *gpu.troubles(workers * ranks))
