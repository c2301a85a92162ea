"""`torchtare report`, on a made-up history of a noisy runner."""

import json
import random
import signal
from dataclasses import replace

import pytest

import browsing
from builders import around, row, run, side
from torchtare.model.results import Figures
from torchtare.store import directory

PLANTED = "suite.leaky.spans.cpu.idle.overhead"


def store(project, commit, overheads, speed=1.0):
    rows = [
        replace(row(case), sides={"head": Figures(around(0.001 * speed * ratio), around(ratio), 12)})
        for case, ratio in overheads.items()
    ]
    directory.prepare(project.root / "results")
    assert not directory.store(run(rows, commit, name=f"run-{commit}"), project.root / "results", project.root).errors


@pytest.fixture(scope="module")
def history(shared_project):
    """The runner gets 30% slower halfway, and later one feature's overhead goes from 2% to 20%."""
    draw = random.Random(0)
    for index in range(12):
        overheads = {"steady <b>&": 1.1, "leaky": 1.2 if index >= 8 else 1.02}
        noisy = {case: ratio * draw.uniform(0.995, 1.005) for case, ratio in overheads.items()}
        store(shared_project, shared_project.commit(), noisy, draw.uniform(0.97, 1.03) * (1.3 if index > 3 else 1))
    return shared_project


def regressions(project):
    return [each[0] for each in json.loads((project.root / "results/html/regressions.json").read_text())["regressions"]]


def test_the_served_site_needs_no_network_and_lists_only_the_planted_regression(history):
    with history.start("report", "--serve") as server:
        try:
            latest, address = (server.stdout.readline().split()[-1] for _ in range(2))
            assert address.startswith("http://127.0.0.1:")
            assert regressions(history) == [PLANTED]
            assert "leaky" in (history.root / "results/html/regressions.xml").read_text("utf-8")
            with browsing.opened(address, allowed=address) as browser:
                assert "The last slowdown: suite/leaky/spans/cpu/idle by +1" in browser.inner_text("h1")
                browser.goto(latest)
                assert browser.inner_text("h1").startswith("torchtare: PASS")
        finally:
            server.send_signal(signal.SIGINT)
    assert server.returncode == 0


def test_the_projects_asv_config_sets_the_thresholds_and_a_clobbered_index_is_mended(history):
    config = {"version": 1, "results_dir": "results/asv", "regressions_thresholds": {".*time": 0.1}}
    history.write(
        {"asv.conf.json": f"// a comment\n{json.dumps(config)}", "results/asv/benchmarks.json": '{"version": 2}'}
    )
    result = history.run("report")
    assert "The history of 12 commits" in result.out, result
    assert sorted(regressions(history)) == [PLANTED, "suite.steady~20~~3c~b~3e~~26~.spans.cpu.idle.time"]


def test_asvs_pages_open_on_the_series_that_was_measured_last(project):
    for torch, started in (("2.9.0", 1), ("2.13.0", 3), ("2.12.0", 2)):
        commit = project.commit()
        made = run([row()], sides={"head": side("tree", commit, torch)}, started=1e9 + started, name=torch)
        directory.store(made, project.root / "results", project.root)
    project.commit()
    project.git("tag", "unmeasured")
    store(project, None, {"only in a dirty tree": 1.1})
    assert "The history of 3 commits" in project.run("report").out
    index = json.loads((project.root / "results/html/index.json").read_text())
    assert (index["graph_param_list"][0]["torch"], len(index["benchmarks"])) == ("2.13.0", 2)


def test_runs_of_no_commit_give_the_latest_run_alone(project):
    project.commit()
    store(project, None, {"a": 1.1})
    result = project.run("report")
    assert (result.code, "no history yet" in result.out) == (0, True), result
    assert "torchtare: PASS" in (project.root / "results/html/index.html").read_text("utf-8")


def test_a_damaged_result_is_named_and_the_earlier_site_stays(project):
    store(project, project.commit(), {"a": 1.1})
    project.write({"results/html/run.html": "earlier"})
    [file] = project.root.glob("results/asv/*/*-torchtare-*.json")
    file.write_text(file.read_text().replace("[1.1]", "[Infinity]"))
    result = project.run("report")
    assert (result.code, file.name in result.err, "Infinity" in result.err) == (3, True, True), result
    assert (project.root / "results/html/run.html").read_text() == "earlier"


def test_nothing_to_show_and_a_folder_of_the_users_are_refused(project):
    assert "use 'torchtare run' first" in project.run("report").err
    store(project, None, {"a": 1.1})
    result = project.write({"results/html/index.html": "mine"}).run("report")
    assert (result.code, (project.root / "results/html/index.html").read_text()) == (2, "mine")
