"""The workflow's and the Action's install steps, with the real pip and a folder of tiny wheels in place of an index."""

import os
import re
import subprocess
import sys
import zipfile

import pytest
import yaml

import workflows
from projects import REPOSITORY
from torchtare.init import writing

RELEASES = {"torch": ("2.8", "2.9+cpu", "2.14"), "numpy": ("1", "2"), "click": ("8.1", "8.2")}


def wheel(folder, name, version, *requirements):
    path, info = folder / f"{name}-{version}-py3-none-any.whl", f"{name}-{version}.dist-info"
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(f"{info}/METADATA", "\n".join([*lines, *(f"Requires-Dist: {each}" for each in requirements)]))
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{info}/RECORD", "")
    return path


@pytest.fixture
def torchtare(tmp_path, monkeypatch):
    """A stand-in that needs a newer click than the project has, and whose newest scipy needs a newer NumPy."""
    (folder := tmp_path / "wheels").mkdir()
    for name, versions in RELEASES.items():
        for version in versions:
            wheel(folder, name, version)
    wheel(folder, "scipy", "1", "numpy")
    wheel(folder, "scipy", "2", "numpy>=2")
    for name, value in {"NO_INDEX": "1", "FIND_LINKS": str(folder)}.items():
        monkeypatch.setenv(f"PIP_{name}", value)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    return wheel(folder, "torchtare", "1", "torch>=2.9", "click>=8.2", "scipy")


def installed(venv):
    names = {each.name.removesuffix(".dist-info") for each in venv.glob("lib/*/site-packages/*.dist-info")}
    return sorted(name for name in names if not name.startswith(("pip-", "setuptools-")))


def test_the_workflow_keeps_torch_and_numpy_and_says_when_it_moves_anything_else(project, tmp_path, torchtare):
    project.write({"requirements.txt": "torch==2.9\nnumpy==1\nclick==8.1"})
    workflow = workflows.load(project.root / writing.write(project.root, str(torchtare)).workflow)
    path = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
    for name in ("Install the project", "Install torchtare"):
        done = workflows.run_step(workflow, name, project.root, tmp_path, PATH=path)
        assert done.returncode == 0, done.stderr
    assert installed(tmp_path / "venv") == ["click-8.2", "numpy-1", "scipy-1", "torch-2.9+cpu", "torchtare-1"]
    assert "::warning::" in done.stdout


@pytest.mark.slow
def test_the_action_needs_no_pip_and_refuses_to_replace_a_torch_that_is_too_old(tmp_path, torchtare):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv := tmp_path / "venv"], check=True)
    [packages] = venv.glob("lib/*/site-packages")
    zipfile.ZipFile(torchtare.with_name("torch-2.8-py3-none-any.whl")).extractall(packages)
    steps = yaml.safe_load((REPOSITORY / "action.yml").read_text())["runs"]["steps"]
    [script] = (step["run"] for step in steps if step["name"] == "Install torchtare")
    env = os.environ | {"PYTHON": str(venv / "bin/python"), "GITHUB_ACTION_PATH": str(torchtare)}
    env |= {"RUNNER_TEMP": str(tmp_path), "PATH": "/usr/bin:/bin", "UV_OFFLINE": "1"}
    done = subprocess.run(["bash", "-eo", "pipefail", "-c", script], env=env, capture_output=True, text=True)
    assert (done.returncode, installed(venv)) == (1, ["torch-2.8"])
    assert re.search(r"torch\S*==2\.8", done.stdout + done.stderr)
