"""The workflow that `init` writes. Its steps run here with stand-ins that print how they were called."""

import importlib.metadata
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import workflows
from projects import REPOSITORY
from torchtare.init import dependencies, writing
from torchtare.init.project import Project
from torchtare.report.guidance import after_init

SOURCE = "git+https://git.invalid/a/torchtare@abc"
ODD_NAME = 'it\'s a "${{ secrets.X }}" $(touch run) #: ø'
BENCHMARK = "def test_sum(benchmark): ..."
PACKAGE = "[project]\nname = 'shop'\n"
OPTIONAL = f"""{PACKAGE}
[project.optional-dependencies]
gpu = ["torch"]
cpu = ["Torch>=2"]
docs = ["sphinx", "torchvision"]
[dependency-groups]
all = ["pytest_benchmark", "mypy", {{include-group = "timing"}}]
timing = ["pytest-codspeed"]
"""


def written(project, folder=".", source=SOURCE):
    (root := project.root / folder).mkdir(parents=True, exist_ok=True)
    return workflows.load(root / writing.write(root, source).workflow)


@pytest.fixture
def run(project, tmp_path):
    """Runs a step, and returns its exit code and its output."""
    tools = tmp_path / "venv" / "bin"
    tools.mkdir(parents=True)
    (tools / "activate").touch()
    script = (
        '#!/bin/sh\ncase "$*" in *--format=freeze) echo "$INSTALLED"; exit;; esac\n'
        'printf "%s|" "$PWD" "${0##*/}" "$@"; echo "$UV_TORCH_BACKEND"\n'
    )
    for name in ("python", "pip", "uv", "torchtare"):
        (tools / name).write_text(script)
        (tools / name).chmod(0o755)

    def run(workflow, name, **env):
        env["PATH"] = f"{tools}:{os.environ['PATH']}"
        done = workflows.run_step(workflow, name, project.root, tmp_path, **env)
        return done.returncode, done.stdout + done.stderr

    return run


def test_it_needs_nothing_that_a_fork_lacks_and_answers_a_merge_queue(project, run):
    workflow = written(project)
    assert not re.search(r"\b(vars|secrets)\.", str(workflow))
    triggers = workflow[True]  # YAML 1.1 reads the key `on` so.
    assert (triggers["pull_request"], triggers["merge_group"]) == (None, None)
    assert workflows.step(workflow, "Gate")["env"] == {"BASE": "${{ github.event.merge_group.base_sha }}"}
    assert "|gate|--config|torchtare.conf.yaml|--base=abc|--html|" in run(workflow, "Gate", BASE="abc")[1]
    assert "|gate|--config|torchtare.conf.yaml|--html|" in run(workflow, "Gate", BASE="")[1]


def test_each_folder_of_a_monorepo_gets_a_workflow_and_a_check_of_its_own_at_the_top(project, run):
    project.commit()
    folders = [".", "libs/core", "libs.core", "libs-core", "Libs/core", ODD_NAME, "true"]
    made = [written(project, folder) for folder in folders]
    assert len(list(project.root.glob(".github/workflows/*.yml"))) == len(folders)
    assert len({each["jobs"]["gate"]["name"] for each in made}) == len(folders)
    assert len({each["concurrency"]["group"] for each in made}) == len(folders)
    assert not re.search(r"\$\{\{ secrets", str(made))
    for folder, workflow in zip(folders, made, strict=True):
        assert run(workflow, "Gate")[1].startswith(f"{project.root / folder}|torchtare|")
        assert (project.root / folder / "torchtare.conf.yaml").is_file()


def test_the_path_of_a_list_of_requirements_stays_one_word(project, run):
    project.write({f"{name}/{file}": BENCHMARK for name in (ODD_NAME, "a\nb") for file in ("requirements.txt", "a.py")})
    _, said = run(written(project), "Install the project")
    assert f"|pip|install|--requirement|./{ODD_NAME}/requirements.txt|\n" in said
    assert "|pip|install|--requirement|./a\nb/requirements.txt|\n" in said


