"""Takes one group through set-up, verification and replicates, and turns whatever goes wrong into rows."""

import random
from functools import partial

from torchtare.errors import SetupError
from torchtare.measure import pacing, rounds, setup
from torchtare.measure.deadline import Deadline
from torchtare.measure.verification import Verification, failure
from torchtare.measure.workers import Failed, Hung, Skipped, Workshop
from torchtare.model.plan import HEAD, Group, Side
from torchtare.model.samples import Measurement, Replicate, Unmeasured


class GroupRunner:
    def __init__(self, group: Group, sides: list[Side], workshop: Workshop, threads: int, deadline: Deadline):
        self.group = group
        self.measurement = Measurement()
        self._sides = sorted(sides, key=lambda side: side.role != HEAD)
        self._workshop = workshop
        self._threads = threads
        self._deadline = deadline
        self._setups: dict[str, setup.Setup] = {}
        self._paces: dict[str, pacing.Pace] = {}
        self._draw = random.Random()

    def verify(self) -> None:
        group, measurement = self.group, self.measurement
        paces: list[dict[str, pacing.Pace]] = []
        skips: dict[str, str] = {}
        for side in self._sides:
            try:
                if measurement.alive(group.selected):
                    paces.append(self._verify_side(side))
            except Skipped as skip:
                skips[side.role] = str(skip)
            except (Failed, SetupError) as error:
                self._fail(group.states, side, error)
        if skips:
            measurement.drop(group.states, _after_skips(skips, len(self._sides)))
        if alive := measurement.alive(group.selected):
            self._paces = pacing.in_step({state: pacing.slowest([each[state] for each in paces]) for state in alive})
        if len({side.root for side in self._sides}) > 1 and not any(measurement.packages.values()):
            measurement.warn(alive, "it loads no module from the sides' source, so both sides ran the same code")

    def replicate(self, states: tuple[str, ...]) -> None:
        """Add a replicate, unless one of its processes breaks. Raises OutOfTime."""
        pairs = [(each, state) for each in self._setups.values() for state in states]
        launches = {each.launch(state) for each, state in pairs}
        if len(launches) > 1:
            # Forks inherit their parent's bias, so here the parents have to be the replicates.
            for launch in launches:
                self._workshop.parents.renew(launch)
        members = [
            rounds.Member(each.side.role, state, self._paces[state], partial(each.started, state))
            for each, state in pairs
        ]
        try:
            replicate = rounds.replicate(members, self._draw, self._deadline.has_time)
        except rounds.MemberFailed as broken:
            self._fail((broken.member.state,), self._setups[broken.member.side].side, broken.error)
        except SetupError as error:
            self._fail(states, self._sides[0], error)
        else:
            self.measurement.replicates.append(replicate)
            self._check_fired(replicate)

    def _verify_side(self, side: Side) -> dict[str, pacing.Pace]:
        ready = setup.surveyed(self._workshop, self.group, side, self._sides, self._threads)
        if ready.survey.prepares:
            with self._deadline.paused():
                ready = setup.built(ready)
        self._setups[side.role] = ready
        self.measurement.listens_to_more |= ready.survey.listens_to_more
        return Verification(self.group, self.measurement, ready, self._sides).run()

    def _check_fired(self, replicate: Replicate) -> None:
        silent = any(each.side == HEAD and each.events is not None and each.events <= 0 for each in replicate)
        if silent and not self.measurement.at_compile_time:
            reason = "the feature did not fire: it recorded events when it was verified, and none while it was timed"
            self.measurement.drop(self.group.states, Unmeasured("failed", reason))

    def _fail(self, states: tuple[str, ...], side: Side, error: Exception) -> None:
        if isinstance(error, Hung):
            self._deadline.extend(self.group.timeout)  # One hang must not starve the other rows.
        self.measurement.drop(states, failure(side, error))


def _after_skips(skips: dict[str, str], sides: int) -> Unmeasured:
    if len(skips) == sides:
        return Unmeasured("skipped", skips[HEAD])
    if HEAD in skips:
        return Unmeasured("failed", f"skipped on the head alone: {skips[HEAD]}")
    return Unmeasured("skipped", f"skipped on the base, so there is nothing to compare with: {skips['base']}")
