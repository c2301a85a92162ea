"""Carries out a plan: `run` and `gate`."""

import time
from collections.abc import Callable, Sequence

from torchtare.commands.machine import Machine, build_warning, open_machine
from torchtare.commands.planning import Plan
from torchtare.commands.time_account import TimeAccount
from torchtare.diagnose import profiles
from torchtare.model.plan import BASE, HEAD, Group, Shard, Side
from torchtare.model.results import Part, Row, Run, SideRecord
from torchtare.model.samples import Measurement, Progress, Unmeasured
from torchtare.process import load
from torchtare.scheduling import schedule
from torchtare.scheduling.group_runner import GroupRunner
from torchtare.spec import shards
from torchtare.stats.intervals import Risk
from torchtare.stats.series import Series
from torchtare.store import directory, machine
from torchtare.verify import refusals
from torchtare.verify.reach import NOT_REACHED

UNFINISHED = "the run had not finished when this was saved"
_MOST_ROWS_TO_PROFILE = 5


def measure(
    plan: Plan, shard: Shard | None, tell: Callable[[Progress], None], before_storing: Callable[[], None]
) -> Run:
    """Raises UsageError before anything is measured, or SetupError when nothing can be."""
    settings = plan.settings
    mine, part = shards.deal(plan.groups + plan.removed, shard, settings) if shard else (None, None)
    groups, removed = (
        [group for group in each if mine is None or group.name.id in mine] for each in (plan.groups, plan.removed)
    )
    directory.prepare(settings.results)
    with open_machine(plan, groups) as here:
        # A shard cannot know what the other machines skip, so it counts every row of the whole run.
        risk = Risk.of(settings.confidence, ways_to_fail(plan, plan.groups if shard else here.runnable))
        runners = [GroupRunner(group, here.context, plan.quantities) for group in groups]
        for runner in runners:
            runner.measurement.warn(runner.group.states, *filter(None, [build_warning(here.interpreters)]))
        waiting = [runner for runner in runners if runner.group.name.id not in here.obstacles]
        account = TimeAccount(tell, here.context.deadline, time.time() - plan.pool.opened, lambda: _measurable(waiting))
        results = Results(plan, here, runners, removed, part, risk, account)
        checkpoints = directory.Checkpoints(lambda: results.so_far(UNFINISHED), settings.results)
        of_bodies = bool(plan.sides[-1].bodies_changed)
        interruption = schedule.measure(
            waiting,
            risk,
            here.context.deadline,
            account.tell,
            checkpoints.save,
            only_what_calls_the_patch=of_bodies,
            is_crowded=here.context.is_crowded,
        )
        try:
            if len(plan.sides) > 1 and not interruption:
                find_causes(waiting, risk, account.tell)
        except KeyboardInterrupt:
            interruption = schedule.INTERRUPTED
    before_storing()
    results.note_the_load()
    if interruption and plan.pool.agents:
        interruption = plan.pool.agents.link.failure or interruption
    account.tell(Progress("", "storing the results", len(waiting), len(waiting)))
    plan.pool.parents.close()  # Storing the samples of many rows needs the memory that the parents hold.
    return directory.store(results.so_far(interruption), settings.results, plan.repository)


def _measurable(runners: Sequence[GroupRunner]) -> list[str]:
    """The ids of the groups with a row that has not been skipped, and has failed for nothing but lack of time."""
    return [
        runner.group.name.id
        for runner in runners
        for reasons in [map(runner.measurement.unmeasured.get, runner.group.selected)]
        if any(why is None or why.reason == schedule.OUT_OF_TIME for why in reasons)
    ]


def ways_to_fail(plan: Plan, groups: list[Group]) -> int:
    is_gate = len(plan.sides) > 1
    return sum(quantity.ways_to_fail(group, is_gate=is_gate) for group in groups for quantity in plan.quantities)


def find_causes(runners: Sequence[GroupRunner], risk: Risk, tell: Callable[[Progress], None]) -> None:
    """Profile the worst of the slower rows. Those that fail the gate come first, and then the largest changes."""
    slower = [
        (row.accepted, -row.change.estimate, row, runner)
        for runner in runners
        for row in runner.quantities.rows(runner.group, runner.measurement, risk)
        if row.verdict == "slower" and row.change
    ]
    for *_, row, runner in sorted(slower, key=lambda each: each[:2])[:_MOST_ROWS_TO_PROFILE]:
        state = row.state
        tell(Progress(row.id, "profiling both sides", len(runners), len(runners)))
        change = Series(runner.group, runner.measurement, risk).change(state)
        added = row.sides[HEAD].per_step.estimate - row.sides[BASE].per_step.estimate
        profiles.explain(runner.lineup, state, added if change and change.contradicted else None)


