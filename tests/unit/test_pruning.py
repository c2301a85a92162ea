import json
from dataclasses import replace

import pytest

from builders import around, process, row, run
from torchtare.errors import UsageError
from torchtare.report import page
from torchtare.store import directory, pruning, record


@pytest.fixture
def results(tmp_path):
    directory.prepare(folder := tmp_path / "results")
    gated = row(change=around(2))
    samples = {gated.group.id: [[process(side, "idle", 0.001) for side in ("base", "head")]] * 6}
    for day in range(1, 4):
        made = run([gated], str(day) * 40, str(day - 1) * 40, name=f"2026010{day}T000000Z-0", samples=samples)
        assert not directory.store(made, folder, tmp_path).errors
    return folder


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_old_samples_and_gate_folders_go_and_all_else_stays(results):
    history, before = contents(results / "asv"), list(map(record.load, record.latest_first(results)))
    size = sum(map(len, contents(results).values()))
    done = pruning.prune(results, 1, dry_run=False)
    after = list(map(record.load, record.latest_first(results)))
    assert after == [before[0], *(replace(each, samples={}, asv_compare=None) for each in before[1:])]
    assert [each.name for each in (results / "gates").iterdir()] == [before[0].id]
    assert contents(results / "asv") == history
    assert done == pruning.Pruned(2, 2, size - sum(map(len, contents(results).values())))
    assert "SLOWER" in page.render(after[-1])
    assert pruning.prune(results, 1, dry_run=False) == pruning.Pruned()


def test_a_dry_run_changes_nothing_and_says_what_a_real_one_does(results):
    before = contents(results)
    foreseen = pruning.prune(results, 0, dry_run=True)
    assert contents(results) == before
    assert foreseen == pruning.prune(results, 0, dry_run=False)


def test_a_damaged_record_an_unknown_field_and_a_folder_of_the_users_are_kept(results):
    _, later, damaged = record.latest_first(results)
    damaged.write_text("{")
    later.write_text(json.dumps(json.loads(later.read_text()) | {"from_a_later_release": 1}))
    (results / "gates/mine").mkdir()
    [problem] = pruning.prune(results, 0, dry_run=False).problems
    assert (damaged.name in problem, damaged.read_text(), (results / "gates/mine").exists()) == (True, "{", True)
    assert json.loads(later.read_text())["from_a_later_release"] == 1


def test_a_folder_with_no_results_is_refused(tmp_path):
    with pytest.raises(UsageError, match="no results are stored"):
        pruning.prune(tmp_path, 0, dry_run=False)
