"""The commands, start to end: spec, sides, measure, stats, store. Nothing here prints."""

import contextlib
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from torchtare.measure import cores, inspection, schedule
from torchtare.measure.deadline import Deadline
from torchtare.measure.groups import GroupRunner
from torchtare.measure.workers import Workshop
from torchtare.model.plan import Settings, Side
from torchtare.model.results import Run, SideRecord
from torchtare.model.samples import Unmeasured
from torchtare.sides.resolve import Sides
from torchtare.spec.loading import Request, Selection, Spec
from torchtare.stats.intervals import Risk
from torchtare.stats.rows import rows
from torchtare.store import directory, machine


class Comparison(NamedTuple):
    """The sides of a gate as they were typed. None is the default."""

    base: str | None
    head: str | None


def select(request: Request) -> Selection:
    spec = Spec(request)
    with _scratch() as scratch, contextlib.closing(Workshop(1, scratch, [])) as workshop:
        return spec.select(partial(inspection.outline, workshop, Sides(spec.settings, scratch).head(None)))


def measure(
    request: Request,
    comparison: Comparison | None,
    tell: Callable[[schedule.Progress], None],
    before_storing: Callable[[], None],
) -> Run:
    """Raises UsageError before anything is measured, or SetupError when nothing can be."""
    started = time.time()
    spec = Spec(request)
    settings = spec.settings
    with (
        _scratch() as scratch,
        cores.claim(settings.threads) as claimed,
        contextlib.closing(Workshop(settings.threads, scratch, claimed)) as workshop,
    ):
        resolver = Sides(settings, scratch)
        head = resolver.head(comparison.head if comparison else None)
        sides = [resolver.base(comparison.base, head), head] if comparison else [head]
        groups = spec.select(partial(inspection.outline, workshop, head)).groups
        directory.prepare(settings.results)
        facts = inspection.describe(workshop, with_gpu=any(group.name.device == "cuda" for group in groups))
        deadline = Deadline(settings.time)
        runners = [GroupRunner(group, sides, workshop, settings.threads, deadline) for group in groups]
        runnable = _with_a_device(runners, facts)
        risk = Risk.of(settings.confidence, sum(len(runner.group.selected) for runner in runnable))
        interruption = schedule.measure(runnable, risk, deadline.has_time, tell)
        before_storing()
    errors = [*filter(None, [interruption]), *_enforce_requirements(runners, settings)]
    run = Run(
        id=f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime(started))}-{uuid.uuid4().hex[:8]}",
        started=started,
        seconds=time.time() - started,
        confidence=settings.confidence,
        environment=machine.environment(settings, facts),
        sides={side.role: _side_record(side, runners) for side in sides},
        rows=[row for runner in runners for row in rows(runner.group, runner.measurement, risk)],
        samples={runner.group.name.id: runner.measurement.replicates for runner in runnable},
        errors=errors,
        strict=settings.strict,
    )
    return directory.store(run, settings.results, resolver.repository.root if resolver.repository else None)


@contextlib.contextmanager
def _scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="torchtare-", ignore_cleanup_errors=True) as name:
        yield Path(name).resolve()


def _with_a_device(runners: list[GroupRunner], facts: dict[str, str | None]) -> list[GroupRunner]:
    why = Unmeasured("skipped", f"no CUDA device is available to torch {facts['torch']}")
    for runner in runners:
        if runner.group.name.device == "cuda" and not facts["gpu"]:
            runner.measurement.drop(runner.group.states, why)
    return [runner for runner in runners if runner.measurement.alive(runner.group.selected)]


def _enforce_requirements(runners: list[GroupRunner], settings: Settings) -> list[str]:
    """Fails the rows of a required device or feature of which everything was skipped. Returns the errors."""
    errors = []
    for name in dict.fromkeys(settings.require):
        mine = [runner for runner in runners if name in (runner.group.name.device, runner.group.name.feature)]
        whys = [runner.measurement.unmeasured.get(state) for runner in mine for state in runner.group.selected]
        if mine and all(why and why.status == "skipped" for why in whys):
            errors.append(f"'{name}' is required, and every row of it was skipped")
    return errors


def _side_record(side: Side, runners: list[GroupRunner]) -> SideRecord:
    packages: dict[str, str] = {}
    for runner in runners:
        packages |= runner.measurement.packages.get(side.role, {})
    return SideRecord(side.label, side.commit, side.committed_at, packages)
