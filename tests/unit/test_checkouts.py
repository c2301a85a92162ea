"""A ref is checked out from real repositories of every shape, and the user's repository stays as it was."""

import hashlib
import os
import shutil
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

import builders
from projects import Project
from torchtare.engine import pairing
from torchtare.engine.proofs import Verified
from torchtare.errors import SetupError, UsageError
from torchtare.model.jobs import Loaded
from torchtare.process import building
from torchtare.process.launcher import Failed
from torchtare.sides import isolation, lfs
from torchtare.sides.assembly import Comparison, SideSpec, assemble
from torchtare.sides.sources import Sources
from torchtare.spec.loading import Request, Spec

pytestmark = pytest.mark.thorough

needs_lfs = pytest.mark.skipif(not shutil.which("git-lfs"), reason="git-lfs is not installed")


@pytest.fixture(autouse=True)
def _local_submodules(monkeypatch):
    for name, value in (("COUNT", "1"), ("KEY_0", "protocol.file.allow"), ("VALUE_0", "always")):
        monkeypatch.setenv(f"GIT_CONFIG_{name}", value)


@pytest.fixture
def gate(tmp_path):
    """Prepares both sides as a gate does, and checks that this changed no byte in the user's repository."""

    def prepare(base="main", head=None, top=None, **settings):
        before = contents(top or Path.cwd())
        scratch = Path(tempfile.mkdtemp(dir=tmp_path))
        sources = Sources(replace(Spec(Request(suites=("any",))).settings, **settings), scratch)
        pair = assemble(Comparison(SideSpec(base), SideSpec(head)), sources, scratch)
        if "build" in settings:
            building.build(settings["build"], pair.base, 60)
        for side in (pair.base, pair.head):
            sources.furnish(side)
        assert contents(top or Path.cwd()) == before
        return pair

    return prepare


def contents(folder):
    return {path: path.is_file() and hashlib.sha256(path.read_bytes()).digest() for path in folder.rglob("*")}


def cloned(project, monkeypatch, *options):
    project.git("config", "uploadpack.allowFilter", "true")
    clone = Project(project.root.parent / "clone")
    clone.git("clone", "-q", *options, project.root.as_uri(), ".")
    monkeypatch.chdir(clone.root)
    return clone


def reason(pair, error, on_head=(), new=()):
    """Returns what a row says when the base fails with the error, and the head ran and opened the files."""
    loaded = Loaded({}, {}, {}, False, 1, 0, opened=tuple(str(pair.head.root / name) for name in on_head))
    head, group = Verified(inspections={"idle": SimpleNamespace(loaded=loaded)}), builders.group(new=new)
    base = pairing.with_causes(group, pair.base, Verified(problems={"idle": Failed(error)}), (pair.head, head))
    return getattr(pairing.without_the_base(group, "idle", base.problems["idle"]), "reason", "new")


def test_a_dirty_tree_with_a_stash_and_a_stale_index_is_left_alone(project, gate):
    project.write({"a.py": "old", "b.py": ""}).commit()
    project.write({"a.py": "stashed"}).git("stash")
    project.write({"a.py": "staged"}).git("add", "a.py")
    os.utime(project.root / "b.py", (1000, 1000))
    assert gate().base.changed == {"a.py"}


@pytest.mark.parametrize("kind", ["plain", "sha256", "shallow", "worktree", "hook"])
def test_a_build_finds_the_bases_own_commit_and_tags_and_cannot_change_the_users(project, gate, monkeypatch, kind):
    project.git("init", "-q", "-b", "main", *["--object-format=sha256"] * (kind == "sha256"))
    project.commit()
    project.write({"a.py": "old"}).commit()
    project.git("tag", "-am", "release", "v1.2")
    old = project.write({"a.py": "older"}).commit()
    project.write({"a.py": "new"}).commit()
    top = cloned(project, monkeypatch, "--depth=3").root if kind == "shallow" else project.root
    if kind == "worktree":
        project.git("worktree", "add", "-q", "../linked")
        monkeypatch.chdir("../linked")
    if kind == "hook":
        monkeypatch.setenv("GIT_DIR", str(top / ".git"))
        monkeypatch.setenv("GIT_INDEX_FILE", str(top / ".git/index"))
    build = "git describe --dirty > .git/said && git log && git config a.b c && git tag made && git rm -q a.py"
    assert (gate("HEAD~1", top=top, build=build).base.root / ".git/said").read_text() == f"v1.2-1-g{old[:7]}\n"


