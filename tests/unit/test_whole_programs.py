"""The tail, peak memory, start-up and limits in whole gates, on a fake launcher and its clock."""

import random
from dataclasses import replace

import pytest
from asv.results import iter_results

import builders
import fakes
from fakes import FakeLauncher, Program
from torchtare.model import protocol
from torchtare.model.results import GrownImport, Reading
from torchtare.model.samples import ModuleImport
from torchtare.quantities.step import Step
from torchtare.quantities.whole_programs import WholePrograms
from torchtare.stats import imports
from torchtare.store import directory, record

STEP = 0.005
ALL = ("p99", "peak_memory", "start_up")


def program(seconds=lambda state, step: STEP, **changes):
    return Program(seconds, **{"start_up": lambda _: 1, **changes})


def measure(programs, seconds=1e6, **changes):
    done = fakes.measure(programs, seconds, states=("plain",), **changes)
    return done.run, done.launcher


def gate(head, base=None, fail_on=ALL, **options):
    return measure({"base": base or program(), "head": head}, fail_on=fail_on, **options)[0]


def readings(run):
    return {each.name: each for each in run.rows[0].readings}


WORSE = {
    "p99": (program(lambda state, step: STEP * (2 if step % 25 == 0 else 23 / 24)), 2),
    "peak_memory": (program(peak_memory=lambda _: 1.25e8), 1.25),
    "start_up": (program(start_up=lambda _: 1.2), (1.2 + STEP) / (1 + STEP)),
}


@pytest.mark.parametrize("name", ALL)
def test_a_worse_quantity_fails_the_gate_and_no_other_is_blamed(name):
    head, ratio = WORSE[name]
    run = gate(head)
    assert (run.outcome, run.rows[0].verdict) == ("regression", "same")
    assert {each.name: each.verdict for each in run.rows[0].checks} == dict.fromkeys(ALL, "same") | {name: "slower"}
    assert readings(run)[name].change.estimate == pytest.approx(ratio)


@pytest.mark.parametrize(
    ("first_step", "unchecked"),
    [(False, ["host", "device"]), (True, ["host", "device", "p99"])],
)
def test_a_quantity_in_fail_on_that_a_row_cannot_have_is_named(first_step, unchecked):
    [row] = gate(program(), fail_on=("p99", "host", "device", "residue", "path"), first_step=first_step).rows
    assert [each.split("'")[1] for each in row.warnings if "was not checked" in each] == unchecked
    assert not {check.name for check in row.checks} & set(unchecked)


def test_one_that_is_not_in_fail_on_is_a_warning_where_it_was_measured():
    run = gate(WORSE["peak_memory"][0], fail_on=("p99",))
    assert (run.outcome, [each.name for each in run.rows[0].checks]) == ("pass", ["p99"])
    assert "'peak_memory' in 'fail_on'" in run.rows[0].warnings[0]


def test_no_program_runs_unless_it_is_asked_for():
    _, launcher = measure({"base": program(), "head": program()})
    assert not any(isinstance(request, protocol.WatchImports) for _, request in launcher.requests)


def test_both_sides_take_the_same_steps_so_a_faster_head_does_not_fill_a_buffer_further():
    def buffer(worker):
        return 1e8 + 1e6 * worker.steps

    fast = program(lambda state, step: STEP / 2, peak_memory=buffer)
    assert readings(gate(fast, program(peak_memory=buffer)))["peak_memory"].verdict == "same"


def test_identical_noisy_sides_raise_no_false_alarm():
    draw = random.Random(0)
    noisy = program(start_up=lambda _: draw.lognormvariate(0, 0.08), peak_memory=lambda _: draw.gauss(1e8, 2e6))
    outcomes = [gate(noisy, noisy, fail_on=ALL[1:]).outcome for _ in range(20)]
    assert outcomes == ["pass"] * 20


def test_a_start_up_that_grows_by_less_than_5_ms_is_the_same():
    run = gate(program(start_up=lambda _: 0.003), program(start_up=lambda _: 0.001), fail_on=("start_up",))
    assert (run.outcome, readings(run)["start_up"].verdict) == ("pass", "same")


def test_a_p99_without_time_for_its_steps_has_no_figure_and_no_pass():
    slow = program(lambda state, step: 0.5)
    run = gate(slow, slow, seconds=600)
    assert (run.outcome, readings(run)["p99"].sides, readings(run)["peak_memory"].verdict) == ("undecided", {}, "same")
    assert "a p99 takes 500 steps" in readings(run)["p99"].notes[0]


@pytest.mark.parametrize(("name", "value"), [("step", STEP), ("p99", STEP), ("peak_memory", 1e8), ("start_up", 1)])
@pytest.mark.parametrize("sides", [("head",), ("base", "head")])
def test_a_limit_holds_in_a_run_and_in_a_gate(name, value, sides):
    programs = dict.fromkeys(sides, program())
    runs = [measure(programs, limits={name: value * factor})[0] for factor in (0.9, 1.1)]
    assert [(run.outcome, readings(run)[name].standing) for run in runs] == [("regression", "over"), ("pass", "within")]


def test_a_gpu_on_which_nothing_is_allocated_has_a_peak_that_can_be_compared():
    empty = program(on_request=lambda _, request: (10**8, 0) if isinstance(request, protocol.ReadPeakMemory) else None)
    group = builders.group(states=("plain",), fail_on=("peak_memory",))
    context = FakeLauncher({"base": empty, "head": empty}).context()
    on_the_gpu = replace(group, name=replace(group.name, device="cuda"))
    [row] = fakes.finished(fakes.prepared(context, [on_the_gpu], (Step(), WholePrograms()))).rows
    assert [(each.name, each.verdict) for each in row.checks] == [("peak_memory", "same"), ("peak_gpu_memory", "same")]


def test_a_new_module_stands_for_those_that_it_brings_and_small_growth_is_left_out():
    def loaded(**modules):
        return {name: ModuleImport(nanoseconds=ms * 10**6, importer=by) for name, (by, ms) in modules.items()}

    base = loaded(app=(None, 10), table=("app", 10))
    head = loaded(app=(None, 11), table=("app", 60), plots=("app", 5), fonts=("plots", 95))
    assert imports.grown([(head, base)] * 4, 0.151) == [
        GrownImport("plots", "app", pytest.approx(0.1), is_new=True),
        GrownImport("table", "app", pytest.approx(0.05), is_new=False),
    ]


def test_the_history_and_the_record_have_each_sides_quantities(project):
    commits = [project.commit(), project.commit()]
    run = gate(WORSE["peak_memory"][0])
    with_torch = Reading("start_up", 0.1, {"head": builders.around(3)}, with_torch=True)
    other = builders.row(state="active", readings=[with_torch], residue=builders.around(1.5))
    run = builders.run([*run.rows, other], base=commits[0], commit=commits[1])
    directory.prepare(folder := project.root / "results")
    directory.store(run, folder, project.root)
    stored = {each.commit_hash: each for each in iter_results(str(folder / "asv"))}

    def values(name):
        return [stored[each].get_result_value(f"suite.case.{name}", [])[0] for each in commits]

    assert values("cpu.plain.peak_memory") == pytest.approx([1e8, 1.25e8])
    assert values("cpu.plain.p99") + values("cpu.plain.start_up") == pytest.approx([STEP, STEP, 1 + STEP, 1 + STEP])
    ends = {name.rpartition("active.")[2] for name in stored[commits[1]].get_all_result_keys() if "active" in name}
    assert ends == {"time", "overhead", "residue", "start_up_with_torch"}
    [saved] = folder.rglob("run*.json")
    assert record.load(saved).rows == run.rows
