"""Carries out a plan: `run` and `gate`."""

import time
from collections.abc import Callable

from torchtare.commands.machine import Machine, build_warning, open_machine
from torchtare.commands.planning import Plan
from torchtare.engine import profiles
from torchtare.engine.experiment import OUT_OF_TIME, Experiment
from torchtare.engine.loop import INTERRUPTED, Loop
from torchtare.engine.reach import Reach
from torchtare.model.plan import BASE, HEAD, Group, Shard, Side
from torchtare.model.results import Part, Row, Run, SideRecord
from torchtare.model.samples import Process, Progress
from torchtare.process import load
from torchtare.sides.difference import Difference
from torchtare.spec import shards
from torchtare.stats.estimates import FIRST_TRIALS
from torchtare.stats.intervals import Risk
from torchtare.store import directory, machine

UNFINISHED = "the run had not finished when this was saved"
_MOST_ROWS_TO_PROFILE = 5
Tell = Callable[[Progress], None]


def measure(plan: Plan, shard: Shard | None, tell: Tell, before_storing: Callable[[], None]) -> Run:
    """Raises UsageError before anything is measured, or SetupError when nothing can be."""
    settings = plan.settings
    mine, part = shards.deal(plan.groups + plan.removed, shard, settings) if shard else (None, None)
    groups, removed = (
        [group for group in each if mine is None or group.name.id in mine] for each in (plan.groups, plan.removed)
    )
    directory.prepare(settings.results)
    with open_machine(plan, groups) as here:
        # A shard cannot know what the other machines skip, so it counts every row of the whole run.
        measuring = Measuring(plan, here, groups, risk_of(plan, plan.groups if shard else here.runnable), tell)
        checkpoints = directory.Checkpoints(lambda: measuring.so_far(UNFINISHED, removed, part), settings.results)
        interruption = None
        try:
            measuring.run(after_each_task=measuring.at_each_milestone(checkpoints.save))
            measuring.find_causes()
        except KeyboardInterrupt:
            interruption = INTERRUPTED
    before_storing()
    measuring.note_the_load()
    if interruption and plan.pool.agents:
        interruption = plan.pool.agents.link.failure or interruption
    tell(Progress("", "storing the results", len(groups), len(groups)))
    plan.pool.parents.close()  # Storing the samples of many rows needs the memory that the parents hold.
    return directory.store(measuring.so_far(interruption, removed, part), settings.results, plan.repository)


def risk_of(plan: Plan, groups: list[Group]) -> Risk:
    ways = (each.ways_to_fail(group, is_gate=len(plan.sides) > 1) for group in groups for each in plan.quantities)
    return Risk.of(plan.settings.confidence, sum(ways))


