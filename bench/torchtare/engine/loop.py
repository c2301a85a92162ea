"""The loop: it gives every free core the most pressing task, until all rows are decided or the time is up."""

import contextlib
import statistics
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace
from typing import NamedTuple

from torchtare.engine.context import OutOfTime, RunContext
from torchtare.engine.experiment import DEAR_FIGURES, INSPECTION, Experiment, Lanes, Task
from torchtare.model.samples import Progress, Shortfall, Stage

INTERRUPTED = "the run was interrupted"
_SHARE_THAT_ONE_GROUP_DECIDES = 0.25
"""The first group also pays for imports, so it is taken as typical only once it has used this share of the time."""
_MARGIN = 1.5


class _Running(NamedTuple):
    experiment: Experiment
    task: Task
    lanes: Lanes
    loan: contextlib.ExitStack


class Loop:
    def __init__(self, experiments: Sequence[Experiment], context: RunContext, tell: Callable[[Progress], None]):
        self._experiments = [each for each in experiments if each.is_open]
        self._context, self._deadline, self._tell = context, context.deadline, tell
        self._running: dict[Future[Callable[[], None]], _Running] = {}
        self._allowed, self._since = context.deadline.left(), context.deadline.now()
        self._until_a_figure: dict[Experiment, float] = defaultdict(float)
        self._has_warned = False
        self.spent: dict[Stage, float] = defaultdict(float)
        """The seconds of each stage. Tasks that run at the same time share them."""

    def run(self, until: Callable[[], object] = lambda: None) -> None:
        """`until` is called whenever a task has ended, and may end the loop early. Raises KeyboardInterrupt."""
        try:
            while True:
                while self._deadline.has_time() and self._start_a_task():
                    pass
                if not self._running:
                    return
                done, _ = wait(self._running, return_when=FIRST_COMPLETED)
                self.bill_the_rest()
                for outcome in done:
                    self._finish(outcome)
                if until():
                    return
        except KeyboardInterrupt:
            self._context.launcher.interrupt()
            raise
        finally:
            with self._deadline.stopped():
                wait(self._running)
            self.bill_the_rest()
            for outcome in list(self._running):
                self._release(outcome)

    def bill(self, stage: Stage) -> None:
        """Gives the time since the last bill to a stage that runs outside the loop."""
        self.spent[stage] += self._deadline.now() - self._since
        self._since = self._deadline.now()

    def time_to_reach(self) -> float:
        """The `--time` that should give every group a figure, with half as much again to spare."""
        return _MARGIN * (self._allowed - max(0, self._deadline.left()) + self._seconds_to_reach(first_will_do=True))

    def _seconds_to_reach(self, *, first_will_do: bool) -> float:
        """Takes each group that lacks a figure to need as long as those that have one."""
        lacking = [each for each in self._experiments if each.lacks_a_figure]
        known = [seconds for each, seconds in self._until_a_figure.items() if each not in lacking]
        begun = list(self._until_a_figure.values())
        return len(lacking) * statistics.fmean(known[1:] or (known or begun) * first_will_do or [0])

    def _start_a_task(self) -> bool:
        """A task that has to wait for cores holds up the less pressing ones, which could otherwise starve it."""
        if (offer := self._most_pressing()) is None:
            return False
        experiment, task = offer
        with contextlib.ExitStack() as loan:
            if (lanes := self._lanes(experiment, task, loan)) is None:
                return False
            self.bill_the_rest()
            outcome: Future[Callable[[], None]] = Future()
            # A thread of its own, since a trial pins its thread to its core.
            threading.Thread(target=_carry_out, args=(task, lanes, outcome), daemon=True).start()
            self._running[outcome] = _Running(experiment, task, lanes, loan.pop_all())
        experiment.set_running([*experiment.running, task])
        self._announce(experiment, task.activity)
        return True

    def _most_pressing(self) -> tuple[Experiment, Task] | None:
        """Two workloads that have not been inspected may fight over a file or a port, so only one is at a time."""
        waiting = [each for each in self._experiments if each.is_open]
        pilots = max(1, sum(not each.has_a_long_trial for each in waiting))
        inspects = any(each.task.rank == INSPECTION for each in self._running.values())
        ready = [each for each in waiting if each.rank is not None and not (inspects and each.rank == INSPECTION)]
        ready.sort(key=lambda each: (each.rank, each.seconds))
        offers = ((each, each.next_task(pilots)) for each in ready)
        if (first := next(offers, None)) is None or not first[1].needs_new_parents:
            return first
        # One generation of parents serves all groups before the next is started.
        others = [offer for offer in offers if offer[1].launches or offer[1].rank == INSPECTION]
        fresh = next((offer for offer in others if not offer[1].needs_new_parents), None)
        return fresh or (first[0], self._renewal(first[1], [task for _, task in (first, *others)]))

    def _renewal(self, task: Task, waiting: list[Task]) -> Task:
        def renew(lanes: Lanes) -> Callable[[], None]:
            self._context.launcher.renew({launch for each in waiting for launch in each.launches})
            return lambda: None

        return replace(task, run=renew, is_alone=True, lanes=1)

    def _lanes(self, experiment: Experiment, task: Task, loan: contextlib.ExitStack) -> Lanes | None:
        """A task that wants two lanes makes do with one if the machine has no other."""
        context, others = self._context, self._running.values()
        if others and (task.is_alone or not context.cores or any(each.task.is_alone for each in others)):
            return None
        if experiment.cores > 1 or not context.cores:
            return [[] if experiment.group.has_all_cores else context.cores[: experiment.cores]]
        taken = [core for each in others for lane in each.lanes for core in lane]
        wanted = min(task.lanes, context.lanes - len(taken))
        cores = loan.enter_context(context.launcher.borrow_cores(context.cores, taken, wanted))
        return None if others and len(cores) < task.lanes else [[core] for core in cores]

    def _finish(self, outcome: Future[Callable[[], None]]) -> None:
        self._release(outcome)
        with contextlib.suppress(OutOfTime):
            outcome.result()()

    def _release(self, outcome: Future[Callable[[], None]]) -> None:
        experiment, task, _, loan = self._running.pop(outcome)
        experiment.set_running([each for each in experiment.running if each is not task])
        loan.close()

    def bill_the_rest(self) -> None:
        """Shares the time since the last bill among the tasks that are running."""
        if not self._running:
            self.bill("other")
            return
        seconds, self._since = (self._deadline.now() - self._since) / len(self._running), self._deadline.now()
        for experiment, task, *_ in self._running.values():
            self.spent[task.stage] += seconds
            experiment.seconds += seconds
            if task.rank <= DEAR_FIGURES:
                self._until_a_figure[experiment] += seconds

    def _announce(self, experiment: Experiment, activity: str) -> None:
        """The first time that `--time` looks too short, the progress carries the news."""
        total, shortfall = len(self._experiments), None
        if not (self._has_warned or experiment.is_inspected):
            first_will_do = self._deadline.left() < (1 - _SHARE_THAT_ONE_GROUP_DECIDES) * self._allowed
            self._has_warned = self._seconds_to_reach(first_will_do=first_will_do) > self._deadline.left()
            shortfall = Shortfall(self.time_to_reach(), dict(self.spent)) if self._has_warned else None
        finished = sum(not each.is_open for each in self._experiments)
        self._tell(Progress(experiment.group.name.id, activity, finished, total, shortfall))


def _carry_out(task: Task, lanes: Lanes, outcome: Future[Callable[[], None]]) -> None:
    try:
        outcome.set_result(task.run(lanes))
    except BaseException as error:
        outcome.set_exception(error)
