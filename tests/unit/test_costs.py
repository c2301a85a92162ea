"""Telling the machine's stalls from the workload's own."""

import pytest

from builders import piece
from torchtare.model.samples import Process, Usage
from torchtare.stats.costs import cost, seconds_per_step

MS = 1_000_000


@pytest.mark.parametrize(
    ("usage", "expected"),
    [
        pytest.param(Usage(10 * MS, 10 * MS, 0, 0), 10, id="undisturbed"),
        pytest.param(Usage(4 * MS, 4 * MS, 6 * MS, 0), 4, id="pre-empted by a stranger"),
        pytest.param(Usage(4 * MS, 4 * MS, 0, 0), 4, id="stolen by the hypervisor"),
        pytest.param(Usage(4 * MS, 4 * MS, 0, 1), 10, id="slept"),
        pytest.param(Usage(4 * MS, 4 * MS, 3 * MS, 1), 7, id="slept and was pre-empted"),
        pytest.param(Usage(4 * MS, 10 * MS, 6 * MS, 0), 10, id="pre-empted by its own thread"),
        pytest.param(Usage(4 * MS, 7 * MS, 5 * MS, 2), 8, id="its own thread, a stranger and a sleep"),
        pytest.param(None, 10, id="no account"),
    ],
)
def test_a_slice_of_ten_milliseconds_costs(usage, expected):
    assert cost(piece(0.010, usage=usage)) == expected * MS


def turns(first_step):
    """Turns of four steps of 1 ms, whose first step takes as given."""
    return Process("head", "idle", [piece(first + 0.003, 4, lead_steps=1, lead=first) for first in first_step])


def test_refilling_the_caches_is_not_billed():
    assert seconds_per_step(turns([0.0012] * 50)) == pytest.approx(0.001)


def test_a_rare_stall_is_billed_even_in_a_leading_step():
    assert seconds_per_step(turns([0.001] * 49 + [0.021])) == pytest.approx(0.0011, rel=0.005)
