"""Stored results, read back by the real asv."""

import json
import math
import os
import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import filelock
import pytest
from asv.results import iter_results

from builders import ENVIRONMENT, around, process, row, run, side
from fakes import Clock
from projects import asv, marked
from torchtare.commands import report
from torchtare.errors import UsageError
from torchtare.model.results import Figures, Interval
from torchtare.spec.loading import Request
from torchtare.store import directory, files, machine, record
from torchtare.store.files import DamagedFile


def history(project):
    return list(iter_results(str(project.root / "results" / "asv")))


def store(project, made):
    stored = directory.store(made, project.root / "results", project.root)
    assert stored.errors == []
    return stored


@pytest.fixture(autouse=True)
def _results(project):
    directory.prepare(project.root / "results")


def test_asv_compare_marks_exactly_the_rows_that_the_paired_rule_calls_slower(project):
    commit, draw = project.commit(), random.Random(0)
    rows = []
    for index in range(300):
        centre = draw.gauss(0.02, 0.06)
        change = Interval(*map(math.exp, (centre, centre - draw.uniform(0, 0.1), centre + draw.uniform(0, 0.1))))
        rows.append(row(f"case{index}", change=change, threshold=draw.choice([0.01, 0.03, 0.08])))
    stored = store(project, run(rows, commit=commit, base=commit))
    assert [each.verdict for each in stored.rows] == [each.verdict for each in rows]
    assert {each.verdict for each in rows} == {"slower", "faster", "same", "unsure"}
    table = asv(*stored.asv_compare[1:], cwd=project.root.parent)
    assert marked(table, "+") == {each.id for each in rows if each.verdict == "slower"}


@pytest.mark.parametrize(("change", "verdict"), [(1.5, "same"), (1.0, "slower"), (0.5, "unsure")])
def test_a_verdict_that_asv_does_not_share_is_an_error(project, change, verdict):
    made = run([row(change=around(change), verdict=verdict), row("other", change=around(1))])
    stored = directory.store(made, project.root / "results", None)
    [error] = stored.errors
    assert "asv disagrees on suite/case/spans/cpu/idle" in error
    assert stored.outcome == record.load(project.root / "results" / "runs" / "run.json").outcome == "error"


def test_samples_outlive_a_crash_in_asv(project, monkeypatch):
    monkeypatch.setattr("asv.commands.compare.Compare.print_table", lambda *_, **__: 1 / 0)
    samples = {"suite/case/spans/cpu": [[process("head", "idle", 0.001)]]}
    with pytest.raises(ZeroDivisionError):
        store(project, run([row(change=around(1))], samples=samples))
    kept = record.load(project.root / "results" / "runs" / "run.json")
    assert (kept.samples, kept.outcome) == (samples, "error")


def test_checkpoints_take_a_small_share_of_a_long_run(project):
    clock, saved = Clock(), []

    def so_far():
        clock.now += 1
        saved.append(clock.now)
        return run([row()])

    checkpoints = directory.Checkpoints(so_far, project.root / "results", clock)
    for _ in range(200):
        clock.now += 1
        checkpoints.save()
    assert saved[0] == 2
    assert 10 <= len(saved) <= 12


def test_a_short_run_is_saved_after_every_group(project):
    clock, saved = Clock(), []

    def so_far():
        clock.now += 0.1
        saved.append(clock.now)
        return run([row()])

    checkpoints = directory.Checkpoints(so_far, project.root / "results", clock)
    for _ in range(20):
        checkpoints.save()
    assert len(saved) == 20


def test_publish_graphs_time_and_overhead_over_commits(project):
    for overhead in (1.1, 1.2, 1.3):
        rows = [
            row(state="absent"),
            row(overhead=overhead),
            row("broken", status="failed", reason="x", sides={}),
        ]
        store(project, run(rows, commit=project.commit(), name=str(overhead)))
    store(project, run([row(overhead=9)], name="dirty"))
    asv("publish", "--config", "results/asv.conf.json", cwd=project.root)
    graphs = project.root / "results" / "html" / "graphs"
    [graph] = (path for path in graphs.rglob("suite.case.spans.cpu.idle.overhead.json") if "summary" not in path.parts)
    assert [value for _, value in json.loads(graph.read_text())] == [1.1, 1.2, 1.3]
    assert list(graphs.rglob("suite.case.spans.cpu.absent.time.json"))
    assert project.git("status", "--porcelain") == ""


def test_runs_at_one_commit_are_all_kept_even_at_once(project):
    commit = project.commit()
    runs = [run([row(f"case{index}")], commit=commit, name=f"run{index}") for index in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda made: store(project, made), runs))
    [results] = history(project)
    assert len(results.get_all_result_keys()) == 16
    assert [record.load(project.root / "results" / "runs" / f"{made.id}.json") for made in runs] == runs