def test_a_build_in_a_folder_that_the_base_lacks_does_not_build_the_top(project, gate, monkeypatch):
    project.write({"Makefile": ""}).commit()
    monkeypatch.chdir(project.write({"libs/shop/Makefile": ""}).root / "libs/shop")
    with pytest.raises(UsageError, match="that side has no libs/shop"):
        gate(build="test -f Makefile")


def test_a_repository_that_git_refuses_gets_gits_own_advice(project, gate, monkeypatch, tmp_path):
    project.commit()
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    for base in (None, "main"):
        with pytest.raises(UsageError, match=r"(?s)dubious ownership.*git config --global --add safe\.directory"):
            gate(base)
    assert "safe.directory" in Sources(Spec(Request(suites=("any",))).settings, tmp_path).notes[0]


def test_a_comparison_that_git_cannot_make_is_never_taken_for_no_change(project, gate):
    project.write({"a.py": "old"}).commit()
    project.write({"a.py": "new"}).commit()
    (project.root / ".git/index").write_bytes(bytes(100))
    with pytest.raises(UsageError, match="index file corrupt"):
        gate("HEAD~1", "HEAD")


@pytest.fixture
def nested(project):
    """A project with the submodule lib/kernels, which has the submodule deep."""
    deep, kernels = Project(project.root.parent / "deep"), Project(project.root.parent / "kernels")
    deep.write({"d.py": "old", "ops.cpp": ""}).commit()
    kernels.write({"k.py": "old", ".gitignore": "data\n_version.py"}).commit()
    kernels.git("submodule", "add", "-q", "../deep")
    kernels.commit()
    project.commit()
    project.git("submodule", "add", "-q", "../kernels", "lib/kernels")
    project.git("submodule", "update", "-q", "--init", "--recursive")
    project.commit()
    return project


def move_pin(project):
    project.git("checkout", "-q", "-b", "topic")
    project.write({"lib/kernels/k.py": "new"}).git("-C", "lib/kernels", "commit", "-qam", "slower")
    project.commit()


def test_edits_in_a_nested_submodule_are_the_heads_alone_even_if_git_is_told_to_ignore_them(nested, gate):
    nested.git("config", "submodule.lib/kernels.ignore", "all")
    nested.git("config", "submodule.recurse", "true")
    clean = gate()
    made = {"deep/d.py": "new", "fresh/f.py": "", "data/table": "rows", "_version.py": ""}
    nested.write({f"lib/kernels/{name}": text for name, text in made.items()})
    pair = gate(build='git submodule update --init --recursive && test -z "$(git status --porcelain)"')
    inside = pair.base.root / "lib/kernels"
    assert [name for name in made if (inside / name).exists()] == ["deep/d.py", "data/table", "_version.py"]
    assert (inside / "deep/d.py").read_text() == "old"
    assert {name for name in pair.base.changed if "." in name} == {"lib/kernels/deep/d.py", "lib/kernels/fresh/f.py"}
    assert (bool(clean.head.commit), pair.head.commit) == (True, None)
    assert pair.head.revision != clean.head.revision


def test_two_refs_each_get_their_own_pin(nested, gate):
    move_pin(nested)
    pair = gate("main", "topic")
    assert [(side.root / "lib/kernels/k.py").read_text() for side in (pair.base, pair.head)] == ["old", "new"]
    assert (pair.base.changed, pair.notes) == ({"lib/kernels", "lib/kernels/k.py"}, [])


