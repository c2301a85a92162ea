"""How many workers a GPU holds at once."""

import random
from types import SimpleNamespace

import pytest

from torchtare.model.jobs import STATES
from torchtare.process.launcher import Failed
from torchtare.sampling.gpu_memory import GpuCapacity, batches
from torchtare.sampling.participants import ParticipantFailed

PARTICIPANTS = [SimpleNamespace(side=side, state=state, row=state) for state in STATES for side in ("base", "head")]


@pytest.mark.parametrize(("most", "sizes"), [(6, [6]), (5, [4, 2]), (3, [2, 2, 2]), (1, [1] * 6)])
def test_a_states_sides_stay_together(most, sizes):
    found = batches(PARTICIPANTS, most, random.Random(0))
    order = [participant.state for batch in found for participant in batch]
    assert list(map(len, found)) == sizes
    assert order[::2] == order[1::2]


def test_the_largest_worker_sets_the_number():
    assert [GpuCapacity(1000, left).most for left in ([900, 800], [500], [0])] == [4, 1, 1]


def out_of_memory_past(most, message="CUDA out of memory"):
    def play(batch):
        if len(batch) > most:
            raise ParticipantFailed(batch[-1], Failed(message))
        return list(batch)

    return play


def test_memory_that_our_own_workers_used_up_is_tried_again_with_fewer():
    sharing = GpuCapacity(1000, [990])
    assert len(sharing.replicate(PARTICIPANTS, random.Random(0), out_of_memory_past(2))) == 6
    assert "one after another" in sharing.warning


@pytest.mark.parametrize("play", [out_of_memory_past(0), out_of_memory_past(2, "ZeroDivisionError")])
def test_a_workers_own_failure_stands(play):
    with pytest.raises(ParticipantFailed):
        GpuCapacity(1000, [990]).replicate(PARTICIPANTS, random.Random(0), play)
