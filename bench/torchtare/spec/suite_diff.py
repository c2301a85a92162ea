"""Compares the head's suites with the base's, so that a change cannot quietly drop the row that guards it."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from torchtare.errors import UsageError
from torchtare.model.jobs import Declaration, Workload, parts_of
from torchtare.model.plan import CHECKS, Budget, Group, Horizon
from torchtare.model.workloads import PytestTest
from torchtare.spec.existing import Collector
from torchtare.spec.loading import Spec
from torchtare.spec.signatures import Importer

Twin = Callable[[Path], Path]
"""Maps a file of the head to the base's copy of it. A file outside both sides maps to itself."""


@dataclass(frozen=True)
class SuiteDiff:
    groups: list[Group]
    """The head's groups, with the states that the base lacks marked as new."""
    removed: list[Group]
    changes: list[str]


def compare(spec: Spec, groups: list[Group], twin: Twin, importer: Importer, collector: Collector) -> SuiteDiff:
    """Compares `groups` with those of the base's suites. `importer` and `collector` work on the base."""
    try:
        base, old_groups = _base_suites(spec, twin, importer, collector)
    except UsageError as error:
        unread = f"the base's suites cannot be read, so no row counts as new: {error.problems[0]}"
        return SuiteDiff([replace(group, is_edited=True) for group in groups], [], [unread])
    old = {group.name.id: group for group in old_groups}
    now = {group.name.id: group for group in groups}
    marked = [replace(group, new=_lacking(group, old), own_workload=_if_unchanged(group, old)) for group in groups]
    marked = [replace(each, is_edited=_terms(old.get(each.name.id, each)) != _terms(each)) for each in marked]
    keywords = spec.request.keywords or ("",)
    chosen = (replace(group, selected=group.matching(keywords)) for group in old_groups)
    gone = (replace(group, selected=_lacking(group, now)) for group in chosen)
    removed = [group for group in gone if group.selected]
    changes = [f"removed: {name}" for group in removed for name in _names(group, group.selected)]
    if base.settings.strict and not spec.settings.strict:
        changes.append("loosened: the config no longer fails on an unsure row")
    if any(group.tolerates_doubt for group in groups) and not all(group.tolerates_doubt for group in old_groups):
        changes.append("loosened: the config now lets an unsure row pass, however slow it may be")
    for check in CHECKS:
        lost = [
            group for group in groups if check in old.get(group.name.id, group).fail_on and check not in group.fail_on
        ]
        if any(check in group.fail_on for group in groups):
            changes += (f"loosened: {group.name.id}: it no longer fails on {check}" for group in lost)
        elif any(check in group.fail_on for group in old_groups):
            changes.append(f"loosened: the config no longer fails on {check}")
    for group in groups:
        changes += (f"loosened: {how}" for how in _loosened(old.get(group.name.id, group), group))
    tests = (group for group in groups if isinstance(group.workload, PytestTest))
    edited = (group for group in tests if old.get(group.name.id, group).version != group.version)
    changes += (f"edited: {group.name.id}: each side runs its own version of the test" for group in edited)
    changes += (f"new: {name}" for group in marked for name in _names(group, group.new))
    return SuiteDiff(marked, removed, changes)


def _base_suites(spec: Spec, twin: Twin, importer: Importer, collector: Collector) -> tuple[Spec, list[Group]]:
    config = twin(spec.config_file.resolve()) if spec.config_file else None
    own_config = config is not None and config.is_file()
    base = Spec(replace(spec.request, keywords=(), config=str(config) if own_config else spec.request.config))
    twins = (twin(path.resolve()) for path in base.suite_files(must_exist=False))
    files = [path for path in twins if path.is_file()]
    return base, base.select(importer, collector, files).groups if files or any(spec.request.cases.cases()) else []


def _terms(group: Group) -> object:
    return group.version, group.budgets, group.limits, group.threshold, group.fail_on, group.horizon


def _if_unchanged(group: Group, old: dict[str, Group]) -> Workload | None:
    before = old.get(group.name.id)
    return before.workload if before and before.version == group.version else None


def _lacking(group: Group, others: dict[str, Group]) -> tuple[str, ...]:
    other = others.get(group.name.id)
    return tuple(state for state in group.selected if other is None or state not in other.states)


def _names(group: Group, states: tuple[str, ...]) -> list[str]:
    whole = len(states) == len(group.states) > 1
    return [group.name.row_id(state) for state in (("*",) if whole else states)]


def _loosened(old: Group, new: Group) -> Iterator[str]:
    if new.threshold > old.threshold:
        yield f"{new.name.id}: the threshold went from {old.threshold * 100:g}% to {new.threshold * 100:g}%"
    if old.horizon and not new.first_step and _looks_less_far(old.horizon, new.horizon):
        yield f"{new.name.id}: the horizon went from {_spelled_horizon(old.horizon)} to {_spelled_horizon(new.horizon)}"
    if new.network and not old.network:
        yield f"{new.name.id}: it may now use the network"
    if old.check_output and not new.check_output:
        yield f"{new.name.id}: outputs are no longer compared"
    if _is_counted(old) and not _is_counted(new):
        yield f"{new.name.id}: events are no longer counted"
    for name, limit in old.limits.items():
        if (now := new.limits.get(name, math.inf)) > limit:
            went = f"from {_spelled_limit(name, limit)} to {_spelled_limit(name, now)}"
            yield f"{new.name.id}: the limit on {name} went {went}"
    for state, before in old.budgets.items():
        after = new.budgets.get(state, Budget(math.inf, before.in_seconds))
        if state in new.selected and (after.limit > before.limit or after.in_seconds != before.in_seconds):
            yield f"{new.name.row_id(state)}: the budget went from {_spelled(before)} to {_spelled(after)}"


def _looks_less_far(old: Horizon, new: Horizon | None) -> bool:
    """Steps and times cannot be compared, so a change from one to the other is listed too."""
    return new is None or new.steps < old.steps or new.seconds < old.seconds


def _spelled_horizon(horizon: Horizon | None) -> str:
    if horizon is None or not horizon.asked:
        return "none" if horizon is None else "the default"
    return f"{horizon.seconds:g}s" if horizon.seconds else f"{horizon.steps} steps"


def _is_counted(group: Group) -> bool:
    return all(each.events for each in parts_of(group.feature) if isinstance(each, Declaration))


def _spelled_limit(name: str, limit: float) -> str:
    if limit == math.inf:
        return "none"
    return f"{limit / 1e6:g}MB" if name == "peak_memory" else f"{limit * 1e3:g}ms"


def _spelled(budget: Budget) -> str:
    if budget.limit == math.inf:
        return "none"
    return f"{budget.limit * 1e6:g}us" if budget.in_seconds else f"{budget.limit * 100:g}%"
