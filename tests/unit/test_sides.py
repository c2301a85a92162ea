import subprocess
from dataclasses import replace

import pytest

from torchtare.errors import UsageError
from torchtare.sides.sources import Sources
from torchtare.spec.loading import Request, Spec


@pytest.fixture
def sides(tmp_path):
    def make(**settings):
        scratch = tmp_path / "scratch"
        scratch.mkdir(exist_ok=True)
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
