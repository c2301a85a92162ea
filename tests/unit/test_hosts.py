"""The host's figures, from a simulated device on a fake clock, and stragglers by seeded simulation."""

import random
from collections import deque
from types import SimpleNamespace

import pytest

import builders
from torchtare.engine.inspection import Inspection
from torchtare.engine.series import Measurement, Series, Trial
from torchtare.model.plan import HEAD, GroupName
from torchtare.model.samples import Host, Process, Synchronizing
from torchtare.quantities import stragglers
from torchtare.quantities.host import HostTime
from torchtare.quantities.step import Step
from torchtare.stats.intervals import Risk
from torchtare.worker.clock import time_host, time_steps

RISK = Risk.of(0.99, 1)
MICROSECOND = 1000


class Device:
    """A step takes the device 100 µs. Ten can be pending."""

    def __init__(self, host, synchronizes=False):
        self.now = self.waited = 0
        self._host, self._synchronizes = host * MICROSECOND, synchronizes
        self._ends = deque([0] * 10, maxlen=10)

    def step(self):
        self.now = max(self.now, self._ends[0]) + self._host
        self._ends.append(max(self.now, self._ends[-1]) + 100 * MICROSECOND)
        if self._synchronizes:
            self.synchronize()

    def synchronize(self):
        self.waited += max(0, self._ends[-1] - self.now)
        self.now = max(self.now, self._ends[-1])

    def process(self, state):
        piece = time_steps(self.step, 1000, self.synchronize, None, lambda: self.now)
        host = time_host(self.step, 50, self.synchronize, lambda: self.waited, lambda: self.now)
        return Process(HEAD, state, [piece], hosts=[host])


def series_of(hosts, synchronizes=False):
    """One trial for each of the hosts' times, against a baseline whose host takes 20 µs."""
    seen = {"idle": Synchronizing(0, 0, False), "active": Synchronizing(*[synchronizes] * 3)}
    programs = {
        (HEAD, state): SimpleNamespace(inspection=Inspection(synchronizing=each)) for state, each in seen.items()
    }
    measurement = Measurement(programs=programs)
    for host in hosts:
        both = {
            (HEAD, "idle"): Device(20).process("idle"),
            (HEAD, "active"): Device(host, synchronizes).process("active"),
        }
        measurement.trials.append(Trial("short", both, {key: each.per_step("time") for key, each in both.items()}))
    group = builders.group(states=("idle", "active"), name=GroupName("suite", "case", {}, "spans", "cuda"))
    return Series(group, measurement, RISK)


def active_row(host, synchronizes=False):
    series = series_of([host] * 4, synchronizes)
    return HostTime().added_to(Step().added_to(builders.row(state="active"), series), series)


def microseconds(*seconds):
    return pytest.approx([each * 1e6 for each in seconds], abs=0.5)


def test_a_full_queue_does_not_count_as_the_hosts_time():
    process = Device(20).process("idle")
    assert process.slices[0].enqueue / 1000 > 95 * MICROSECOND
    assert process.hosts[0].own / 50 == 20 * MICROSECOND


@pytest.mark.parametrize(
    ("host", "bound", "step", "hidden", "headroom"),
    [(20, "device", 100, 0, 80), (50, "device", 100, 30, 50), (150, "host", 150, 80, 0)],
)
def test_overhead_is_hidden_until_the_headroom_is_gone(host, bound, step, hidden, headroom):
    row = active_row(host)
    found = row.host.seconds, row.sides[HEAD].per_step.estimate, row.host.hidden, row.host.headroom
    assert microseconds(*found) == [host, step, hidden, headroom]
    assert (row.host.bound, row.warnings) == (bound, [])


@pytest.mark.parametrize(
    ("hosts", "wanted"),
    [((30, 60, 90), True), ((59, 60, 61), False), ((19, 20, 21), False), ((5, 60, 200) * 3, False)],
    ids=["vague", "sharp", "no slower", "has had enough"],
)
def test_a_row_goes_on_while_its_hidden_overhead_is_in_doubt(hosts, wanted):
    assert any(HostTime().needs(series_of(hosts), "active")) == wanted


def test_a_synchronize_exposes_all_of_the_hosts_time():
    row = active_row(25, synchronizes=True)
    assert microseconds(row.host.seconds, row.host.waited, row.sides[HEAD].per_step.estimate) == [25, 100, 125]
    assert row.warnings == ["it adds a synchronization: 1 a step, against 0 in 'idle'"]


def named(draw, slowdowns, field):
    """All ranks take as long as the slowest. The other field hides which that is."""

    def world():
        own = [round(1e6 * each * draw.lognormvariate(0, 0.05)) for each in slowdowns]
        hosts = [Host(1, max(own), 0, 0)._replace(**{field: each}) for each in own]
        return Process(HEAD, "plain", [], hosts=hosts)

    found = stragglers.suspect([world() for _ in range(8)], RISK)
    return found.rank if found and found.ratio.low > 1 else None


@pytest.mark.parametrize("field", ["own", "cpu"])
def test_a_straggler_is_named_and_noise_is_not(field):
    draw = random.Random(0)
    assert {named(draw, [1, 1, 1.3, 1], field) for _ in range(100)} == {2}
    assert sum(named(draw, [1] * 4, field) is not None for _ in range(300)) <= 3
