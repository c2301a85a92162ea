"""Watches rows, untimed, to find those that the change does not reach. A wrong skip would be a false pass."""

import contextlib
import functools
import math
import os
import re
import sys
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import NamedTuple

from torchtare.engine import courses, fitting, setup
from torchtare.engine.context import RunContext
from torchtare.engine.pace import MIN_WARM_UP
from torchtare.engine.shared_imports import SharedImports
from torchtare.engine.trial import Length
from torchtare.errors import SetupError
from torchtare.model import protocol
from torchtare.model.footprints import FROM_THE_START, LOG, Footprint, Item
from torchtare.model.jobs import Launch
from torchtare.model.plan import Group, Horizon
from torchtare.model.results import Watching
from torchtare.model.samples import Unmeasured
from torchtare.model.workloads import Command
from torchtare.process.launcher import Failed, Hung, Skipped, Worker
from torchtare.sides import footprints
from torchtare.sides.difference import Difference, Tree

UNREACHED = "nothing that it runs has changed; --all measures it anyway"
_LEAST_SECONDS, _SECONDS_OF_A_LOOK = 1.0, 0.1
_ROWS_AT_THE_WHOLE_HORIZON = 20
_GROUPS_THAT_IMPORT_FOR_THEMSELVES = 8
_MARGIN = 1.2
"""A row is watched for so much longer than is reported, since marks slow it and a trial warms up first."""
_SHARE_OF_THE_TIME, _SHARE_FOR_REACHED_ROWS = 0.5, 0.1
"""A row whose watch would take longer is measured. One that is reached is watched on only to see what else it runs."""
_SECONDS_TO_EXIT = 10.0
_OWN_FEATURES = re.compile(r"([^/].*/)?torchtare_features/")
_Ready = Callable[[Tree], setup.Setup]


class _Goal(NamedTuple):
    length: Length
    is_settled: Callable[[Footprint], bool]


