"""What `init` writes, and what it leaves alone."""

import importlib.metadata
import json
import subprocess
import sys
import zipfile
from types import SimpleNamespace

import jsonschema
import pytest
import yaml
from asv.config import Config
from asv.results import iter_results_paths

from projects import Project
from torchtare.errors import UsageError
from torchtare.init import origin, writing
from torchtare.report.guidance import after_init
from torchtare.spec.loading import Request, Spec
from torchtare.store import directory, site_config

WORKFLOW = ".github/workflows/torchtare.yml"
BENCHMARK = "def test_sum(benchmark):\n    benchmark(sum, [1])\n"
TIMED = "class Sums:\n    def time_sum(self):\n        sum([1])\n"


def contents(root):
    return {str(path.relative_to(root)): path.read_bytes() for path in root.rglob("*") if path.is_file()}


def cases(root):
    writing.write(root, None)
    suite = yaml.safe_load((root / "torchtare.bench/suite.yaml").read_text("utf-8"))
    jsonschema.validate(suite, json.loads((root / "torchtare.bench/suite.schema.json").read_text("utf-8")))
    return suite["cases"]


def named_tests(project):
    return [case["pytest"].removeprefix("../") for case in cases(project.root) if "pytest" in case]


def test_init_overwrites_nothing(project):
    project.write({WORKFLOW: "mine", "torchtare.bench/suite.yaml": "mine"})
    (project.root / "torchtare.bench" / "workloads.py").symlink_to("nowhere")
    kept = [name for name, new in writing.write(project.root, None).files.items() if not new]
    assert sorted(kept) == [WORKFLOW, "torchtare.bench/suite.yaml", "torchtare.bench/workloads.py"]
    assert {(project.root / name).read_text() for name in kept if name[-2:] != "py"} == {"mine"}
    assert not (project.root / "torchtare.bench" / "nowhere").exists()
    (project.root / "torchtare.bench" / "example_model.py").unlink()
    assert not any(writing.write(project.root, None).files.values())


def test_an_init_that_could_not_finish_can_be_run_again(project):
    project.write({"torchtare.bench": "a file"})
    with pytest.raises(UsageError, match="run init again"):
        writing.write(project.root, None)
    (project.root / "torchtare.bench").unlink()
    assert writing.write(project.root, None).files["torchtare.bench/suite.yaml"]


def test_the_folders_name_stays_text(tmp_path):
    (root := tmp_path / 'a "b" << source >> \\1').mkdir()
    writing.write(root, None)
    assert json.loads((root / "torchtare.bench/asv.conf.json").read_text())["project"] == root.name


def test_the_projects_config_is_found_from_a_subdirectory_and_never_above_the_repository(project, monkeypatch):
    (project.root.parent / "torchtare.conf.yaml").write_text("threads: 7")
    project.commit()
    assert Spec(Request()).config_file.name == "quick.yaml"
    writing.write(project.root, None)
    monkeypatch.chdir("torchtare.bench")
    assert Spec(Request()).settings.results == project.root / "torchtare.bench" / "results"
    assert Spec(Request(suites=("suite.yaml",))).settings.source == ("src", "torchtare.bench")
    assert Spec(Request(config="ci")).settings.time == 240


