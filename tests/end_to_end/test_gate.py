"""The gate on real processes, with effects too large to miss."""

import pytest

from projects import FEATURES, LIBRARY, SUITE, WORKLOADS, asv, marked
from torchtare.store import record

ABSENT, IDLE, ACTIVE = (f"shop/score/spans/cpu/{state}" for state in ("absent", "idle", "active"))


@pytest.fixture(scope="module")
def regression(shared_project):
    """An uncommitted slowdown against a ref, with the working tree on the path as an editable install has it."""
    shared_project.runs_for_long = True
    shared_project.write_shop().commit()
    shared_project.write_shop(idle_work=20000)
    return shared_project.run("gate", "suite.yaml", "--base", "main", env={"PYTHONPATH": str(shared_project.root)})


def test_a_regression_is_caught(regression):
    assert (regression.code, regression.report["outcome"]) == (1, "regression"), regression
    assert regression.column("verdict") == {ABSENT: "same", IDLE: "slower", ACTIVE: "same"}
    assert regression.column("events") == {ABSENT: None, IDLE: 1, ACTIVE: 1}
    assert regression.rows[IDLE]["change"]["ratio"] > 2
    assert regression.out.count("from which it loaded shop") == 2


def test_the_printed_asv_command_marks_the_same_rows(regression, shared_project):
    assert regression.report["asv_compare"][-1] in regression.out
    assert marked(asv(*regression.report["asv_compare"][1:], cwd=shared_project.root), "+") == {IDLE}


def test_the_run_is_stored_with_its_samples_and_the_tree_is_untouched(regression, shared_project):
    [path] = (shared_project.root / "results" / "runs").iterdir()
    run = record.load(path)
    assert run.sides["base"].commit == shared_project.git("rev-parse", "main")
    assert run.sides["head"].commit is None
    assert len(run.samples["shop/score/spans/cpu"][0]) == 6
    assert all(process.slices for replicate in run.samples["shop/score/spans/cpu"] for process in replicate)
    assert shared_project.git("status", "--porcelain", "--ignored").split() == [
        "M",
        "shop/__init__.py",
        "!!",
        "results/",
    ]


def test_progress_is_plain_lines_off_a_terminal(regression):
    assert "0/1 done  shop/score/spans/cpu: preparing and inspecting" in regression.err
    assert "\nTime: " in regression.out
    assert "\x1b" not in regression.err + regression.out


def test_sides_that_differ_in_comments_path_length_and_environment_size_pass(project):
    library, long = LIBRARY.format(idle_work=0), "a-much-longer-name" * 8
    project.write({"suite.yaml": SUITE, "features.py": FEATURES, "workloads.py": WORKLOADS})
    project.write({"a/shop.py": library, f"{long}/src/shop.py": f"\n    # A comment.{library}"})
    sides = "--base", "a", "--head", long, "--head-env", f"PADDING={'x' * 5000}"
    result = project.run("gate", "suite.yaml", "-k", "absent", *sides)
    assert (result.code, result.report["asv_compare"]) == (0, None), result
    assert set(result.column("verdict").values()) == {"same"}


@pytest.mark.parametrize(
    ("installed", "says"), [("python", "the base loaded 'shop' from the head's"), ("../site", "add 'python' to the")]
)
def test_sides_that_would_run_one_installed_copy_are_refused(project, installed, says):
    project.write({"suite.yaml": SUITE, "features.py": FEATURES, "workloads.py": WORKLOADS})
    project.write({f"{folder}/shop/__init__.py": LIBRARY.format(idle_work=0) for folder in ("python", installed)})
    project.commit()
    project.write({"python/shop/__init__.py": LIBRARY.format(idle_work=100_000)})
    result = project.run("gate", "suite.yaml", "--base", "main", env={"PYTHONPATH": str(project.root / installed)})
    assert result.code == 3, result
    assert says in result.rows[IDLE]["reason"]


COSTS = '''
    import itertools, threading, time

    def work():
        return sum(range(5000))

    def stall(steps=itertools.count(1)):
        """So long a step that a process of the usual length would end before the first stall."""
        for _ in range(20 + 3000 * (HEAD and next(steps) % 200 == 0)):
            work()

    def quick_stall(steps=itertools.count(1)):
        for _ in range(1 + 800 * (HEAD and next(steps) % 200 == 0)):
            work()

    def sleep():
        work()
        if HEAD:
            time.sleep(0.001)

    def garbage():
        work()
        for _ in range(3000 * HEAD):
            cycle = []
            cycle.append(cycle)

    def thread(started=[]):
        work()
        for _ in range(4 * (HEAD and not started)):
            started.append(threading.Thread(target=lambda: all(work() for _ in itertools.count()), daemon=True))
            started[-1].start()
'''


@pytest.mark.parametrize(
    "kinds", [["quick_stall", "sleep", "garbage", "thread"], pytest.param(["stall"], marks=pytest.mark.slow)]
)
def test_costs_that_a_median_or_a_cpu_clock_would_lose_are_slower(project, kinds):
    suite = f"""
        name: s
        cases:
          - {{name: cost, workload: "w.py:cost", params: {{kind: {kinds}}}, threshold: 30%}}
          - {{name: apart, workload: "w.py:apart", threshold: 50%}}
    """
    workloads = """
        def cost(device, kind):
            import costs
            return getattr(costs, kind)

        def apart(device):
            return lambda: sum(range(5000))
    """
    project.write({"s.yaml": suite, "w.py": workloads})
    project.write({f"{side}/costs.py": f"    HEAD = {side == 'head'}{COSTS}" for side in ("base", "head")})
    project.runs_for_long = "stall" in kinds
    result = project.run("gate", "s.yaml", "--base", "base", "--head", "head", "--all")
    apart = result.rows["s/apart/cpu/plain"]
    assert [row["verdict"] for row in result.rows.values()] == ["slower"] * len(kinds) + ["same"], result
    assert "loads no module from the sides' source" in apart["warnings"][0]


@pytest.mark.parametrize("helper", ["bench/model.py", pytest.param("bench/model/__init__.py", marks=pytest.mark.slow)])
def test_each_side_runs_its_own_copy_of_a_changed_module_beside_the_suite(project, helper):
    files = {
        "bench/suite.yaml": "cases: [{name: a, workload: 'work.py:work', threshold: 100%}]",
        "bench/work.py": "import model\ndef work():\n    return model.step",
    }
    project.write(files | {helper: "def step():\n    return sum(range(5000))"}).commit()
    result = project.write({helper: "def step():\n    return sum(range(50000))"}).run("gate", "bench/suite.yaml")
    assert (result.code, result.column("verdict")) == (1, {"suite/a/cpu/plain": "slower"}), result


def test_a_gate_refuses_to_fail_on_what_no_row_can_have(project):
    project.write_shop().write({"c.yaml": "fail_on: [host]"}).commit()
    result = project.run("gate", "suite.yaml", "--config", "c.yaml")
    assert (result.code, "'host' is in 'fail_on' and would never be checked" in result.err) == (2, True), result
