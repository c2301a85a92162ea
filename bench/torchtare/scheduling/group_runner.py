"""Takes one group through verification and replicates, and turns whatever goes wrong into rows."""

import functools
import math
import random
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import replace
from typing import NamedTuple

from torchtare.diagnose import profiles as profiling
from torchtare.errors import SetupError
from torchtare.metrics.side_probes import SideCosts
from torchtare.model.jobs import PLAIN, Launch
from torchtare.model.plan import BASE, HEAD, Group
from torchtare.model.samples import Measurement, Replicate, Unmeasured
from torchtare.process.workers import Hung, Skipped
from torchtare.sampling import counting, first_steps, lanes, pacing
from torchtare.sampling import turns as rounds
from torchtare.sampling.context import OutOfTime
from torchtare.sampling.gpu_memory import Sharing
from torchtare.sampling.participants import Member, MemberFailed
from torchtare.sampling.setup import RunContext, Setup
from torchtare.stats.intervals import FIRST_LOOK
from torchtare.verify import pairing
from torchtare.verify.dry_run import DryRun
from torchtare.verify.proofs import Verified, verify

_UNCOUNTED = "the step may wait, or use threads or other processes, and a count of instructions cannot be trusted there"


class _Subject(NamedTuple):
    """What one side runs for a row."""

    setup: Setup
    runs_as: str
    trial: DryRun


