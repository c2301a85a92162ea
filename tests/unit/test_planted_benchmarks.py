"""The benchmarks of bisect and of the further quantities score their trials against the targets."""

import pytest

from bisect_benchmark import scoring
from bisect_benchmark import trials as bisections
from quantity_benchmark import trials as gates


@pytest.mark.parametrize(
    ("experiment", "codes", "met"),
    [
        ("p99", [1] * 9 + [0], True),
        ("p99", [1] * 8 + [0, 4], False),
        ("p99", [1] * 5, None),
        ("identical", [0] * 29 + [1], True),
        ("identical", [1, 3], False),
    ],
)
def test_gates_are_held_to_their_target(experiment, codes, met):
    results = {gates.Trial(experiment, seed): gates.Result(code, 1, ["p99"], 2) for seed, code in enumerate(codes)}
    assert [each.met for each in gates.scores(results)] == [met]


def test_a_gate_that_fails_on_another_quantity_has_not_found_the_planted_one():
    assert not gates.is_right(gates.Trial("p99", 0), gates.Result(1, 1, ["step"], None))


@pytest.mark.parametrize(("innocent", "seconds", "met"), [([], 80, True), ([0], 80, False), ([], 81, False)])
def test_one_wrong_commit_or_one_slow_bisection_misses_the_target(innocent, seconds, met):
    chosen = [bisections.Trial("one", seed) for seed in range(20)]
    results = {each: bisections.Result(1, 10, 1, 10, list(bisections.history(each).slow)) for each in chosen}
    results[chosen[0]] = bisections.Result(1, seconds, 1, 10, [*innocent, *bisections.history(chosen[0]).slow])
    assert [each.met for each in scoring.scores(results)] == [met]