@pytest.mark.parametrize("change", [("rm", "-q", "lib/kernels"), ("mv", "lib/kernels", "lib/renamed")])
def test_the_base_keeps_a_submodule_that_the_head_removes_or_renames(nested, gate, change):
    nested.git(*change)
    base = gate().base
    assert (base.root / "lib/kernels/deep/d.py").read_text() == "old"
    assert "lib/kernels/deep/ops.cpp" in base.changed


def test_a_submodule_that_was_not_updated_to_the_branchs_pin_is_an_error(nested, gate):
    move_pin(nested)
    nested.git("-C", "lib/kernels", "checkout", "-q", "HEAD~1")
    with pytest.raises(SetupError, match="lib/kernels is still at the base's commit"):
        gate()


def test_a_submodule_that_is_not_initialised_is_named_where_it_matters(nested, gate, monkeypatch):
    move_pin(nested)
    cloned(nested, monkeypatch)
    assert gate("HEAD").notes == []
    monkeypatch.chdir("lib")
    pair, fix = gate("origin/main"), "git -C .. submodule update --init --recursive lib/kernels"
    assert fix in pair.notes[0]
    error = "ImportError: cannot import name 'mix' from 'lib.kernels' (unknown location)"
    on_head = pairing.with_causes(builders.group(), pair.head, Verified(problems={"idle": Failed(error)}))
    assert fix in str(on_head.problems["idle"])
    assert fix in reason(pair, error, new=("idle",))
    assert reason(pair, "ImportError: cannot import name 'fresh' from 'lib'", new=("idle",)) == "new"


@pytest.mark.parametrize("removed", [False, True])
def test_the_command_for_a_commit_that_was_not_fetched_mends_it(nested, gate, removed):
    upstream = nested.root.parent / "kernels"
    nested.git("-C", upstream, "commit", "-q", "--allow-empty", "-m", "later")
    pin = nested.git("-C", upstream, "rev-parse", "HEAD")
    nested.git("update-index", "--cacheinfo", f"160000,{pin},lib/kernels")
    nested.git("commit", "-qm", "pin")
    if removed:
        nested.git("rm", "-qf", "lib/kernels")
    with pytest.raises(UsageError, match=f"the submodule lib/kernels lacks {pin[:12]}") as caught:
        gate()
    subprocess.run(str(caught.value).partition("run '")[2][:-1], shell=True, check=True)
    assert (gate().base.root / "lib/kernels/k.py").exists()


@pytest.fixture
def wide(project):
    for version in ("old", "new"):
        names = [f"{folder}/m{number}.py" for folder in ("app", "common") for number in range(5)]
        project.write({name: f"{name} {version}" for name in names}).commit()
    return project


@pytest.mark.parametrize(
    ("wanted", "patterns", "requests"),
    [("blob:none", ["app"], 1), ("blob:none", ["--sparse-index", "app"], 1), ("tree:0", ["--no-cone", "/app/"], 2)],
)
def test_a_sparse_partial_clone_fetches_only_its_own_files_and_all_at_once(
    wide, gate, monkeypatch, tmp_path, wanted, patterns, requests
):
    clone = cloned(wide, monkeypatch, "--sparse", f"--filter={wanted}")
    clone.git("sparse-checkout", "set", *patterns)
    monkeypatch.setenv("GIT_TRACE_PACKET", str(log := tmp_path / "packets"))
    monkeypatch.chdir("app")
    base = gate("HEAD~1", top=clone.root).base
    assert (base.directory / "m3.py").read_text() == "app/m3.py old"
    assert not (base.root / "common").exists()
    assert log.read_text().count("fetch> command=fetch") == requests
    assert wide.git("rev-parse", "HEAD~1:app/m0.py") in log.read_text()
    assert wide.git("rev-parse", "HEAD~1:common/m0.py") not in log.read_text()


