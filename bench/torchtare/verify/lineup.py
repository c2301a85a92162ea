"""Verifies a group on each side, and keeps the participants that are fit to be measured.

This is also where a participant's later failure becomes the fate of its row.
"""

import functools
import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from torchtare.model.jobs import PLAIN, Launch
from torchtare.model.plan import BASE, HEAD, Group, Side
from torchtare.model.samples import Measurement, Replicate, Unmeasured
from torchtare.process.launcher import Ended, Hung, Skipped
from torchtare.sampling import lanes, pacing
from torchtare.sampling.context import OutOfTime, RunContext
from torchtare.sampling.gpu_memory import GpuCapacity
from torchtare.sampling.participants import Participant, ParticipantFailed
from torchtare.sampling.samplers import Conditions
from torchtare.sampling.setup import Setup
from torchtare.verify import pairing, reach
from torchtare.verify.dry_run import DryRun, can_overlap
from torchtare.verify.proofs import Verified, verify

T = TypeVar("T")


class Lineup:
    def __init__(self, group: Group, context: RunContext, measurement: Measurement) -> None:
        self.group = group
        self.context = context
        self.measurement = measurement
        self.dry_runs: dict[Participant, DryRun] = {}
        """Every participant, with what its dry run found. A head's comes first."""
        self.needs_fresh_parents = False
        """Whether its workers come from several parents, each of which hands a bias of its own to all its forks."""
        self._must_fire = True

    @property
    def leader(self) -> Setup:
        """The head's set-up, which sets the rhythm and the cores for both sides."""
        return next(iter(self.dry_runs)).setup

    @property
    def compiles(self) -> bool:
        return any(done.loaded.compiled for done in self.dry_runs.values())

    def participants(self, states: Collection[str]) -> list[Participant]:
        """Those of the states, without the base's where a state is measured on the head alone."""
        uncompared = self.measurement.uncompared
        return [
            each
            for each in self.dry_runs
            if each.state in states and (each.side == HEAD or each.state not in uncompared)
        ]

    def launches(self, *, counted: bool = False) -> set[Launch]:
        return {each.setup.launch(each.runs_as, counted=counted) for each in self.dry_runs}

    @property
    def seconds_for_a_replicate(self) -> float:
        """A rough figure from the dry runs, good enough to tell cheap groups from dear ones."""
        paces = [each.pace for each in self.dry_runs.values()]
        start_up = min((pace.start_up for pace in paces), default=0)
        return sum(start_up + pacing.MIN_WARM_UP * pace.seconds for pace in paces)

    def renew_parents(self, participants: Sequence[Participant], generation: int) -> None:
        """Give the participants parents that share no layout with those of another generation."""
        launches = list(dict.fromkeys(each.setup.launch(each.runs_as) for each in participants))
        for launch in launches:
            self.context.launcher.renew(launch, generation)
        if (
            preload := participants[0].setup.preload
        ) and preload.libraries:  # Each would otherwise import them in its turn.
            self.context.launcher.wait_until_ready(launches, preload)

    def untimed(self, task: Callable[[Participant, Sequence[int]], T], participants: Sequence[Participant]) -> list[T]:
        """Do a task, which gets the cores to use, for each participant: at the same time where that is safe."""
        overlap = can_overlap([self.dry_runs[each] for each in participants], self.group.timeout)
        with lanes.opened(self.leader, len(participants) if overlap else 1) as claimed:
            if len(claimed) < max(2, len(participants)):
                return [task(each, claimed[0]) for each in participants]
            on_core = {lane[0]: each for lane, each in zip(claimed, participants, strict=True)}
            outcomes = lanes.side_by_side(lambda lane: task(on_core[lane[0]], lane), claimed, self.context.launcher)
        # Time running out in one lane must not hide a crash in another.
        for outcome in sorted(outcomes, key=lambda each: isinstance(each.exception(), OutOfTime)):
            outcome.result()
        return [outcome.result() for outcome in outcomes]

    def verify(self, *, parents_have_bias: bool) -> None:
        """Run the proofs on both sides. A row that cannot be measured is dropped, with the reason."""
        context, measurement = self.context, self.measurement
        if not (group := replace(self.group, selected=measurement.alive(self.group.selected))).selected:
            return
        sides = {side.role: side for side in context.sides}
        head = pairing.with_causes(group, sides[HEAD], verify(context, group, sides[HEAD]))
        hopeless = all(not isinstance(head.problems.get(state), Skipped | None) for state in group.selected)
        base = verify(context, group, sides[BASE]) if BASE in sides and not hopeless else None
        base = base and pairing.with_causes(group, sides[BASE], base, (sides[HEAD], head))
        plain = replace(group, feature=None, states=(PLAIN,), selected=(PLAIN,))
        plain_base = functools.cache(lambda: verify(context, plain, sides[BASE]))
        measurement.at_compile_time = head.at_compile_time
        self._must_fire = not (head.at_compile_time or head.silence)
        for state in group.selected:
            if paired := self._follow(state, pairing.pair(group, state, head, base, plain_base, is_gate=BASE in sides)):
                for verified, runs_as in filter(None, [(head, state), paired.against]):
                    self._enlist(state, verified, runs_as)
        if parents_have_bias:
            self._share_the_bases_parent(sides.get(BASE))
        one_launch = len(self.launches()) <= 1
        self.needs_fresh_parents = parents_have_bias and not one_launch
        if self.dry_runs:
            self._share_paces()
        if base and sides[BASE].root != sides[HEAD].root and sides[BASE].launch == sides[HEAD].launch:
            self._check_that_sides_differ(base, head)
        elif BASE not in sides and sides[HEAD].ref and sides[HEAD].import_path and self.dry_runs:
            self._check_that_the_commit_ran(sides[HEAD])

    def _share_the_bases_parent(self, base: Side | None) -> None:
        """Let the head's workers be forks of the base's parent that swap the patched code in, if that proves to work.

        A patched function that torch calls while it is imported is not called again. Only long runs, which import the
        patched torch itself, would show what follows from that, so a row without them does not take this shortcut.
        """
        calling = (each for each, done in self.dry_runs.items() if each.side == HEAD and any(done.calls.values()))
        if not (base and base.bodies_changed and self.group.horizon and (witness := next(calling, None))):
            return
        if reach.calls_a_change(replace(witness.setup, host=base), witness.runs_as):
            for each in self.dry_runs:
                each.setup = replace(each.setup, host=base)

    def _check_that_sides_differ(self, *sides: Verified) -> None:
        """Warn where sides that differ only in their source ran none of it."""
        if not any(side.packages or side.reads_a_change for side in sides):
            compared = set(self.group.states) - self.measurement.uncompared
            self._note_same_code(compared, "it loads no module from the sides' source, so both sides ran the same code")

    def _check_that_the_commit_ran(self, side: Side) -> None:
        """Warn where a past commit is measured by itself, and none of its files is used."""
        used = (file for done in self.dry_runs.values() for file in (*done.loaded.files.values(), *done.loaded.opened))
        if not any(Path(file).is_relative_to(side.root) for file in used):
            self._note_same_code(
                self.group.states, "it uses no file of the commit, so any commit would run the same code"
            )

    def _note_same_code(self, states: Collection[str], warning: str) -> None:
        if any(done.loaded.started_python for done in self.dry_runs.values()):
            warning += ", unless the interpreter that it starts loads one"
        else:
            self.measurement.same_code.update(states)
        self.measurement.warn(self.group.states, warning)

    def within_the_gpu(
        self,
        sample: Callable[[Sequence[Participant], Conditions], list[T]],
        participants: Sequence[Participant],
        conditions: Conditions,
    ) -> list[T]:
        """Sample the participants. On a GPU that happens in batches that fit its memory, while the GPU is watched."""
        if (capacity := self.gpu_capacity) is None:
            return sample(participants, conditions)
        done = capacity.replicate(
            participants, conditions.draw, lambda batch: sample(batch, self.watching_the_gpu(conditions, len(batch)))
        )
        self.measurement.warn(self.group.states, *filter(None, [capacity.warning]))
        return done

    @functools.cached_property
    def gpu_capacity(self) -> GpuCapacity | None:
        """It is None for a group on the CPU. Read it only once the group has been verified."""
        if (gpu := self.context.gpu) is None or self.group.name.device != "cuda":
            return None
        self.context.launcher.wait_for_ended_workers()
        left = (each.loaded.gpu_free or 0 for each in self.dry_runs.values())
        return GpuCapacity(gpu.free(), left, is_exclusive=gpu.is_exclusive())

    def watching_the_gpu(self, conditions: Conditions, workers: int) -> Conditions:
        def watch() -> None:
            conditions.after_each_round()
            if (gpu := self.context.gpu) and self.group.name.device == "cuda":
                self.measurement.warn(self.group.states, *gpu.troubles(workers * self.group.local_processes))

        return replace(conditions, after_each_round=watch)

    def learn_length(self, broken: ParticipantFailed) -> bool:
        """Returns True if the failure is a script's end that was not known of. Later processes then stay within it."""
        steps = broken.error.steps if isinstance(broken.error, Ended) else 0
        if not 0 < steps < broken.participant.pace.most_steps:
            return False
        for each in self.dry_runs:
            each.pace = replace(each.pace, most_steps=min(steps, each.pace.most_steps))
        return True

    def after_failure(self, broken: ParticipantFailed) -> None:
        if self.learn_length(broken):
            return
        state = broken.participant.state
        if isinstance(broken.error, Hung):
            self.context.deadline.extend(self.group.timeout)  # One hang must not starve the other rows.
        if broken.participant.side == HEAD:
            self.measurement.drop((state,), pairing.of_the_head(broken.error, is_gate=len(self.context.sides) > 1))
        else:
            self._follow(state, pairing.without_the_base(self.group, state, broken.error))

    def check_that_it_fired(self, replicate: Replicate) -> None:
        silent = any(each.side == HEAD and each.events is not None and each.events <= 0 for each in replicate)
        if silent and self._must_fire:
            reason = "the feature did not fire: it recorded events when it was verified, and none while it was timed"
            self.measurement.drop(self.group.states, Unmeasured("failed", reason))

    def _follow(self, state: str, decision: pairing.Pairing | Unmeasured) -> pairing.Pairing | None:
        if isinstance(decision, Unmeasured):
            self.measurement.drop((state,), decision)
            return None
        self.measurement.warn((state,), *decision.warnings)
        if decision.against is None:
            self.measurement.uncompared.add(state)
        return decision

    def _enlist(self, state: str, verified: Verified, runs_as: str) -> None:
        """Add one side of a row, and take what its verification found into the measurement."""
        measurement, setup, done = self.measurement, verified.setups[runs_as], verified.dry_runs[runs_as]
        role = setup.side.role
        self.dry_runs[Participant(state, runs_as, setup, done.pace)] = done
        measurement.seconds_per_step[role, state] = done.pace.seconds
        measurement.aside_per_step[role, state] = done.pace.seconds * done.pace.aside
        measurement.listens_to_more |= done.listens_to_more
        measurement.packages.setdefault(role, {}).update(verified.packages)
        measurement.calls.setdefault(state, {}).update(done.calls)
        measurement.warn((state,), *(warning for states, warning in verified.warnings if runs_as in states))
        if done.fades:
            measurement.fading.add(state)
        if done.synchronizing:
            measurement.synchronizing[role, state] = done.synchronizing
        if active := verified.witness:
            measurement.events[role] = active.early_events if measurement.at_compile_time else active.events_per_step

    def _share_paces(self) -> None:
        """Give both sides of a row, and rows of a like speed, one pace, so that they run the same steps."""
        # The first process of a run also imports parts of torch, so the quickest shows what the next will take.
        start_up = math.inf if self.needs_fresh_parents else min(each.pace.start_up for each in self.dry_runs)
        slowest = {
            state: replace(pacing.slowest([each.pace for each in self.participants((state,))]), start_up=start_up)
            for state in dict.fromkeys(each.state for each in self.dry_runs)
        }
        shared = pacing.in_step(slowest)
        for participant in self.dry_runs:
            participant.pace = shared[participant.state]
