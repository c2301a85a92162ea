import os
import subprocess
import sys
import time

import pytest

from torchtare.feature import StepWithSetUp
from torchtare.model.samples import cost
from torchtare.worker import clock
from torchtare.worker.clock import Account, time_each, time_steps
from torchtare.worker.off_clock import Ledger


class AsynchronousDevice:
    """A host clock and a queue. A launch takes the host 10 ns and the device 100."""

    def __init__(self):
        self.now = 0
        self.busy_until = 0
        self.synchronizes = 0

    def launch(self):
        self.now += 10
        self.busy_until = max(self.now, self.busy_until) + 100

    def synchronize(self):
        self.synchronizes += 1
        self.now = max(self.now, self.busy_until)


def test_queued_work_is_counted_in_the_slice_that_launched_it():
    device = AsynchronousDevice()
    device.busy_until = 5000  # Left over from set-up.
    piece = time_steps(device.launch, 20, device.synchronize, None, lambda: device.now)
    assert (piece.steps, piece.enqueue, piece.wall) == (20, 200, 10 + 20 * 100)
    assert device.synchronizes == 2


def test_steps_that_are_clocked_one_by_one_each_wait_for_the_device():
    device = AsynchronousDevice()
    assert time_each(device.launch, 3, device.synchronize, None, lambda: device.now) == [110] * 3


@pytest.mark.skipif(not os.path.exists("/proc/thread-self/schedstat"), reason="the kernel keeps no account")
def test_the_account_sees_a_sleep_and_stands_down_for_a_child():
    account = Account()
    assert time_steps(lambda: time.sleep(0.001), 3, lambda: None, account).usage.waits >= 3
    with subprocess.Popen([sys.executable, "-c", "import sys; sys.stdin.read()"], stdin=subprocess.PIPE):
        assert time_steps(int, 1, lambda: None, account).usage is None


def test_a_set_up_before_each_step_is_in_no_clock_and_no_count_of_waits(monkeypatch):
    monkeypatch.setattr(clock, "LEDGER", Ledger())
    given = []

    def set_up():
        time.sleep(0.02)
        return sum(range(1_000_000))

    step = clock.with_set_up_off_the_clock(StepWithSetUp(given.append, set_up), lambda: None)
    piece = clock.time_steps(step, 5, lambda: None, clock.Account.if_sound())
    assert given == [sum(range(1_000_000))] * 5
    assert cost(piece) < piece.aside / 100
    assert piece.usage is None or (piece.usage.waits, piece.usage.process_cpu < piece.aside / 100) == (0, True)
