"""A checkout uses the working tree's built files only while their sources are its own."""

import tempfile
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

import builders
from torchtare.engine import pairing
from torchtare.engine.proofs import BrokenSetup, Verified
from torchtare.model.jobs import Launch, Loaded
from torchtare.process.launcher import Failed
from torchtare.sides import isolation
from torchtare.sides.assembly import Comparison, SideSpec, assemble
from torchtare.sides.sources import Sources
from torchtare.spec.loading import Request, Spec

TRACKED = (
    *("pkg/__init__.py", "pkg/ops.py", "pkg/lazy.py", "pkg/table.py", "pkg/_C.py", "pkg/_ffi.py", "pkg/conf.yaml"),
    *("csrc/ops.cpp", "csrc/ops.j2", "csrc/make_ops.py", "emit/__init__.py", "emit/ops.py", "ops.yaml"),
    *("pyproject.toml", "README.md", "tests/test_ops.py", ".github/ci.yml", "torchtare.conf.yaml"),
)
SETUP = "from pkg.table import OPS\nCUDAExtension(name='fast_ops')"
BUILT = ("pkg/_C.so", "pkg/_made.py", "pkg/_version.py", "build/ext.so", "build/made.py")


@pytest.fixture
def tree(project):
    project.write(dict.fromkeys((*(f"shop/{name}" for name in TRACKED), "other/job.py", "common/util.h"), "old"))
    project.write({"shop/setup.py": SETUP, "shop/Makefile": "lint:\n\truff pkg/ops.py"})
    project.write({".gitignore": "*.so\n_made.py\n_version.py\nbuild\nvenv"}).commit()
    return project.write({f"shop/{name}": "built" for name in BUILT})


@pytest.fixture
def gate(tmp_path):
    def prepare(head=None, **settings):
        scratch = Path(tempfile.mkdtemp(dir=tmp_path))
        sources = Sources(replace(Spec(Request(suites=("any",))).settings, **settings), scratch)
        pair = assemble(Comparison(SideSpec("main"), SideSpec(head)), sources, scratch)
        for side in (pair.base, pair.head):
            sources.furnish(side)
        return pair

    return prepare


def loading(side, *modules, opened=(), **others):
    def real(name):
        return str((side.root / "shop" / name).resolve(strict=True))

    files = {
        name.partition(".")[0].replace("/", "."): real(name) for name in ("pkg/__init__.py", "pkg/ops.py", *modules)
    }
    return replace(Loaded(files, {}, {}, False, 1, 0, opened=tuple(map(real, ("pkg/conf.yaml", *opened)))), **others)


def refusal(pair, *modules, **others):
    return isolation.leak(builders.group(), pair.base, [pair.base, pair.head], loading(pair.base, *modules, **others))


@pytest.mark.parametrize("extension", ["pkg/_C.so", "build/ext.so"])
def test_an_extension_is_shared_when_no_change_can_be_its_source(tree, gate, extension):
    edited = ("pkg/ops.py", "pkg/lazy.py", "pkg/conf.yaml", "README.md", "tests/test_ops.py", ".github/ci.yml")
    added = ("suite.yaml", "results/runs/1.json", "scratch.py")
    tree.write({f"shop/{name}": "new" for name in (*edited, *added, "torchtare.conf.yaml", "../other/job.py")})
    pair = gate()
    assert refusal(pair, extension) is None
    assert "both sides get the working tree's shop/pkg/_C.so, shop/pkg/_made.py" in pair.notes[0]


@pytest.mark.parametrize(
    "source",
    [
        *("shop/csrc/ops.cpp", "shop/csrc/added.cu", "common/util.h", "shop/csrc/ops.j2", "shop/ops.yaml"),
        *("shop/setup.py", "shop/pyproject.toml", "shop/csrc/make_ops.py", "shop/emit/ops.py"),
        *("shop/pkg/_C.py", "shop/pkg/_ffi.py", "shop/pkg/table.py"),
    ],
)
def test_an_extension_is_refused_when_a_change_may_be_its_source(tree, gate, source):
    tree.write({source: "new"})
    pair = gate()
    assert f"build of shop/pkg/_C.so, although it may be made from {source}," in refusal(pair, "pkg/_C.so")
    assert refusal(pair, "pkg/_version.py") is None


def test_every_way_to_reach_the_heads_build_is_refused(tree, gate):
    tree.write({"shop/csrc/ops.cpp": "new", "shop/build/tool": "\x7fELF", "shop/build/table.csv": ""})
    tree.write({"shop/venv/pyvenv.cfg": "", "shop/venv/bin/ninja": "\x7fELF"})
    pair, installed = gate(), {"fast_ops.abi3.so": ("/site", ("fast_ops.abi3.so",))}
    for said in (
        *(refusal(pair, module) for module in ("build/ext.so", "build/made.py", "pkg/_made.py")),
        *(refusal(pair, opened=[file]) for file in ("pkg/_C.so", "build/ext.so", "build/tool")),
        refusal(pair, started_python=True),
        refusal(pair, packages=installed),
    ):
        assert "set the config's 'build'" in said
    unrelated = {"ujson.abi3.so": ("/site", ("ujson.abi3.so",))}
    assert refusal(pair, opened=["build/table.csv", "venv/bin/ninja"], packages=unrelated) is None


@pytest.mark.parametrize(("edited", "refused"), [("pkg/ops.py", False), ("pkg/lazy.py", True)])
def test_generated_python_may_come_from_any_module_that_the_row_does_not_import(tree, gate, edited, refused):
    tree.write({f"shop/{edited}": "new"})
    assert bool(refusal(gate(), "pkg/_made.py")) == refused


def test_two_refs_do_not_both_get_a_build_of_a_third_version(tree, gate):
    tree.git("checkout", "-q", "-b", "topic")
    tree.write({"shop/pkg/ops.py": "new"}).commit()
    assert refusal(gate("topic"), "pkg/_C.so") is None
    tree.write({"shop/csrc/ops.cpp": "new"})
    for extension in ("pkg/_C.so", "build/ext.so"):
        assert "would run the working tree's build" in refusal(gate("topic"), extension)


def test_another_interpreter_needs_its_own_extension(tree, gate):
    pair = gate()
    pair = replace(pair, base=replace(pair.base, launch=Launch(python="/other/python")))
    assert "different interpreters" in refusal(pair, "pkg/_C.so")


def test_a_side_with_a_build_gets_no_code_but_the_version(tree, gate):
    pair = gate(build="true")
    assert [name for name in BUILT[:3] if (pair.base.root / "shop" / name).exists()] == ["pkg/_version.py"]
    assert pair.notes == []


def test_a_base_that_crashes_on_the_heads_extension_needs_a_build_and_no_acceptance(tree, gate):
    tree.write({"shop/csrc/ops.cpp": "new"})
    pair = gate()
    head = Verified(inspections={"idle": SimpleNamespace(loaded=loading(pair.head, "pkg/_C.so"))})
    base = Verified(problems={"idle": Failed("TypeError: mix() takes 2 arguments")})
    problem = pairing.with_causes(builders.group(), pair.base, base, (pair.head, head)).problems["idle"]
    assert isinstance(problem, BrokenSetup)
    assert "may be made from shop/csrc/ops.cpp" in str(problem)