@pytest.mark.parametrize("difference", [{"cpu": "Other"}, {"threads": 4}, {"method": 2}])
def test_another_set_up_is_another_series(project, difference):
    commit = project.commit()
    store(project, run([row()], commit=commit))
    store(project, run([row()], commit=commit, environment=replace(ENVIRONMENT, **difference)))
    one, other = history(project)
    assert one.params != other.params


def test_cpu_rows_stay_one_series_beside_a_gpu(project):
    commit = project.commit()
    on_gpu = replace(row(), group=replace(row().group, device="cuda"))
    store(project, run([row()], commit=commit))
    store(project, run([row(), on_gpu], commit=commit, environment=replace(ENVIRONMENT, gpu="H100")))
    found = {each.params["gpu"]: {key.split(".")[3] for key in each.get_all_result_keys()} for each in history(project)}
    assert found == {"none": {"cpu"}, "H100": {"cuda"}}


def test_each_side_enters_the_history_under_its_own_torch_and_is_still_compared(project):
    commit = project.commit()
    sides = {"base": side("old", commit, "2.13.0"), "head": side("new", commit, "2.14.1")}
    stored = store(project, run([row(change=around(2))], sides=sides))
    assert sorted(results.params["torch"] for results in history(project)) == ["2.13.0", "2.14.1"]
    assert marked(asv(*stored.asv_compare[1:], cwd=project.root), "+") == {stored.rows[0].id}


def test_the_machine_is_named_by_its_hardware(monkeypatch):
    monkeypatch.setattr(machine, "get_cpu_info", lambda: "Intel(R) Xeon(R) CPU E5-2673 v4 @ 2.30GHz")
    monkeypatch.setattr(machine.os, "cpu_count", lambda: 2)
    settings = type("Settings", (), {"machine": None, "threads": 1})
    for host in ("runner-1", "runner-2"):
        monkeypatch.setattr("platform.node", lambda host=host: host)
        monkeypatch.setattr("socket.gethostname", lambda host=host: host)
        assert machine.environment(settings, None, None).machine == "intel-xeon-cpu-e5-2673-v4-2core"


def test_names_stay_text(project):
    names = ["../../up", "a|b", "<script>alert(1)</script>", "$(id) `id`", "-rf", "é" * 300, "é" * 301]
    rows = [row(name, change=around(2)) for name in names]
    made = run(rows, commit=project.commit(), environment=replace(ENVIRONMENT, machine="../.."))
    stored = store(project, made)
    assert len(marked(asv(*stored.asv_compare[1:], cwd=project.root), "+")) == len(names)
    asv("publish", "--config", "results/asv.conf.json", cwd=project.root)
    assert "<script>" not in (project.root / "results" / "html" / "index.json").read_text()
    assert {path.name for path in project.root.iterdir()} == {".git", "results"}


@pytest.mark.parametrize(
    "damage", [lambda text: text[:50], lambda text: text.replace("0.001", "NaN"), lambda _: "null"]
)
def test_a_damaged_history_is_named_and_left_alone(project, damage):
    commit = project.commit()
    store(project, run([row()], commit=commit))
    [path] = (project.root / "results" / "asv").glob(f"*/{commit[:8]}-*.json")
    path.write_text(damaged := damage(path.read_text()))
    stored = directory.store(run([row()], commit=commit, name="next"), project.root / "results", project.root)
    assert stored.outcome == "error"
    assert str(path) in stored.errors[0]
    assert path.read_text() == damaged
    assert record.load(project.root / "results" / "runs" / "next.json") == stored


def test_a_full_disk_leaves_earlier_results_whole(project, monkeypatch):
    commit = project.commit()
    store(project, run([row()], commit=commit))
    before = {path: path.read_bytes() for path in project.root.rglob("results/**/*") if path.is_file()}

    def half_written(path, text, **_):
        path.write_bytes(text[:10].encode())
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(files.Path, "write_text", half_written)
    stored = directory.store(run([row(overhead=2)], commit=commit), project.root / "results", project.root)
    assert stored.outcome == "error"
    assert {path: path.read_bytes() for path in project.root.rglob("results/**/*") if path.is_file()} == before


def test_a_record_with_a_null_is_named(project):
    path = record.save(run([row()]), project.root)
    path.write_text(path.read_text().replace("[0.001,", "[null,"))
    with pytest.raises(DamagedFile, match=r"run\.json cannot be read \(rows\.0\.sides\.head\.seconds"):
        record.load(path)


