"""Where a run's time went, the forecast that it will run out, and progress that keeps moving."""

import io
import itertools
import json
import threading
from dataclasses import replace

import pytest
import rich.progress

import builders
from fakes import Clock, Program, measure
from torchtare.model.samples import Progress, Shortfall
from torchtare.report import json_report, progress, terminal
from torchtare.store import record


def scheduled(groups, seconds):
    return measure({"head": Program()}, seconds, cases=[f"case{at}" for at in range(groups)])


def test_every_second_of_a_run_is_billed_to_a_stage_that_has_a_name():
    done = scheduled(2, 1e6)
    spent = done.loop.spent
    assert spent["verifying"] + spent["replicates"] == pytest.approx(done.launcher.clock.now)
    assert spent["replicates"] == pytest.approx(sum(each.seconds for each in done.trials("short")))
    assert not any(each.shortfall for each in done.told)


def test_a_time_that_is_too_short_is_said_early_and_once_with_one_that_is_enough():
    done = scheduled(12, 14)
    [warning] = (each for each in done.told if each.shortfall)
    assert done.rows[-1].status == "failed"
    assert sum(warning.shortfall.spent.values()) < 14 / 2
    for advised in (warning.shortfall.needed, done.loop.time_to_reach()):
        assert set(scheduled(12, advised).column("status")) == {"ok"}
        assert scheduled(12, advised / 2).rows[-1].status == "failed"


@pytest.mark.parametrize(("first", "warned"), [(20, []), (40, ["b"])])
def test_the_first_group_is_taken_as_typical_only_once_it_has_used_much_of_the_time(first, warned):
    start_ups = itertools.chain([first], itertools.repeat(0))
    done = measure({"head": Program(start_up=lambda _: next(start_ups))}, 100, cases="abcdef")
    assert [each.group.split("/")[1] for each in done.told if each.shortfall] == warned


def test_the_report_says_where_the_time_went_and_what_would_reach_every_row(tmp_path):
    spent = {"replicates": 20.2, "start_up": 4.0, "verifying": 9.0, "long_runs": 7.6, "other": 0.2}
    run = builders.run([builders.row()], time_spent=spent, time_to_reach=200)
    run = record.decode(json.loads(json.dumps({"version": 1, **record.encode(run)})), tmp_path)
    line = "Time: start-up and imports 4 s, inspections 9 s, short trials 20 s, long trials 8 s."
    assert f"{line} --time 4min should reach every row." in terminal.render(run, verbose=True).splitlines()
    assert line in terminal.render(replace(run, time_to_reach=None), verbose=True).splitlines()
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
    assert "time will run out first; --time 4min should reach every row (so far: inspections 12 s)" in stderr.getvalue()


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
