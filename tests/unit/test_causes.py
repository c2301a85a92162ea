"""What grew between two profiles, and how long profiling may take."""

import contextlib
import itertools
import random
from dataclasses import replace

import pytest

from builders import around, row, run, side
from fakes import Program, measure
from torchtare.engine.pace import Pace
from torchtare.engine.profiles import Profiling
from torchtare.engine.programs import ProgramFailed
from torchtare.engine.setup import Setup
from torchtare.model import protocol
from torchtare.model.profiles import NATIVE, Origin, Profile, Share, Spot
from torchtare.process.launcher import hung
from torchtare.report import findings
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


def test_of_several_ranks_only_the_one_that_computes_more_is_blamed():
    def rounds(name, cpu):
        grown = replace(profile(*MODEL, ("forward", name, 1, 200)), cpu=cpu * US)
        return [(replace(profile(*MODEL), cpu=356 * US), grown)] * 5

    def blamed(*ranks):
        return [(each.name, each.rank) for each in causes.of_ranks(ranks, [], causes.Slowdown(seconds=200 * US))]

    assert blamed(rounds("wait", 356), rounds("check", 556)) == [("check", 1)]
    assert set(blamed(rounds("check", 556), rounds("check", 556))) == {("check", None)}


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


def test_one_disturbed_round_adds_no_operator_to_a_known_function():
    pair = tuple(Profile({Spot("operator", "aten::pow"): Share(6, own * US)}) for own in (500, 8000))
    known = list(found(MODEL, [*MODEL, ("span", "lib.label", 12, 200)]).values())
    assert (len(causes.between([pair], known)), len(causes.between([pair] * 5, known))) == (0, 1)


def test_only_a_few_of_a_kind_are_named_and_a_label_has_no_time():
    def operators(calls):
        spots = [Spot(kind, f"{kind} {size}") for kind in ("operator", "label") for size in range(10, 16)]
        return Profile({spot: Share(calls, calls * int(spot.name[-2:]) * US) for spot in spots})

    got = causes.leading(causes.between([(operators(1), operators(2))]))
    assert [each.name for each in got[:3]] == ["operator 15", "operator 14", "operator 13"]
    assert [(each.kind, each.seconds) for each in got[3:]] == [("label", None)] * 3


def test_an_unchanged_function_is_not_named_above_libraries_that_differ():
    base, head = (profile(("", "step", 1, own), ("step", "nn.linear", 12, 6 * own)) for own in (50, 100))
    got = causes.leading(causes.between([(base, head)] * 5, slowdown=causes.Slowdown(350 * US, libraries_differ=True)))
    assert [(each.kind, each.name) for each in got] == [("library", "nn.linear")]


def test_a_small_cost_is_named_beside_a_large_noisy_operator_of_the_same_caller():
    draw, forward, addmm = random.Random(2), Spot("function", "forward"), Spot("function", "addmm", NATIVE)

    def with_operator(own):
        made, seconds = profile(("", "forward", 1, own)), 0.1 * draw.lognormvariate(0, 0.05)
        made.shares[addmm] = Share(24, seconds, seconds)
        made.callers[addmm] = {forward: made.shares[addmm]}
        return made

    rounds = [(with_operator(200), with_operator(3200)) for _ in range(2)]
    [cause] = causes.between(rounds, slowdown=causes.Slowdown(0.003))
    assert (cause.name, cause.seconds) == ("forward", pytest.approx(0.003))


@pytest.mark.parametrize(("digest", "named"), [(1, ["step"]), (0, [])])
def test_a_large_function_that_grew_a_little_is_named_only_if_it_was_edited(digest, named):
    base, head = profile(("", "step", 1, 100_000)), profile(("", "step", 1, 103_000))
    head.origins[Spot("function", "step")] = Origin("step.py", 7, True, digest)
    assert [each.name for each in causes.between([(base, head)] * 5, slowdown=causes.Slowdown(0.003))] == named


def test_the_report_blames_torch_where_only_torch_differs():
    slower = run([row(state="absent", change=around(2))])
    releases = replace(slower, sides={"base": side("old", None, "2.10.0"), "head": side("new", None, "2.13.0")})
    assert [findings.explanations(each)[0][1] for each in (slower, releases, replace(slower, patched=["f"]))] == [
        "the workload itself got slower",
        "it got slower from torch 2.10.0 to torch 2.13.0",
        "it got slower with the patch to torch",
    ]


class Worker:
    """Set-up takes a minute, and each profile so many seconds, on a clock of its own."""

    def __init__(self, seconds):
        self.seconds, self.now, self.profiling = seconds, 0.0, 0.0

    def wait_for_progress(self, most_seconds):
        pass

    def ask(self, request, timeout=None):
        if not isinstance(request, protocol.ProfileFunctions | protocol.ProfileOperators):
            self.now += 60 * isinstance(request, protocol.SetUp)
            return None
        self.now += min(self.seconds, timeout)
        self.profiling += min(self.seconds, timeout)
        if self.seconds > timeout:
            raise hung(timeout)
        return [Profile({})]


def profiling(worker, monkeypatch, step=1, **changes):
    own = (
        measure({"head": Program()}, states=("plain",), **changes).experiments[0].measurement.programs["head", "plain"]
    )
    program = replace(own, pace=Pace(3, step))
    monkeypatch.setattr(Setup, "opened", lambda *_, **__: contextlib.nullcontext(worker))
    return Profiling(program, program, causes.Slowdown(), now=lambda: worker.now).run()


@pytest.mark.parametrize(("seconds", "profilers"), [(0.01, 2), (0.4, 2), (0.9, 2), (3, 1), (6, 0), (1000, 0)])
def test_profiling_keeps_within_its_limit_which_leaves_set_up_out(seconds, profilers, monkeypatch):
    worker = Worker(seconds)
    done = itertools.count()
    with contextlib.suppress(ProgramFailed):
        for _ in profiling(worker, monkeypatch):
            next(done)
    assert next(done) == profilers
    assert worker.profiling < 10


def test_a_first_step_of_many_seconds_is_profiled(monkeypatch):
    assert list(profiling(Worker(90), monkeypatch, step=30, first_step=True)) == [[]]
