"""The search, on simulated histories whose truth is known."""

import math
import random
from dataclasses import dataclass, field

import pytest

from torchtare.bisect.model import Answer, Question, Reading, Signal
from torchtare.bisect.search import MOST_BROKEN_IN_A_ROW, Search, is_settled
from torchtare.model.results import Interval
from torchtare.stats import verdicts
from torchtare.stats.estimates import Estimate
from torchtare.stats.intervals import Risk, interval

A, B = Signal("a"), Signal("b")
THRESHOLD = 0.03


@dataclass
class History:
    """Answers as a gate would, from noisy ratios that it looks at until they decide the question."""

    jumps: dict[Signal, dict[int, float]]
    last: int = 64
    broken: dict[int, str] = field(default_factory=dict)
    """The rows that each broken commit breaks, one letter for each."""
    noise: float = 0.015
    misleading: float = 0
    """The share of probes that point to the wrong half."""
    most_questions: float = math.inf
    seed: int = 0

    def __post_init__(self):
        self.draw, self.asked, self.trials = random.Random(self.seed), [], 0

    def search(self):
        self.searched = Search(self.ask, self.last, self.ask(Question(0, self.last, tuple(self.jumps))))
        self.findings = self.searched.findings()
        return [(each.kind, each.base, each.head) for each in self.findings]

    def ask(self, question):
        if len(self.asked) >= self.most_questions:
            return None
        self.asked.append(question)
        failing = self.broken.get(question.base, "") + self.broken.get(question.head, "")
        readings = {each: self.read(each, question) for each in question.signals if each.row not in failing}
        return Answer(readings, dict.fromkeys(failing, "it raised"))

    def read(self, signal, question):
        truth = math.prod(jump for at, jump in self.jumps[signal].items() if question.base < at <= question.head)
        if question.either and self.draw.random() < self.misleading:
            truth = math.prod(question.either) / truth
        risk, ratios = Risk(0.15, 0.15) if question.either else Risk.of(0.99, len(question.signals)), []
        while len(ratios) < 70:
            ratios += (truth * math.exp(self.draw.gauss(0, self.noise)) for _ in range(1 if ratios else 3))
            change = interval(ratios, risk)
            reading = Reading(change, verdicts.verdict(change, THRESHOLD), THRESHOLD)
            is_decided = not Estimate(ratios, [], risk, THRESHOLD, 1 + THRESHOLD).more_short
            if is_decided or (question.either and is_settled(reading, question.either)):
                break
        self.trials += len(ratios)
        return reading


def culprits(*commits):
    return [("culprit", each - 1, each) for each in commits]


@pytest.mark.parametrize("last", [1, 2, 3, 7, 64])
def test_a_culprit_is_found_wherever_it_lies(last):
    for commit in range(1, last + 1):
        history = History({A: {commit: 1.1}}, last, seed=commit)
        assert history.search() == culprits(commit)
        assert len(history.asked) <= 1 + math.ceil(math.log2(last)) + 3


def test_nothing_is_searched_when_the_head_is_not_slower():
    history = History({A: {10: 1.2, 40: 1 / 1.2}, B: {5: 0.8}})
    assert history.search() == []
    assert len(history.asked) == 1


def test_on_a_noisy_machine_with_broken_commits_no_innocent_commit_is_named():
    right = 0
    for seed in range(200):
        draw = random.Random(seed)
        commit = draw.randint(1, 64)
        broken = draw.sample([each for each in range(1, 64) if each not in (commit - 1, commit)], 3)
        history = History({A: {commit: 1.1}}, broken=dict.fromkeys(broken, "a"), noise=0.04, seed=seed)
        named = [each for each in history.search() if each[0] == "culprit"]
        assert named in ([], culprits(commit))
        right += bool(named)
    assert right >= 196


@pytest.mark.parametrize("sizes", [(1.1, 1.1), (3, 1.06), (1.06, 3), (1.1, 1.2, 1.1, 1.5)])
def test_every_culprit_is_found_however_large_the_others_are(sizes):
    for seed in range(30):
        commits = sorted(random.Random(seed).sample(range(1, 65), len(sizes)))
        assert History({A: dict(zip(commits, sizes, strict=True))}, seed=seed).search() == culprits(*commits)


def test_probes_that_mislead_cost_time_and_not_the_answer():
    detours = 0
    for seed in range(60):
        history = History({A: {seed + 1: 1.1}}, misleading=0.3, seed=seed)
        assert history.search() == culprits(seed + 1)
        detours += len(history.asked) > 10
    assert detours > 30


def test_a_culprit_has_the_reading_of_a_full_comparison_with_its_parent():
    history = History({A: {20: 1.1, 50: 1.5}})
    history.search()
    assert {Question(19, 20, (A,)), Question(49, 50, (A,))} <= set(history.asked)
    assert [each.readings[A].change.estimate for each in history.findings] == pytest.approx([1.1, 1.5], rel=0.02)