class Reach:
    """It serves all groups of a run, from several threads."""

    def __init__(self, difference: Difference, groups: Collection[Group]) -> None:
        self._difference = difference
        self._share = min(1, _ROWS_AT_THE_WHOLE_HORIZON / max(1, sum(len(each.selected) for each in groups)))
        self._shared = {tree: SharedImports() for tree in (difference.base, difference.head)}
        self._has_many_groups = len(groups) > _GROUPS_THAT_IMPORT_FOR_THEMSELVES
        self._unseen = dict(difference.functions)
        self._unwatched = {each.name.id for each in groups}
        self._watched: list[Footprint] = []
        self._skipped: list[Footprint] = []
        self._has_stopped_a_program = False

    @property
    def is_worth_watching(self) -> bool:
        return not self._difference.doubt or bool(self._unseen)

    def summary(self) -> Watching:
        """Functions are listed as not run only if every row could be watched."""
        unseen = {} if self._unwatched else self._unseen
        lines = {f"{item.path}:{item.name}": line for item, line in sorted(unseen.items())}
        counted = self._watched if lines else self._skipped
        cut = [each for each in counted if each.steps and not each.is_whole]
        steps, seconds = min((each.steps for each in cut), default=0), min((each.seconds for each in cut), default=0)
        return Watching(steps, seconds / _MARGIN, self._has_stopped_a_program, lines, self._difference.doubt)

    def skipped(self, context: RunContext, group: Group, horizon: Horizon | None) -> dict[str, Unmeasured]:
        """Returns the states that need not be measured. A baseline stays for as long as another state does."""
        if group.spans_the_job:
            return {}
        ready = functools.cache(functools.partial(self._ready, context, group))
        length, found = self._length(group, horizon), {}
        try:
            for state in group.selected:
                with contextlib.suppress(Skipped):
                    found[state] = self._clearing(context, group, state, length, ready)
        except (Failed, SetupError) as error:  # The inspection says what is wrong.
            context.deadline.extend(group.timeout * isinstance(error, Hung))
            return {}
        self._unwatched.discard(group.name.id)
        clear = [state for state, own in found.items() if own is not None]
        seen = [each for own in found.values() for each in own or ()]
        if group.is_edited or group.new or not seen:
            return {}
        self._skipped += seen
        is_same_code = not any(self._runs_the_source(group, each) for each in seen)
        why = Unmeasured("skipped", UNREACHED, is_unreached=True, is_same_code=is_same_code)
        return dict.fromkeys(group.selected if clear == list(found) else set(clear) - {group.selected[0]}, why)

    def _length(self, group: Group, horizon: Horizon | None) -> Length:
        """Documentation is read at the start if it is read at all, so a change to that alone gets a brief watch."""
        if self._difference.is_only_prose or group.first_step:
            return Length(0)
        whole = courses.whole(horizon or Horizon(0, 0, asked=False))
        share = 1 if horizon and horizon.asked else self._share
        steps = max(whole.steps * share, group.period) * _MARGIN + MIN_WARM_UP
        seconds = max(whole.seconds * share, _LEAST_SECONDS, 2 * (group.slice or 0)) * _MARGIN
        return Length(math.ceil(steps), seconds, max(seconds, whole.most_seconds * share))

    def _clearing(
        self, context: RunContext, group: Group, state: str, length: Length, ready: _Ready
    ) -> list[Footprint] | None:
        """Returns the footprints that show a state to be unreached, or None. Raises Failed or Skipped."""
        difference, key = self._difference, _key(context, group, state)

        def is_settled(footprint: Footprint) -> bool:
            """Whether the row is reached, and there is no more to learn from it."""
            self._cross_off(footprint)
            loaded = {item.path for item in footprint.items if item.kind == "outline"}
            is_late = context.deadline.left() < (1 - _SHARE_FOR_REACHED_ROWS) * context.deadline.allowed
            has_all = loaded.isdisjoint(item.path for item in list(self._unseen))
            return (is_late or has_all) and difference.touches(footprint)

        def known(tree: Tree) -> Footprint | None:
            kept = footprints.recall(key, difference, tree)
            return next((each for each in kept if is_settled(each) or _covers(each, length)), None)

        sides = {tree: known(tree) for tree in (difference.head, difference.base)}
        found, is_reached = [], False
        for tree in sorted(sides, key=lambda each: sides[each] is None):
            footprint = sides[tree] or self._watch(ready(tree), tree, state, _Goal(length, is_settled))
            is_reached |= difference.touches(footprint) or not _covers(footprint, length)
            # The base runs the head's copy of a suite's files, so its footprint is its own only if it is unreached.
            if not sides[tree] and (tree is difference.head or not is_reached):
                footprints.keep(key, footprint, difference, tree)
            found.append(footprint)
            self._watched.append(footprint)
            self._has_stopped_a_program |= group.is_a_program and not footprint.is_whole
            if is_reached and (tree is difference.head or not self._unseen):  # Only the head has its new functions.
                break
            if not is_reached and difference.holds_for_both(footprint):
                break
        return None if is_reached else found

    def _cross_off(self, footprint: Footprint) -> None:
        items = footprint.items
        for item in list(self._unseen):
            if item in items or Item("whole", item.path) in items or Item("blind") in items:
                self._unseen.pop(item, None)

    def _ready(self, context: RunContext, group: Group, tree: Tree) -> setup.Setup:
        """Many groups are forked from a parent that has imported the side's packages, and has been watched doing so.

        A patch gets a watched parent too, since torch may call a patched function while it is imported.
        """
        side = tree.side
        shares = bool(self._has_many_groups and context.shared_imports and not (side.overlay or group.is_a_program))
        env = {FROM_THE_START: "1"} if shares or side.overlay else {}
        if shares:
            given = (os.environ | dict(side.launch.env)).get("PYTHONPATH")
            env["PYTHONPATH"] = os.pathsep.join(filter(None, [*map(str, side.import_path), given]))
            context = replace(context, shared_imports=self._shared[tree])
        side = replace(side, launch=Launch(tuple(env.items())).within(side.launch))
        return replace(setup.ready(context, group, side), inherits_own_code=shares)

    def _watch(self, usual: setup.Setup, tree: Tree, state: str, goal: _Goal) -> Footprint:
        if reason := usual.unavailable(state):
            raise Skipped(reason)
        file, shared, preload = usual.context.launcher.file("footprint"), usual.context.shared_imports, usual.preload
        log = footprints.Log(file, self._difference)
        env = (*usual.imports.env, (LOG, str(file)))
        marked = replace(usual, imports=replace(usual.imports, env=env, watched=preload and preload.own))
        try:
            with marked.opened(state) as worker:
                footprint = _follow(marked, worker, state, log, goal)
                if shared and preload:  # The inspection can then inherit its libraries.
                    shared.learn(usual.group.workload, [each for each in worker.libraries if not each.is_torch])
        except Failed as error:
            if other := fitting.recut(usual.group, [error]):
                return self._watch(self._ready(usual.context, other, tree), tree, state, goal)
            raise
        items = log.items()
        if usual.survey.prepares and any(_OWN_FEATURES.match(each.path) for each in items):
            items |= {Item("blind")}  # The side's own code has built the feature, in a process that was not watched.
        footprint = footprint._replace(items=items)
        self._cross_off(footprint)
        return footprint

    def _runs_the_source(self, group: Group, footprint: Footprint) -> bool:
        """The files that define a benchmark are no code under test, and a program's are."""
        base, head = self._difference.base.side, self._difference.head.side
        defining = [*group.named_files, *[group.workload.source] * (not isinstance(group.workload, Command))]
        own = tuple(self._difference.relative(str(each)) for each in defining if each)
        code = (item.path for item in footprint.items if item.kind in ("outline", "whole"))
        return bool(head.overlay or base.root == head.root) or any(
            path.endswith(".py") and not (os.path.isabs(path) or path.startswith(own) or path.endswith("conftest.py"))
            for path in code
        )


