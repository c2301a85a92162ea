"""Torch patches, against a stand-in for an installed wheel."""

import codecs
import contextlib
import subprocess
from pathlib import Path

import pytest

from projects import Project
from torchtare.commands import planning
from torchtare.errors import UsageError
from torchtare.process.pool import open_pool
from torchtare.sides.assembly import Comparison, SideSpec
from torchtare.spec.loading import Request

OPTIMIZER = '''\
LIMIT = 1

class Optimizer:
    @staticmethod
    def zero_grad():
        """Doc."""
        return 1

    def step(self):
        def inner():
            return 2
        return inner
'''
WHEEL = {
    "torch/__init__.py": "",
    "torch/version.py": "__version__ = '9.9'\ngit_version = 'abc123'\n",
    "torch/lib/libtorch.so": "large",
    "torch/optim/optimizer.py": OPTIMIZER,
    "torch/optim/other.py": "def other():\n    return 3\n",
    "torch/optim/__pycache__/optimizer.cpython-311.pyc": "stale",
}
FILE = "torch/optim/optimizer.py"


@pytest.fixture
def wheel(tmp_path, monkeypatch, project):
    made = Project(tmp_path / "site").write(WHEEL)
    monkeypatch.setenv("PYTHONPATH", str(made.root))
    project.write({**WHEEL, "test/test_optim.py": "", "aten/src/Add.cpp": ""}).commit()
    yield made
    files = {str(path.relative_to(made.root)): path.read_text() for path in made.root.rglob("*") if path.is_file()}
    assert files == {**WHEEL, "torch/version.py": files["torch/version.py"]}, "the installed torch was modified"


@contextlib.contextmanager
def gate(**specs):
    with open_pool() as pool:
        yield planning.plan(Request(suites=("autotuner",)), Comparison(**specs), pool)


def diff(project, files, *options):
    project.write(files)
    project.git("add", "-A")
    path = project.root.parent / "change.diff"
    path.write_bytes(subprocess.check_output(["git", "diff", "--cached", *options]))
    project.git("reset", "-q", "--hard")
    return path


@pytest.mark.parametrize(
    ("options", "saved"),
    [
        ((), lambda data: data),
        (("--no-prefix",), lambda data: data),
        (("-U0",), lambda data: data.rstrip()),
        ((), lambda data: codecs.BOM_UTF8 + data.replace(b"\n", b"\r\n")),
        ((), lambda data: b"From 1 Mon\nSubject: [PATCH] x\n\n---\n" + data + b"-- \n2.39.5\n\n"),
    ],
)
def test_a_patch_goes_to_an_overlay_of_links(project, wheel, options, saved):
    changed = OPTIMIZER.replace("return 1", "return 10")
    patch = diff(project, {FILE: changed, "torch/new/a.py": "def f(): pass\n", "test/test_optim.py": "x\n"}, *options)
    patch.write_bytes(saved(patch.read_bytes()))
    with gate(head=SideSpec(patch=patch)) as plan:
        base, head = plan.sides
        assert [(side.overlay / FILE).read_text() for side in plan.sides] == [OPTIMIZER, changed]
        assert (head.overlay / "torch/lib").is_symlink()
        assert not list((head.overlay / "torch/optim/__pycache__").iterdir())
        assert [(each.name, each.line) for each in head.watched] == [
            ("torch/new/a.py:f", 1),
            (f"{FILE}:Optimizer.zero_grad", 4),
        ]
        assert plan.notes[0] == "left out of the patch, as no part of the torch package: test/test_optim.py"
        assert (base.import_path, head.commit) == ((), None)


@pytest.mark.parametrize(
    ("old", "new", "watched", "note"),
    [
        ('"""Doc."""', '"""Better."""  # Really.', [], "the patch changes no code of torch"),
        ("return 2", "return 20", ["Optimizer.step.inner"], None),
        ("LIMIT = 1", "LIMIT = 2", [], f"changed outside any function, where calls cannot be counted: {FILE}"),
        ("zero_grad", "clear", ["Optimizer.zero_grad", "Optimizer.clear"], None),
    ],
)
def test_only_changed_code_is_watched(project, wheel, old, new, watched, note):
    with gate(head=SideSpec(patch=diff(project, {FILE: OPTIMIZER.replace(old, new)}))) as plan:
        assert [each.name.split(":")[1] for side in plan.sides for each in side.watched] == watched
        assert plan.notes == ([note] if note else [])


