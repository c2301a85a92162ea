import os
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest

import builders
from projects import Project
from torchtare.errors import UsageError
from torchtare.model.jobs import Loaded
from torchtare.model.plan import Side
from torchtare.sides import isolation
from torchtare.sides.assembly import Comparison, assemble
from torchtare.sides.sources import Sources
from torchtare.spec.loading import Request, Spec


@pytest.fixture
def sides(tmp_path):
    def make(**settings):
        scratch = Path(tempfile.mkdtemp(dir=tmp_path))
        return Sources(replace(Spec(Request(suites=("any",))).settings, **settings), scratch)

    return make


def base(sides, typed):
    return sides.base(typed, sides.head(None))


def test_the_default_base_is_the_merge_base_with_every_file(project, sides):
    forked = project.write({"src/a.py": "old", ".gitattributes": "src export-ignore"}).commit()
    project.write({"src/a.py": "later on main"}).commit()
    project.git("checkout", "-q", "--detach", forked)
    project.write({"src/a.py": "new"}).commit()
    side = base(sides(), None)
    assert side.commit == forked
    assert side.import_path == (side.root, side.root / "src")
    assert (side.root / "src" / "a.py").read_text() == "old"
    assert project.git("status", "--porcelain") == ""


def test_only_a_clean_tree_stands_for_its_commit(project, sides):
    commit = project.write({"a.py": ""}).commit()
    project.write({"results/runs/1.json": "{}"})
    assert sides().head(None).commit == commit
    project.write({"untracked.py": ""})
    assert sides().head(None).commit is None


def test_a_project_in_a_subdirectory_comes_first_on_both_sides(project, sides, monkeypatch):
    project.write({"libs/shop/a.py": ""}).commit()
    monkeypatch.chdir(project.root / "libs" / "shop")
    for side in (sides().head(None), base(sides(), "main")):
        assert side.import_path[::2] == (side.root / "libs" / "shop", side.root)


@pytest.mark.parametrize(
    ("typed", "says"),
    [
        ("nope", "git fetch"),
        ("--upload-pack=x", "neither"),
        ("", "neither"),
        ("main", "write ./main for the directory"),
    ],
)
def test_a_bad_side(project, sides, typed, says):
    project.write({"main/a.py": ""}).commit()
    with pytest.raises(UsageError, match=says):
        base(sides(), typed)


@pytest.mark.parametrize("typed", ["HEAD~1", None])
def test_a_shallow_clone_says_how_to_deepen_it(project, sides, monkeypatch, typed):
    project.commit()
    project.git("checkout", "-q", "-b", "topic")
    project.commit()
    subprocess.run(["git", "clone", "-q", "--depth=1", "-b", "topic", project.root.as_uri(), "clone"], check=True)
    project.git("-C", "clone", "update-ref", "-d", "--no-deref", "refs/remotes/origin/HEAD")
    monkeypatch.chdir("clone")
    with pytest.raises(UsageError, match="git fetch --unshallow"):
        base(sides(), typed)


def test_without_git_only_directories_are_sides(project, sides, monkeypatch):
    project.write({"old/a.py": ""}).commit()
    monkeypatch.setenv("PATH", "")
    assert base(sides(), "old").root == project.root / "old"
    with pytest.raises(UsageError, match="git is not installed"):
        base(sides(), "main")


def test_a_checkout_reaches_the_users_data_and_builds_and_none_of_the_heads_source(project, sides):
    project.write({"pkg/__init__.py": "", "gone.txt": "old", ".gitignore": "_*_.so\n_version.py\n_made.py"}).commit()
    project.write({"added.txt": ""}).commit()
    made = ("pkg/_version.py", "pkg/_made.py", "pkg/_C_.so", "fresh/code.py", "fresh/deep/table.csv")
    project.write(dict.fromkeys(made, ""))
    before = sorted(project.root.rglob("*"))
    sources = sides()
    side = base(sources, "HEAD~1")
    sources.furnish(side)
    reached = [name for name in (*made, "added.txt") if (side.directory / name).exists()]
    assert reached == ["pkg/_version.py", "pkg/_made.py", "pkg/_C_.so", "fresh/deep/table.csv"]
    assert not any(file.is_symlink() for file in (side.root / "pkg").iterdir())
    assert sorted(project.root.rglob("*")) == before


def test_a_directory_reads_its_own_files_first_and_then_the_users(project, sides):
    project.write({"old/conf/a": "own", "conf/a": "user's", "conf/b": "user's"})
    sources = sides()
    side = base(sources, "old")
    sources.furnish(side)
    assert [(side.directory / "conf" / name).read_text() for name in "ab"] == ["own", "user's"]
    assert os.listdir(project.root / "old/conf") == ["a"]


def test_a_submodule_is_checked_out_at_the_commit_that_the_side_pins(project, sides):
    inner = Project(project.root / "kernels")
    inner.write({"a.py": "old"}).commit()
    project.commit()
    inner.write({"a.py": "new"}).commit()
    pair = assemble(Comparison(), sides(), project.root.parent)
    assert (pair.base.root / "kernels/a.py").read_text() == "old"
    assert "kernels/a.py" in pair.base.changed


def test_an_lfs_filter_that_fails_does_not_stop_a_checkout(project, sides):
    project.write({"big": "pointer", ".gitattributes": "big filter=lfs"}).commit()
    for key, value in (("smudge", "false"), ("required", "true")):
        project.git("config", f"filter.lfs.{key}", value)
    assert (base(sides(), "main").root / "big").read_text() == "pointer"


def test_only_a_side_whose_code_is_unchanged_keeps_its_compiled_code(project, sides, tmp_path):
    project.write({"a.py": "old"}).commit()
    project.write({"a.py": "new"})
    first = assemble(Comparison(), sides(), tmp_path / "a")
    project.write({"a.py": "newer"})
    second = assemble(Comparison(), sides(), tmp_path / "b")
    kept = [
        {name for name, _ in set(one.caches) & set(other.caches)}
        for one, other in ((first.base, second.base), (first.head, second.head))
    ]
    assert kept == [{"TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"}, set()]


@pytest.mark.parametrize(
    ("copy", "changed", "refused"),
    [
        ("libs/core/src", True, True),
        ("vendor", False, False),
        ("tests/data", True, False),
        ("shop", True, False),
    ],
)
def test_an_installed_package_is_refused_only_for_a_changed_copy_that_could_replace_it(project, copy, changed, refused):
    project.write({"shop/__init__.py": "", f"{copy}/core/__init__.py": ""})
    differing = frozenset([f"{copy}/core/__init__.py"] * changed)
    head = Side("head", "", project.root, (project.root,), changed=differing)
    files, packages = {"shop": str(project.root / "shop/__init__.py")}, {"core": ("/site", ("core/__init__.py",))}
    both = [replace(head, role="base", root=project.root.parent / "base"), head]
    assert bool(isolation.leak(builders.group(), head, both, Loaded(files, packages, {}, False, 1, 0))) == refused


@pytest.mark.parametrize(("changed", "refused"), [("ops.cpp", True), ("ops.py", False)])
def test_the_heads_library_is_refused_on_the_base_if_its_source_may_have_changed(changed, refused):
    both = [Side(role, "", Path("/", role), (), changed=frozenset([changed])) for role in ("base", "head")]
    loaded = Loaded({}, {}, {}, False, 1, 0, opened=("/head/build/libops.so",))
    reasons = [isolation.leak(builders.group(), side, both, loaded) or "" for side in both]
    assert ["'build'" in reason for reason in reasons] == [refused, False]