def _covers(footprint: Footprint, length: Length) -> bool:
    is_long = footprint.steps >= max(1, length.steps) and footprint.seconds >= length.seconds
    return footprint.is_whole or is_long or footprint.seconds >= length.most_seconds


def _follow(ready: setup.Setup, worker: Worker, state: str, log: footprints.Log, goal: _Goal) -> Footprint:
    """Takes a row from its set-up through its exit, unless it is settled before that."""
    deadline, steps, is_one_step = ready.context.deadline, 1, ready.group.first_step
    worker.stay_awake()
    ready.set_up(worker, replace(ready.job, verifying=True), (state,))
    seconds = worker.ask(protocol.FirstStep()).wall / 1e9
    found = Footprint(log.items(), 1, seconds, is_whole=is_one_step)
    while not (goal.is_settled(found) or _covers(found, goal.length)):
        deadline.check()
        if found.seconds > _SHARE_OF_THE_TIME * deadline.allowed:
            break
        piece, _ = worker.ask(protocol.ContinueProgram(steps, clock_each=False))
        found = Footprint(log.items(), found.steps + piece.steps, found.seconds + piece.wall / 1e9, piece.steps < steps)
        steps = max(1, min(2 * steps, round(steps * _SECONDS_OF_A_LOOK * 1e9 / max(1, piece.wall))))
    if goal.is_settled(found) or not _covers(found, goal.length):
        return found._replace(steps=0, seconds=0, is_whole=False)
    if not is_one_step:
        worker.ask(protocol.StopFeature())
    if is_one_step or not ready.group.is_a_program:
        worker.ask(protocol.CleanUp())  # It fails if the step returned work that nobody ran, which leaves no mark.
    if not is_one_step:
        worker.ask(protocol.RunExitHandlers(), max(_SECONDS_TO_EXIT, found.seconds))
    return found


def _key(context: RunContext, group: Group, state: str) -> str:
    """All that a footprint depends on, apart from the files and variables that it lists itself."""
    side = context.sides[-1]
    folders = [os.path.relpath(each, side.root) for each in (side.directory or os.getcwd(), *side.import_path)]
    machine = os.cpu_count(), context.launcher.threads, bool(context.gpu), sys.version, _packages()
    return repr((group.name.row_id(state), group.version, group.threads, group.cores, folders, machine))


@functools.cache
def _packages() -> list[str]:
    found = set()
    for folder in sys.path:
        with contextlib.suppress(OSError):
            found |= {name for name in os.listdir(folder) if name.endswith((".dist-info", ".egg-info", ".pth"))}
    return sorted(found)
