import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("args", "says"),
    [
        (["run", "suite.yaml", "--threshold", "3"], "ambiguous"),
        (["run", "suite.yaml", "--metric", "cycles"], "instructions"),
        (["run", "suite.yaml", "--base", "main"], "No such option"),
        (["run", "suit.yaml"], "did you mean 'suite.yaml'"),
        (["run", "bad.yaml"], "bad.yaml:1: 'case' is not a key of a suite; did you mean 'cases'?"),
        (["run", "ci.yaml"], "looks like a config, so pass it with --config"),
        (["run", "--config", "suite.yaml"], "looks like a suite, so pass it without --config"),
        (["run", "suite.yaml", "--results", "suite.yaml/below"], "choose another with --results"),
        (["run", "suite.yaml", "--json", "suite.yaml/below.json"], "cannot write"),
        (["gate", "suite.yaml"], "give --base a directory"),
    ],
)
def test_bad_usage_is_exit_2_before_anything_is_measured(project, args, says):
    result = project.write_shop().write({"bad.yaml": "case: []", "ci.yaml": "suites: [suite.yaml]"}).run(*args)
    assert (result.code, result.report, result.out) == (2, None, "")
    assert says in result.err
    assert not (project.root / "results").exists()


def test_list_needs_neither_torch_nor_the_code_under_test(project):
    project.write_shop().write({"shop/__init__.py": "raise ImportError", "broken/torch.py": "raise ImportError"})
    result = project.run("list", "suite.yaml", env={"PYTHONPATH": "broken"})
    assert result.code == 0
    assert result.out.splitlines()[:3] == [f"shop/score/spans/cpu/{state}" for state in ("absent", "idle", "active")]
    assert "fsdp_prefetch" in result.out


def test_a_broken_torch_is_an_error_and_not_a_regression(project):
    project.write_shop().write({"broken/torch.py": "raise SystemExit('no libtorch here')"})
    result = project.run("run", "suite.yaml", env={"PYTHONPATH": "broken"})
    assert (result.code, result.report["outcome"]) == (3, "error")
    assert "no libtorch here" in result.err


def test_a_reader_that_goes_away_does_not_change_the_exit_code(project):
    project.write({"s.yaml": "cases: [{name: a, workload: 'w.py:a'}]", "w.py": "def a(device): return int"})
    with project.start("run", "s.yaml") as process:
        process.stdout.close()
        process.stderr.close()
    assert process.returncode == 0
    assert project.json.exists()


def imported_by(module):
    code = f"import sys; before = set(sys.modules); import {module}; print(*set(sys.modules) - before)"
    names = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    return {name.partition(".")[0] for name in names} - set(sys.stdlib_module_names)


def test_the_package_needs_only_the_standard_library_and_the_controller_no_torch():
    assert imported_by("torchtare; torchtare.run") == {"torchtare"}
    assert "torch" not in imported_by("torchtare.cli.actions")


def test_help_and_the_unused_pytest_plugin_import_nothing_slow():
    assert imported_by("torchtare.cli.main") == {"torchtare", *imported_by("click, yaml")}
    assert imported_by("torchtare.pytest_plugin.hooks") == {"torchtare", *imported_by("pytest")}