def test_probes_for_a_large_slowdown_take_fewer_processes():
    def trials_in_probes(size):
        history = History({A: {37: size}}, noise=0.05)
        for commit in range(1, 64):
            history.read(A, Question(0, commit, (A,), (1, size)))
        return history.trials

    assert trials_in_probes(2) == 3 * 63
    assert trials_in_probes(1.06) > 2 * trials_in_probes(2)


def test_each_row_gets_its_own_culprits_and_rows_that_share_one_are_searched_once():
    apart = History({A: {10: 1.1, 30: 1.2}, B: {30: 1.1, 55: 1.1}})
    assert apart.search() == culprits(10, 30, 55)
    assert [sorted(each.rows) for each in apart.findings] == [["a"], ["a", "b"], ["b"]]
    together = History({Signal(str(row)): {30: 1.2} for row in range(20)})
    assert together.search() == culprits(30)
    assert len(together.asked) == 10


def test_the_guide_is_a_signal_that_needs_no_long_runs():
    history = History({A: {30: 2}, B: {30: 1.1}})
    ends = history.ask(Question(0, 64, (A, B)))
    ends.readings[A] = Reading(ends.readings[A].change, "slower", THRESHOLD, needs_horizon=True)
    Search(history.ask, 64, ends).findings()
    assert {each.signals for each in history.asked if each.either} == {(B,)}


@pytest.mark.parametrize(("broken", "expected"), [([29], (28, 30)), ([30], (29, 31)), (range(25, 36), (24, 36))])
def test_a_culprit_beside_a_broken_commit_is_a_range(broken, expected):
    history = History({A: {30: 1.1, 50: 1.1}}, broken=dict.fromkeys(broken, "a"))
    assert history.search() == [("broken", *expected), *culprits(50)]
    assert history.searched.skipped == dict.fromkeys(broken, "it raised")


def test_a_long_block_of_broken_commits_is_not_tried_one_by_one():
    beside = History({A: {900: 1.1}}, 1000, dict.fromkeys(range(100, 800), "a"))
    assert beside.search() == culprits(900)
    assert len(beside.asked) < 20
    inside = History({A: {500: 1.1}}, 1000, dict.fromkeys(range(1, 1000), "a"))
    assert inside.search() == [("broken", 0, 1000)]
    assert len(inside.asked) == 1 + MOST_BROKEN_IN_A_ROW


def test_a_commit_that_breaks_only_one_row_does_not_hide_that_rows_culprit():
    history = History({A: {30: 2}, B: {50: 1.1}}, broken={29: "b", 30: "b"})
    assert history.search() == culprits(30, 50)
    assert [each.rows for each in history.findings] == [["a"], ["b"]]


def test_a_commit_that_fails_only_when_it_is_confirmed_is_not_blamed():
    history = History({A: {30: 1.1}})
    honest = history.ask
    history.ask = lambda asked: Answer(failures={"a": "killed"}) if asked == Question(29, 30, (A,)) else honest(asked)
    assert history.search() == [("broken", 29, 30)]


def test_a_slowdown_behind_a_larger_speed_up_is_found():
    found = History({A: {5: 2, 20: 1.1, 50: 0.7}}).search()
    assert found == [*culprits(5, 20), ("speed-up", 49, 50)]


def test_a_slowdown_that_was_undone_is_found_if_a_probe_met_it():
    found = History({A: {10: 1.1, 40: 1 / 1.1, 60: 1.5}}, noise=0.005).search()
    assert found == [*culprits(10), ("speed-up", 39, 40), *culprits(60)]


def test_creep_is_a_range_and_no_commit_is_blamed_for_it():
    for seed in range(20):
        [(kind, base, head)] = History({A: dict.fromkeys(range(20, 40), 1.006)}, seed=seed).search()
        assert kind == "spread"
        assert base <= 25
        assert head >= 34


def test_creep_is_reported_beside_a_culprit():
    found = History({A: {**dict.fromkeys(range(1, 21), 1.006), 50: 1.3}}).search()
    assert [kind for kind, *_ in found] == ["spread", "culprit"]


def test_a_commit_that_stays_unsure_is_a_range_of_one():
    ends = Answer({A: Reading(Interval(1.1, 1.05, 1.15), "slower", THRESHOLD)})

    def ask(question):
        if question.base < 2 <= question.head:
            return Answer({A: Reading(Interval(1.1, 0.9, 1.3), "unsure", THRESHOLD)})
        return Answer({A: Reading(Interval(1, 0.99, 1.01), "same", THRESHOLD)})

    assert [(each.kind, each.base, each.head) for each in Search(ask, 4, ends).findings()] == [("unsure", 1, 2)]


def test_a_search_that_is_stopped_at_any_point_leaves_no_culprit_out_of_its_findings():
    whole = History({A: {10: 1.1, 50: 1.3}})
    whole.search()
    for questions in range(1, len(whole.asked)):
        found = History({A: {10: 1.1, 50: 1.3}}, most_questions=questions).search()
        assert "unfinished" in [kind for kind, *_ in found]
        assert all(any(base < commit <= head for _, base, head in found) for commit in (10, 50))
        assert {each for each in found if each[0] != "unfinished"} <= set(culprits(10, 50))
