"""The tutorial, with torchtare installed apart from the checkout. Its dependencies are borrowed from this Python."""

import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile

import pytest

import browsing
import workflows
from projects import REPOSITORY, Project

GUARD = "    if not log.isEnabledFor(logging.DEBUG):\n        return\n"


def pip(*args):
    done = subprocess.run([sys.executable, "-m", "pip", "--quiet", *args], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


def install(folder, requirement):
    """Returns the command."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    pip("--python", folder / "bin" / "python", "install", "--no-deps", requirement)
    [packages] = folder.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return folder / "bin" / "torchtare"


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A repository of the files as they stand."""
    copy = Project(tmp_path_factory.mktemp("source") / "torchtare")
    for name in ("bench", "suites", "configs"):
        shutil.copytree(REPOSITORY / name, copy.root / name)
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(REPOSITORY / name, copy.root)
    copy.commit()
    return copy.root


@pytest.fixture(scope="module")
def wheel(source):
    pip("wheel", "--no-deps", "--wheel-dir", source.parent, source)
    [built] = source.parent.glob("*.whl")
    return built


def test_the_wheel_has_the_package_and_nothing_else(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    assert {name.split("/")[0].split("-")[0] for name in names} == {"torchtare", "torchtare.pth", "torchtare_features"}
    assert "torchtare/py.typed" in names


@pytest.mark.slow
def test_from_a_git_url_it_measures_a_built_in_suite_and_gates_an_empty_repository(source, project, tmp_path):
    project.command = install(tmp_path / "venv", f"git+{source.as_uri()}")
    result = project.run("run", "-k", "launchers/sync_timer/cpu/idle", "--threshold", "1000%")
    assert (result.code, result.column("events")["autotuner/launchers/sync_timer/cpu/idle"]) == (0, 1), result
    project.git("init", "-q")
    assert project.run("init").code == 0
    result = project.run("gate", "--threshold", "100%")
    assert (result.code, list(result.column("verdict").values())) == (0, ["new"] * 3), result


def test_from_the_wheel_the_tutorial_ends_in_a_gate_that_names_the_guilty_function(wheel, project, tmp_path):
    project.command = install(tmp_path / "venv", wheel)
    assert "fsdp/fsdp2[model=linear]/fsdp_prefetch/cpu/idle" in project.run("list").out
    project.run("init")
    project.commit()
    project.prints_everything = False
    model = project.root / "torchtare.bench" / "example_model.py"
    assert GUARD in model.read_text()
    model.write_text(model.read_text().replace(GUARD, ""))
    files = ["--html", "torchtare.bench/results/gate.html", "--markdown", "torchtare.bench/results/gate.md"]
    result = project.run("gate", "--threshold", "25%", *files)
    absent, idle, _ = result.rows.values()
    assert (result.code, idle["verdict"], absent["causes"]) == (1, "slower", None), result
    guilty = idle["causes"][0]
    assert (guilty["name"], guilty["file"], guilty["line"]) == (
        "log_activation",
        "torchtare.bench/example_model.py",
        11,
    )
    operators = {each["name"]: (each["base_calls"], each["head_calls"]) for each in idle["causes"]}
    assert operators["aten::std"] == (0, 8)
    for text in (result.out, (project.root / "torchtare.bench/results/gate.md").read_text("utf-8")):
        assert "torchtare.bench/example_model.py:11" in text
    assert project.git("status", "--porcelain") == "M torchtare.bench/example_model.py"
    assert "The history of 1 commit:" in project.run("report").out
    page = (project.root / "torchtare.bench/results/gate.html").as_uri()
    with browsing.opened(page, allowed=page) as browser:
        assert "torchtare.bench/example_model.py:11" in browser.inner_text("body")
        assert browser.locator(".states .bar", has_text="idle, base").locator(".dot").count() >= 4


@pytest.mark.slow
def test_a_project_of_the_earlier_init_still_fails_its_gate_through_the_new_workflow(project, tmp_path):
    """The project is in a subfolder, and the gate is a merge queue's: its base is an entry that main lacks."""
    shutil.copytree(REPOSITORY / "tests/data/earlier-init", folder := project.root / "the shop")
    project.commit()
    subprocess.run([project.command, "init"], cwd=folder, capture_output=True, check=True)
    [workflow] = project.root.glob(".github/workflows/*")
    project.git("checkout", "-q", "--detach")
    with (folder / "torchtare.conf.yaml").open("a") as config:
        config.write("horizon: 0\n")
    (folder / "overhead/suite.yaml").write_text((folder / "overhead/suite.yaml").read_text() + "    threshold: 100%\n")
    base = project.commit()
    model = folder / "overhead" / "example_model.py"
    model.write_text(model.read_text().replace(GUARD, f"    sum(range(20000))\n{GUARD}"))
    project.commit()
    path = f"{project.command.parent}:{os.environ['PATH']}"
    done = workflows.run_step(workflows.load(workflow), "Gate", project.root, tmp_path, BASE=base, PATH=path)
    assert done.returncode == 1, done
    assert "example/forward[batch=16]/activation_log/cpu/idle is slower" in done.stdout
    assert base[:7] in done.stdout
    assert list(folder.glob("results/runs/*.json"))
