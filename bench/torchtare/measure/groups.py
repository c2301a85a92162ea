"""Takes one group through verification and replicates, and turns whatever goes wrong into rows."""

import functools
import random
from dataclasses import replace

from torchtare.errors import SetupError
from torchtare.measure import pacing, pairing, rounds
from torchtare.measure.setup import Bench, Setup
from torchtare.measure.verification import Verified, verify
from torchtare.measure.workers import Hung, Skipped
from torchtare.model.jobs import PLAIN
from torchtare.model.plan import BASE, HEAD, Group
from torchtare.model.samples import Measurement, Replicate, Unmeasured


class GroupRunner:
    def __init__(self, group: Group, bench: Bench) -> None:
        self.group = group
        self.measurement = Measurement()
        self.needs_fresh_parents = False
        self._bench = bench
        self._subjects: dict[tuple[str, str], tuple[Setup, str]] = {}
        """By side and row: what is run for it, and in which state."""
        self._paces: dict[str, pacing.Pace] = {}
        self._must_fire = True
        self._draw = random.Random()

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
        if paces:
            self._paces = pacing.in_step(paces)
        self.needs_fresh_parents = len({setup.launch(state) for setup, state in self._subjects.values()}) > 1
        differ_in_source_alone = base and sides[BASE].root != sides[HEAD].root and not self.needs_fresh_parents
        if differ_in_source_alone and not any(measurement.packages.values()):
            measurement.warn(group.states, "it loads no module from the sides' source, so both sides ran the same code")

    def replicate(self, states: tuple[str, ...]) -> None:
        """Add a replicate, unless one of its processes breaks. Raises OutOfTime."""
        bench, measurement = self._bench, self.measurement
        members = []
        for (side, state), (setup, runs_as) in self._subjects.items():
            if state in states and (side == HEAD or state not in measurement.uncompared):
                members.append(
                    rounds.Member(side, state, self._paces[state], functools.partial(setup.started, runs_as))
                )
                if self.needs_fresh_parents:  # Forks inherit their parent's bias, so here parents are the replicates.
                    bench.workshop.parents.advance(setup.launch(runs_as), len(measurement.replicates))
        rhythm = self._subjects[HEAD, states[0]][0].rhythm
        try:
            replicate = rounds.replicate(members, rhythm, self._draw, bench.deadline.has_time)
        except rounds.MemberFailed as broken:
            self._after_failure(broken)
        except SetupError as error:
            measurement.drop(states, Unmeasured("failed", str(error)))
        else:
            measurement.replicates.append(replicate)
            self._check_fired(replicate)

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
        self._subjects[role, state] = (setup, runs_as)
        measurement.listens_to_more |= setup.survey.listens_to_more
        measurement.packages.setdefault(role, {}).update(verified.packages)
        measurement.calls.setdefault(state, {}).update(done.calls)
        measurement.warn((state,), *(warning for states, warning in verified.warnings if runs_as in states))
        if active := verified.trials.get("active"):
            measurement.events[role] = active.early_events if measurement.at_compile_time else active.events_per_step
        return done.pace

    def _after_failure(self, broken: rounds.MemberFailed) -> None:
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
