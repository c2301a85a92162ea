"""What an audit takes for instrumentation, how it proves that, and how it reads a price from trials."""

from dataclasses import replace

import pytest

from builders import group, process
from torchtare.audit import candidates, pricing, proof
from torchtare.audit.model import Recording
from torchtare.engine.series import Measurement, Series, Trial
from torchtare.model.kinds import EVALUATION, KINDS
from torchtare.model.pieces import Call, Removal, Spot, TrainingState
from torchtare.process.launcher import Failed
from torchtare.stats.intervals import Risk
from torchtare.worker.pieces import removing

STEPS = range(100)
KIND = {each.name: each for each in KINDS}


def call(name, *inside, kind=None, every=1, nanoseconds=100, **facts):
    """It is a function of the project, or with a kind, a call in it. A step takes 1,000 ns."""
    spot = Spot("call" if kind else "function", f"t.py:{name}", kind, "" if kind else name)
    steps = {step: [1, nanoseconds] for step in STEPS if step % every == every - 1}
    return Call(spot, "t.py:1", steps, inside={each.spot: each for each in inside}, **facts)


def recording(*calls):
    return Recording(call("", *calls), STEPS, 1000 * len(STEPS))


def names(pieces):
    return [each.name for each in pieces]


def test_the_outermost_observer_owns_what_it_calls():
    printing = call("print", kind=KIND["print"], nanoseconds=10)
    found = candidates.find(recording(call("train", call("report", printing), trains=True)), candidates.Doubts())
    assert (names(found.pieces), found.pieces[0].share) == (["report"], 0.1)


@pytest.mark.parametrize("facts", [{"trains": True}, {"results": {"data"}}, {"nanoseconds": 1}])
def test_what_trains_loads_data_or_takes_no_time_is_no_candidate(facts):
    assert candidates.find(recording(call("outer", call("inner", **facts), nanoseconds=1)), candidates.Doubts()) == (
        [],
        [],
    )


def test_evaluation_is_periodic_work_and_a_rare_observer_has_its_period():
    evaluate = call("evaluate", call("model", kind=EVALUATION, every=25), every=25)
    found = candidates.find(recording(evaluate, call("plot", every=10)), candidates.Doubts())
    assert [[(each.name, each.period) for each in own] for own in found] == [[("plot", 10)], [("evaluate", 25)]]


def proven(outcome, *calls):
    """`outcome` gives the weights that training ends with, from the names of what was taken out."""

    def run(without, lengths):
        out = {each.partition(":")[2] for each in (*without.functions, *without.calls)}
        return [[TrainingState((str(outcome(out)) if steps else "initial",), ())] for steps in lengths]

    def sets():
        return [(each,) for each in candidates.find(recording(*calls), proving.doubts).pieces]

    proving = proof.Proof(run, 8, 100)
    while not proving.holds(sets()):
        pass
    return [each.name for [each] in sets()], proving.limit


def test_a_function_without_which_training_differs_gives_way_to_the_observers_inside_it():
    calls = call("average", call("norms", nanoseconds=50)), call("check")
    assert proven(lambda out: "average" in out, *calls) == (["check", "norms"], None)


def test_two_functions_that_only_matter_together_are_not_both_listed():
    assert proven(lambda out: {"a", "b"} <= out, call("a"), call("b", nanoseconds=50)) == (["a"], None)


def test_a_function_without_which_the_program_fails_is_not_listed():
    def outcome(out):
        if "needed" in out:
            raise Failed("KeyError")

    assert proven(outcome, call("needed"), call("check")) == (["check"], None)


def test_a_program_that_never_trains_alike_gets_only_the_known_kinds():
    draws = iter(range(1000))
    found = proven(lambda _: next(draws), call("check"), call("print", kind=KIND["print"]))
    assert found == (["print"], proof.NOT_REPEATABLE)


def trial(steps, kept, out, exits=(0.01, 0.01)):
    """`kept` and `out` are the seconds of a step with the piece and without."""
    times = {("head", pricing.AS_IT_IS): kept, ("head", "without"): out}
    made = {key: process(*key, seconds) for key, seconds in times.items()}
    processes = {
        key: replace(each, slices=[each.slices[0]._replace(steps=steps)], wind_down=round(seconds * 1e9))
        for (key, each), seconds in zip(made.items(), exits, strict=True)
    }
    return Trial("check", processes, times)


def priced(trials, clocked=1):
    series = Series(group(states=(pricing.AS_IT_IS, "without")), Measurement(trials=trials), Risk.of(0.99, 1).alone)
    quantity = pricing.Pricing({"without": pricing.Question(100, clocked)}, 0.01, lambda: 100)
    return quantity.overhead(series, "without").estimate, [each.steps for each in quantity.needs(series, "without")]


def test_of_the_exit_only_what_grows_with_the_steps_counts():
    exporting = [trial(100, 0.001, 0.001, exits=(0.61, 0.01))] * 4
    assert priced(exporting) == (1, [1])
    assert priced([*exporting, trial(1, 0.001, 0.001, exits=(0.51, 0.01))]) == (pytest.approx(2), [])


@pytest.mark.parametrize(("clocked", "needed"), [(0.001, []), (0.02, [100])])
def test_a_noisy_piece_is_left_alone_only_if_its_clock_shows_it_to_be_small(clocked, needed):
    assert priced([trial(100, each, 1) for each in (0.9, 1.1, 0.95, 1.05)], clocked)[1] == needed


def test_a_callback_that_is_taken_out_leaves_its_trainers_list():
    handler = type("CallbackHandler", (), {"__module__": "transformers.trainer_callback"})
    watcher, other = (type(name, (), {"__module__": "audited"})() for name in ("Watcher", "Other"))
    trainer, stranger = type("Own", (handler,), {})(), type("Stranger", (), {})()
    trainer.callbacks, stranger.callbacks = [watcher, other], [watcher, other]
    removing.after_the_set_up(lambda: None, Removal(methods=("audited.Watcher.on_*",)), [])
    assert (trainer.callbacks, stranger.callbacks) == ([other], [watcher, other])
