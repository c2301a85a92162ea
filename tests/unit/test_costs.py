"""Telling the machine's stalls from the workload's own."""

import pytest

from builders import piece
from torchtare.model.samples import Process, Usage, cost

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


def test_the_time_of_a_step_is_the_mean_so_that_a_rare_stall_is_billed():
    process = Process("head", "idle", [piece(0.004, 4)] * 49 + [piece(0.024, 4)])
    assert (process.per_step("time"), process.per_step("instructions")) == (pytest.approx(0.0011), None)
