"""Carries out a plan: `run` and `gate`."""

import time
import uuid
from collections.abc import Callable

from torchtare.commands import explaining
from torchtare.commands import machine as benches
from torchtare.commands.planning import Plan
from torchtare.model.jobs import Interpreter
from torchtare.model.plan import HEAD, Group, Settings, Shard, Side
from torchtare.model.results import Row, Run, SideRecord
from torchtare.model.samples import Progress, Unmeasured
from torchtare.scheduling import schedule
from torchtare.scheduling.group_runner import GroupRunner
from torchtare.spec import shards
from torchtare.stats.intervals import Risk
from torchtare.stats.rows import rows
from torchtare.store import directory, machine


def measure(
    plan: Plan, shard: Shard | None, tell: Callable[[Progress], None], before_storing: Callable[[], None]
) -> Run:
    """Raises UsageError before anything is measured, or SetupError when nothing can be."""
    settings, started, everything = plan.settings, plan.pool.opened, plan.groups + plan.removed
    mine, part = shards.deal(everything, shard, settings) if shard else (None, None)
    groups = [group for group in plan.groups if mine is None or group.name.id in mine]
    directory.prepare(settings.results)
    with benches.opened(plan, groups) as (bench, found, obstacles, runnable):
        # A shard cannot know what the other machines skip, so it counts every row of the whole run.
        risk = Risk.of(settings.confidence, _ways_to_fail(plan, plan.groups if shard else runnable))
        runners = [GroupRunner(group, bench) for group in groups]
        waiting = [runner for runner in runners if runner.group.name.id not in obstacles]
        interruption = schedule.measure(waiting, risk, bench.deadline.has_time, tell)
        try:
            if len(plan.sides) > 1 and not interruption:
                explaining.explain(waiting, risk, tell)
        except KeyboardInterrupt:
            interruption = schedule.INTERRUPTED
    before_storing()
    plan.pool.parents.close()  # Storing the samples of many rows needs their memory.
    for runner in runners:
        _account_for_skips(runner, obstacles.get(runner.group.name.id), settings)
    removed = [group for group in plan.removed if mine is None or group.name.id in mine]
    run = Run(
        id=run_id(started),
        started=started,
        seconds=time.time() - started,
        confidence=settings.confidence,
        environment=machine.environment(settings, found[HEAD].gpu, bench.card.record() if bench.card else None),
        sides={side.role: _side_record(side, found[side.role], runners) for side in plan.sides},
        rows=[row for each in runners for row in rows(each.group, each.measurement, risk)] + _removed_rows(removed),
        samples={runner.group.name.id: runner.measurement.replicates for runner in waiting},
        errors=[interruption] if interruption else [],
        strict=settings.strict,
        command=plan.command,
        suite_changes=plan.suite_changes,
        notes=plan.notes,
        patched=sorted({function.name for side in plan.sides for function in side.watched}),
        part=part,
        metric=settings.metric,
    )
    return directory.store(run, settings.results, plan.repository)


def run_id(started: float) -> str:
    return f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime(started))}-{uuid.uuid4().hex[:8]}"


def _ways_to_fail(plan: Plan, groups: list[Group]) -> int:
    changes = sum(len(group.selected) * _quantities(group) for group in groups) if len(plan.sides) > 1 else 0
    return changes + sum(state in group.budgets for group in groups for state in group.selected)


def _quantities(group: Group) -> int:
    return 1 + ("host" in group.fail_on and group.name.device == "cuda")


def _account_for_skips(runner: GroupRunner, hindrance: Unmeasured | None, settings: Settings) -> None:
    group, unmeasured = runner.group, runner.measurement.unmeasured
    if hindrance:
        runner.measurement.drop(group.states, hindrance)
    elif group.name.feature in settings.require and not runner.measurement.alive(group.selected):
        for state, why in unmeasured.items():
            if why.status == "skipped":
                unmeasured[state] = Unmeasured("failed", f"'{group.name.feature}' is required, and {why.reason}")


def _removed_rows(groups: list[Group]) -> list[Row]:
    reason = "only the base's version of the suite has it"
    return [
        Row(group.name, state, group.version, group.threshold, "skipped", reason, verdict="removed")
        for group in groups
        for state in group.selected
    ]


def _side_record(side: Side, found: Interpreter, runners: list[GroupRunner]) -> SideRecord:
    packages: dict[str, str] = {}
    for runner in runners:
        packages |= runner.measurement.packages.get(side.role, {})
    return SideRecord(side.label, side.commit, side.committed_at, packages, found.python, found.torch, side.revision)
