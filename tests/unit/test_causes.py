"""What grew between two profiles, and how long profiling may take."""

import contextlib
import itertools
import random

import pytest

from fakes import FakeLauncher, Program
from torchtare.diagnose.profiles import profiled
from torchtare.model.profiles import Origin, Profile, Share, Spot
from torchtare.process.launcher import hung
from torchtare.sampling.pacing import Pace
from torchtare.sampling.participants import ParticipantFailed
from torchtare.sampling.setup import Setup
from torchtare.stats import causes

US = 1e-6


def profile(*edges, scale=lambda: 1):
    """An edge is a caller, a callee, its calls and its own microseconds. Names with a dot are a library's."""
    made = Profile({})
    for caller, callee, calls, own in edges:
        spot, seconds = Spot("function", callee), own * US * scale()
        share = Share(calls, seconds, seconds + sum(each[3] for each in edges if each[0] == callee) * US)
        made.shares[spot] = Share(*map(sum, zip(made.shares.get(spot, Share()), share, strict=True)))
        made.callers.setdefault(spot, {})[Spot("function", caller)] = share
        made.origins[spot] = Origin(f"{callee}.py", 7, is_users="." not in callee)
    return made


def found(base, head, rounds=5, scale=lambda: 1):
    pairs = [(profile(*base, scale=scale), profile(*head, scale=scale)) for _ in range(rounds)]
    return {(each.kind, each.name): each for each in causes.leading(causes.between(pairs))}


MODEL = [("", "forward", 1, 50), ("forward", "nn.linear", 12, 300), ("forward", "span", 12, 6)]


def test_a_library_that_is_newly_called_is_charged_to_the_function_that_calls_it():
    got = found(MODEL, [*MODEL, ("span", "lib.label", 12, 20), ("lib.label", "lib.enter", 12, 100)])
    assert list(got) == [("function", "span"), ("library", "lib.enter"), ("library", "lib.label")]
    span, enter, _ = got.values()
    assert (span.file, span.line, span.base_calls, span.head_calls) == ("span.py", 7, 12, 12)
    assert span.seconds == pytest.approx(120 * US)
    assert (enter.base_calls, enter.head_calls) == (0, 12)


def test_a_shared_library_is_charged_to_the_caller_that_calls_it_more():
    got = found(MODEL, [*MODEL, ("span", "nn.linear", 6, 150)])
    assert list(got) == [("function", "span"), ("library", "nn.linear")]
    assert got["function", "span"].seconds == pytest.approx(150 * US)


def test_a_function_that_takes_longer_with_the_same_calls_is_named_through_noise():
    draw = random.Random(0)
    slower = [*MODEL[:2], ("forward", "span", 12, 24)]
    firsts = [next(iter(found(MODEL, slower, scale=lambda: draw.lognormvariate(0, 0.05)))) for _ in range(200)]
    assert firsts.count(("function", "span")) >= 197


def test_noise_alone_names_nothing():
    draw = random.Random(1)
    assert sum(bool(found(MODEL, MODEL, scale=lambda: draw.lognormvariate(0, 0.05))) for _ in range(200)) <= 3


def test_an_operator_that_is_a_crumb_of_what_grew_in_python_is_not_named():
    rounds = [tuple(Profile({Spot("operator", "aten::t"): Share(12, own * US)}) for own in (10, 13))] * 5
    known = list(found(MODEL, [*MODEL, ("span", "lib.label", 12, 200)]).values())
    assert (len(causes.between(rounds)), len(causes.between(rounds, known))) == (1, 0)


def test_only_a_few_of_a_kind_are_named_and_a_label_has_no_time():
    def operators(calls):
        spots = [Spot(kind, f"{kind} {size}") for kind in ("operator", "label") for size in range(10, 16)]
        return Profile({spot: Share(calls, calls * int(spot.name[-2:]) * US) for spot in spots})

    got = causes.leading(causes.between([(operators(1), operators(2))]))
    assert [each.name for each in got[:3]] == ["operator 15", "operator 14", "operator 13"]
    assert [(each.kind, each.seconds) for each in got[3:]] == [("label", None)] * 3


class Worker:
    """Each request takes so long on a clock of its own."""

    def __init__(self, seconds):
        self.seconds, self.now = seconds, 0.0

    def ask(self, request, timeout):
        self.now += min(self.seconds, timeout)
        if self.seconds > timeout:
            raise hung(timeout)
        return [Profile({})]


@pytest.mark.parametrize(("seconds", "profilers"), [(0.01, 2), (0.4, 2), (0.9, 1), (3, 0), (1000, 0)])
def test_profiling_keeps_within_its_limit(seconds, profilers, monkeypatch):
    worker = Worker(seconds)
    participant = FakeLauncher({"head": Program()}).participant("head", "idle", Pace(3, 1, alone=True))
    monkeypatch.setattr(Setup, "opened", lambda *_, **__: contextlib.nullcontext(worker))
    done = itertools.count()
    with contextlib.suppress(ParticipantFailed):
        for _ in profiled(participant, participant, [], now=lambda: worker.now):
            next(done)
    assert next(done) == profilers
    assert worker.now < 10
