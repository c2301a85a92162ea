"""Swapping a patched function's code in. Each runs in an interpreter of its own."""

import subprocess
import sys
import textwrap

import pytest

from torchtare.sides import functions

OLD = """
import functools

def wrapped(function):
    @functools.wraps(function)
    def wrapper():
        return "old wrapper", function()
    return wrapper

@wrapped
def first():
    return "old"

class Thing:
    def method(self):
        return "old"
"""


def run(tmp_path, new, code):
    for side, text in (("base", OLD), ("head", new)):
        (tmp_path / side).mkdir(exist_ok=True)
        (tmp_path / side / "lib.py").write_text(text)
    files = [tuple(str(tmp_path / side / "lib.py") for side in ("base", "head"))]
    start = f"import sys; sys.path.insert(0, {str(tmp_path / 'base')!r}); FILES = {files!r}\n"
    done = subprocess.run([sys.executable, "-c", start + textwrap.dedent(code)], capture_output=True, text=True)
    return (done.stdout + done.stderr).splitlines()[-1]


@pytest.mark.parametrize("before", ["import gc, lib; gc.freeze()", "pass"], ids=["loaded", "not loaded yet"])
def test_functions_methods_and_existing_closures_get_the_new_code(tmp_path, before):
    code = f"""
        {before}
        from torchtare.worker.swapping import swap
        swap(FILES)
        import lib
        print(*lib.first(), lib.Thing().method())
    """
    assert run(tmp_path, "\n\n" + OLD.replace("old", "new"), code) == "new wrapper new new"


def test_code_that_needs_another_closure_is_refused(tmp_path):
    new = OLD.replace('        return "old"\n', "        return super().__repr__()\n")
    code = "import lib; from torchtare.worker.swapping import swap; swap(FILES)"
    assert run(tmp_path, new, code) == "ValueError: Thing.method cannot be given the other side's code"


@pytest.mark.parametrize(
    ("old", "new", "only_bodies"),
    [
        ('"old"', '"new"', True),
        ("import functools", "import functools  # A comment.", False),
        ("method(self)", "method(self, more=1)", False),
        ("@wrapped", "", False),
        ("class Thing:", "class Thing:\n    def added(self): pass", False),
        ("import functools", "import functools, os", False),
    ],
)
def test_only_a_change_inside_functions_counts_as_one_of_bodies(tmp_path, old, new, only_bodies):
    for side, text in (("base", OLD), ("head", OLD.replace(old, new))):
        (tmp_path / side).mkdir()
        (tmp_path / side / "lib.py").write_text(text)
    assert functions.changed(tmp_path / "base", tmp_path / "head", ["lib.py"]).in_bodies == ["lib.py"] * only_bodies