@pytest.mark.parametrize(
    ("files", "commands"),
    [
        ({"setup.py": ""}, ["pip install --editable ."]),
        ({"pyproject.toml": "[tool.ruff]", "requirements.txt": ""}, ["pip install --requirement ./requirements.txt"]),
        ({"pyproject.toml": OPTIONAL}, ["pip install --editable .[cpu]"]),
        (
            {"pyproject.toml": OPTIONAL, "test_a.py": BENCHMARK},
            ["pip install pip>=25.1", "pip install --group=timing", "pip install --editable .[cpu]"],
        ),
        (
            {"pyproject.toml": OPTIONAL, "test_a.py": BENCHMARK, "uv.lock": ""},
            ["uv sync --locked --extra=cpu --group=timing"],
        ),
        (
            {"pyproject.toml": f"{PACKAGE}dependencies = ['torch']\noptional-dependencies.gpu = ['torch']"},
            ["pip install --editable ."],
        ),
        ({"pyproject.toml": "[tool.poetry]\nname = 'a'", "poetry.lock": ""}, ["pipx run poetry install"]),
        ({}, [f"pip install torch=={importlib.metadata.version('torch').split('+')[0]}"]),
    ],
)
def test_the_project_is_installed_as_it_declares(project, files, commands):
    benchmarks = list(project.write(files).root.glob("test_*.py"))
    found = dependencies.installation(Project.at(project.root), benchmarks)
    assert [" ".join(words) for words in found.commands] == commands


def test_only_a_member_of_a_uv_workspace_follows_its_lock_file(project, run):
    workspace = "[tool.uv.workspace]\nmembers = ['libs/*', '.']\nexclude = ['libs/apart']"
    project.write({f"{folder}/pyproject.toml": PACKAGE for folder in ("libs/core", "libs/apart", "tools")})
    project.write({"pyproject.toml": workspace, "uv.lock": "", ".python-version": "3.13.1\n"}).commit()
    member = written(project, "libs/core/perf")
    assert run(member, "Install the project") == (0, f"{project.root}/libs/core|uv|sync|--locked|\n")
    assert member["jobs"]["gate"]["steps"][1]["with"]["python-version"] == "3.13"
    for folder in ("libs/apart", "tools"):
        assert "|pip|install|--editable|.|" in run(written(project, folder), "Install the project")[1]


def test_uv_takes_a_cpu_build_only_if_the_project_has_no_torch(project, run):
    workflow = written(project.write({"pyproject.toml": PACKAGE, "uv.lock": "", "test_a.py": BENCHMARK}))
    assert run(workflow, "Install torchtare", INSTALLED="torch==2.9.0")[1].endswith(f"-benchmark|{SOURCE}|\n")
    assert run(workflow, "Install torchtare", INSTALLED="pytorch==1")[1].endswith(f"|{SOURCE}|cpu\n")


def test_with_no_source_the_job_fails_and_names_the_fix_unless_the_project_has_torchtare(project, run):
    assert "Set TORCHTARE in .github/workflows/torchtare.yml" in after_init(writing.write(project.root, None))
    workflow = written(project)
    code, said = run(workflow, "Install torchtare", INSTALLED="torch==2.9.0")
    assert (code, "set it at the top of .github/workflows/torchtare.yml" in said) == (1, True)
    assert run(workflow, "Install torchtare", INSTALLED="torchtare==0.1.0") == (0, "")


@pytest.mark.parametrize(
    ("lock", "says"), [("pdm.lock", "does not read pdm.lock"), ("uv.lock", "uv.lock has torch with CUDA")]
)
def test_init_says_when_a_lock_file_needs_attention(project, lock, says):
    project.write({"pyproject.toml": PACKAGE, lock: 'name = "nvidia-cublas-cu12"'})
    assert says in after_init(writing.write(project.root, SOURCE))


@pytest.fixture
def of_every_kind(project):
    project.write({".gitmodules": "", "a/uv.lock": "", "b/poetry.lock": "", "b/test_a.py": BENCHMARK}).commit()
    for folder in (".", "a", "b", ODD_NAME):
        written(project, folder)
    return project.root / ".github" / "workflows"


def test_zizmor_finds_nothing(of_every_kind):
    if not (zizmor := shutil.which("zizmor", path=Path(sys.executable).parent)):
        pytest.skip("zizmor is not installed")
    command = [zizmor, "--offline", "--strict-collection", *of_every_kind.iterdir()]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def test_an_action_has_one_version_in_the_starter_and_in_this_repository(of_every_kind):
    files = [*of_every_kind.iterdir(), *REPOSITORY.glob(".github/workflows/*")]
    pins = {pin for file in files for pin in re.findall(r"uses: ([\w-]+/[\w-]+)\S*@(.*)", file.read_text("utf-8"))}
    assert len(pins) == len(dict(pins)) > 5