class Results:
    """Puts a `Run` together from what the groups have measured, at any moment."""

    def __init__(
        self,
        plan: Plan,
        here: Machine,
        runners: list[GroupRunner],
        removed: list[Group],
        part: Part | None,
        risk: Risk,
        account: TimeAccount,
    ) -> None:
        self._plan = plan
        self._here = here
        self._runners = runners
        self._removed = removed
        self._part = part
        self._risk = risk
        self._account = account
        self._id = directory.run_id(plan.pool.opened)
        self._load_at_first = load.read()
        self._busy_share: float | None = None

    def note_the_load(self) -> None:
        """Call this while the parents are alive. In a job, the ranks beside this one would count as other programs."""
        self._busy_share = None if self._plan.pool.agents else load.busy_share(self._load_at_first, load.read())

    def so_far(self, cut_short: str | None) -> Run:
        plan, here, settings = self._plan, self._here, self._plan.settings
        rows = [
            row
            for runner in self._runners
            for row in plan.quantities.rows(runner.group, self._closed(runner, cut_short), self._risk)
        ]
        ran_out = any(row.reason == schedule.OUT_OF_TIME for row in rows)
        monitor = here.context.gpu
        return Run(
            id=self._id,
            started=plan.pool.opened,
            seconds=time.time() - plan.pool.opened,
            confidence=settings.confidence,
            environment=machine.environment(
                settings, here.interpreters[HEAD].gpu, monitor.record() if monitor else None
            ),
            sides={side.role: self._side_record(side) for side in plan.sides},
            rows=rows + self._removed_rows(),
            samples={
                runner.group.name.id: runner.measurement.replicates
                for runner in self._runners
                if runner.group.name.id not in here.obstacles
            },
            errors=[cut_short] if cut_short else [],
            strict=settings.strict,
            command=plan.command,
            suite_changes=plan.suite_changes,
            notes=plan.notes,
            patched=sorted({function.name for side in plan.sides for function in side.watched}),
            part=self._part,
            metric=settings.metric,
            long_runs={
                runner.group.name.id: [pair for pairs in runner.measurement.long_runs.values() for pair in pairs]
                for runner in self._runners
                if runner.measurement.long_runs
            },
            time_allowed=settings.time,
            time_spent=self._account.spent(),
            time_to_reach=self._account.time_to_reach() if ran_out else None,
            busy_share=self._busy_share,
        )

    def _closed(self, runner: GroupRunner, cut_short: str | None) -> Measurement:
        """The group's measurement, with a reason for every row that lacks figures."""
        group = runner.group
        if obstacle := self._here.obstacles.get(group.name.id):
            return Measurement(unmeasured=dict.fromkeys(group.states, obstacle))
        measurement = schedule.as_if_ended(runner, f"not measured: {cut_short}")
        measurement = refusals.applied(measurement, group, self._here.context.refused[group.name.id])
        if group.name.feature in self._plan.settings.require and not measurement.alive(group.selected):
            for state, why in measurement.unmeasured.items():
                if why.status == "skipped" and why.reason != NOT_REACHED:
                    reason = f"'{group.name.feature}' is required, and {why.reason}"
                    measurement.unmeasured[state] = Unmeasured("failed", reason)
        return measurement

    def _removed_rows(self) -> list[Row]:
        reason, metric = "only the base's version of the suite has it", self._plan.settings.metric
        return [
            Row(
                group.name.without_secrets,
                state,
                group.version,
                group.threshold,
                "skipped",
                reason,
                verdict="removed",
                metric=metric,
            )
            for group in self._removed
            for state in group.selected
        ]

    def _side_record(self, side: Side) -> SideRecord:
        found = self._here.interpreters[side.role]
        loaded = (runner.measurement.packages.get(side.role, {}) for runner in self._runners)
        packages = {name: where for each in loaded for name, where in each.items()}
        return SideRecord(
            side.label, side.commit, side.committed_at, packages, found.python, found.torch, side.revision
        )