def test_a_patch_may_come_through_a_pipe(project, wheel):
    changed = OPTIMIZER.replace("return 1", "return 10")
    with subprocess.Popen(["cat", diff(project, {FILE: changed})], stdout=subprocess.PIPE) as cat:
        pipe = Path(f"/dev/fd/{cat.stdout.fileno()}")
        with gate(head=SideSpec(patch=pipe)) as plan:
            assert (plan.sides[1].overlay / FILE).read_text() == changed


def test_a_rename_and_a_deletion(project, wheel):
    project.git("mv", FILE, "torch/optim/moved.py")
    project.git("rm", "-q", "torch/optim/other.py")
    with gate(head=SideSpec(patch=diff(project, {}))) as plan:
        folder = plan.sides[1].overlay / "torch/optim"
        assert {path.name: path.read_text() for path in folder.glob("*.py")} == {"moved.py": OPTIMIZER}


@pytest.mark.parametrize(
    ("files", "spoil", "says"),
    [
        ({"aten/src/Add.cpp": "int x;\n"}, None, "changes aten/src/Add.cpp, which only a build"),
        ({"torch/csrc/Module.cpp": "int x;\n"}, None, "changes torch/csrc/Module.cpp"),
        ({FILE: OPTIMIZER + "def (\n"}, None, f"leaves {FILE}:13 invalid"),
        (
            {FILE: OPTIMIZER + "x = 1\n"},
            (b"return 2", b"return 5"),
            f"9.9: no match for the hunk at {FILE}:10; rebase the change on abc123",
        ),
        ({FILE: OPTIMIZER + "x = 1\n"}, (b"optimizer.py", b"missing.py"), "it has no torch/optim/missing.py"),
        ({FILE: OPTIMIZER + "x = 1\n"}, (b"optim/optimizer", b"../../outside"), "outside the checkout"),
        ({FILE: OPTIMIZER + "x = 1\n"}, (b"+x = 1\n", b""), "not a whole diff"),
        ({FILE: OPTIMIZER + "x = 1\n"}, (b"x = 1", b"\xff"), "not UTF-8"),
        ({}, None, "holds no diff"),
    ],
)
def test_a_patch_that_cannot_be_used_is_refused_with_the_cause(project, wheel, files, spoil, says):
    patch = diff(project, files)
    patch.write_bytes(patch.read_bytes().replace(*(spoil or (b"", b""))))
    with pytest.raises(UsageError) as caught, gate(head=SideSpec(patch=patch)):
        pass
    assert says in str(caught.value)


def test_in_a_pytorch_checkout_a_ref_derives_the_patch(project, wheel):
    """The base has moved on from the wheel in C++, so the wheel stands for it."""
    project.write({"aten/src/Add.cpp": "int x;\n"}).commit()
    project.write({FILE: OPTIMIZER + "x = 1\n", "torch/untracked.py": "y = 1\n"})
    status = project.git("status", "--porcelain")
    with gate(base=SideSpec("main")) as plan:
        base, head = plan.sides
        assert (base.overlay / FILE).read_text() == OPTIMIZER
        assert (head.overlay / FILE).read_text().endswith("x = 1\n")
        assert (head.overlay / "torch/untracked.py").read_text() == "y = 1\n"
        assert base.import_path == head.import_path == ()
    assert project.git("status", "--porcelain") == status


def test_a_stack_of_python_changes_is_applied_from_the_wheels_own_commit(project, wheel):
    wheel.write({"torch/version.py": f"git_version = '{project.git('rev-parse', 'HEAD')}'\n"})
    project.write({FILE: OPTIMIZER + "x = 1\n"}).commit()
    project.write({FILE: OPTIMIZER + "x = 2\n"}).commit()
    with gate(base=SideSpec("HEAD~1")) as plan:
        assert [(side.overlay / FILE).read_text()[-6:] for side in plan.sides] == ["x = 1\n", "x = 2\n"]


def test_a_torch_that_runs_from_the_checkout_is_refused(project, wheel, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(project.root))
    with pytest.raises(UsageError, match="this checkout itself"), gate(base=SideSpec("main")):
        pass
