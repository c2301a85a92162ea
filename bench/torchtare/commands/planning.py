"""Everything that is settled before anything is measured. Raises UsageError."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from torchtare.commands import repeating
from torchtare.errors import UsageError
from torchtare.model.jobs import Reference, Signature
from torchtare.model.plan import Group, Settings, Side
from torchtare.process import cores, valgrind
from torchtare.process.workers import WorkerPool, open_pool
from torchtare.sides import assembly, building
from torchtare.sides.sources import Sources
from torchtare.spec import suite_diff
from torchtare.spec.loading import Request, Selection, Spec
from torchtare.spec.signatures import Importer
from torchtare.verify import inspection


@dataclass(frozen=True)
class Plan:
    command: list[str]
    settings: Settings
    pool: WorkerPool
    repository: Path | None
    sides: list[Side]
    groups: list[Group]
    removed: list[Group] = field(default_factory=list)
    suite_changes: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def select(request: Request) -> Selection:
    spec = Spec(request)
    with open_pool() as pool:
        return spec.select(_importer(pool, Sources(spec.settings, pool.scratch).head(None), lambda: None))


def plan(request: Request, comparison: assembly.Comparison | None, pool: WorkerPool) -> Plan:
    """Good for as long as the pool is open. Each side has begun to import torch."""
    spec = Spec(request)
    settings = spec.settings
    if settings.threads > cores.available():
        raise UsageError(f"the config asks for {settings.threads} threads; this machine has {cores.available()} cores")
    sources = Sources(settings, pool.scratch)
    pair = assembly.assemble(comparison, sources, pool.scratch) if comparison else None
    sides = [pair.base, pair.head] if pair else [sources.head(None)]
    # A build may install packages, which a parent that is older would not find.
    pool.parents.keep([] if settings.build else [side.launch for side in sides], settings.threads)
    # Builds wait until something needs them, so that a typo in a suite is reported at once.
    build = functools.cache(lambda: _build(settings.build, sides))
    groups = spec.select(_importer(pool, sides[-1], build)).groups
    if settings.metric == "instructions":
        _check_countable(groups)
    repository = sources.repository.root if sources.repository else None
    made = Plan(repeating.command(request, comparison, sides), settings, pool, repository, sides, groups)
    if pair:
        made = _gating(made, pair, suite_diff.compare(spec, groups, pair.twin, _importer(pool, pair.base, build)))
    build()
    for side in sides:
        pool.parents.get(side.launch)
    return made


def _check_countable(groups: list[Group]) -> None:
    timed = [
        f"{group.suite_file}: the budget of {group.name.row_id(state)} is a time, which --metric instructions "
        "does not measure; write it as a percentage, or leave the row out with -k"
        for group in groups
        for state, budget in group.budgets.items()
        if budget.in_seconds and state in group.selected
    ]
    if timed:
        raise UsageError(*timed)
    valgrind.command()  # Says now if there is none.


def _gating(plan: Plan, pair: assembly.Pair, diff: suite_diff.SuiteDiff) -> Plan:
    groups = [replace(group, accepted=group.matching(pair.accept)) for group in diff.groups]
    unused = (text for text in pair.accept if not any(group.matching((text,)) for group in groups))
    notes = [*pair.notes, *(f"'{text}' is to be accepted, and no selected row's id contains it" for text in unused)]
    return replace(plan, groups=groups, removed=diff.removed, suite_changes=diff.changes, notes=notes)


def _importer(pool: WorkerPool, side: Side, build: Callable[[], None]) -> Importer:
    def signature(reference: Reference, suite_file: Path) -> Signature:
        build()
        return inspection.signature(pool, side, reference, suite_file)

    return signature


def _build(command: str | None, sides: list[Side]) -> None:
    """Once in each directory. Where the sides share one, it is built for the head."""
    if command:
        for side in {side.root: side for side in sides}.values():
            building.build(command, side)
