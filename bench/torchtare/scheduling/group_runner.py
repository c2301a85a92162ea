"""Runs one group's replicates, on as many lanes as it can use."""

import functools
import random
import statistics
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import replace

from torchtare.errors import SetupError
from torchtare.metrics.registry import Quantities
from torchtare.model.plan import BASE, HEAD, Group
from torchtare.model.samples import Measurement, Replicate, Unmeasured
from torchtare.sampling import lanes
from torchtare.sampling.context import OutOfTime, RunContext
from torchtare.sampling.pacing import Effort
from torchtare.sampling.participants import Participant, ParticipantFailed
from torchtare.sampling.samplers import Conditions
from torchtare.stats import effort
from torchtare.stats.intervals import Risk
from torchtare.stats.series import Series
from torchtare.verify import dry_run, reach
from torchtare.verify.lineup import Lineup


class GroupRunner:
    def __init__(self, group: Group, context: RunContext, quantities: Quantities) -> None:
        self.group = group
        self.quantities = quantities
        self.measurement = Measurement(metric=quantities.step.name)
        self.lineup = Lineup(group, context, self.measurement)
        self._context = context

    @property
    def needs_fresh_parents(self) -> bool:
        return self.lineup.needs_fresh_parents

    @property
    def seconds_for_a_replicate(self) -> float:
        return self.lineup.seconds_for_a_replicate

    def find_reach(self) -> reach.Reach:
        return reach.of_group(self._context, self.group)

    def prepare(self) -> None:
        """Verify the group, and let each quantity probe it. Raises OutOfTime."""
        lineup = self.lineup
        lineup.verify(parents_have_bias=self.quantities.step.parents_have_bias)
        if not lineup.dry_runs:
            return
        try:
            for quantity in self.quantities:
                quantity.probe(lineup)
        except SetupError as error:  # A parent that was killed costs this group, and the next gets a new one.
            self.measurement.drop(self.group.states, Unmeasured("failed", str(error)))

    def replicate(self, states: tuple[str, ...], wanted: int) -> None:
        """Add a replicate on each free lane, up to so many, unless a process breaks. Raises OutOfTime."""
        lineup, launcher = self.lineup, self._context.launcher
        participants = lineup.participants(states)
        if self.needs_fresh_parents:  # Forks inherit their parent's bias, so here parents are the replicates.
            try:
                lineup.renew_parents(participants, len(self.measurement.replicates))
            except SetupError as error:
                self.measurement.drop(states, Unmeasured("failed", str(error)))
                return
            wanted = self._context.lanes
        overlap = dry_run.can_overlap([lineup.dry_runs[each] for each in participants], self.group.timeout)
        with lanes.opened(lineup.leader, wanted if overlap else 1) as claimed:
            outcomes = lanes.side_by_side(functools.partial(self._sample, participants, overlap), claimed, launcher)
        # Time running out in one lane must not hide a crash in another.
        outcomes.sort(key=lambda outcome: isinstance(outcome.exception(), OutOfTime))
        done = [replicate for outcome in outcomes if (replicate := self._received(outcome, states))]
        if self.needs_fresh_parents and done:
            done = [[process for replicate in done for process in replicate]]
        for replicate in done:
            self.measurement.replicates.append(replicate)
            lineup.check_that_it_fired(replicate)

    def follow_up(self, risk: Risk, seconds: float, announce: Callable[[], None]) -> bool:
        """Let each quantity that wants to measure more by itself do so. Returns whether any did. Raises OutOfTime."""
        series = Series(self.group, self.measurement, risk)
        wanting = [quantity for quantity in self.quantities if quantity.wants_follow_up(series)]
        for quantity in wanting:
            announce()
            quantity.follow_up(self.lineup, series, seconds)
        return bool(wanting)

    def _sample(self, participants: Sequence[Participant], overlap: bool, cores: Sequence[int]) -> Replicate:
        lineup = self.lineup
        phases = [phase for quantity in self.quantities if (phase := quantity.extra_phase(lineup))]
        conditions = Conditions(cores, lineup.leader.rhythm, random.Random(), self._context.deadline, overlap, phases)
        together = dry_run.can_step_together([lineup.dry_runs[each] for each in participants], self.group.timeout)
        brief = self.measurement.only_tops_up and not self.needs_fresh_parents
        conditions = replace(conditions, together=together, effort=Effort(self._seconds_to_time(participants), brief))
        return lineup.within_the_gpu(self.quantities.step.sampler(self.group), participants, conditions)

    def _seconds_to_time(self, participants: Sequence[Participant]) -> float:
        """The ratios share their processes, so the median of their best lengths is taken."""
        measurement, heads = self.measurement, [(HEAD, each.state) for each in participants if each.side == HEAD]
        ratios = [((HEAD, each.state), (BASE, each.state)) for each in participants if each.side == BASE]
        if measurement.metric != "time" or not (ratios := ratios or [(each, heads[0]) for each in heads[1:]]):
            return 0
        start_up = min(done.pace.start_up for done in self.lineup.dry_runs.values())
        return statistics.median(
            effort.seconds_to_time(measurement.replicates, *ratio, start_up, self.group.threshold) for ratio in ratios
        )

    def _received(self, outcome: Future[Replicate], states: tuple[str, ...]) -> Replicate | None:
        try:
            return outcome.result()
        except ParticipantFailed as broken:
            self.lineup.after_failure(broken)
        except SetupError as error:
            self.measurement.drop(states, Unmeasured("failed", str(error)))
        return None
