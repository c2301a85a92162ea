"""Whatever breaks is exit 3 and a failed row, and the other rows are kept."""

import pytest

from torchtare.store import record

WORKLOADS = """
    import ctypes, os, signal, subprocess, sys, time
    import torchtare

    def wait_forever():
        subprocess.Popen(["sleep", "600"])
        time.sleep(600)

    def die_leaving_a_child():
        if os.fork() == 0:
            time.sleep(600)
        os._exit(0)

    def lazily():
        yield

    ENDINGS = {
        "raise": lambda: {}["no such key"],
        "segfault": lambda: ctypes.string_at(0),
        "kill": lambda: os.kill(os.getpid(), signal.SIGKILL),
        "_exit": lambda: os._exit(0),
        "exit": lambda: sys.exit(0),
        "orphan": die_leaving_a_child,
        "generator": lazily,
        "nothing": None,
    }

    def broken(device, how):
        return ENDINGS[how]

    def hung(device, where):
        return wait_forever() if where == "setup" else wait_forever

    def print_forever():
        while True:
            print("x" * 10_000)

    def endless(device):
        return print_forever

    def flaky(device):
        with open("starts", "a+") as file:
            file.write("x")
            starts = file.tell()
        return ENDINGS["segfault"] if starts == 5 else int

    def untidy(device):
        yield int
        raise RuntimeError("could not clean up")

    def skipping(device):
        raise torchtare.Skip("needs a TPU")

    def unruly(device):
        os.chdir("/")
        subprocess.Popen(["sleep", "600"], start_new_session=True)
        slow_start = [0.5]
        return lambda: (print("::error::noise"), sys.stdin.read(), slow_start and time.sleep(slow_start.pop()))
"""
SUITE = """
    name: s
    cases:
      - name: broken
        workload: w.py:broken
        params: {how: [raise, segfault, kill, _exit, exit, orphan, generator, nothing]}
      - {name: hung, workload: "w.py:hung", params: {where: [setup, step]}, timeout: 3s}
      - {name: endless, workload: "w.py:endless", timeout: 3s}
      - {name: flaky, workload: "w.py:flaky"}
      - {name: untidy, workload: "w.py:untidy"}
      - {name: unimportable, workload: "missing.py:work"}
      - {name: skipping, workload: "w.py:skipping"}
      - {name: unruly, workload: "w.py:unruly"}
"""


@pytest.fixture(scope="module")
def result(shared_project):
    missing = "import no_such_module\ndef work(device): ..."
    return shared_project.write({"s.yaml": SUITE, "w.py": WORKLOADS, "missing.py": missing}).run("run", "s.yaml")


@pytest.mark.parametrize(
    ("case", "says"),
    [
        ("broken[how=raise]", ["KeyError: 'no such key'", "w.py"]),
        ("broken[how=segfault]", ["killed by SIGSEGV", "w.py"]),
        ("broken[how=kill]", ["killed by SIGKILL"]),
        ("broken[how=_exit]", ["exited with code 0 before it finished"]),
        ("broken[how=exit]", ["SystemExit: 0"]),
        ("broken[how=orphan]", ["exited with code 0"]),
        ("broken[how=generator]", ["whose body a call would not run"]),
        ("broken[how=nothing]", ["gave NoneType"]),
        ("hung[where=setup]", ["timeout of 3 s", "in wait_forever"]),
        ("hung[where=step]", ["timeout of 3 s", "in wait_forever"]),
        ("endless", ["timeout of 3 s", "in print_forever", "It had printed"]),
        ("flaky", ["killed by SIGSEGV"]),
        ("untidy", ["could not clean up"]),
        ("unimportable", ["No module named 'no_such_module'"]),
    ],
)
def test_the_row_fails_with_its_cause(result, case, says):
    row = result.rows[f"s/{case}/cpu/plain"]
    assert (row["status"], row["seconds"]) == ("failed", None)
    assert [words for words in says if words not in row["reason"]] == [], row["reason"]
    assert "torchtare/worker" not in row["reason"]


def test_the_other_rows_are_measured_and_stored(result, shared_project):
    assert (result.code, result.report["outcome"]) == (3, "error")
    assert result.rows["s/skipping/cpu/plain"]["status"] == "skipped"
    assert "needs a TPU" in result.out
    assert result.rows["s/unruly/cpu/plain"]["seconds"] > 0
    assert "noise" not in result.out + result.err
    [path] = (shared_project.root / "results" / "runs").iterdir()
    stored = record.load(path)
    assert [row.id for row in stored.rows if row.status == "ok"] == ["s/unruly/cpu/plain"]
    waits = [piece.wall for [process] in stored.samples["s/unruly/cpu"] for piece in process.slices]
    assert sum(wall >= 500_000_000 for wall in waits) < 5, "the slow first step of each process was timed"


def test_a_run_with_every_row_skipped_is_no_pass(project):
    result = project.write({"s.yaml": SUITE, "w.py": WORKLOADS, "missing.py": "def work(): ..."}).run(
        "run", "s.yaml", "-k", "skipping"
    )
    assert result.code == 3
    assert "nothing was measured" in result.out


def test_a_missing_device_is_a_visible_skip_unless_it_is_required(project):
    suite = "cases: [{name: a, workload: 'w.py:work', devices: [cpu, cuda]}]"
    project.write({"s.yaml": suite, "w.py": "def work(device): return int", "c.yaml": "require: cuda"})
    no_gpu = {"CUDA_VISIBLE_DEVICES": ""}
    result = project.run("run", "s.yaml", env=no_gpu)
    assert (result.code, result.column("status")) == (0, {"s/a/cpu/plain": "ok", "s/a/cuda/plain": "skipped"})
    assert "no CUDA device" in result.out
    result = project.run("run", "s.yaml", "--config", "c.yaml", env=no_gpu)
    assert result.code == 3
    assert "'cuda' is required, and no CUDA device" in result.out
