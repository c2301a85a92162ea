import os

import pytest

import torchtare

BLIND = """
    import torch
    import shop

    def score(device):
        def step():
            assert not torch.autograd._profiler_enabled(), "no profilers, please"
            shop.step()

        return step
"""


@pytest.mark.slow
def test_a_gate_returns_typed_rows_and_prints_as_the_command_does(project, capsys):
    project.write_shop().commit()
    project.write_shop(idle_work=20_000)
    result = torchtare.gate(project.root / "suite.yaml", base="HEAD", k="idle", head_env={}, json="out/a.json")
    absent, idle = result.rows
    assert (result.outcome, result.exit_code, absent.overhead, idle.verdict) == ("regression", 1, None, "slower")
    assert 1.5 < idle.change.low < idle.change.ratio < idle.change.high
    assert (idle.causes[0].name, idle.causes[0].file, idle.causes[0].head_calls) == ("span", "shop/__init__.py", 1)
    assert (project.root / "out" / "a.json").exists()
    printed = capsys.readouterr()
    assert printed.out == result.text
    assert "FAIL  1 slower" in printed.out
    assert "preparing and inspecting" in printed.err


@pytest.mark.slow
def test_a_row_that_cannot_be_profiled_keeps_its_verdict(project):
    project.write_shop().commit()
    project.write_shop(idle_work=20_000).write({"workloads.py": BLIND})
    result = torchtare.gate(["suite.yaml"], base="HEAD", k="idle", quiet=True)
    idle = result.rows[-1]
    assert (result.exit_code, idle.causes[0].name) == (1, "span")
    assert "its operators were not profiled: AssertionError: no profilers, please" in idle.warnings


@pytest.mark.parametrize(
    ("keywords", "says"),
    [({"threshold": 0.03}, "'0.03' is ambiguous"), ({"k": "-nothing"}, "^-k '-nothing' selects no row")],
)
def test_bad_usage_raises(project, capsys, keywords, says):
    project.write_shop()
    with pytest.raises(torchtare.UsageError, match=says):
        torchtare.run("suite.yaml", **keywords)
    assert tuple(capsys.readouterr()) == ("", "")


def test_a_run_that_measured_nothing_is_an_error_whatever_an_earlier_report_says(project, monkeypatch):
    project.write_shop().write({"broken/torch.py": "raise SystemExit('no libtorch')", "a.json": '{"outcome": "pass"}'})
    monkeypatch.setenv("PYTHONPATH", "broken", prepend=os.pathsep)
    result = torchtare.run("suite.yaml", json="a.json", html="a.html", quiet=True)
    assert (result.outcome, result.exit_code, result.rows) == ("error", 3, [])
    assert "no libtorch" in result.text
    assert "no libtorch" in (project.root / "a.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("fault", "says"),
    [("os.kill(os.getpid(), signal.SIGKILL)", ""), ("sys.stderr.write('broken'); os._exit(2)", "broken")],
)
def test_a_command_that_dies_is_an_error_whatever_it_left_behind(project, monkeypatch, fault, says):
    project.write({"site/sitecustomize.py": f"import os, signal, sys; {fault}", "a.json": '{"outcome": "pass"}'})
    monkeypatch.setenv("PYTHONPATH", "site")
    result = torchtare.run(json="a.json", quiet=True)
    assert (result.outcome, result.exit_code, result.rows, result.text) == ("error", 3, [], says)


def test_a_line_on_standard_error_is_passed_on_and_decides_nothing(project, monkeypatch, capsys):
    project.write_shop().write({"site/sitecustomize.py": "import sys; print('error: harmless', file=sys.stderr)"})
    monkeypatch.setenv("PYTHONPATH", "site", prepend=os.pathsep)
    with pytest.raises(torchtare.UsageError, match=r"^-k 'nothing' selects no row"):
        torchtare.run("suite.yaml", k="nothing")
    assert capsys.readouterr().err == "error: harmless\n"
