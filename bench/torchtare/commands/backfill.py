"""Carries out `run --commits`.

Separate runs of two commits cannot be compared to a few per cent. So each group is measured beside the last commit at
which it worked, as in a gate, and the history gets that paired change along with the commit's own figures. A row that
the commits in between do not reach is carried forward.
"""

import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from torchtare.commands import measure
from torchtare.commands.range_planning import RangePlan
from torchtare.engine import queries
from torchtare.engine.loop import INTERRUPTED
from torchtare.errors import SetupError, UsageError
from torchtare.model.backfill import Backfill, Filled
from torchtare.model.plan import HEAD, Group
from torchtare.model.results import Run
from torchtare.model.samples import Progress
from torchtare.store import asv_format, directory, history, machine
from torchtare.store.files import DamagedFile

Tell = Callable[[Progress], None]


def backfill(plan: RangePlan, tell: Tell) -> Backfill:
    """Goes on past a commit that is broken. After Ctrl-C it returns what it has."""
    directory.prepare(plan.settings.results)
    began, filler = plan.pool.opened, _Filler(plan, tell)
    done = [Filled(commit) for commit in plan.commits]
    for index, filled in enumerate(done):
        try:
            filler.fill(index, filled)
        except (UsageError, SetupError, DamagedFile) as error:
            filled.errors.append(str(error))
        except KeyboardInterrupt:
            filled.errors.append(INTERRUPTED)
            break
    return Backfill(done, time.time() - began)


class _Filler:
    def __init__(self, plan: RangePlan, tell: Tell) -> None:
        self._plan = plan
        self._tell = tell
        self._series = _series_here(plan)
        self._last_good: dict[str, int] = {}
        """For each group's id, the index of the last commit that has its figures."""

    def fill(self, index: int, filled: Filled) -> None:
        settings = self._plan.settings
        stored = history.stored_points(settings.results, filled.commit.id, self._series)
        by_base: dict[int | None, list[Group]] = defaultdict(list)
        for group in self._plan.groups:
            titles = (f"{group.name.row_id(state)} {settings.metric}" for state in group.selected)
            if all((title, group.version) in stored for title in titles):
                filled.was_stored, self._last_good[group.name.id] = True, index
            else:
                by_base[self._last_good.get(group.name.id)].append(group)
        alone = by_base.pop(None, [])
        for base, groups in by_base.items():
            alone += self._beside(base, index, groups, filled)
        if alone:
            self._take(self._measure(None, index, alone), index, filled)

    def _beside(self, base: int | None, index: int, groups: list[Group], filled: Filled) -> list[Group]:
        """Returns the groups that failed. Either side may be the cause, so those are tried again by themselves."""
        try:
            run = self._measure(base, index, groups)
        except (UsageError, SetupError):
            return groups
        self._take(run, index, filled)
        failed = {row.group.id for row in run.rows if row.status == "failed"}
        return [group for group in groups if group.name.id in failed]

    def _measure(self, base: int | None, index: int, groups: list[Group]) -> Run:
        commits, wanted = self._plan.commits, {group.name.id for group in groups}
        label = f"{commits[index].id[:7]} (commit {index + 1} of {len(commits)})"

        def tell(now: Progress) -> None:
            self._tell(replace(now, group="", activity=": ".join(filter(None, [label, now.group, now.activity]))))

        tell(Progress("", "checking out, building and importing torch", 0, len(groups)))
        self._plan.pool.opened = time.time()
        plan = self._plan.alone(index) if base is None else self._plan.between(base, index)
        sides = ["--base", commits[base].id, "--head", commits[index].id] if base is not None else []
        alone = ["run", "--commits", f"{commits[index].id}~..{commits[index].id}"]
        command = ["torchtare", *(["gate", *sides] if sides else alone), *plan.command]
        plan = replace(plan, command=command, groups=[each for each in plan.groups if each.name.id in wanted])
        return measure.measure(plan, None, tell, lambda: None)

    def _take(self, run: Run, index: int, filled: Filled) -> None:
        filled.rows.update({row.id: row for row in run.rows})
        if INTERRUPTED in run.errors:
            raise KeyboardInterrupt
        filled.errors += run.errors
        if run.ran_no_source:
            filled.errors.append("no row ran the commits' source, so nothing was stored; check the config's 'source'")
        else:
            self._last_good.update({row.group.id: index for row in run.rows if row.status == "ok" or row.unreached})


def _series_here(plan: RangePlan) -> dict[str, str]:
    """The parameters of the series that this machine adds to, apart from the GPU, which only some rows have."""
    found = queries.interpreters(plan.pool, [plan.last], with_gpu=False)[HEAD]
    series = asv_format.series(machine.environment(plan.settings, None, None), found.python, found.torch)
    plan.pool.parents.close()  # A commit's build may install packages, which this parent would not find.
    return {key: value for key, value in series.items() if key != "gpu"}
