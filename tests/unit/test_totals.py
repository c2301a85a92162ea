"""How the reports and the stores carry a row's total and its horizon."""

import dataclasses
import json
from types import SimpleNamespace

import pytest
from asv.results import iter_results

from builders import around, piece, process, row, run
from torchtare.api import results
from torchtare.commands.merge import merge
from torchtare.model.plan import Shard
from torchtare.model.results import Check, Coverage, Doubt, Part
from torchtare.model.samples import Process, Spread
from torchtare.pytest_plugin.fixture import Overhead
from torchtare.report import findings, json_report, markdown, page, terminal
from torchtare.store import directory, record

AT_EXIT = row(
    change=around(1),
    checks=[Check("total", around(2), "slower")],
    total_overhead=around(2.2),
    horizon=Coverage(3000, 3.1),
)
PAIR = [Process(side, "idle", [piece(3, 3000)], spread=Spread(3000, [9, 8]), wind_down=50) for side in ("head", "base")]


def test_the_total_stands_beside_the_overhead_and_the_horizon_after_it():
    made = run([AT_EXIT])
    text = " ".join(terminal.render(made, verbose=True).split())
    assert "overhead 99% interval total events per event horizon" in text
    assert "+10.0% +8.9 .. +11.1% +120% 12 7.58 µs 3,000 steps, 3.10 s" in text
    assert "| +10.0% | +120% | 3,000 steps, 3.10 s |" in markdown.render(made)
    assert all(f">{cell}</td>" in page.render(made) for cell in ("+120%", "3,000 steps, 3.10 s"))


def test_a_row_that_is_slower_only_in_total_fails_under_its_own_word():
    lines = terminal.render(run([row("fine", change=around(1)), AT_EXIT]), verbose=True).splitlines()
    assert lines[-1] == "FAIL  1 slower at exit, 1 same, in 41 s"
    assert any(line.startswith(f"SLOWER AT EXIT  {AT_EXIT.id}") for line in lines)
    assert f"Reproduce: torchtare gate -k {AT_EXIT.group.id}/" in lines
    assert (
        f"{AT_EXIT.id}: its total changed by +100% (+98.0 .. +102%) and its steps by +0.0%: "
        "the rest is work that is put off until the feature stops or the process exits."
    ) in lines


def test_a_total_that_only_follows_slower_steps_is_not_mentioned():
    alike, further = (row(change=around(2), checks=[Check("total", around(each), "slower")]) for each in (2, 5))
    assert findings.word(alike) == findings.word(further) == "slower"
    assert "put off" not in terminal.render(run([alike]))
    assert "its total changed by +400%" in terminal.render(run([further]))


def test_the_plot_of_samples_shows_the_long_trials_apart_from_the_short_ones():
    group = AT_EXIT.group.id
    text = page.render(
        run([AT_EXIT], samples={group: [[process("head", "idle", 1e-4)]]}, long_runs={group: [PAIR] * 4})
    )
    assert (text.count('class="dot"'), text.count('class="diamond"')) == (1, 8)
    assert "a diamond a long one" in text


def test_the_plot_of_changes_shows_the_total_where_it_failed_the_row():
    assert "SLOWER AT EXIT (the total)</small></span><b>+100%" in page.render(run([AT_EXIT]))


def test_the_fixture_gives_the_total_and_fails_short_of_a_horizon_that_was_asked_for(tmp_path):
    short = row(total_overhead=around(2.2), horizon=Coverage(40, 0.04), doubt=Doubt(True, 9, "asked"))
    made = run([short], samples={short.group.id: []})
    directory.prepare(tmp_path / "results")
    record.save(made, tmp_path / "results")
    benchmark = SimpleNamespace(extra_info={})
    with pytest.raises(pytest.fail.Exception, match="before it reached its horizon"):
        Overhead(benchmark, lambda *_: None, tmp_path)._judged(results.read(json_report.document(made), 4, ""), False)
    assert (benchmark.extra_info["overhead"], benchmark.extra_info["total_overhead"]) == (1.1, 2.2)


def test_the_record_keeps_the_long_runs_and_a_shard_leaves_them_out(project):
    rows = [AT_EXIT, row("vague", change=around(1, 0.5), doubt=Doubt(True, 20))]
    made = run(rows, long_runs={AT_EXIT.group.id: [PAIR]}, time_allowed=60)
    assert record.load(record.save(made, project.root)) == made
    document = json_report.document(dataclasses.replace(made, part=Part(Shard(1, 1), "plan", [0, 1])))
    assert document["shard"]["long_runs"] == {}
    (shard := project.root / "shard.json").write_text(json.dumps(document))
    merged = merge([shard], project.root / "results", strict=False)
    assert (merged.rows, merged.time_to_decide) == (rows, 120)


def test_the_json_and_the_api_give_the_total_and_the_horizon():
    found, without = results.read(json_report.document(run([AT_EXIT, row()])), 1, "").rows
    assert found.json["horizon"] == {"steps": 3000, "seconds": 3.1}
    assert (found.horizon, found.total_overhead) == (results.Horizon(3000, 3.1), results.Ratio(*around(2.2)))
    assert (without.horizon, without.total_overhead) == (None, None)
    assert dataclasses.fields(found)[-1].name == "json"


def test_the_history_has_the_total_beside_the_overhead(project):
    directory.prepare(folder := project.root / "results")
    directory.store(run([row(total_overhead=around(2.2))], commit=project.commit()), folder, project.root)
    [stored] = iter_results(str(folder / "asv"))
    name = "suite.case.spans.cpu.idle"
    assert [stored.get_result_value(f"{name}.{each}", []) for each in ("overhead", "total_overhead")] == [[1.1], [2.2]]
