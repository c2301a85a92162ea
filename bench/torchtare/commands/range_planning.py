"""What is settled before a range of commits is measured, and the plan for any one or two of them."""

import functools
import shutil
from dataclasses import replace
from pathlib import Path

from torchtare.commands import planning, repeating
from torchtare.commands.planning import Plan
from torchtare.errors import SetupError, UsageError
from torchtare.model.plan import HEAD, Group, Side
from torchtare.model.workloads import AsvBenchmark, Command, PytestTest
from torchtare.process import building
from torchtare.process.pool import WorkerPool
from torchtare.sides import assembly, commits, existing, git, interpreters, sources
from torchtare.spec.loading import Request, Spec


class RangePlan:
    """It reads the suites once, so every commit is measured by the same definition. Raises UsageError."""

    def __init__(
        self, request: Request, comparison: assembly.Comparison, pool: WorkerPool, span: commits.Span | None = None
    ) -> None:
        """The range is the comparison's, from its base to its head, unless `span` gives one."""
        spec = Spec(request)
        self.settings, self.pool, self._follows_the_change = spec.settings, pool, request.follows_the_change
        planning.check_threads(self.settings)
        self._launching = _same_for_both(comparison)
        self._checkouts = commits.Checkouts(self.settings, pool.scratch)
        if (repository := self._checkouts.repository) is None:
            why = git.refusal(Path.cwd()) or "this folder is in no git repository"
            raise UsageError(f"{'--commits' if span else 'bisect'} needs the commits of a git repository, and {why}")
        self.root = repository.root
        ends = comparison.base.source, comparison.head.source
        self.commits = commits.within(repository, span) if span else commits.line(repository, *ends)
        self._checkouts.span(self.commits[0].id, self.commits[-1].id)
        if self._checkouts.in_pytorch:
            commits.check_patchable(repository, self.commits)
        self._latest: tuple[tuple[int, int], assembly.Pair] | None = None
        self._ends = self._pair(len(self.commits) - 1 if span else 0, len(self.commits) - 1)  # A span may begin broken.
        self.last, sides = self._ends.head, [self._ends.base, self._ends.head]
        pool.configure(self.settings, [side.launch for side in sides])
        build = functools.partial(self._build_the_ends, sides)
        groups, self._quantities = planning.what_to_measure(spec, pool, self._ends.head, build)
        if not span:
            from torchtare.quantities import unchecked

            unchecked.check_fail_on(groups, self.settings.metric)
        # A budget or a limit says nothing about which commit made a row slower.
        self.groups = [
            replace(each, budgets={}, limits={}, accepted=each.matching(comparison.accept)) for each in groups
        ]
        self.command = repeating.flags_for_any_commits(request, comparison)
        self.notes = [*self._ends.notes, *planning.unused_acceptances(groups, comparison.accept)]
        if not span and comparison.head.source is None and repository.edits():
            self.notes.append("the working tree's uncommitted changes are in no commit, so they were not searched")

    def key(self) -> str:
        """A digest of what the measurements depend on, apart from the machine."""
        files = [file for group in self.groups for file in _definition(group)]
        contents = [file.read_bytes() for file in (*files, self._launching.patch) if file and file.is_file()]
        torch = interpreters.installed_torch(HEAD, self._ends.head.launch, self.pool.scratch).version
        ids, settings = [each.id for each in self.commits], replace(self.settings, time=0)
        return sources.digest(repr((ids, self.groups, contents, settings, self._launching, torch, Path.cwd())))

    def between(self, base: int, head: int) -> Plan:
        """The plan holds until the next one is made. Raises UsageError or SetupError if a side cannot be had."""
        pair = self._pair(base, head)
        sides = [pair.base, pair.head]
        if (base, head) == (0, len(self.commits) - 1):
            self._build_the_ends(sides)
        return replace(self._plan(sides), follows_the_change=self._follows_the_change)

    def alone(self, commit: int) -> Plan:
        return self._plan([self._pair(commit, commit).head])

    def _plan(self, sides: list[Side]) -> Plan:
        for side in sides:
            self._checkouts.get_ready(side, self._build)
        for side in sides:
            self.pool.warm_up(side.launch)
        groups = list(map(self._as_the_last_commit_has_it, self.groups))
        return Plan(self.command, self.settings, self._quantities, self.pool, self.root, sides, groups)

    def _pair(self, base: int, head: int) -> assembly.Pair:
        if self._latest and self._latest[0] == (base, head):
            return self._latest[1]
        self._latest, folder = None, self.pool.scratch / "comparison"
        self.pool.start_over(folder)
        existing.forget_files(self.pool.scratch)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(exist_ok=True)
        old, new = (replace(self._launching, source=self.commits[each].id) for each in (base, head))
        self._latest = (base, head), assembly.assemble(assembly.Comparison(old, new), self._checkouts, folder)
        return self._latest[1]

    def _build_the_ends(self, sides: list[Side]) -> None:
        try:
            for side in sides:
                self._checkouts.get_ready(side, self._build)
        except UsageError as error:
            raise SetupError(f"the ends of the range cannot be measured: {error}") from None

    def _build(self, side: Side) -> None:
        if self.settings.build:
            building.build(self.settings.build, side, self.settings.build_timeout)

    def _as_the_last_commit_has_it(self, group: Group) -> Group:
        """A gate runs its head's asv benchmarks, and here each comparison has another head."""
        if not isinstance(group.workload, AsvBenchmark):
            return group
        return replace(group, workload=existing.on_side(group.workload, self._ends.head), own_workload=group.workload)


def _same_for_both(comparison: assembly.Comparison) -> assembly.SideSpec:
    base, head = (
        replace(side, source=None, env=tuple(sorted(side.env))) for side in (comparison.base, comparison.head)
    )
    if differing := [name for name in ("python", "patch", "env") if getattr(base, name) != getattr(head, name)]:
        raise UsageError(
            *(f"bisect runs every commit alike; give --base-{name} and --head-{name} the same" for name in differing)
        )
    return head


def _definition(group: Group) -> list[Path]:
    """The working tree's files that say what the group measures."""
    own = [Path(group.workload.source)] if isinstance(group.workload, Command | PytestTest) else []
    return [*group.named_files, *own * bool(group.workload.source)]
