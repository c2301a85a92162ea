"""What is known of one group, and its trials as a series of values for each ratio."""

import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from torchtare import redaction
from torchtare.engine.programs import Program
from torchtare.model.plan import BASE, HEAD, Group, Horizon, Metric
from torchtare.model.profiles import Cause
from torchtare.model.results import Standing
from torchtare.model.samples import Growth, Key, Process, Unmeasured
from torchtare.stats import verdicts
from torchtare.stats.estimates import FIRST_TRIALS, Estimate
from torchtare.stats.intervals import Risk, interval

Kind = Literal["short", "check", "long"]
"""A trial's length. A long one covers the horizon. A check covers a part, and is enough to confirm a failure."""
Pair = tuple[Key, Key]
"""The two programs of a ratio, which is the first over the second."""


@dataclass(frozen=True)
class Trial:
    kind: Kind
    processes: dict[Key, Process]
    per_step: dict[Key, float]
    """Each process's mean cost of a step, in the run's metric."""
    seconds: float = 0
    """How long it took to run."""
    share: float = 1
    """The share of its length that there was time for."""
    generation: int | None = None
    """Which parents it was forked from, where those are several and so each hands down a bias of its own."""


Reader = Callable[[Trial], float | None]
"""Reads one value from a trial. It gives None, or raises KeyError, where the trial lacks that value."""


class Need(NamedTuple):
    """A quantity's request for more trials of some programs."""

    keys: tuple[Key, ...]
    kind: Kind
    trials: int
    """About how many would decide it."""
    as_programs: bool = False
    """Whether the processes have to import everything for themselves, and be timed while they do."""
    tops_up: bool = False
    """Whether the row is decided, and the trials only meet more processes in case some are slow."""
    steps: int | None = None
    """The steps that each process has to take, in place of a length that follows from the kind."""


