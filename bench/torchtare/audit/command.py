"""Carries out `audit`: it records the program, proves each candidate, and has the engine price those that hold."""

import functools
import math
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from torchtare.audit import candidates, pricing, proof, runs
from torchtare.audit.model import Audit, Cost, Piece, Recording
from torchtare.audit.pricing import AS_IT_IS
from torchtare.commands.machine import Machine, open_machine
from torchtare.commands.measure import Measuring
from torchtare.commands.planning import Plan
from torchtare.engine.context import OutOfTime
from torchtare.engine.experiment import Experiment
from torchtare.engine.programs import Program
from torchtare.engine.quantity import Quantity
from torchtare.errors import SetupError, UsageError, in_one_line
from torchtare.model.jobs import PLAIN, UNCHANGED, Declaration, DeclaredState, Reference
from torchtare.model.plan import HEAD, Group, Horizon
from torchtare.model.results import Interval
from torchtare.model.samples import Progress
from torchtare.process.launcher import Failed
from torchtare.stats.intervals import Risk

THRESHOLD = 0.01
_STEPS_WATCHED, _SECONDS_WATCHED, _SHARE_OF_THE_TIME_WATCHED = 8, 15.0, 0.1
_USUAL_SECONDS = 165.0
"""Without `--time`, figures are sharpened only for so long. Each still gets the fewest trials that bound it."""
_PERIODS_IN_THE_TIME = 25
_SECONDS_OF_A_PROOF, _FEWEST_STEPS_OF_A_PROOF = 0.5, 8
_ON_ONE_THREAD = replace(UNCHANGED, manager=Reference("torchtare.worker.pieces.training", "on_one_thread"))
_AS_QUICK = 0.88
_TOO_SHORT = "the program takes too few steps to be audited; make it run for longer, or name its step with --step"
_TOO_SELDOM = "it comes too seldom to be priced in this time; raise --time"
_OUT_OF_TIME = "time ran out; raise --time"


def program_of(plan: Plan) -> Group:
    """Returns the one program that is selected, without its features. Raises UsageError."""
    plain = {replace(each.name, feature=None).id: each for each in plan.groups}
    if not all(each.is_a_program or isinstance(each.workload, Reference) for each in plain.values()):
        raise UsageError("an audit is for a command, a script or a workload; name one of those")
    if len({repr((each.workload, each.name.params, each.name.device)) for each in plain.values()}) > 1:
        raise UsageError(f"an audit is for one program; choose it with -k from {', '.join(list(plain)[:10])}")
    group = plan.groups[0]
    states = (PLAIN,)
    name = replace(group.name, feature=None)
    return replace(group, name=name, feature=None, states=states, selected=states, budgets={}, check_output=False)


def audit(
    plan: Plan, group: Group, tell: Callable[[Progress], None], threshold: float | None, horizon: Horizon | None
) -> Audit:
    """Raises SetupError if the program fails."""
    with open_machine(plan, [group]) as here:
        try:
            return _Auditing(plan, here, tell, threshold or THRESHOLD).run(group, horizon)
        except Failed as error:
            raise SetupError(error) from None
        except OutOfTime:
            raise SetupError(_OUT_OF_TIME) from None


def _in_states(group: Group, states: dict[str, DeclaredState]) -> Group:
    return replace(group, feature=Declaration(states, None), states=tuple(states), selected=tuple(states))


