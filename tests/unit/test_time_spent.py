"""Where a run's time went, the forecast that it will run out, and progress that keeps moving."""

import io
import itertools
import json
import threading
from dataclasses import replace

import pytest
import rich.progress

import builders
from fakes import Clock, FakeLauncher, Program
from torchtare.commands.time_account import TimeAccount
from torchtare.metrics.registry import BY_METRIC
from torchtare.model.samples import Progress, Shortfall
from torchtare.report import json_report, progress, terminal
from torchtare.sampling.context import Deadline
from torchtare.scheduling import schedule
from torchtare.scheduling.group_runner import GroupRunner
from torchtare.stats.intervals import Risk
from torchtare.store import record


def scheduled(groups, seconds):
    launcher = FakeLauncher({"head": Program(lambda *_: 1e-3)})
    context, told = launcher.context(seconds), []
    runners = [GroupRunner(builders.group(f"case{at}"), context, BY_METRIC["time"]) for at in range(groups)]
    account = TimeAccount(told.append, context.deadline, 7, lambda: [each.group.name.id for each in runners])
    schedule.measure(runners, Risk.of(0.99, 1), context.deadline, account.tell)
    return account, told, [each.measurement for each in runners], launcher.clock


def test_every_second_of_a_run_is_billed_to_a_stage_that_has_a_name():
    account, told, measurements, clock = scheduled(2, 1e6)
    spent = account.spent()
    assert sum(spent.values()) == pytest.approx(7 + clock.now)
    assert (spent["start_up"], spent["other"]) == (7, 0)
    assert spent["verifying"] > 0
    assert spent["replicates"] == pytest.approx(sum(each.seconds_in_replicates for each in measurements))
    assert not any(each.shortfall for each in told)


def test_a_time_that_is_too_short_is_said_early_and_once_with_one_that_is_enough():
    account, told, measurements, _ = scheduled(30, 20)
    [warning] = (each for each in told if each.shortfall)
    assert measurements[-1].unmeasured
    assert sum(warning.shortfall.spent.values()) - 7 < 20 / 2
    for advised in (warning.shortfall.needed, account.time_to_reach()):
        assert not any(each.unmeasured for each in scheduled(30, advised)[2])
        assert scheduled(30, advised / 2)[2][-1].unmeasured


def followed(verifying, seconds, built=0, skipped=()):
    """Groups take so long to verify and a second to time. Returns those at which a shortfall was announced."""
    clock, told = Clock(), []
    deadline, names = Deadline(seconds, clock), list("abcdef"[: len(verifying)])
    account = TimeAccount(told.append, deadline, 0, lambda: [name for name in names if name not in skipped])
    for name, lasts in zip(names, verifying, strict=True):
        account.tell(Progress(name, "preparing and verifying", 0, len(names)))
        with deadline.paused():
            clock.now += built
        clock.now += lasts
        if name not in skipped:
            account.tell(Progress(name, "timing", 0, len(names)))
            clock.now += 1
    return [each.group for each in told if each.shortfall]


def test_what_only_the_first_group_pays_and_builds_raise_no_alarm():
    assert followed([20, 1, 1, 1, 1, 1], 100) == []
    assert followed([1] * 6, 100, built=500) == []


def test_a_first_group_that_takes_much_of_the_time_is_enough_for_the_forecast():
    assert followed([40] * 3, 100) == ["b"]


def test_a_skipped_group_is_not_waited_for():
    assert followed([0, 0, 0, 1, 1], 4.5, skipped="abc") == []


def test_the_report_says_where_the_time_went_and_what_would_reach_every_row(tmp_path):
    spent = {"replicates": 20.2, "start_up": 4.0, "verifying": 9.0, "long_runs": 7.6, "other": 0.2}
    run = builders.run([builders.row()], time_spent=spent, time_to_reach=200)
    run = record.decode(json.loads(json.dumps({"version": 1, **record.encode(run)})), tmp_path)
    line = "Time: start-up and imports 4 s, verifying 9 s, replicates 20 s, long runs 8 s."
    assert f"{line} --time 4min should reach every row." in terminal.render(run).splitlines()
    assert line in terminal.render(replace(run, time_to_reach=None)).splitlines()
    report = json_report.document(run)
    assert (report["time_spent"], report["time_to_reach"]) == ({**spent, "profiling": 0}, 200)


def test_a_log_is_never_silent_for_ten_seconds(capsys):
    """Planning takes a minute, one request takes five, and then the same activity is announced over and over."""
    clock, timing = Clock(), Progress("a", "timing", 0, 1)
    lines = progress.Lines("planning", clock)
    events = {60: Progress("a", "verifying", 0, 1), **dict.fromkeys(range(360, 420, 2), timing)}

    def wait(seconds):
        for _ in range(round(seconds)):
            clock.now += 1
            if clock.now in events:
                lines.tell(events[clock.now])
        return clock.now > 420

    lines.keep_moving(wait)
    said = capsys.readouterr().err.splitlines()
    times = [0, *(int(line.split()[0]) for line in said), 420]
    assert max(later - earlier for earlier, later in itertools.pairwise(times)) < 10
    assert said[0] == "    9 s  planning (still going)"
    assert "   69 s  0/1 done  a: verifying (still going)" in said
    assert len(said) < 60


def test_a_log_moves_while_the_command_is_blocked_and_leaves_no_thread(monkeypatch):
    printed, before = threading.Event(), set(threading.enumerate())
    monkeypatch.setattr(progress, "_LONGEST_SILENCE_SECONDS", 0.01)
    monkeypatch.setattr(progress, "say", lambda *_: printed.set())
    with progress.display():
        assert printed.wait(60)
    assert set(threading.enumerate()) <= before


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize("stream", [io.StringIO, Terminal])
def test_the_forecast_is_shown(monkeypatch, stream):
    monkeypatch.setattr("sys.stderr", stderr := stream())
    with progress.display() as tell:
        tell(Progress("a", "timing", 0, 9, Shortfall(200, {"verifying": 12})))
    assert "time will run out first; --time 4min should reach every row (so far: verifying 12 s)" in stderr.getvalue()


def test_the_clock_on_a_terminal_goes_on_after_the_last_group(monkeypatch):
    clock = Clock()
    monkeypatch.setattr("sys.stderr", stderr := Terminal())
    monkeypatch.setenv("TERM", "xterm")
    real = rich.progress.Progress
    monkeypatch.setattr(rich.progress, "Progress", lambda *args, **kwargs: real(*args, get_time=clock, **kwargs))
    with progress.display() as tell:
        tell(Progress("a", "profiling", 1, 1))
        clock.now += 125
    assert "0:02:05" in stderr.getvalue()