def test_a_base_that_needs_what_the_sparse_checkout_leaves_out_says_so(wide, gate, monkeypatch):
    cloned(wide, monkeypatch, "--sparse").git("sparse-checkout", "set", "app")
    pair = gate("HEAD~1")
    for error in (
        "ModuleNotFoundError: No module named 'common'",
        "FileNotFoundError: No such file: 'common/m1.py'",
    ):
        assert reason(pair, error).endswith("run 'git sparse-checkout add common'")
    assert pair.notes == ["a change is not compared, because the sparse checkout leaves out common/m0.py and 4 more"]
    for error in ("KeyError: 'common'", "ModuleNotFoundError: No module named 'm1'"):
        assert "--accept" in reason(pair, error)


def test_a_partial_clone_whose_remote_is_gone_gives_gits_message(wide, gate, monkeypatch):
    cloned(wide, monkeypatch, "--filter=blob:none").git("remote", "set-url", "origin", "/nowhere")
    with pytest.raises(UsageError, match=r"(?s)cannot check out.*/nowhere"):
        gate("HEAD~1")


@pytest.fixture
def large(project):
    project.commit()
    project.git("lfs", "install", "--local")
    project.git("lfs", "track", "*.bin")
    project.write({"model.bin": "old weights", "unused.bin": "unused"}).commit()
    project.write({"model.bin": "new weights"}).commit()
    return project


@pytest.fixture
def large_clone(large, monkeypatch):
    """A clone that has the head's model, and neither the base's nor the unused file."""
    monkeypatch.setenv("GIT_LFS_SKIP_SMUDGE", "1")
    clone = cloned(large, monkeypatch)
    clone.git("lfs", "install", "--local")
    clone.git("lfs", "pull", "-I", "model.bin")
    return clone


@needs_lfs
def test_lfs_files_that_are_here_need_no_remote_and_leave_the_checkout_clean(large, gate):
    large.write({"unused.bin": "an edit that git status has to hash"})
    base = gate("HEAD~1", build='test -z "$(git status --porcelain)"').base
    assert [(base.root / name).read_text() for name in ("model.bin", "unused.bin")] == ["old weights", "unused"]


@needs_lfs
def test_without_git_lfs_or_its_store_a_file_comes_from_the_working_tree(large, gate, monkeypatch, tmp_path):
    shutil.rmtree(large.root / ".git/lfs")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/git").symlink_to(shutil.which("git"))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    base = gate("HEAD~1").base
    assert (base.root / "unused.bin").read_text() == "unused"
    assert lfs.pointer(base.root / "model.bin")


@needs_lfs
def test_only_the_bases_version_of_a_file_that_the_user_has_is_downloaded(large_clone, gate):
    base = gate("HEAD~1").base
    assert (base.root / "model.bin").read_text() == "old weights"
    assert lfs.pointer(base.root / "unused.bin")


@needs_lfs
def test_a_file_that_is_out_of_reach_matters_only_to_a_row_that_reads_it(large, large_clone, gate):
    large_clone.git("remote", "set-url", "origin", "file:///nowhere")
    pair = gate("HEAD~1")

    def after_reading(name):
        loaded = Loaded({}, {}, {}, False, 1, 0, opened=(str(pair.base.root / name),))
        return isolation.leak(builders.group(), pair.base, [pair.base, pair.head], loaded)

    assert after_reading("unused.bin") is None
    error = "UnpicklingError: invalid load key, 'v'."
    assert reason(pair, error, new=("idle",)) == "new"
    for said in (after_reading("model.bin"), reason(pair, error, ["model.bin"], ("idle",)), reason(pair, error)):
        assert "only the Git LFS pointer of model.bin" in said
        assert "--accept" not in said
    large_clone.git("remote", "set-url", "origin", large.root.as_uri())
    subprocess.run(said.partition("run '")[2][:-1], shell=True, check=True)
    large_clone.git("remote", "set-url", "origin", "file:///nowhere")
    assert (gate("HEAD~1").base.root / "model.bin").read_text() == "old weights"


def test_a_base_that_fails_with_the_heads_own_files_is_not_offered_for_acceptance(project, gate):
    project.write({"a.py": "old"}).commit()
    assert "--accept" not in reason(gate(), "OSError: no room")
    project.write({"a.py": "new"})
    assert "--accept" in reason(gate(), "OSError: no room")