class GroupRunner:
    def __init__(self, group: Group, bench: RunContext, *, side_costs: bool = True) -> None:
        self.group = group
        self.measurement = Measurement()
        self.needs_fresh_parents = False
        self.wants_residue = False
        self._bench = bench
        self._subjects: dict[tuple[str, str], _Subject] = {}
        """By side and row."""
        self._paces: dict[str, pacing.Pace] = {}
        self._must_fire = True
        self._side_costs = side_costs and group.feature is not None
        self._stopped: str | None = None
        self._card = bench.card if group.name.device == "cuda" else None
        self._sharing: Sharing | None = None
        hosts = (BASE, HEAD) if self._card else (HEAD,) if group.processes > 1 else ()
        self._hosts = hosts if side_costs else ()

    def verify(self) -> None:
        group, bench, measurement = self.group, self._bench, self.measurement
        sides = {side.role: side for side in bench.sides}
        head = verify(bench, group, sides[HEAD])
        hopeless = all(not isinstance(head.problems.get(state), Skipped | None) for state in group.selected)
        base = verify(bench, group, sides[BASE]) if BASE in sides and not hopeless else None
        plain = replace(group, feature=None, states=(PLAIN,), selected=(PLAIN,))
        plain_base = functools.cache(lambda: verify(bench, plain, sides[BASE]))
        measurement.at_compile_time = head.at_compile_time
        self._must_fire = not (head.at_compile_time or head.silence)
        paces = {}
        for state in group.selected:
            if paired := self._follow(state, pairing.pair(group, state, head, base, plain_base)):
                pace = [self._enlist(state, *each) for each in filter(None, [(head, state), paired.against])]
                paces[state] = pacing.slowest(pace)
        launches = {
            setup.launch(state, counted=bench.counts_instructions) for setup, state, _ in self._subjects.values()
        }
        self.needs_fresh_parents = len(launches) > 1 and not bench.counts_instructions
        if paces:
            # The first process of a run also imports parts of torch, so the quickest shows what the next will take.
            quickest = min(subject.trial.pace.start_up for subject in self._subjects.values())
            start_up = math.inf if self.needs_fresh_parents else quickest
            self._paces = pacing.in_step({state: replace(pace, start_up=start_up) for state, pace in paces.items()})
        differ_in_source_alone = base and sides[BASE].root != sides[HEAD].root and len(launches) <= 1
        if differ_in_source_alone and not any(measurement.packages.values()):
            measurement.warn(group.states, "it loads no module from the sides' source, so both sides ran the same code")
        if self._card and paces:
            bench.pool.parents.reap()
            self._sharing = Sharing(
                self._card.free(), (each.trial.loaded.gpu_free or 0 for each in self._subjects.values())
            )
        if self._side_costs and paces:
            members = self._members(self._subjects, self._leader.cores)
            compiles = any(subject.trial.loaded.compiled for subject in self._subjects.values())
            self._stopped = SideCosts(self._leader, measurement, members, compiles=compiles).measure(
                self._after_failure
            )
        if bench.counts_instructions:
            self._start_counting(launches)

    def _start_counting(self, launches: set[Launch]) -> None:
        """torch's import under callgrind is off the clock, as the usual one is."""
        for (_, state), subject in self._subjects.items():
            if not subject.trial.only_computes:
                self.measurement.warn((state,), _UNCOUNTED)
        try:
            with self._bench.deadline.paused():
                for parent in [self._bench.pool.parents.get(launch) for launch in launches]:
                    parent.wait_until_ready()
        except SetupError as error:
            self.measurement.drop(self.group.states, Unmeasured("failed", f"under valgrind: {error}"))

    def replicate(self, states: tuple[str, ...], wanted: int) -> None:
        """Add a replicate on each free lane, up to so many, unless a process breaks. Raises OutOfTime."""
        measurement, parents = self.measurement, self._bench.pool.parents
        subjects = {
            (side, state): subject
            for (side, state), subject in self._subjects.items()
            if state in states and (side == HEAD or state not in measurement.uncompared)
        }
        if self.needs_fresh_parents:  # Forks inherit their parent's bias, so here parents are the replicates.
            for subject in subjects.values():
                parents.advance(subject.setup.launch(subject.runs_as), len(measurement.replicates))
            wanted = self._bench.lanes
        overlap = lanes.can_overlap([subject.trial for subject in subjects.values()], self.group.timeout)
        with lanes.opened(self._leader, wanted if overlap else 1) as claimed:
            play = functools.partial(self._play, subjects, overlap)
            outcomes = lanes.side_by_side(play, claimed, parents.stopping)
        # Time running out in one lane must not hide a crash in another.
        outcomes.sort(key=lambda outcome: isinstance(outcome.exception(), OutOfTime))
        done = [replicate for outcome in outcomes if (replicate := self._received(outcome, states))]
        if self.needs_fresh_parents and done:
            done = [[process for replicate in done for process in replicate]]
        for replicate in done:
            measurement.replicates.append(replicate)
            self._check_fired(replicate)

    def explain(self, state: str) -> None:
        """Note what grew in a row that was compared. If that fails, the row has a warning and keeps its verdict."""
        sides = {(side, state): self._subjects[side, state] for side in (BASE, HEAD)}
        base, head = self._members(sides, self._leader.cores)
        profiling.explain(base, head, self._leader, self.measurement)

    @property
    def _leader(self) -> Setup:
        """The head's, which sets the rhythm for both sides."""
        return next(iter(self._subjects.values())).setup

    def _play(self, subjects: dict[tuple[str, str], _Subject], overlap: bool, lane: Sequence[int]) -> Replicate:
        draw = random.Random()
        members = self._members(subjects, lane, counted=self._bench.counts_instructions)
        play = functools.partial(self._play_together, overlap, draw)
        if self._sharing is None:
            return play(members)
        done = self._sharing.replicate(members, draw, play)
        self.measurement.warn(self.group.states, *filter(None, [self._sharing.warning]))
        return done

    def _play_together(self, overlap: bool, draw: random.Random, members: Sequence[Member]) -> Replicate:
        rhythm, has_time = self._leader.rhythm, self._bench.deadline.has_time
        if self._bench.counts_instructions:
            return counting.replicate(members, rhythm, draw, has_time)
        if self.group.first_step:
            return first_steps.replicate(members, draw, has_time, overlap=overlap)

        def watch_the_card() -> None:
            if self._card:
                self.measurement.warn(self.group.states, *self._card.troubles(len(members) * self.group.processes))

        return rounds.replicate(
            members, rhythm, draw, has_time, overlap=overlap, encore=self._encore(), after_each_round=watch_the_card
        )

    def _members(
        self, subjects: dict[tuple[str, str], _Subject], cores: Sequence[int], *, counted: bool = False
    ) -> list[Member]:
        members = []
        for (side, state), (setup, runs_as, _) in subjects.items():
            opened = functools.partial(setup.opened, runs_as, cores=cores, counted=counted)
            members.append(Member(side, state, runs_as, setup.job, self._paces[state], opened))
        return members

    def _encore(self) -> rounds.Encore:
        early = self._side_costs and len(self.measurement.replicates) < FIRST_LOOK
        return rounds.Encore(early, self._stopped if early or self.wants_residue else None, self._hosts)

    def _received(self, outcome: Future[Replicate], states: tuple[str, ...]) -> Replicate | None:
        try:
            return outcome.result()
        except MemberFailed as broken:
            self._after_failure(broken)
        except SetupError as error:
            self.measurement.drop(states, Unmeasured("failed", str(error)))
        return None

    def _follow(self, state: str, decision: pairing.Pairing | Unmeasured) -> pairing.Pairing | None:
        if isinstance(decision, Unmeasured):
            self.measurement.drop((state,), decision)
            return None
        self.measurement.warn((state,), *decision.warnings)
        if decision.against is None:
            self.measurement.uncompared.add(state)
        return decision

    def _enlist(self, state: str, verified: Verified, runs_as: str) -> pacing.Pace:
        """Take what a side's verification found into the measurement of one row."""
        measurement, setup, done = self.measurement, verified.setups[runs_as], verified.trials[runs_as]
        role = setup.side.role
        self._subjects[role, state] = _Subject(setup, runs_as, done)
        measurement.listens_to_more |= done.listens_to_more
        measurement.packages.setdefault(role, {}).update(verified.packages)
        measurement.calls.setdefault(state, {}).update(done.calls)
        measurement.warn((state,), *(warning for states, warning in verified.warnings if runs_as in states))
        if done.synchronizing:
            measurement.synchronizing[role, state] = done.synchronizing
        if active := verified.witness:
            measurement.events[role] = active.early_events if measurement.at_compile_time else active.events_per_step
        return done.pace

    def _after_failure(self, broken: MemberFailed) -> None:
        state = broken.member.state
        if isinstance(broken.error, Hung):
            self._bench.deadline.extend(self.group.timeout)
        if broken.member.side == HEAD:
            self.measurement.drop((state,), Unmeasured("failed", str(broken.error)))
        else:
            self._follow(state, pairing.without_the_base(self.group, state, broken.error))

    def _check_fired(self, replicate: Replicate) -> None:
        silent = any(each.side == HEAD and each.events is not None and each.events <= 0 for each in replicate)
        if silent and self._must_fire:
            reason = "the feature did not fire: it recorded events when it was verified, and none while it was timed"
            self.measurement.drop(self.group.states, Unmeasured("failed", reason))
