"""Each side of a gate runs its own code, on its own files and caches, or the gate says why it cannot."""

import json
import os
import py_compile
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

HEADERS = Path(sysconfig.get_path("include"))
LIBRARY = """
    NAME = "{}"

    def report(path):
        with open(path, "w") as file:
            file.write(NAME)

    def step():
        return sum(range(5000))
"""
LOOKING = """
    import importlib.util, json, multiprocessing, os, pathlib, subprocess, sys
    import shop

    CACHES = ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "TORCH_EXTENSIONS_DIR")

    def look(device):
        note = pathlib.Path(os.environ["NOTES"], shop.NAME)
        if not note.exists():
            spawned = multiprocessing.get_context("spawn").Process(target=shop.report, args=(note,))
            spawned.start()
            spawned.join()
            files = ("conf/tracked.txt", "conf/data/ignored.txt", "untracked.txt", "../../beside.txt")
            seen = {file: pathlib.Path(file).read_text() for file in files}
            seen["spawned"] = note.read_text()
            child = [sys.executable, "-B", "-c", "import shop; print(shop.NAME, end='')"]
            seen["child"] = subprocess.check_output(child, cwd="/", text=True)
            seen["new source"] = bool(importlib.util.find_spec("added"))
            seen["caches"] = [os.environ[name] for name in CACHES]
            seen["edited"] = __import__("edited").NAME
            note.write_text(json.dumps(seen))
        return shop.step
"""


@pytest.fixture(scope="module")
def seen(shared_project):
    """What each side saw in a gate that was started in a subdirectory, with the working tree installed as editable."""
    project, notes = shared_project, shared_project.root.parent / "notes"
    notes.mkdir()

    def write(name):
        files = {"shop.py": LIBRARY.format(name), "edited.py": f"NAME = '{name}'", "conf/tracked.txt": name}
        project.write({f"app/{file}": text for file, text in files.items()})
        os.utime(project.root / "app/edited.py", (1000, 1000))

    write("base")
    suite = "cases: [{name: look, workload: 'w.py:look', threshold: 100%}]"
    project.write({"s.yaml": suite, "w.py": LOOKING, ".gitignore": "data\n__pycache__"}).commit()
    py_compile.compile(project.root / "app/edited.py")
    write("head")
    project.write({"app/conf/data/ignored.txt": "a", "app/untracked.txt": "b", "../beside.txt": "c"})
    project.git("rm", "-q", "--cached", "app/edited.py")  # Or git too would be misled by the unchanged size and time.
    project.write({"app/added.py": ""})
    env = dict.fromkeys(("NOTES", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "TORCH_EXTENSIONS_DIR"), str(notes))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(project, "root", project.root / "app")
        result = project.run("gate", "../s.yaml", "--base", "main", env=env)
    assert (result.code, result.column("verdict")) == (0, {"s/look/cpu/plain": "same"}), result
    return {role: json.loads((notes / role).read_text()) for role in ("base", "head")}


@pytest.mark.parametrize("what", ["conf/tracked.txt", "child", "spawned", "edited"])
def test_tracked_files_child_interpreters_and_bytecode_are_each_sides_own(seen, what):
    assert (seen["base"][what], seen["head"][what]) == ("base", "head")


def test_files_that_git_does_not_track_are_shared_unless_they_are_source(seen):
    for side in seen.values():
        assert [side[file] for file in ("conf/data/ignored.txt", "untracked.txt", "../../beside.txt")] == list("abc")
    assert (seen["base"]["new source"], seen["head"]["new source"]) == (False, True)


def test_no_cache_is_shared_even_if_the_user_named_one(seen):
    assert len({*seen["base"]["caches"], *seen["head"]["caches"]}) == 6