@dataclass
class Measurement:
    """The mappings are by state, unless they say otherwise."""

    metric: Metric = "time"
    horizon: Horizon | None = None
    programs: dict[Key, Program] = field(default_factory=dict)
    """Those that have passed their proofs. A head's comes first."""
    trials: list[Trial] = field(default_factory=list)
    unmeasured: dict[str, Unmeasured] = field(default_factory=dict)
    warnings: dict[str, list[str]] = field(default_factory=dict)
    uncompared: set[str] = field(default_factory=set)
    """States of a gate that are measured on the head alone."""
    same_code: set[str] = field(default_factory=set)
    """The states whose figures say nothing about the sides, because they used none of their source."""
    events: dict[str, float] = field(default_factory=dict)
    """For each side, the events that its inspection counted in a step."""
    at_compile_time: bool = False
    """Whether `events` is instead the total of set-up and warm-up."""
    packages: dict[str, dict[str, str]] = field(default_factory=dict)
    """For each side, where each package of its source was loaded from."""
    growth: dict[str, list[dict[str, Growth]]] = field(default_factory=dict)
    """Each look at memory, with what it found on each side."""
    causes: dict[str, list[Cause]] = field(default_factory=dict)
    most_steps: int | None = None
    """The warm steps that the workload has input for, once it has run out."""
    seconds_for_a_figure: float = math.inf
    """A ratio that cannot fail the run gets short trials for only so long."""

    def drop(self, states: tuple[str, ...], why: Unmeasured) -> None:
        for state in states:
            self.unmeasured.setdefault(state, why)

    def warn(self, states: tuple[str, ...], *warnings: str) -> None:
        for state in states:
            self.warnings[state] = list(dict.fromkeys([*self.warnings.get(state, []), *map(redaction.hide, warnings)]))

    def alive(self, states: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(state for state in states if state not in self.unmeasured)

    def keys(self, state: str) -> tuple[Key, ...]:
        """The programs of a row: the head's, and then the base's if the row is compared."""
        is_compared = (BASE, state) in self.programs and state not in self.uncompared
        return ((HEAD, state), (BASE, state))[: 1 + is_compared]


def ratio(read: Callable[[Trial, Key], float | None], pair: Pair) -> Reader:
    def of(trial: Trial) -> float | None:
        over, under = (read(trial, key) for key in pair)
        return over / under if over and under else None

    return of


def per_step(trial: Trial, key: Key) -> float:
    return trial.per_step[key]


class Series:
    def __init__(self, group: Group, measurement: Measurement, risk: Risk) -> None:
        self.group, self.measurement, self.risk = group, measurement, risk
        alive = measurement.alive(group.selected)
        # A baseline that cannot be had is passed over. One that broke leaves the other states without a baseline.
        failed = [state for state, why in measurement.unmeasured.items() if why.status == "failed"]
        first = next((state for state in group.selected if state in (*alive, *failed)), None)
        self.baseline = first if first in alive else None

    def trials(self, *keys: Key, kind: Kind = "short") -> list[Trial]:
        own = self.measurement.trials
        return [each for each in own if each.kind == kind and all(key in each.processes for key in keys)]

    def processes(self, key: Key, kind: Kind = "short") -> list[Process]:
        return [trial.processes[key] for trial in self.trials(key, kind=kind)]

    def values(self, read: Reader, kind: Kind = "short") -> list[float]:
        """One value for each trial. Those of one generation are not independent, so they count once."""
        found = defaultdict(list)
        for index, trial in enumerate(self.trials(kind=kind)):
            try:
                value = read(trial)
            except KeyError:
                continue
            if value is not None:
                found[-1 - index if trial.generation is None else trial.generation].append(value)
        return [own[0] if len(own) == 1 else statistics.geometric_mean(own) for own in found.values()]

    def sides(self, state: str) -> Pair | None:
        """The pair of a row's change, if it is compared."""
        keys = self.measurement.keys(state)
        return (keys[0], keys[1]) if len(keys) > 1 else None

    def states(self, state: str, side: str = HEAD) -> Pair | None:
        """The pair of a row's overhead, if it has a baseline."""
        return ((side, state), (side, self.baseline)) if self.baseline not in (None, state) and self.baseline else None

    def estimate(self, read: Reader, threshold: float | None = None, *, can_fail: bool = False) -> Estimate | None:
        """An estimate of a change, which fails the run when it is past its threshold, or of a figure that cannot."""
        threshold = self.group.threshold if threshold is None else threshold
        risk, limit = (self.risk, 1 + threshold) if can_fail else (self.risk.alone, None)
        short = self.values(read)
        return Estimate(short, (), risk, threshold, limit) if short else None

    def over_the_horizon(self, read: Reader, limit: float | None = None, floor: float = 1) -> Estimate | None:
        risk, short = self.risk if limit else self.risk.alone, self.values(read)
        return Estimate(short, self.values(read, "long"), risk, self.group.threshold, limit, floor) if short else None

    def change(self, state: str) -> Estimate | None:
        pair = self.sides(state)
        return pair and self.over_the_horizon(ratio(per_step, pair), 1 + self.group.threshold)

    def overhead(self, state: str, side: str = HEAD) -> Estimate | None:
        if not (pair := self.states(state, side)):
            return None
        budget = self.group.budgets.get(state) if side == HEAD else None
        usual = self.values(lambda trial: trial.per_step[pair[1]]) if budget and budget.in_seconds else []
        limit = budget and 1 + budget.limit / statistics.geometric_mean(usual or [1])
        return self.over_the_horizon(ratio(per_step, pair), limit, limit or 1)

    def standing(self, state: str) -> Standing | None:
        """How the head's overhead stands to the state's budget."""
        overhead, pair = self.overhead(state), self.states(state)
        if state not in self.group.budgets or not (overhead and pair):
            return "unsure" if state in self.group.budgets else None
        baseline = interval(self.values(lambda trial: trial.per_step[pair[1]]), self.risk)
        return verdicts.standing(overhead.interval, baseline, self.group.budgets[state])

    def questions(self, state: str) -> list[tuple[Key, ...]]:
        """The programs that have to cover the horizon in one trial. A gate needs no overhead that has no budget."""
        change, overhead = self.sides(state), self.states(state)
        wanted = [change, overhead if state in self.group.budgets or not change else None]
        return [each for each in wanted if each] or [((HEAD, state),)]

    def reached_horizon(self, state: str) -> bool:
        """The default horizon may shrink to fit the time or the input. One that was asked for may not."""
        horizon, is_cut = self.measurement.horizon, self.measurement.most_steps is not None
        pilots = [self.trials(*keys, kind="long")[:1] for keys in self.questions(state)]
        if horizon is None or not all(pilots):
            return horizon is None
        return not (horizon.asked and (is_cut or any(pilot.share < 1 for [pilot] in pilots)))

    def needs(self, keys: tuple[Key, ...], found: Estimate | None) -> Iterator[Need]:
        """The trials that an estimate of these programs needs in order to be decided."""
        short, long = (found.more_short, found.more_long) if found else (FIRST_TRIALS, 0)
        may_stay_wide = found and not found.limit and len(found.short) >= FIRST_TRIALS
        if may_stay_wide and sum(trial.seconds for trial in self.trials(*keys)) > self.measurement.seconds_for_a_figure:
            short = 0
        yield from (need for need in (Need(keys, "short", short), Need(keys, "long", long)) if need.trials)