class Measuring:
    """The experiments of some groups and their loop. `run`, `gate`, `bisect` and `calibrate` all measure through it."""

    def __init__(self, plan: Plan, here: Machine, groups: list[Group], risk: Risk, tell: Tell) -> None:
        self._plan, self._here, self._tell = plan, here, tell
        self._id, self._load_at_first = directory.run_id(plan.pool.opened), load.read()
        self._busy_share: float | None = None
        self.experiments = [
            Experiment(each, here.context, plan.settings.metric, plan.quantities, risk) for each in groups
        ]
        for each in self.experiments:
            each.measurement.warn(each.group.states, *filter(None, [build_warning(here.interpreters)]))
            if obstacle := here.obstacles.get(each.group.name.id):
                each.measurement.drop(each.group.states, obstacle)
        to_watch = [each for each in self.experiments if each.is_open]
        self._reach = None
        if plan.follows_the_change:
            self._reach = Reach(
                Difference(plan.sides[0], plan.sides[1], plan.repository), [each.group for each in to_watch]
            )
            for each in to_watch * self._reach.is_worth_watching:
                each.watch_first(self._reach)
        self._loop = Loop(self.experiments, here.context, tell)
        self._loop.spent["start_up"] = time.time() - plan.pool.opened

    def run(self, after_each_task: Callable[[], object] = lambda: None) -> None:
        """It ends early if `after_each_task` returns a true value. Raises KeyboardInterrupt."""
        self._loop.run(after_each_task)

    def at_each_milestone(self, action: Callable[[], None]) -> Callable[[], None]:
        """Returns a function that takes the action if a group has got its first figure, or has finished."""
        reached: set[tuple[Experiment, bool]] = set()

        def after_each_task() -> None:
            now = {(each, each.is_open) for each in self.experiments if len(each.measurement.trials) >= FIRST_TRIALS}
            if now - reached:
                reached.update(now)
                action()

        return after_each_task

    def find_causes(self) -> None:
        """Profiles the worst of the slower rows. Those that fail the gate come first, and then the largest changes."""
        slower = [(row, each) for each in self.experiments for row in each.rows() if row.verdict == "slower"]
        slower.sort(key=lambda each: (each[0].accepted, -each[0].change.estimate if each[0].change else 0))
        for row, experiment in slower[:_MOST_ROWS_TO_PROFILE]:
            self._tell(Progress(row.id, "profiling both sides", len(self.experiments), len(self.experiments)))
            added = row.sides[HEAD].per_step.estimate - row.sides[BASE].per_step.estimate
            profiles.explain(experiment.lineup, experiment.series, row.state, added)
            self._loop.bill("profiling")

    def note_the_load(self) -> None:
        """Call this while the parents are alive. In a job, the ranks beside this one would count as other programs."""
        self._busy_share = None if self._plan.pool.agents else load.busy_share(self._load_at_first, load.read())

    def rows(self, cut_short: str | None = None, *, with_long_trials: bool = True) -> list[Row]:
        why = f"not measured: {cut_short}" if cut_short else OUT_OF_TIME
        return [row for each in self.experiments for row in each.rows(why, with_long_trials=with_long_trials)]

    def so_far(self, cut_short: str | None, removed: list[Group], part: Part | None) -> Run:
        plan, here, settings = self._plan, self._here, self._plan.settings
        rows, monitor = self.rows(cut_short), here.context.gpu
        self._loop.bill_the_rest()
        return Run(
            id=self._id,
            started=plan.pool.opened,
            seconds=time.time() - plan.pool.opened,
            confidence=settings.confidence,
            environment=machine.environment(
                settings, here.interpreters[HEAD].gpu, monitor.record() if monitor else None
            ),
            sides={side.role: self._side_record(side) for side in plan.sides},
            rows=rows + [self._removed_row(group, state) for group in removed for state in group.selected],
            samples=self._samples(short=True),
            errors=[cut_short] if cut_short else [],
            strict=settings.strict,
            command=plan.command,
            suite_changes=plan.suite_changes,
            notes=plan.notes,
            patched=sorted({function.name for side in plan.sides for function in side.watched}),
            part=part,
            metric=settings.metric,
            long_runs=self._samples(short=False),
            time_allowed=settings.time,
            time_spent=dict(self._loop.spent),
            time_to_reach=self._loop.time_to_reach() if any(row.reason == OUT_OF_TIME for row in rows) else None,
            busy_share=self._busy_share,
            watching=self._reach.summary() if self._reach else None,
        )

    def _samples(self, *, short: bool) -> dict[str, list[list[Process]]]:
        found: dict[str, list[list[Process]]] = {}
        for each in self.experiments:
            for trial in each.measurement.trials:
                if (trial.kind == "short") == short:
                    found.setdefault(each.group.name.id, []).append(list(trial.processes.values()))
        return found

    def _removed_row(self, group: Group, state: str) -> Row:
        reason, name = "only the base's version of the suite has it", group.name.without_secrets
        metric = self._plan.settings.metric
        return Row(name, state, group.version, group.threshold, "skipped", reason, verdict="removed", metric=metric)

    def _side_record(self, side: Side) -> SideRecord:
        found = self._here.interpreters[side.role]
        loaded = (each.measurement.packages.get(side.role, {}) for each in self.experiments)
        packages = {name: where for each in loaded for name, where in dict(each).items()}
        return SideRecord(
            side.label, side.commit, side.committed_at, packages, found.python, found.torch, side.revision
        )
