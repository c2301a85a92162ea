"""A git repository with the steps, each tool's benchmark of them, and a commit for each known change."""

import functools
import json
import shutil
import subprocess
import sysconfig
import venv
from pathlib import Path

from peer_benchmark.trials import KINDS

_WORK = """\
from work import steps

def step(kind, units=None):  # On the {role}.
    return bool if kind == "nothing" else steps.make(kind, {percent}, "{form}", units)
"""
_HARNESSES = {
    "workloads.py": "import work\n\ndef step(kind, units=None):\n    return work.step(kind, units)\n",
    "torch.pth": sysconfig.get_path("purelib"),
    "benchmarks/__init__.py": "",
    "benchmarks/step.py": (
        "import os, work\n\nclass Step:\n    def setup(self):\n        self.step = work.step(os.environ['KIND'])\n\n"
        "    def time_step(self):\n        self.step()\n"
    ),
    "test_step.py": "import os, work\n\ndef test_step(benchmark):\n    benchmark(work.step(os.environ['KIND']))\n",
    "with_pyperf.py": "import os, pyperf, work\n\npyperf.Runner().bench_func('step', work.step(os.environ['KIND']))\n",
}
_PACKAGES = f"lib/python{sysconfig.get_python_version()}/site-packages"
# asv builds nothing and installs by copying, with a pointer to our torch: the least that it can spend on a commit.
_ASV = {
    "version": 1,
    "project": "work",
    "repo": ".",
    "branches": ["main"],
    "environment_type": "virtualenv",
    "env_dir": "../asv-env",
    "results_dir": "../output/asv",
    "build_command": [],
    "install_command": [f"{shutil.which('cp')} -r {{build_dir}}/work {{build_dir}}/torch.pth {{env_dir}}/{_PACKAGES}"],
    "uninstall_command": [f"{shutil.which('rm')} -rf {{env_dir}}/{_PACKAGES}/work"],
}


class Project:
    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self.root = scratch / "project"
        self.output = scratch / "output"
        """Emptied before each trial, so that no tool builds on an earlier one."""
        self._commits: dict[str, str] = {}
        suites = {f"{kind}-1.yaml": _suite(kind=kind) for kind in (*KINDS, "nothing")}
        for rows in (10, 100):  # Both average 50 units.
            suites[f"dispatch-{rows}.yaml"] = _suite(
                kind="dispatch", units=list(range(1, 101))[50 // rows :: 100 // rows]
            )
        for name, text in {**_HARNESSES, **suites, "asv.conf.json": json.dumps(_ASV)}.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(text, "utf-8")
        (self.root / "work").mkdir()
        shutil.copy(Path(__file__).with_name("steps.py"), self.root / "work")
        self._git("init", "--initial-branch", "main")
        self.base = self._commit(_WORK.format(role="base", percent=0, form="work"))

    def head(self, percent: int, form: str) -> str:
        """Returns the head's commit. With no slowdown, it differs from the base only by a comment."""
        return self._commit(_WORK.format(role="head", percent=percent, form=form))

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

    def _commit(self, work: str) -> str:
        if work not in self._commits:
            (self.root / "work" / "__init__.py").write_text(work, "utf-8")
            self._git("add", "--all")
            self._git("-c", "user.name=peers", "-c", "user.email=", "commit", "--no-gpg-sign", "--message", "change")
            self._commits[work] = self._git("rev-parse", "HEAD")
        return self._commits[work]

    def _git(self, *words: str) -> str:
        return subprocess.run(["git", *words], cwd=self.root, check=True, capture_output=True, text=True).stdout.strip()


def _suite(**params: object) -> str:
    return json.dumps({"cases": [{"name": "step", "workload": "workloads.py:step", "params": params}]})