@pytest.mark.parametrize(
    ("module", "discovery"),
    [("shop/__init__.py", ""), ("shop.py", ""), ("shop/__init__.py", "[tool.setuptools.packages.find]")],
)
def test_setuptools_builds_the_same_wheel_after_init_and_a_run(project, module, discovery):
    project.write({module: "", "pyproject.toml": f"[project]\nname = 'shop'\nversion = '1'\n{discovery}"})
    writing.write(project.root, None)
    directory.prepare(Spec(Request()).settings.results)
    build = "from setuptools import build_meta; build_meta.build_wheel('..')"
    done = subprocess.run([sys.executable, "-c", build], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    [wheel] = project.root.parent.glob("*.whl")
    assert [name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name] == [module]


@pytest.mark.parametrize(
    "says",
    [
        "[tool.setuptools]\npackage-dir = {'' = 'lib'}",
        "[tool.setuptools.packages.find]\nwhere = ['.', 'lib/']",
        "[tool.poetry]\npackages = [{include = 'shop', from = 'lib'}, {include = 'other'}]",
        "[tool.hatch.build.targets.wheel]\npackages = ['lib/shop/', 'other']",
    ],
)
def test_the_folder_of_the_packages_is_on_the_sides_import_path(project, says):
    writing.write(project.write({"pyproject.toml": says}).root, None)
    assert Spec(Request()).settings.source == ("src", "lib", "torchtare.bench")


def test_in_a_part_of_a_package_the_sides_import_that_package(project, monkeypatch):
    project.write({"libs/core/setup.py": "", "libs/core/perf/test_a.py": BENCHMARK})
    project.write({"libs/core/test_b.py": BENCHMARK}).commit()
    monkeypatch.chdir("libs/core/perf")
    assert cases(project.root / "libs/core/perf") == [{"name": "test_a", "pytest": "../test_a.py"}]
    assert Spec(Request()).settings.source == ("src", "libs/core")


def test_the_sides_import_their_own_copy_of_a_package_that_the_project_depends_on(project, monkeypatch):
    by_path = "[tool.uv.sources]\nflat.path = '../../flat'\nout.path = '../../..'\nbuilt.path = 'a.whl'"
    project.write({"pyproject.toml": "tool.uv.workspace.members = ['libs/*']", "libs/core/src/core.py": ""})
    project.write({"libs/app/pyproject.toml": f"[project]\n{by_path}", "flat/flat.py": "", "libs/README": ""}).commit()
    monkeypatch.chdir("libs/app")
    writing.write(project.root / "libs/app", None)
    assert Spec(Request()).settings.source == ("src", "libs/core/src", "flat", "torchtare.bench")


@pytest.mark.parametrize("name", ["asv.conf.json", "asv.conf.jsonc"])
def test_an_asv_set_up_is_used_and_left_as_it_is(project, name):
    project.write({name: '// Mine\n{"version": 1, "repo": ".", "project": "mine",}', "benchmarks/sums.py": TIMED})
    assert cases(project.root) == [{"name": "asv", "asv": f"../{name}"}]
    results = Spec(Request()).settings.results
    directory.prepare(results)
    project.write({f"{results}/asv/m/machine.json": '{"version": 1, "machine": "m"}', f"{results}/asv/m/a.json": "{}"})
    theirs = Config.load()
    assert (theirs.project, list(iter_results_paths(theirs.results_dir))) == ("mine", [])
    assert site_config.load(project.root, results).project == project.root.name


def test_asv_configs_are_found_in_folders_unless_they_time_nothing_or_are_broken(project):
    project.write({"perf/asv.conf.json": '{"benchmark_dir": "all"}', "perf/all/deep/sums.py": TIMED})
    project.write({"asv.conf.json": "{}", "benchmarks/sizes.py": "def track_size(): ...", "old/asv.conf.json": "{"})
    assert "asv cannot read old/asv.conf.json" in after_init(writing.write(project.root, None))
    assert cases(project.root) == [{"name": "perf.asv", "asv": "../perf/asv.conf.json"}]


@pytest.mark.parametrize(
    ("files", "named"),
    [
        ({"speed/a/test_a.py": BENCHMARK, "speed/b_test.py": BENCHMARK, "tests/test_c.py": ""}, ["speed"]),
        ({"tests/perf/test_a.py": BENCHMARK, "tests/perf/test_b.py": "", "tests/test_c.py": ""}, ["tests/perf"]),
        ({"tests/test_a.py": BENCHMARK, "tests/test_b.py": ""}, ["tests/test_a.py"]),
        ({"test_a.py": "class TestSums:\n    def test_sum(self, benchmark): ..."}, ["test_a.py"]),
        ({"bench/sums.py": BENCHMARK, "bench/test_a.py": BENCHMARK}, ["bench/sums.py", "bench/test_a.py"]),
        ({"bench/sums.py": BENCHMARK, "pytest.ini": "[pytest]\npython_files = s*.py"}, ["bench"]),
        (
            {
                "bench/test_a.py": "def time_sum(benchmark): ...",
                "pyproject.toml": "[tool.pytest.ini_options]\npython_functions = ['time_*']",
            },
            ["bench"],
        ),
        ({"a/test_a.py": BENCHMARK, "conftest.py": "@pytest.fixture\ndef benchmark(benchmark): ..."}, ["a"]),
        ({"a/test_a.py": BENCHMARK, "conftest.py": "@pytest.fixture(scope='module')\ndef benchmark(): ..."}, []),
        ({"test_a.py": "@pytest.mark.parametrize('size, benchmark', [])\ndef test_a(size, benchmark): ..."}, []),
        ({"test_a.py": "def test_a(benchmark, overhead): ...\ndef helper(benchmark): ..."}, []),
        ({"test_a.py": "@pytest.mark.benchmark\ndef test_a(): ..."}, ["test_a.py"]),
        ({"test_a.py": "def test_a(benchmark", "pyproject.toml": "[", "tox.ini": "="}, []),
        ({"env/pyvenv.cfg": "", "env/test_a.py": BENCHMARK, ".tox/test_a.py": BENCHMARK}, []),
        ({"other/torchtare.conf.yaml": "", "other/test_a.py": BENCHMARK}, []),
    ],
)
def test_the_suite_names_the_tests_that_use_the_benchmark_fixture(project, files, named):
    assert named_tests(project.write(files)) == named
    assert (project.root / "torchtare.bench/example_model.py").exists() == (not named)


def test_ignored_benchmarks_are_left_out_and_ignored_starter_files_are_pointed_out(project):
    project.write({".gitignore": "old\nsuite.yaml", "old/test_a.py": BENCHMARK, "a/test_a.py": BENCHMARK}).commit()
    project.write({"new/test_a.py": BENCHMARK})
    assert "'git add --force': torchtare.bench/suite.yaml\n" in after_init(writing.write(project.root, "x")) + "\n"
    assert named_tests(project) == ["a", "new"]


def test_the_names_of_benchmarks_stay_text_and_give_different_cases(project):
    folders = ["a\tb", "a_b", 'it\'s: #1 "${{ x }}"\n', "no"]
    project.write({f"{folder}/test_a.py": BENCHMARK for folder in folders})
    assert named_tests(project) == folders
    assert len({case["name"] for case in cases(project.root)}) == len(folders)


def test_a_project_that_has_a_config_gets_only_a_workflow(project):
    project.write({"shop/torchtare.conf.yaml": "suites: mine.yaml", "shop/benchmarks/test_a.py": BENCHMARK}).commit()
    writing.write(project.root / "shop", "")
    assert project.git("status", "--porcelain", "-uall") == "?? .github/workflows/torchtare-shop.yml"


def installed_from(monkeypatch, **record):
    distribution = SimpleNamespace(read_text=lambda _: json.dumps(record))
    monkeypatch.setattr(importlib.metadata, "distribution", lambda _: distribution)
    return origin.installed_from()


@pytest.mark.parametrize(
    ("url", "source"),
    [
        ("https://me:secret@git.invalid/a/torchtare", "git+https://git.invalid/a/torchtare@abc"),
        ("https://git.invalid/it's", "git+https://git.invalid/it%27s@abc"),
        ("ssh://git@git.invalid:2222/a/torchtare", "git+https://git.invalid/a/torchtare@abc"),
        ("file:///nowhere/torchtare", None),
    ],
)
def test_the_workflow_installs_from_where_this_copy_came_if_ci_can_reach_it(monkeypatch, url, source):
    assert installed_from(monkeypatch, url=url, vcs_info={"vcs": "git", "commit_id": "abc"}) == source


def test_an_archive_is_a_source_unless_its_address_may_hold_a_token(monkeypatch):
    url = "https://files.invalid/torchtare.whl"
    assert installed_from(monkeypatch, url=url, archive_info={}) == url
    assert installed_from(monkeypatch, url=f"{url}?token=secret", archive_info={}) is None


def test_a_clone_stands_for_its_origin_if_that_has_the_commit(tmp_path, monkeypatch):
    clone = Project(tmp_path / "a clone")
    commit = clone.commit()
    clone.git("remote", "add", "origin", "git@git.invalid:a/torchtare.git")
    clone.git("update-ref", "refs/remotes/origin/main", commit)
    record = {"url": clone.root.as_uri(), "dir_info": {}}
    assert installed_from(monkeypatch, **record) == f"git+https://git.invalid/a/torchtare.git@{commit}"
    clone.commit("Not pushed")
    assert installed_from(monkeypatch, **record) is None
