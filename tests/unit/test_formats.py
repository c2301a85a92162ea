"""What an earlier release stored still opens, whole. The samples in tests/data are never rewritten."""

import json
import shutil
from operator import attrgetter

import pytest
from asv.results import iter_results

from projects import REPOSITORY
from torchtare.bisect.journal import Journal
from torchtare.commands.merge import merge
from torchtare.model.plan import Budget
from torchtare.report import page
from torchtare.store import asv_format, record
from torchtare.store.files import DamagedFile

FORMAT_1 = REPOSITORY / "tests" / "data" / "format-1"


def holds(whole, part):
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) >= len(part) and all(map(holds, whole, part))
    return whole == part


def test_a_run_record_opens_with_nothing_lost():
    run = record.load(FORMAT_1 / "run.json")
    idle, active, gpu = run.rows
    assert (run.outcome, idle.verdict, active.budget, gpu.status) == ("regression", "slower", "within", "skipped")
    assert idle.change.estimate == pytest.approx(1.5, rel=0.01)
    assert active.limit == Budget(0.2, in_seconds=True)
    assert holds(record.encode(run), json.loads((FORMAT_1 / "run.json").read_text()))


def test_a_shard_merges_into_a_history_that_keeps_its_points(project):
    history = shutil.copytree(FORMAT_1 / "asv", project.root / "results" / "asv")

    def points():
        return {
            (results.commit_hash, key): results.get_result_value(key, [])
            for results in iter_results(str(history))
            for key in results.get_all_result_keys()
        }

    before = points()
    merged = merge([FORMAT_1 / "shard.json"], project.root / "results", strict=False)
    assert merged.rows == record.load(FORMAT_1 / "run.json").rows
    assert merged.errors == []
    assert len(before) == 6
    assert points() == before


def test_a_record_of_counted_instructions_opens_with_nothing_lost():
    run = record.load(FORMAT_1 / "counted-run.json")
    [row] = run.rows
    assert (run.metric, row.metric, row.verdict) == ("instructions", "instructions", "slower")
    assert record.encode(run)["rows"][0]["sides"]["head"]["seconds"] is None
    assert round(row.sides["head"].per_step.estimate) == 4_985_272
    assert holds(record.encode(run), json.loads((FORMAT_1 / "counted-run.json").read_text()))


@pytest.mark.parametrize(
    ("name", "field", "value"),
    [("ranks-run.json", "straggler.rank", 1), ("simulated-gpu-run.json", "host.verdict", "slower")],
)
def test_a_record_with_hosts_and_causes_opens_with_nothing_lost(name, field, value):
    run = record.load(FORMAT_1 / name)
    assert (run.rows[-1].causes[0].kind, attrgetter(field)(run.rows[-1])) == ("function", value)
    assert holds(record.encode(run), json.loads((FORMAT_1 / name).read_text()))


def test_a_record_with_further_quantities_and_features_together_opens_with_nothing_lost():
    run = record.load(FORMAT_1 / "quantities-run.json")
    *_, together, plain = run.rows
    assert (run.outcome, together.members) == ("regression", {"a": "active", "b": "active"})
    assert next((each.name, each.standing) for each in plain.readings) == ("p99", "within")
    assert plain.readings[-1].imports[0].module == "heavy"
    assert holds(record.encode(run), json.loads((FORMAT_1 / "quantities-run.json").read_text()))


def test_the_journal_of_a_bisection_opens_with_nothing_lost(tmp_path):
    journal, sample = Journal(tmp_path, "key"), FORMAT_1 / "bisection-journal.json"
    journal.path.parent.mkdir()
    shutil.copy(sample, journal.path)
    journal.load()
    (ends, answer), *later = journal.answers.items()
    assert (ends.base, ends.head, len(later)) == (0, 3, 2)
    assert [each.check for each, read in answer.readings.items() if read.verdict == "slower"] == ["start_up"]
    journal.add(ends, answer)
    assert holds(json.loads(journal.path.read_text()), json.loads(sample.read_text()))


def test_a_record_with_long_runs_and_a_doubt_opens_with_nothing_lost():
    run = record.load(FORMAT_1 / "horizon-run.json")
    active = run.rows[-1]
    assert (run.outcome, run.strict, run.time_allowed, active.doubt.blocks) == ("undecided", False, 100, True)
    assert (active.horizon.steps, round(active.total_overhead.estimate, 1)) == (189, 4.4)
    assert len(run.long_runs[active.group.id]) == 7
    assert holds(record.encode(run), json.loads((FORMAT_1 / "horizon-run.json").read_text()))


def test_a_record_with_a_clocked_event_and_its_times_opens_with_nothing_lost():
    run = record.load(FORMAT_1 / "clocked-run.json")
    assert (run.rows[0].per_event.cost.estimate, run.time_spent["verifying"], run.time_to_reach) == (1e-5, 9, 200)
    assert holds(record.encode(run), json.loads((FORMAT_1 / "clocked-run.json").read_text()))


@pytest.mark.parametrize("file", sorted(FORMAT_1.glob("*run.json")), ids=lambda file: file.name)
def test_every_stored_run_can_be_shown_as_a_page(file):
    assert '<figure class="states">' in page.render(record.load(file))


def test_a_record_with_no_cost_for_a_step_is_refused():
    stored = json.loads((FORMAT_1 / "run.json").read_text())
    stored["rows"][0]["sides"]["head"]["seconds"] = None
    with pytest.raises(DamagedFile, match=r"rows\.0\.sides\.head: .*neither seconds nor instructions"):
        record.decode(stored, FORMAT_1 / "run.json")


def test_a_result_with_a_gates_changes_opens_here_and_in_asv():
    [path] = asv_format.result_files(FORMAT_1 / "asv-with-gates")
    [gate] = asv_format.read(path).additions.gates.values()
    change = gate.changes["gpt.train.module_hooks.cpu.active.time"]
    assert (change.verdict, change.threshold, change.low < change.estimate < change.high) == ("same", 0.03, True)
    [result] = iter_results(str(FORMAT_1 / "asv-with-gates"))
    assert set(gate.changes) < set(result.get_all_result_keys())