class _Auditing:
    def __init__(self, plan: Plan, here: Machine, tell: Callable[[Progress], None], threshold: float) -> None:
        self._plan, self._here, self._tell, self._threshold = plan, here, tell, threshold
        self._seconds = plan.settings.time if plan.settings.time_is_set else _USUAL_SECONDS
        self._unpriced: list[tuple[Piece, str]] = []

    def run(self, group: Group, horizon: Horizon | None) -> Audit:
        horizon = horizon or Horizon(_STEPS_WATCHED, min(_SECONDS_WATCHED, _SHARE_OF_THE_TIME_WATCHED * self._seconds))
        inspected = self._measured(group, PLAIN)
        group, program = inspected.group, inspected.measurement.programs[HEAD, PLAIN]
        self._say("watching what it calls")
        if group.first_step or len((recording := runs.record(program, horizon)).steps) < 2:
            raise SetupError(_TOO_SHORT)
        found, limit = self._proven(program, recording)
        seldom = [each for each in found.pieces if self._is_too_seldom(each, recording)]
        self._unpriced += [(each, _TOO_SELDOM) for each in seldom if each.share >= self._threshold]
        sets = self._sets(found.pieces, recording)
        is_narrowed = bool(sets) and self._is_as_quick_on_one_core(inspected, recording)
        group, usual = (replace(group, cores=1), _ON_ONE_THREAD) if is_narrowed else (group, UNCHANGED)
        seconds, together, costs = self._priced(group, usual, program, recording, sets)
        listed = sorted(filter(self._is_worth_listing, costs), key=lambda each: -each.overhead.estimate)
        return Audit(
            group=group,
            threshold=self._threshold,
            confidence=self._plan.settings.confidence,
            seconds_per_step=seconds,
            watched_steps=len(recording.steps),
            together=together,
            costs=listed,
            small=[each for each in costs if each not in listed],
            periodic=[each for each in found.periodic if each.share >= self._threshold / 10],
            unpriced=self._unpriced,
            limit=limit,
            is_narrowed=is_narrowed,
        )

    def _proven(self, program: Program, recording: Recording) -> tuple[candidates.Found, str | None]:
        found = candidates.find(recording, candidates.Doubts())
        if not self._sets(found.pieces, recording):
            return found, None
        least = max(_FEWEST_STEPS_OF_A_PROOF, math.ceil(_SECONDS_OF_A_PROOF / recording.seconds_per_step))
        self._say("checking that training is the same without each piece")
        proving = proof.Proof(functools.partial(runs.training, program), least, recording.steps.stop)
        while not proving.holds(self._sets((found := candidates.find(recording, proving.doubts)).pieces, recording)):
            pass
        return found, proving.limit

    def _is_too_seldom(self, piece: Piece, recording: Recording) -> bool:
        is_affordable = piece.period * recording.seconds_per_step <= self._seconds / _PERIODS_IN_THE_TIME
        return piece.period > 1 and not (is_affordable and not piece.is_once)

    def _sets(self, pieces: Sequence[Piece], recording: Recording) -> list[tuple[Piece, ...]]:
        """Each piece is priced alone, apart from those that the recording shows to be small, which go together."""
        pieces = [each for each in pieces if not self._is_too_seldom(each, recording)]
        small = tuple(each for each in pieces if each.share < self._threshold / 2 and not each.removal.lasting)
        return [(each,) for each in pieces if each not in small] + [small] * bool(small)

    def _is_as_quick_on_one_core(self, inspected: Experiment, recording: Recording) -> bool:
        """Trials on one core are several times sharper. They stand for a program that gains nothing from its others."""
        group, [program] = inspected.group, inspected.measurement.programs.values()
        loaded, state = program.inspection.loaded, "on one thread"
        is_alone = group.name.device == "cpu" and loaded.processes == 1 and not loaded.has_children
        if not (group.has_all_cores and is_alone) or group.threads or inspected.lineup.is_narrowed:
            return False
        question = pricing.question((), (), recording, recording.steps.stop - program.pace.warm_up)
        quantity = pricing.Pricing({state: question}, self._threshold, lambda: 0)
        done = self._measured(_in_states(group, {AS_IT_IS: UNCHANGED, state: _ON_ONE_THREAD}), AS_IT_IS, quantity)
        if not (ratio := quantity.overhead(done.series, state)):
            return False
        found = done.measurement.programs[HEAD, state].inspection
        return ratio.estimate > _AS_QUICK and found.loaded.threads == 1 and found.share_of_threads < 1 - _AS_QUICK

    def _priced(
        self, group: Group, usual: DeclaredState, program: Program, recording: Recording, sets: list[tuple[Piece, ...]]
    ) -> tuple[float, Interval | None, list[Cost]]:
        """Returns the time of a step, the overhead of all pieces together, and each set's."""
        if not (everything := tuple(piece for each in sets for piece in each)):
            return program.pace.seconds, None, []
        states = {f"without {index}": each for index, each in enumerate(dict.fromkeys([*sets, everything]))}
        most = recording.steps.stop - program.pace.warm_up
        dear = [each for each in everything if each.share >= self._threshold / 2]
        questions = {state: pricing.question(each, dear, recording, most) for state, each in states.items()}
        quantity = pricing.Pricing(questions, self._threshold, self._time_left)
        declared = {state: replace(usual, removal=proof.together(each)) for state, each in states.items()}
        done = self._measured(_in_states(group, {AS_IT_IS: usual} | declared), AS_IT_IS, quantity)
        costs, failed = {}, done.measurement.unmeasured
        for state, each in states.items():
            if state not in failed and (overhead := quantity.overhead(done.series, state)):
                costs[each] = Cost(each, overhead, questions[state].steps)
            elif each in sets:
                why = f"the program fails without it ({in_one_line(failed[state].reason)})" if state in failed else ""
                self._unpriced += [(piece, why or _OUT_OF_TIME) for piece in each]
        seconds = done.series.values(lambda trial: trial.per_step[HEAD, AS_IT_IS], "check") or [program.pace.seconds]
        together = costs[everything].overhead if everything in costs else None
        return statistics.fmean(seconds), together, [costs[each] for each in sets if each in costs]

    def _is_worth_listing(self, cost: Cost) -> bool:
        """Noise alone must not list a piece, so its interval or else its own clock has to show a cost too."""
        clocked = sum(each.share for each in cost.pieces)
        return cost.overhead.estimate - 1 >= self._threshold and (cost.overhead.low > 1 or clocked >= self._threshold)

    def _measured(self, group: Group, needed: str, *quantities: Quantity) -> Experiment:
        """Inspects the group, and runs the trials that the quantities need."""
        plan, risk = replace(self._plan, quantities=quantities), Risk.of(self._plan.settings.confidence, 1).alone
        activity = "timing it with and without each piece" if quantities else "starting the program"
        measuring = Measuring(plan, self._here, [group], risk, lambda _: self._say(activity))
        measuring.run()
        [done] = measuring.experiments
        if why := done.measurement.unmeasured.get(needed):
            raise SetupError(why.reason)
        if not done.is_inspected:
            raise OutOfTime
        return done

    def _time_left(self) -> float:
        return self._seconds - (time.time() - self._plan.pool.opened)

    def _say(self, activity: str) -> None:
        self._tell(Progress("", activity, 0, 1))
