"""Cases and flags that name a script, pytest-benchmark tests or asv benchmarks."""

import shlex
from pathlib import Path

import pytest

from torchtare.cli import actions, main
from torchtare.commands import repeating
from torchtare.errors import UsageError
from torchtare.model.plan import Side
from torchtare.model.workloads import AsvBenchmark, Command, Found, PytestTest
from torchtare.sides import existing
from torchtare.spec import suite_diff
from torchtare.spec.loading import Spec


@pytest.fixture(autouse=True)
def _files(project):
    project.write({"train.py": "", "speed/test_a.py": "", "asv.conf.json": '{"benchmark_dir": "speed"}'})


def collect(workloads, suite_file):
    if isinstance(workloads, PytestTest):
        return [Found("test_it[1]", "test_a.py" * Path(workloads.source).is_dir(), code="as it is")]
    params = (("kind", "'list'"), ("size", "'10'"))
    return [Found("a.time_it", params=params)] if isinstance(workloads, AsvBenchmark) else [Found()]


def request(line):
    name, *args = shlex.split(line)
    # click keeps the first help option that it makes for a command, so the context needs the group's settings.
    group = main.commands.make_context("torchtare", [name])
    return actions.request_of(main.commands.commands[name].make_context(name, args, parent=group).params)


def groups(line, suite=None):
    if suite:
        Path("s.yml").write_text(suite, encoding="utf-8")
    return Spec(request(line)).select(None, collect).groups


def test_flags_need_no_suite_and_leave_the_configs_out():
    Path("torchtare.conf.yaml").write_text("suites: quick_\nthreshold: 7%")
    found = groups("gate --script train.py --pytest speed --asv asv.conf.json --feature profiler -- --time 3 -k -h")
    assert [each.name.id for each in found] == [
        "script/train/profiler/cpu",
        "pytest/speed/test_a.py::test_it[1]/profiler/cpu",
        "asv/a.time_it[kind=list,size='10']/profiler/cpu",
    ]
    assert found[0].workload.words[1:] == (str(Path("train.py").resolve()), "--time", "3", "-k", "-h")
    assert {each.threshold for each in found} == {0.07}


def test_a_test_has_one_id_however_its_path_is_typed():
    paths = ("speed", "./speed/", "speed/test_a.py", "speed/test_a.py::test_it", Path("speed").resolve())
    assert len({groups(f"run --pytest '{path}'")[0].name.id for path in paths}) == 1


def test_the_command_that_repeats_a_run_means_the_same_with_more_flags_after_it():
    first = request("run --script train.py --step Model.forward --feature profiler -- --out 'a b' -- -x")
    again = request(shlex.join([*repeating.command(first, None, [])[1:], "-k", "train"]))
    assert (again.cases, again.overrides, again.keywords) == (first.cases, first.overrides, ("train",))


def test_without_a_script_two_dashes_still_come_before_suites():
    assert request("run -- -odd.yaml").suites == ("-odd.yaml",)


@pytest.mark.parametrize("typed", ["[--lr, 1e-3, --name, 'a b', 010]", "--lr 1e-3 --name 'a b' 010"])
def test_arguments_stay_as_they_were_typed(typed):
    [group] = groups("run s.yml", f"cases:\n- name: a\n  script: train.py\n  argv: {typed}")
    assert group.workload.words[2:] == ("--lr", "1e-3", "--name", "a b", "010")


@pytest.mark.parametrize(
    ("typed", "name", "source"),
    [
        ("python train.py data=a.py", "train", "train.py"),
        ("python -u -m speed.test_a", "speed.test_a", "speed/test_a.py"),
        ("python -m torch.distributed.run --nproc-per-node 2 train.py", "train", "train.py"),
        ("SEED=1 accelerate launch train.py", "train", "train.py"),
        ("fit --fast", "fit", None),
    ],
)
def test_a_command_is_named_after_what_it_runs(typed, name, source):
    [group] = groups(f"run -- {typed}")
    assert group.name.id == f"command/{name}/cpu"
    assert group.workload.source == (str(Path(source).resolve()) if source else "")


def test_other_arguments_start_another_history():
    assert len({groups(f"run --script train.py -- {argv}")[0].version for argv in ("", "1", "2")}) == 3


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("script: trian.py", "did you mean 'train.py'?"),
        ("script: train.py, pytest: speed", "only one of 'script' and 'pytest'"),
        ("script: train.py, params: {a: 1}", "'params' goes with 'workload'"),
        ("script: train.py, ranks: 2", "remove 'ranks'"),
        ("script: train.py, step: a b", "names no function"),
        ('script: train.py, argv: "\'a"', "no closing quotation; write a list"),
        ("pytest: speed, step: run", "'step' goes with 'command' or 'script'"),
        ("pytest: speed, features: log", "only a 'command' or a 'script' takes"),
        ("asv: train.py", "as asv's config"),
    ],
)
def test_a_bad_case_is_told_its_line_and_the_fix(case, message):
    with pytest.raises(UsageError) as caught:
        groups(
            "run s.yml", f"features: {{log: {{active: {{argv: -v}}, events: false}}}}\ncases:\n- {{name: a, {case}}}"
        )
    [problem] = caught.value.problems
    assert problem.startswith("s.yml:3: ")
    assert message in problem


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run train.py", "write -- python train.py"),
        ("run speed/test_a.py", "write --pytest speed/test_a.py"),
        ("run asv.conf.json", "write --asv asv.conf.json"),
        ("run --step predict", "--step goes with a command or --script"),
        ("run -- python train.py '&&' ls", "only a shell understands '&&'; write bash -c"),
        ("run -- 'python train.py'", "the whole command is in quotes"),
        ("run --script trian.py", "--script: there is no file trian.py"),
        ("run --script train.py --feature profilr", "--feature: there is no feature 'profilr'; did you mean"),
    ],
)
def test_a_bad_command_is_told_the_flag(line, message):
    with pytest.raises(UsageError, match=message):
        groups(line)


def test_a_test_that_the_change_edits_or_removes_is_listed():
    def on_the_base(workloads, suite_file):
        return [Found("test_it[1]", "test_a.py", code="as it was"), Found("test_gone", "test_a.py")]

    line = "gate --pytest speed"
    changes = suite_diff.compare(Spec(request(line)), groups(line), lambda path: path, None, on_the_base).changes
    assert [each.split("/")[0] for each in changes] == ["removed: pytest", "edited: pytest"]


def test_a_side_runs_its_own_script_and_the_heads_asv_benchmarks(tmp_path):
    here, root = Path.cwd().resolve(), tmp_path.resolve() / "checkout"
    sides = [Side("base", "", root, (root,), directory=root), Side("head", "", here, (here,))]
    script, benchmarks = Command(("python", "train.py"), str(here / "train.py")), AsvBenchmark(str(here / "speed"))
    assert [existing.to_run(script, side, sides).source for side in sides] == [str(root / "train.py"), script.source]
    assert [existing.to_run(benchmarks, side, sides) for side in sides] == [benchmarks] * 2
