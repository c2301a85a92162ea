"""Whether a change reaches what a program runs. Each program is watched in an interpreter of its own, with no torch."""

import os
import subprocess
import sys
import textwrap

import pytest

from torchtare.model.footprints import LOG, Footprint, Item
from torchtare.model.plan import Side
from torchtare.sides import changes, footprints
from torchtare.sides.difference import Difference

pytestmark = pytest.mark.thorough

LIBRARY = '''
import functools
LIMIT = 3

def traced(function):
    @functools.wraps(function)
    def wrapper():
        return function() + 10
    return wrapper

def used(size=20):
    """It is called."""
    return size + LIMIT

def unused():
    return 30

@traced
def decorated():
    return 40

def lazy():
    yield 50

class Base:
    def hook(self):
        return 60

class Thing(Base):
    scale = 70
    def other(self):
        return 80

class Kept:
    def __del__(self):
        unused()
'''
FILES = {"lib.py": LIBRARY, "spare.py": "X = 1", "conf/a.yaml": "a: 1", "conf/b.yaml": "b: 1", "README.md": "Trains."}
USUAL = "lib.used(); lib.Thing().hook(); lib.lazy(); open('conf/a.yaml').read()"
WATCH = "from torchtare.worker.probes import footprints; footprints.begin(); import runpy; runpy.run_module('main')"
IN_UNUSED = ("lib.py", "30", "31")


def sides(tmp_path, program, edit):
    file, old, new = edit
    main = {"main.py": "import inspect, lib, multiprocessing, os, subprocess, sys, threading\n" + program}
    found = []
    for role, files in (("base", FILES), ("head", FILES | {file: FILES.get(file, "").replace(old, new)})):
        for name, text in (files | main).items():
            (tmp_path / role / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / role / name).write_text(textwrap.dedent(text))
        found.append(Side(role, role, tmp_path / role, ()))
    changed = changes.between(*found, None)
    return Difference(*(Side(each.role, "", each.root, (), changed=changed) for each in found), None)


def watched(difference, tree):
    log = tree.side.root.with_suffix(".log")
    env = os.environ | {LOG: str(log), "PYTHONDONTWRITEBYTECODE": "1"}
    subprocess.run([sys.executable, "-c", WATCH], cwd=tree.side.root, env=env, check=True)
    return Footprint(footprints.Log(log, difference).items(), 1, 0, is_whole=True)


def is_reached(tmp_path, program, edit):
    """The answer has to be the same whichever side is watched first."""
    difference = sides(tmp_path, program, edit)
    both = [watched(difference, tree) for tree in (difference.base, difference.head)]
    answers = {
        difference.touches(one) or (not difference.holds_for_both(one) and difference.touches(other))
        for one, other in (both, both[::-1])
    }
    [answer] = answers
    return answer


@pytest.mark.parametrize(
    "edit",
    [
        ("lib.py", "size + LIMIT", "size * LIMIT"),
        ("lib.py", "LIMIT = 3", "LIMIT = 4"),
        ("lib.py", "size=20", "size=21"),
        ("lib.py", "def unused", "@traced\ndef unused"),
        ("lib.py", "def unused()", "def unused(a=used())"),
        ("lib.py", "scale = 70", "scale = 71"),
        ("lib.py", "    def other", "    def hook(self): pass\n    def other"),
        ("lib.py", "    def other", "    def __len__(self): return 0\n    def other"),
        ("lib.py", "import functools", "import functools, spare"),
        ("lib.py", "yield 50", "return 50"),
        ("conf/a.yaml", "1", "2"),
        ("kernel.cpp", "", "int x;"),
        ("uv.lock", "", "x"),
    ],
    ids=str,
)
def test_a_change_to_what_runs_is_reached(tmp_path, edit):
    assert is_reached(tmp_path, USUAL, edit)


@pytest.mark.parametrize(
    "edit",
    [
        IN_UNUSED,
        ("lib.py", "+ 10", "+ 11"),
        ("lib.py", "It is called.", "It is used."),
        ("lib.py", "size + LIMIT", "(size+\n LIMIT)  # A comment."),
        ("lib.py", "    def other", "    def added(self): pass\n    def other"),
        ("lib.py", "def unused()", "def unused(more=1)"),
        ("spare.py", "1", "2"),
        ("tests/test_lib.py", "", "import lib"),
        ("conf/b.yaml", "1", "2"),
        ("README.md", "Trains", "Learns"),
    ],
    ids=str,
)
def test_any_other_change_is_not(tmp_path, edit):
    assert not is_reached(tmp_path, USUAL, edit)


