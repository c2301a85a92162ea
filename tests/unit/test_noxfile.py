"""`nox -s bench`, with a stand-in for the command that it runs."""

import importlib.util
from types import SimpleNamespace

import pytest

from projects import REPOSITORY

spec = importlib.util.spec_from_file_location("noxfile", REPOSITORY / "noxfile.py")
noxfile = importlib.util.module_from_spec(spec)
spec.loader.exec_module(noxfile)


@pytest.fixture
def bench(project, monkeypatch):
    project.write({"pyproject.toml": 'torch = ["torch==2.13.0"]'}).commit()
    project.write({"bin/torchtare": '#!/bin/sh\necho "$@" > called\nexit 3'})
    (project.root / "bin" / "torchtare").chmod(0o755)
    monkeypatch.setattr(noxfile, "install", lambda session: None)
    monkeypatch.setattr(noxfile, "interpreter_with", lambda session, torch: f"<{torch}>")

    def run(*posargs):
        with pytest.raises(SystemExit) as ended:
            noxfile.bench.func(SimpleNamespace(posargs=posargs, bin="bin"))
        assert ended.value.code == 3
        return (project.root / "called").read_text().strip()

    return run


def test_arguments_and_the_exit_code_pass_through(bench):
    assert bench("-k", "fsdp") == "run --config configs/quick.yaml -k fsdp"
    assert bench("--base", "main") == "gate --config configs/quick.yaml --time 10min --base main"


def test_a_changed_pin_compares_old_torch_with_new(bench, project):
    project.write({"pyproject.toml": 'torch = ["torch==2.14.1"]'})
    assert bench("--base=main").endswith("--base-python <torch==2.13.0> --base=main")
    assert "<" not in bench("--base", "main", "--base-python", "mine")


@pytest.mark.parametrize("name", ["INT", "TERM"])
def test_a_signal_is_passed_on_and_the_command_gets_to_finish(name):
    script = f"trap 'sleep 0.5; exit 3' {name}; sleep 1; kill -{name} $PPID; for i in $(seq 100); do sleep 0.1; done"
    assert noxfile.exit_code_of(["sh", "-c", script]) == 3
