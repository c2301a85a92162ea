"""Runs one group's replicates, on as many lanes as it can use."""

import functools
import random
import statistics
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future

from torchtare.errors import SetupError
from torchtare.metrics.registry import Quantities
from torchtare.model.plan import BASE, HEAD, Group
from torchtare.model.samples import Measurement, Replicate, Unmeasured
from torchtare.sampling import baselines, lanes
from torchtare.sampling.context import OutOfTime, RunContext
from torchtare.sampling.pacing import Effort
from torchtare.sampling.participants import Participant, ParticipantFailed
from torchtare.sampling.samplers import Conditions
from torchtare.scheduling.schedule import Wish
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
    def looks_early(self) -> bool:
        """On a GPU each process costs a context, so an overhead that cannot fail the run stops once it is sharp."""
        group = self.group
        can_fail = len(self._context.sides) > 1 or bool(group.budgets)
        return group.name.device == "cuda" and len(group.selected) > 1 and not can_fail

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

    def replicate(self, states: tuple[str, ...], wanted: int, kin: Mapping["GroupRunner", Wish]) -> None:
        """Add a replicate on each free lane, up to so many, unless a process breaks. Raises OutOfTime.

        Those of `kin` that can share this group's baseline take part, and get the replicates too.
        """
        lineup, launcher = self.lineup, self._context.launcher
        party = {self: lineup.participants(states)}
        for other, wish in kin.items():
            if _can_share(larger := party | {other: other.lineup.participants(wish.states)}):
                party, wanted = larger, min(wanted, wish.replicates)
        if self.needs_fresh_parents:  # Forks inherit their parent's bias, so here parents are the replicates.
            try:
                lineup.renew_parents(party[self], len(self.measurement.replicates))
            except SetupError as error:
                self.measurement.drop(states, Unmeasured("failed", str(error)))
                return
            wanted = self._context.lanes
        overlap = dry_run.can_overlap(list(_dry_runs(party).values()), self.group.timeout)
        with lanes.opened(lineup.leader, wanted if overlap else 1) as claimed:
            outcomes = lanes.side_by_side(functools.partial(self._sample, party, overlap), claimed, launcher)
        # Time running out in one lane must not hide a crash in another.
        outcomes.sort(key=lambda outcome: isinstance(outcome.exception(), OutOfTime))
        done = [replicates for outcome in outcomes if (replicates := _received(outcome, party))]
        for runner, own in zip(party, zip(*done, strict=True), strict=False):
            for replicate in [[each for lane in own for each in lane]] if self.needs_fresh_parents else own:
                runner.measurement.replicates.append(replicate)
                runner.lineup.check_that_it_fired(replicate)

    def follow_up(self, risk: Risk, seconds: float, announce: Callable[[], None]) -> bool:
        """Let each quantity that wants to measure more by itself do so. Returns whether any did. Raises OutOfTime."""
        series = Series(self.group, self.measurement, risk)
        wanting = [quantity for quantity in self.quantities if quantity.wants_follow_up(series)]
        for quantity in wanting:
            announce()
            quantity.follow_up(self.lineup, series, seconds)
        return bool(wanting)

    def _sample(self, party: "_Party", overlap: bool, cores: Sequence[int]) -> list[Replicate]:
        """Returns a replicate for each group of the party."""
        lineup, dry_runs, sampler = self.lineup, _dry_runs(party), self.quantities.step.sampler(self.group)
        phases = {
            runner.group.name.id: [
                phase for quantity in self.quantities if (phase := quantity.extra_phase(runner.lineup))
            ]
            for runner in party
        }
        seconds = max(runner._seconds_to_time(own) for runner, own in party.items())
        # In a crowded run, processes stay brief until their variances have shown that longer ones pay.
        brief = all(runner.measurement.only_tops_up for runner in party) or (self._context.is_crowded and not seconds)
        conditions = Conditions(
            cores,
            lineup.leader.rhythm,
            random.Random(),
            self._context.deadline,
            overlap,
            phases[self.group.name.id],
            together=dry_run.can_step_together(list(dry_runs.values()), self.group.timeout),
            effort=Effort(seconds, brief and not self.needs_fresh_parents),
        )
        if len(party) > 1:
            for runner in party:
                conditions = runner.lineup.watching_the_gpu(conditions, len(dry_runs))
            return baselines.sample(sampler, list(dry_runs), conditions, phases)
        return [lineup.within_the_gpu(sampler, party[self], conditions)]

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


_Party = dict[GroupRunner, list[Participant]]
"""The groups of one replicate. The first one's plain step stands for that of the others."""


def _dry_runs(party: _Party) -> dict[Participant, dry_run.DryRun]:
    """The participants that the party's replicate needs, with what each one's dry run found."""
    known = {each: runner.lineup.dry_runs[each] for runner, own in party.items() for each in own}
    if len(party) == 1:
        return known
    return {each: known[original] for each, original in baselines.joined(list(party.values())).items()}


def _can_share(party: _Party) -> bool:
    """More processes than usual are alive at once, so they have to be small and keep to themselves."""
    for runner in party:
        group = runner.group
        takes_turns = runner.measurement.metric == "time" and not group.first_step
        if runner.needs_fresh_parents or not takes_turns:
            return False
    if not baselines.are_alike(list(party.values())):
        return False
    dry_runs = list(_dry_runs(party).values())
    if rooms := [capacity.most for runner in party if (capacity := runner.lineup.gpu_capacity)]:
        # They take turns all the same, and sharing saves contexts. Half of the room is kept in reserve.
        return 2 * len(dry_runs) <= min(rooms) and not any(each.io_in_steps for each in dry_runs)
    return dry_run.can_overlap(dry_runs, min(runner.group.timeout for runner in party))


def _received(outcome: Future[list[Replicate]], party: _Party) -> list[Replicate]:
    try:
        return outcome.result()
    except ParticipantFailed as broken:
        [owner] = (runner for runner in party if runner.group.name.id == broken.participant.setup.group.name.id)
        owner.lineup.after_failure(broken)
    except SetupError as error:
        for runner, own in party.items():
            runner.measurement.drop(tuple(each.state for each in own), Unmeasured("failed", str(error)))
    return []