def in_a_process(method):
    return f"child = multiprocessing.get_context('{method}').Process(target=lib.unused); child.start(); child.join()"


@pytest.mark.parametrize(
    ("program", "edit"),
    [
        ("threading.Timer(0.1, lib.unused).start()", IN_UNUSED),
        (in_a_process("fork"), IN_UNUSED),
        (in_a_process("spawn"), IN_UNUSED),
        ("os.system(f'{sys.executable} -c \"import lib; lib.unused()\"')", IN_UNUSED),
        ("subprocess.run([sys.executable, '-S', '-c', 'import lib; lib.unused()'])", IN_UNUSED),
        ("subprocess.run([sys.executable, '-c', 'import lib; lib.unused()'], env={})", IN_UNUSED),
        ("import atexit; atexit.register(lib.unused)", IN_UNUSED),
        ("lib.kept = lib.Kept()", IN_UNUSED),
        ("import cProfile; cProfile.Profile().runcall(lib.unused)", IN_UNUSED),
        ("inspect.getsource(lib.unused)", IN_UNUSED),
        ("exec(open('spare.py').read())", ("spare.py", "1", "2")),
        ("import runpy; runpy.run_path('spare.py')", ("spare.py", "1", "2")),
        ("open('README.md').read()", ("README.md", "Trains", "Learns")),
        ("os.system('cat conf/b.* > /dev/null')", ("conf/b.yaml", "1", "2")),
        ("os.listdir('conf')", ("conf/c.yaml", "", "c: 1")),
        ("import pathlib; pathlib.Path('conf/c.yaml').exists()", ("conf/c.yaml", "", "c: 1")),
        ("import importlib.util; importlib.util.find_spec('fast')", ("fast.py", "", "X = 1")),
        ("hasattr(lib.Thing, 'added')", ("lib.py", "    def other", "    def added(self): pass\n    def other")),
        (
            "getattr(lib.Thing(), 'ad' + 'ded', int)()",
            ("lib.py", "    def other", "    def added(self): pass\n    def other"),
        ),
        ("import yaml", ("src/yaml/loader.py", "", "X = 1")),
    ],
    ids=str,
)
def test_a_change_is_reached_however_the_program_comes_to_it(tmp_path, program, edit):
    assert is_reached(tmp_path, program, edit)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_child_process_alone_raises_no_doubt(tmp_path, method):
    assert not is_reached(tmp_path, in_a_process(method), ("lib.py", "80", "81"))


def test_a_child_process_does_not_mark_installed_libraries(tmp_path):
    difference = sides(tmp_path, "subprocess.run([sys.executable, '-c', 'import lib, click'], check=True)", IN_UNUSED)
    marked = {item.path for item in watched(difference, difference.head).items if item.kind == "outline"}
    assert marked == {"lib.py", "main.py"}


def test_changed_functions_are_listed_with_their_line_on_the_head(tmp_path):
    difference = sides(tmp_path, USUAL, ("lib.py", "return 80", "return 81\n    def added(self): pass"))
    assert difference.functions == {
        Item("function", "lib.py", "Thing.other"): 31,
        Item("function", "lib.py", "Thing.added"): 33,
    }


@pytest.mark.parametrize(
    ("edit", "variable", "holds"),
    [
        (IN_UNUSED, "a", True),
        (IN_UNUSED, "b", False),
        (("lib.py", "size + LIMIT", "unused()"), "a", False),
        (("conf/b.yaml", "1", "2"), "a", False),
    ],
)
def test_a_kept_footprint_holds_only_where_the_row_would_do_the_same(tmp_path, monkeypatch, edit, variable, holds):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("MODE", "a")
    made = sides(tmp_path, USUAL + "; os.getenv('MODE')", edit)
    subprocess.run(["git", "init", "-q", tmp_path / "repository"], check=True)
    first, later = (Difference(made.base.side, made.head.side, tmp_path / "repository") for _ in range(2))
    footprints.keep(str(tmp_path), footprint := watched(first, first.base), first, first.base)
    monkeypatch.setenv("MODE", variable)
    assert footprints.recall(str(tmp_path), later, later.head) == [footprint] * holds
