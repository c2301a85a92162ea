"""Memory, tail, switching and paths, from made-up samples."""

import pytest

from torchtare.engine import side_costs
from torchtare.engine.pace import Pace
from torchtare.model.jobs import Compilation
from torchtare.model.samples import Cycle, Growth, Spread
from torchtare.quantities import compile_path, memory, switching


def look(base, head):
    return {"base": Growth(1000, base * 1000), "head": Growth(1000, head * 1000)}


@pytest.mark.parametrize(
    ("looks", "events", "verdict"),
    [
        ([look(0, 0)], (1, 1), "same"),
        ([look(100, 102)], (1, 1), "same"),
        ([look(0, 40)] * 3, (1, 1), "slower"),
        ([look(100, 200)] * 3, (1, 1), "slower"),
        ([look(100, 200)], (1, 2), "same"),
        ([look(0, 40), look(0, 0)], (1, 1), "same"),
        ([look(0, 40)], (1, 1), "unsure"),
        ([look(0, 40), look(0, 40), look(0, 0)], (1, 1), "unsure"),
        ([look(40, 0)], (1, 1), "faster"),
    ],
)
def test_more_memory_has_to_show_in_every_long_look(looks, events, verdict):
    assert memory.check(looks, dict(zip(("base", "head"), events, strict=True))).verdict == verdict


class Heap:
    """A worker whose memory in use is a function of the steps so far, which take a millisecond each."""

    def __init__(self, in_use):
        self.in_use, self.steps = in_use, 0

    def ask(self, request):
        self.steps += getattr(request, "steps", 0)
        return self.in_use(self.steps)


@pytest.mark.parametrize(
    ("in_use", "seconds", "per_step"),
    [
        (lambda steps: 40 * steps, side_costs.SHORT_LOOK_SECONDS, 40),
        (lambda steps: 1000 * min(steps, 50), side_costs.SHORT_LOOK_SECONDS, 0),
        (lambda steps: 1000 * min(steps, 800), side_costs.SHORT_LOOK_SECONDS, 1000),
        (lambda steps: 1000 * min(steps, 800), side_costs.LONG_LOOK_SECONDS, 0),
        (lambda steps: 2000 * steps.bit_length(), side_costs.SHORT_LOOK_SECONDS, 0),
    ],
    ids=["leak", "small buffer", "large buffer at a glance", "large buffer", "drift of the allocator"],
)
def test_only_memory_that_goes_on_growing_is_kept(in_use, seconds, per_step):
    growth = side_costs.growth(Heap(in_use), Pace(3, 0.001), seconds)
    assert growth.bytes / growth.steps == per_step


def test_the_tail_is_taken_over_all_processes():
    found = Spread.joined([Spread(150, [9000, 700, 600]), Spread(150, [8000, 800, 500])])
    assert (found.p99, found.slowest[0], found.steps) == (700, 9000, 300)


def test_leaving_is_a_fixed_time_and_one_for_each_event():
    cycles = [Cycle(9_000_000, 0, 9_000_000), *[Cycle(2000, 0, 1_000_000), Cycle(2000, 100, 6_000_000)] * 3]
    found = switching.switching(cycles, events_per_step=10)
    assert (found.enter, found.leave, found.leave_per_event) == pytest.approx((2e-6, 1e-3, 5e-6))


@pytest.mark.parametrize(
    ("found", "said"),
    [
        (Compilation(2, 0, 0, 2, 8), []),
        (Compilation(1, 0, 0, 1, 8), []),
        (Compilation(0, 0, 0, 0), ["runs eagerly"]),
        (Compilation(1, 0, 0, 1, 4), ["calls 1 of 2 graphs"]),
        (Compilation(4, 2, 1, 3), ["graph breaks", "recompiles"]),
    ],
)
def test_a_path_differs_from_the_baselines(found, said):
    warnings = compile_path.differences("in 'idle'", Compilation(2, 0, 0, 2, 8), found)
    assert all(part in warning for part, warning in zip(said, warnings, strict=True))
