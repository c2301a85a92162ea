"""The built-in suites on torch's real code, with their exact counts."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from projects import Project

QUICKLY = ("--threshold", "1000%")
TEN_LINES = """\
 [call] op=[aten::ones], key=[BackendSelect]
  [redispatch] op=[aten::ones], key=[CPU]
   [call] op=[aten::empty.memory_format], key=[BackendSelect]
    [redispatch] op=[aten::empty.memory_format], key=[CPU]
   [call] op=[aten::fill_.Scalar], key=[CPU]
 [call] op=[aten::clone], key=[AutogradCPU]
  [redispatch] op=[aten::clone], key=[CPU]
   [call] op=[aten::empty_strided], key=[BackendSelect]
    [redispatch] op=[aten::empty_strided], key=[CPU]
   [call] op=[aten::copy_], key=[CPU]
"""
# A debug build also prints [redispatchBoxed] after each PythonTLSSnapshot, and [callBoxed] for the mode's call.
UNDER_A_MODE = """\
 [call] op=[aten::clone], key=[PythonTLSSnapshot]
  [redispatch] op=[aten::clone], key=[Python]
   [call] op=[aten::empty_strided], key=[BackendSelect]
    [redispatch] op=[aten::empty_strided], key=[CPU]
   [call] op=[aten::copy_], key=[CPU]
"""
FUNCTIONALIZED_UNDER_A_MODE = """\
 [call] op=[aten::view], key=[PythonTLSSnapshot]
  [redispatch] op=[aten::view], key=[ADInplaceOrView]
   [redispatch] op=[aten::view], key=[Functionalize]
    [call] op=[aten::view_copy], key=[PythonTLSSnapshot]
     [call] op=[aten::view], key=[CPU]
     [call] op=[aten::clone], key=[CPU]
      [call] op=[aten::empty_like], key=[CPU]
       [call] op=[aten::empty.memory_format], key=[BackendSelect]
        [redispatch] op=[aten::empty.memory_format], key=[CPU]
      [call] op=[aten::copy_], key=[CPU]
"""
TRACING = """
    import itertools, os
    import torch
    from torch.utils._python_dispatch import TorchDispatchMode
    import torchtare_features.dispatch_trace as builtin

    class Passing(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            return func(*args, **(kwargs or {}))

    class Trace(builtin.DispatchTrace):
        def wrap(self, step):
            return lambda: step(self if hasattr(self, "_output") else None)

    def expressions(device):
        x = torch.ones(2)
        functional, steps = torch._to_functional_tensor(x), itertools.count()

        def under_a_mode(function, *args):
            with Passing():
                function(*args)

        parts = {
            "plain": lambda: torch.ones(2).clone(),
            "mode": lambda: under_a_mode(x.clone),
            "functional": lambda: under_a_mode(functional.view, -1),
        }

        def step(trace):
            number = next(steps)
            for name, part in parts.items():
                if trace and number == 2:
                    trace.take_lines()
                part()
                if trace and number == 2 and not os.path.exists(name):
                    with open(name, "w") as file:
                        print(*trace.take_lines(), sep="\\n", file=file)
            if number > 3:
                x.neg()

        return step
"""


def events(result):
    assert result.code == 0, result
    return {name.split("/")[1]: count for name, count in result.column("events").items() if name.endswith("/active")}


@pytest.fixture(scope="module")
def traced(shared_project):
    suite = "features: {trace: 't.py:Trace'}\ncases: [{name: a, workload: 't.py:expressions', features: trace}]"
    result = shared_project.write({"s.yaml": suite, "t.py": TRACING}).run("run", "s.yaml", *QUICKLY)
    assert result.code == 0, result
    return result


@pytest.mark.parametrize(
    ("name", "expected"),
    [("plain", TEN_LINES), ("mode", UNDER_A_MODE), ("functional", FUNCTIONALIZED_UNDER_A_MODE)],
)
@pytest.mark.slow
def test_the_trace_prints_torchs_lines_with_their_nesting(traced, shared_project, name, expected):
    assert (shared_project.root / name).read_text() == expected


@pytest.mark.slow
def test_what_the_trace_misses_is_said(traced):
    late, boxed = traced.rows["s/a/trace/cpu/active"]["warnings"][:2]
    assert late.endswith("first used after warm-up: neg")
    assert "boxed" in boxed
    assert "aten::clone" in boxed


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("clone") / "project").run("run", "dispatch", "-k", "clone", *QUICKLY)


def test_the_dense_dispatch_case_has_ten_events(clone):
    active = clone.rows["dispatch/clone/dispatch_trace/cpu/active"]
    assert events(clone) == {"clone": 10}
    assert active["overhead"]["ratio"] > 2
    assert active["warnings"] == []


def test_the_trace_command_prints_the_calls_as_a_tree(clone, project):
    result = project.run("trace", "dispatch", "-k", "clone")
    title, _, *lines = result.out.splitlines()
    assert title == "dispatch/clone/dispatch_trace/cpu/active: one step, 10 events"
    assert [(len(line) - len(line.lstrip())) // 2 for line in lines] == [0, 1, 2, 3, 2, 0, 1, 2, 3, 2]


@pytest.mark.slow
def test_once_cached_the_trace_needs_no_compiler(clone, project):
    assert (
        events(project.run("run", "dispatch", "-k", "clone/dispatch_trace/cpu/idle", *QUICKLY, env={"CXX": "false"}))
        == {}
    )


@pytest.mark.slow
def test_a_build_that_has_the_trace_uses_its_own(clone, project):
    """Preloading traced operators makes a release wheel behave as a debug build does."""
    sources = Path(os.environ["XDG_CACHE_HOME"]).glob("torchtare/operators-*/operators.cpp")
    library = min(sources, key=lambda source: source.stat().st_size).with_name("traced.so")
    project.write({"python": f'#!/bin/sh\nLD_PRELOAD="{library}" exec "{sys.executable}" -m torchtare "$@"\n'})
    command = ["sh", "python", "run", "dispatch", "-k", "clone", *QUICKLY, "--json", project.json]
    process = subprocess.Popen(command, env={**os.environ, "CXX": "false"}, stdout=-1, stderr=-1, text=True)
    result = project.finish(process)
    assert events(result) == {"clone": 10}
    absent, idle, active = result.rows.values()
    assert (absent["status"], idle["overhead"]) == ("skipped", None)
    assert active["overhead"]["ratio"] > 2


@pytest.mark.parametrize(
    ("compiler", "says"),
    [("no-such-compiler", "apt install g++"), pytest.param("false", "did not compile", marks=pytest.mark.slow)],
)
def test_without_a_compiler_the_trace_is_skipped_with_the_fix(project, tmp_path, compiler, says):
    result = project.run("run", "dispatch", "-k", "clone", env={"CXX": compiler, "XDG_CACHE_HOME": str(tmp_path)})
    assert result.code == 3
    assert set(result.column("status").values()) == {"skipped"}
    assert says in result.out


@pytest.mark.slow
def test_the_prefetch_labels_and_the_timer_have_their_counts(project):
    result = project.run("run", "fsdp", "autotuner", "-k", "linear", "-k", "sync_timer", *QUICKLY)
    assert events(result) == {
        "fsdp1[model=linear]": 12,
        "fsdp2[model=linear]": 6,
        "launchers": 1,
        "warm_start[kernels=8]": 8,
    }
    assert not [
        warning for warnings in result.column("warnings").values() for warning in warnings if "unverified" in warning
    ]
    assert result.rows["autotuner/launchers/sync_timer/cpu/idle"]["overhead"]["ratio"] > 1.3
