"""Everything that is settled before anything is measured. Raises UsageError."""

import contextlib
import functools
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from torchtare.commands import repeating
from torchtare.engine import queries
from torchtare.errors import UsageError
from torchtare.model.jobs import Reference, Sandbox, Signature
from torchtare.model.paths import real_folder
from torchtare.model.plan import Group, Settings, Side
from torchtare.model.workloads import Existing, Found
from torchtare.process import building, cores, gpu
from torchtare.process.pool import WorkerPool, open_pool
from torchtare.sides import assembly, sandboxes
from torchtare.sides.sources import Sources
from torchtare.spec import suite_diff
from torchtare.spec.existing import Collector, allowed_to_programs
from torchtare.spec.loading import Request, Selection, Spec
from torchtare.spec.signatures import Importer

if TYPE_CHECKING:
    from torchtare.engine.quantity import Quantity


@dataclass(frozen=True)
class Plan:
    command: list[str]
    settings: Settings
    quantities: "tuple[Quantity, ...]"
    pool: WorkerPool
    repository: Path | None
    sides: list[Side]
    groups: list[Group]
    removed: list[Group] = field(default_factory=list)
    suite_changes: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    follows_the_change: bool = False
    """Whether the rows that the change does not reach are skipped."""


def select(request: Request) -> Selection:
    spec = Spec(request)
    with open_pool() as pool:
        pool.configure(spec.settings, ())
        return _selection(spec, pool, Sources(spec.settings, pool.scratch).head(None), lambda: None)


def _selection(spec: Spec, pool: WorkerPool, head: Side, build: Callable[[], None]) -> Selection:
    """On a machine with a GPU, a program takes one step to show whether it uses that. The base's gets the same row."""
    takes_the_gpu: dict[tuple[str, str], bool] = {}

    def on_its_device(group: Group) -> Group:
        if (case := (group.name.suite, group.name.case)) not in takes_the_gpu and gpu.is_any_present():
            build()
            sandboxes.make_writable_folders([group])
            takes_the_gpu[case] = queries.takes_the_gpu(pool, head, group)
        return replace(group, name=replace(group.name, device="cuda")) if takes_the_gpu.get(case) else group

    spec.on_its_device = on_its_device
    return spec.select(*_inspectors(spec.request, pool, head, build))


def plan(request: Request, comparison: assembly.Comparison | None, pool: WorkerPool) -> Plan:
    """The plan holds for as long as the pool is open. When this returns, each side has begun to import torch."""
    spec = Spec(request)
    settings = spec.settings
    check_threads(settings)
    sources = Sources(settings, pool.scratch)
    pair = assembly.assemble(comparison, sources, pool.scratch) if comparison else None
    sides = [pair.base, pair.head] if pair else [sources.head(None)]
    pool.configure(settings, [side.launch for side in sides])
    # Builds wait until something needs them, so that a typo in a suite is reported at once.
    build = functools.cache(lambda: _build(settings, sides, sources, in_a_job=request.overrides.job_size > 1))
    groups, quantities = what_to_measure(spec, pool, sides[-1], build)
    repository = sources.repository.root if sources.repository else None
    made = Plan(repeating.command(request, comparison, sides), settings, quantities, pool, repository, sides, groups)
    made = replace(made, notes=sources.notes, follows_the_change=bool(pair) and request.follows_the_change)
    if pair:
        from torchtare.quantities import unchecked

        unchecked.check_fail_on(groups, settings.metric)
        made = _gating(
            made, pair, suite_diff.compare(spec, groups, pair.twin, *_inspectors(spec.request, pool, pair.base, build))
        )
    build()
    for side in sides:
        pool.warm_up(side.launch)
        for first in groups[:1]:
            own_threads = first.is_a_program and not first.threads
            pool.warm_up(replace(side.launch, sandbox=sandboxes.of(first), own_threads=own_threads))
    return made


def check_threads(settings: Settings) -> None:
    if settings.threads > cores.available():
        raise UsageError(f"the config asks for {settings.threads} threads; this machine has {cores.available()} cores")


def what_to_measure(
    spec: Spec, pool: WorkerPool, head: Side, build: Callable[[], None]
) -> tuple[list[Group], "tuple[Quantity, ...]"]:
    """Reads the suites. `build` is called before any of the head's code is loaded."""
    groups = _selection(spec, pool, head, build).groups
    sandboxes.make_writable_folders(groups)
    # This is late, so that bad input is reported without waiting for SciPy.
    from torchtare.quantities import instructions, registry

    if spec.settings.metric == "instructions":
        instructions.check_usable(groups)
    return groups, registry.BY_METRIC[spec.settings.metric]


def unused_acceptances(groups: list[Group], accept: tuple[str, ...]) -> list[str]:
    unused = (text for text in accept if not any(group.matching((text,)) for group in groups))
    return [f"'{text}' is to be accepted, and no selected row's id contains it" for text in unused]


def _gating(plan: Plan, pair: assembly.Pair, diff: suite_diff.SuiteDiff) -> Plan:
    groups = [replace(group, accepted=group.matching(pair.accept)) for group in diff.groups]
    notes = [*pair.notes, *unused_acceptances(groups, pair.accept)]
    return replace(plan, groups=groups, removed=diff.removed, suite_changes=diff.changes, notes=plan.notes + notes)


def _inspectors(
    request: Request, pool: WorkerPool, side: Side, build: Callable[[], None]
) -> tuple[Importer, Collector]:
    def signature(reference: Reference, suite_file: Path) -> Signature:
        build()
        return queries.signature(pool, side, reference, suite_file, _sandbox_to_read(request, suite_file))

    def collect(workloads: Existing, suite_file: Path) -> list[Found]:
        build()
        return queries.collect(pool, side, workloads, suite_file)

    return signature, collect


def _sandbox_to_read(request: Request, suite_file: Path) -> Sandbox | None:
    """Checking a feature imports the modules that it names, which may be a program's own, or its main file."""
    allowed = allowed_to_programs(suite_file)
    if allowed is None and not (request.cases.script or request.cases.command):
        return None
    folders, network = allowed or ([], False)
    given = map(real_folder, request.overrides.writable)
    return sandboxes.allowing([*folders, *given], network or request.overrides.network)


def _build(settings: Settings, sides: list[Side], sources: Sources, *, in_a_job: bool) -> None:
    """Builds once in each source folder, and then makes the working directories. A shared folder is the head's."""
    if settings.build:
        for side in {side.root: side for side in sides}.values():
            with building.one_at_a_time(side) if in_a_job else contextlib.nullcontext():
                building.build(settings.build, side, settings.build_timeout)
    for side in sides:
        sources.furnish(side)
