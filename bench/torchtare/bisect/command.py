"""Carries out `bisect`: it gives the search its answers, from the journal or by measuring, within the time allowed."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Literal

from torchtare.bisect import comparing
from torchtare.bisect import sentences as words
from torchtare.bisect.journal import Journal
from torchtare.bisect.model import Answer, Bisection, Question
from torchtare.bisect.search import Search
from torchtare.commands.measure import Tell
from torchtare.commands.planning import Plan
from torchtare.commands.range_planning import RangePlan
from torchtare.errors import SetupError, UsageError
from torchtare.model.samples import Progress
from torchtare.sides.sources import digest
from torchtare.store import directory, machine
from torchtare.store.files import DamagedFile

Measure = Callable[[Question, float], Answer]
"""Answers a question within so many seconds. Raises KeyboardInterrupt."""

_LEAST_SECONDS_FOR_A_COMPARISON, _TIMES_THE_ENDS = 60.0, 3
"""A later comparison may take the longer of these two, so that a change right at the threshold does not take all."""
_MORE_TIME_WORTH_A_RETRY = 1.5
_COMPARISONS_AFTER_THE_PROBES = 3


def bisect(plan: RangePlan, seconds: float | None, tell: Tell, before_reporting: Callable[[], None]) -> Bisection:
    """`seconds` is the most to spend on all comparisons together. Raises UsageError or SetupError."""
    settings, last = plan.settings, len(plan.commits) - 1
    directory.prepare(settings.results)
    journal = Journal(settings.results, digest(repr((plan.key(), machine.environment(settings, None, None)))))
    try:
        journal.load()
    except DamagedFile as error:
        raise UsageError(str(error)) from None
    measuring = _Measuring(plan, (seconds or math.inf) / 2, tell)
    comparisons = Comparisons(journal, measuring.answer, seconds or math.inf, settings.time)
    measuring.ends = ends = comparisons.ends(last)
    search = Search(comparisons.ask, last, ends)
    findings = search.findings()
    before_reporting()
    if not comparisons.cut_short:
        journal.remove()
    return Bisection(
        commits=plan.commits,
        ends=ends,
        findings=findings,
        skipped=search.skipped,
        comparisons=comparisons.measured + comparisons.replayed,
        seconds=time.time() - plan.pool.opened,
        confidence=settings.confidence,
        metric=settings.metric,
        command=plan.command,
        notes=[*plan.notes, *ends.notes, *comparisons.notes],
        cut_short=comparisons.cut_short,
    )


class Comparisons:
    """Shares the time out, and keeps the journal."""

    def __init__(self, journal: Journal, measure: Measure, seconds_in_all: float, seconds_for_each: float) -> None:
        self.measured = self.replayed = 0
        self.cut_short: Literal["interrupted", "out of time"] | None = None
        self._journal = journal
        self._measure = measure
        self._left = seconds_in_all
        self._for_each = seconds_for_each
        self._unsaved: str | None = None

    @property
    def notes(self) -> list[str]:
        resumed = f"it went on from an earlier run, which had made {self.replayed} of the comparisons"
        return [resumed] * bool(self.replayed) + [self._unsaved or ""] * bool(self._unsaved and self.cut_short)

    def ends(self, last: int) -> Answer:
        question = Question(0, last)
        # Where a row was slower, the ends were given only half of the time.
        if not (answer := self._recalled(question, min(self._for_each, self._left / 2))):
            self._keep(question, answer := self._measured(question))
        self._for_each = min(self._for_each, max(_LEAST_SECONDS_FOR_A_COMPARISON, _TIMES_THE_ENDS * answer.seconds))
        return answer

    def ask(self, question: Question) -> Answer | None:
        if known := self._recalled(question, min(self._for_each, self._left)):
            return known
        if self._left <= 0:
            self.cut_short = self.cut_short or "out of time"
        if self.cut_short:
            return None
        gets_the_rest = self._left <= self._for_each
        try:
            answer = self._measured(question)
        except KeyboardInterrupt:
            self.cut_short = "interrupted"
            return None
        is_open = (
            answer.failures or question.either or any(each.verdict == "unsure" for each in answer.readings.values())
        )
        if answer.ran_out and gets_the_rest and is_open:
            self.cut_short = "out of time"
            return None
        self._keep(question, answer)
        return answer

    def _recalled(self, question: Question, seconds: float) -> Answer | None:
        """An answer that ran out of time is measured again if there is much more time for it now."""
        known = self._journal.answers.get(question)
        if known is None or (known.ran_out and seconds > _MORE_TIME_WORTH_A_RETRY * known.seconds):
            return None
        self.replayed += 1
        return known

    def _measured(self, question: Question) -> Answer:
        answer = self._measure(question, min(self._for_each, self._left))
        self.measured += 1
        self._left -= answer.seconds
        return answer

    def _keep(self, question: Question, answer: Answer) -> None:
        try:
            self._journal.add(question, answer)
        except OSError as error:
            self._unsaved = f"not all of the search could be saved in {self._journal.path}: {error.strerror}"


class _Measuring:
    def __init__(self, plan: RangePlan, seconds_for_slower_ends: float, tell: Tell) -> None:
        self.ends = Answer()
        self._plan = plan
        self._seconds_for_slower_ends = seconds_for_slower_ends
        self._tell = tell
        self._done = 0

    def answer(self, question: Question, seconds: float) -> Answer:
        title = words.question(question, self._plan.commits)
        # The bar expects one culprit, and starts to creep when there turn out to be more.
        total = max(self._done + 2, 1 + len(self._plan.commits).bit_length() + _COMPARISONS_AFTER_THE_PROBES)

        def tell(activity: str) -> None:
            self._tell(Progress("", f"{title}: {activity}", self._done, total))

        def pass_on(progress: Progress) -> None:
            if not question.either:  # A probe is over in moments, so its result is all that it says.
                tell(f"{progress.group}: {progress.activity}")

        tell("building" if self._plan.settings.build else "starting")
        answer = self._compared(question, seconds, pass_on)
        self._done += 1
        tell(words.result(answer))
        return answer

    def _compared(self, question: Question, seconds: float, tell: Tell) -> Answer:
        if not question.signals:
            return comparing.ends(self._gate(question, seconds), tell, self._seconds_for_slower_ends)
        needing_horizon = {signal for signal, each in self.ends.readings.items() if each.needs_horizon}
        try:
            return comparing.answer(self._gate(question, seconds), question, needing_horizon, tell)
        except (UsageError, SetupError) as error:  # The commit does not check out, build, apply or import.
            return Answer(failures={each.row: str(error) for each in question.signals})

    def _gate(self, question: Question, seconds: float) -> Plan:
        plan = self._plan.between(question.base, question.head)
        return replace(plan, settings=replace(plan.settings, time=seconds))