def test_a_side_that_cannot_run_its_own_code_is_refused_with_the_fix(project):
    modules = {"package": "core/__init__.py", "namespace": "space/ops.py", "module": "single.py"}
    imports = {"package": "core", "namespace": "space.ops", "module": "single", "unbuilt": "native"}
    project.write({f"{top}/{file}": "" for file in modules.values() for top in ("libs/one/src", "../site")})
    project.write({"native/__init__.py": "from native import _made", ".gitignore": "_made.py"}).commit()
    project.write({f"libs/one/src/{file}": "CHANGED = True" for file in modules.values()})
    suite = f"cases: [{{name: c, workload: 'w.py:load', params: {{kind: [{', '.join(imports)}]}}}}]"
    workload = f"def load(device, kind):\n    __import__({imports}[kind])\n    return int"
    project.write({"s.yaml": suite, "w.py": workload, "native/_made.py": ""})
    path = os.pathsep.join(filter(None, [str(project.root.parent / "site"), os.environ.get("PYTHONPATH")]))
    result = project.run("gate", "s.yaml", "--base", "main", env={"PYTHONPATH": path})
    reasons = {kind: result.rows[f"s/c[kind={kind}]/cpu/plain"]["reason"] for kind in imports}
    assert (result.code, set(result.column("status").values())) == (3, {"failed"}), result
    for kind in modules:
        assert "add 'libs/one/src' to the config's 'source'" in reasons[kind]
    assert "build of native/_made.py" in reasons["unbuilt"]
    assert "set the config's 'build'" in reasons["unbuilt"]
    assert "--accept" not in result.out


def test_a_row_that_loads_no_module_is_still_a_comparison_if_it_reads_a_changed_file(project):
    suite = "cases: [{name: c, workload: 'w.py:read', params: {file: [changed, kept]}, threshold: 100%}]"
    workload = "def read(device, file):\n    open(file).close()\n    return lambda: sum(range(5000))"
    project.write({"s.yaml": suite, "w.py": workload, "old/changed": "1", "new/changed": "2", "kept": ""})
    gate = ("gate", "s.yaml", "--base", "old", "--head", "new", "-k")
    changed, kept = project.run(*gate, "changed"), project.run(*gate, "kept")
    assert changed.code == 0, changed
    assert "loads no module" not in changed.out
    assert kept.code == 3, kept
    assert "loads no module from the sides' source" in kept.out
    assert "nothing was compared" in kept.out


EXTENSION = """
    #include <Python.h>
    static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "_C"};
    PyMODINIT_FUNC PyInit__C(void) { return PyModule_Create(&module); }
"""
OPTIONAL = """
    try:
        from shop import _C
        WORK = {}
    except ImportError:
        WORK = 500_000

    def step():
        return sum(range(WORK))
"""


@pytest.mark.skipif(not (shutil.which("cc") and (HEADERS / "Python.h").exists()), reason="no compiler for extensions")
def test_an_optional_extension_runs_on_both_sides_until_its_source_changes(project):
    """A base that fell back to its slow path would hide the head's slowdown."""
    suite, workload = "cases: [{name: c, workload: 'w.py:run'}]", "import shop\ndef run(device):\n    return shop.step"
    project.write({"s.yaml": suite, "w.py": workload, ".gitignore": "*.so", "csrc/c.c": EXTENSION})
    project.write({"shop/__init__.py": OPTIONAL.format(5000)}).commit()
    subprocess.run(["cc", "-shared", "-fPIC", f"-I{HEADERS}", "csrc/c.c", "-o", "shop/_C.so"], check=True)
    project.write({"shop/__init__.py": OPTIONAL.format(25_000)})
    shared = project.run("gate", "s.yaml", "--threshold", "50%")
    assert (shared.code, shared.column("verdict")) == (1, {"s/c/cpu/plain": "slower"}), shared
    project.write({"csrc/c.c": f"{EXTENSION}    int added;"})
    refused = project.run("gate", "s.yaml")
    assert refused.code == 3, refused
    assert "build of shop/_C.so, although it may be made from csrc/c.c" in refused.column("reason")["s/c/cpu/plain"]
    assert "--accept" not in refused.out