@pytest.mark.parametrize("text", [None, '{"version": 2, "suite', '{"version": 2, "a": null}'])
def test_a_lost_index_is_rebuilt_by_the_next_run(project, text):
    store(project, run([row("earlier")], commit=project.commit()))
    index = project.root / "results" / "asv" / "benchmarks.json"
    before = json.loads(index.read_text())
    index.unlink() if text is None else index.write_text(text)
    store(project, run([row("later")], commit=project.commit()))
    after = json.loads(index.read_text())
    assert len(after) == 5
    for name in before.keys() - {"version"}:
        assert after[name] | {"pretty_name": ""} == before[name] | {"pretty_name": ""}


def test_a_report_rebuilds_the_index_and_never_drops_the_history(project):
    store(project, run([row()], commit=project.commit()))
    index = project.root / "results" / "asv" / "benchmarks.json"
    index.unlink()
    assert report.publish(Request(), print).commits == 1
    assert len(json.loads(index.read_text())) == 3
    index.parent.rename(project.root / "elsewhere")
    with pytest.raises(UsageError, match="shows a history"):
        report.publish(Request(), print)
    assert list((project.root / "results" / "html" / "graphs").rglob("*.json"))


@pytest.mark.parametrize(
    ("width", "version", "kept"), [(0.2, "1", 0.001), (0.01, "1", 0.002), (0.005, "1", 0.002), (0.2, "2", 0.002)]
)
def test_the_sharper_run_of_a_commit_stays_whole(project, width, version, kept):
    """The later run always has the sharper time in one state, which must not stand beside the earlier overhead."""
    commit = project.commit()
    store(project, run([row(state="absent"), row()], commit=commit))
    absent = row(state="absent", version=version, sides={"head": Figures(around(0.002, 0.001), None, None)})
    idle = row(version=version, sides={"head": Figures(around(0.002, 0.3), around(1, width), None)})
    store(project, run([absent, idle], commit=commit))
    [results] = history(project)
    names = ("absent.time", "idle.time", "idle.overhead")
    found = [results.get_result_value(f"suite.case.spans.cpu.{each}", [])[0] for each in names]
    assert found == [kept, kept, 1.1 if kept == 0.001 else 1]


def test_a_run_with_no_overhead_leaves_the_times_beside_a_stored_one_alone(project):
    commit = project.commit()
    store(project, run([row()], commit=commit))
    store(project, run([row(sides={"head": Figures(around(0.002, 0.001), None, None)})], commit=commit))
    [results] = history(project)
    assert results.get_result_value("suite.case.spans.cpu.idle.time", []) == [0.001]


def test_a_dirty_tree_leaves_its_commits_points_alone(project):
    commit = project.commit()
    store(project, run([row()], commit=commit))
    [path] = (project.root / "results" / "asv").glob(f"*/{commit[:8]}-*.json")
    before = path.read_bytes()
    store(project, run([row(overhead=9)], sides={"head": replace(side("tree", None), revision=commit)}))
    assert (path.read_bytes(), len(history(project))) == (before, 2)


def test_a_lock_that_is_never_released_is_an_error_and_the_record_is_kept(project, monkeypatch):
    monkeypatch.setattr("torchtare.store.history._SECONDS_TO_WAIT_FOR_THE_LOCK", 0.1)
    results = project.root / "results"
    with filelock.FileLock(results / ".lock"):
        stored = directory.store(run([row()]), results, None)
    assert f"has held {results / '.lock'} for over 0.1 s" in stored.errors[0]
    assert record.load(results / "runs" / "run.json") == stored


def test_a_full_folder_is_refused_before_measuring(project, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(UsageError, match="No space left on device; choose another with --results"):
        directory.prepare(project.root / "results")


@pytest.mark.parametrize("name", [".", "runs", "gates", "asv", "asv/box", "asv/benchmarks.json", ".lock"])
def test_another_users_files_are_refused_before_measuring(project, monkeypatch, name):
    results = project.root / "results"
    store(project, run([row(change=around(1))]))
    (results / ".lock").touch()
    directory.prepare(results)
    monkeypatch.setattr(os, "access", lambda path, mode: path != results / name)  # Root may write anywhere.
    with pytest.raises(UsageError, match="another user's") as caught:
        directory.prepare(results)
    assert f"{results / name} is" in str(caught.value)


def test_another_users_files_in_a_sticky_folder_are_refused(project, monkeypatch):
    results = project.root / "results"
    store(project, run([row()]))
    monkeypatch.setattr(os, "getuid", lambda: results.stat().st_uid + 1)
    directory.prepare(results)
    (results / "asv").chmod(0o1777)
    with pytest.raises(UsageError, match=r"benchmarks\.json is read-only or another user's"):
        directory.prepare(results)
