"""What a bisection concludes from rows that lack the check that it follows."""

import pytest

from builders import around, row
from torchtare.bisect.comparing import answer_from
from torchtare.bisect.model import Signal

ROW = row(change=around(1.0))


@pytest.mark.parametrize("check", ["p99", "memory", "total", "start_up"])
def test_a_check_that_was_not_measured_clears_no_commit(check):
    answer = answer_from([ROW], [Signal(ROW.id), Signal(ROW.id, check)], 1, ran_out=False)
    assert list(answer.readings) == [Signal(ROW.id)]
    assert answer.failures == {ROW.id: f"its {check} could not be measured"}


@pytest.mark.parametrize("check", ["first_step", "path"])
def test_a_check_with_nothing_to_find_is_the_same_unless_time_ran_out(check):
    signal = Signal(ROW.id, check)
    assert answer_from([ROW], [signal], 1, ran_out=False).readings[signal].verdict == "same"
    assert answer_from([ROW], [signal], 1, ran_out=True).readings == {}
