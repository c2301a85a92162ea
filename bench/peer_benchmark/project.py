"""A git repository with the steps, each tool's benchmark of them, and a commit for each known change."""

import abc
import functools
import json
import shutil
import subprocess
import sys
import sysconfig
import venv
from collections.abc import Iterable, Mapping
from pathlib import Path

from peer_benchmark.trials import KINDS

_WORK = """\
from work import steps

def step(kind, units=None):  # On the {role}.
    return bool if kind == "nothing" else steps.make(kind, {percent}, "{form}", units)
"""
_HARNESSES = {
    "workloads.py": "import work\n\ndef step(kind, units=None):\n    return work.step(kind, units)\n",
    "torch.pth": "\n".join(folder for folder in sys.path if Path(folder).name == "site-packages"),
    "benchmarks/__init__.py": "",
    "benchmarks/step.py": (
        "import os, work\n\nclass Step:\n    def setup(self):\n        self.step = work.step(os.environ['KIND'])\n\n"
        "    def time_step(self):\n        self.step()\n"
    ),
    "test_step.py": "import os, work\n\ndef test_step(benchmark):\n    benchmark(work.step(os.environ['KIND']))\n",
    "with_pyperf.py": "import os, pyperf, work\n\npyperf.Runner().bench_func('step', work.step(os.environ['KIND']))\n",
}
_PACKAGES = f"lib/python{sysconfig.get_python_version()}/site-packages"


class Project(abc.ABC):
    base: str

    def __init__(self, scratch: Path, files: Mapping[str, str], kinds: Iterable[str], packages: Iterable[str]) -> None:
        """Writes the files, with a suite for each kind of step. `packages` are the folders that asv has to install."""
        self.scratch = scratch
        self.root = scratch / "project"
        self.output = scratch / "output"
        """Emptied before each trial, so that no tool builds on an earlier one."""
        self._commits: dict[str, str] = {}
        suites = {f"{kind}-1.yaml": _suite(kind=kind) for kind in kinds}
        for name, text in {**_HARNESSES, **suites, **files, "asv.conf.json": _asv_config(list(packages))}.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(text, "utf-8")
        self._git("init", "--initial-branch", "main")

    @abc.abstractmethod
    def head(self, percent: int, form: str) -> str:
        """Returns the head's commit. With no slowdown, it differs from the base only by a comment."""

    def checkout(self, commit: str) -> Path:
        """Returns a checkout of the commit, for tools that do not use git. Making it is not counted in their time."""
        folder = self.scratch / commit
        if not folder.exists():
            self._git("worktree", "add", "--detach", str(folder), commit)
        return folder

    @functools.cached_property
    def other_python(self) -> Path:
        """Creates a second virtual environment that finds the same torch, and returns its interpreter."""
        folder = self.scratch / "other-python"
        venv.create(folder, symlinks=True)
        shutil.copy(self.root / "torch.pth", folder / _PACKAGES)
        return folder / "bin" / "python"

    def _commit(self, file: str, text: str) -> str:
        if text not in self._commits:
            (self.root / file).write_text(text, "utf-8")
            # The first commit takes every file whatever the user ignores, and later ones take no tool's leavings.
            self._git("add", "--force", file if self._commits else ".")
            self._git("-c", "user.name=peers", "-c", "user.email=", "commit", "--no-gpg-sign", "--message", "change")
            self._commits[text] = self._git("rev-parse", "HEAD")
        return self._commits[text]

    def _git(self, *words: str) -> str:
        return subprocess.run(["git", *words], cwd=self.root, check=True, capture_output=True, text=True).stdout.strip()


class ToyProject(Project):
    def __init__(self, scratch: Path) -> None:
        files = {"work/steps.py": Path(__file__).with_name("steps.py").read_text("utf-8")}
        for rows in (10, 100):  # Both average 50 units.
            units = list(range(1, 101))[50 // rows :: 100 // rows]
            files[f"dispatch-{rows}.yaml"] = _suite(kind="dispatch", units=units)
        super().__init__(scratch, files, (*KINDS, "large", "nothing"), ["work"])
        self.base = self._commit("work/__init__.py", _WORK.format(role="base", percent=0, form="work"))

    def head(self, percent: int, form: str) -> str:
        return self._commit("work/__init__.py", _WORK.format(role="head", percent=percent, form=form))


def _asv_config(packages: list[str]) -> str:
    """asv builds nothing and installs by copying, with a pointer to our torch: the least that it can spend."""
    sources = " ".join(f"{{build_dir}}/{name}" for name in [*packages, "torch.pth"])
    installed = " ".join(f"{{env_dir}}/{_PACKAGES}/{name}" for name in packages)
    config = {
        "version": 1,
        "project": "work",
        "repo": ".",
        "branches": ["main"],
        "environment_type": "virtualenv",
        "env_dir": "../asv-env",
        "results_dir": "../output/asv",
        "build_command": [],
        "install_command": [f"{shutil.which('cp')} -RP {sources} {{env_dir}}/{_PACKAGES}"],
        "uninstall_command": [f"{shutil.which('rm')} -rf {installed}"],
    }
    return json.dumps(config)


def _suite(**params: object) -> str:
    return json.dumps({"cases": [{"name": "step", "workload": "workloads.py:step", "params": params}]})
