"""The tail, peak memory, start-up, residue and compile path in a gate, and fixed limits. Each effect is huge."""

import json

import pytest

from projects import torch_patch

SERVICE = """
    import itertools, time
    {imports}
    count = itertools.count()

    def load():
        return len(b"x" * {bytes_to_load})

    def step():
        time.sleep(0.02 if {stalls} and next(count) % 80 == 0 else 0.0005)
"""
WORKLOAD = "import service\n\ndef serve():\n    service.load()\n    return service.step\n"
ROW = "s/a/cpu/plain"


def service(imports="", bytes_to_load=1, stalls=False):
    return {"service.py": SERVICE.format(imports=imports, bytes_to_load=bytes_to_load, stalls=stalls), "w.py": WORKLOAD}


def suite(keys):
    return {"s.yaml": f"cases: [{{name: a, workload: 'w.py:serve', {keys}}}]"}


def verdicts(row):
    return {each["name"]: each["verdict"] for each in row["checks"]}


@pytest.fixture(scope="module")
def worse(shared_project):
    keys = "threshold: 150%, fail_on: [p99, peak_memory, start_up]"
    shared_project.write(service() | suite(keys) | {"heavy.py": "import time\ntime.sleep(0.3)"}).commit()
    shared_project.write(service("import heavy", 800_000_000, stalls=True))
    return shared_project.run("gate", "s.yaml", "--base", "HEAD", "--markdown", "r.md", "--html", "r.html")


def test_each_quantity_fails_a_gate_whose_mean_step_passes(worse):
    row = worse.rows[ROW]
    assert (worse.code, row["verdict"]) == (1, "same"), worse
    assert verdicts(row) == {"p99": "slower", "peak_memory": "slower", "start_up": "slower"}


def test_the_peak_holds_memory_that_was_freed_before_the_first_step(worse):
    peak = worse.rows[ROW]["quantities"]["peak_memory"]
    assert peak["head"]["value"] - peak["base"]["value"] == pytest.approx(8e8, rel=0.05)


def test_a_slower_start_names_the_module(worse):
    [first, *_] = worse.rows[ROW]["quantities"]["start_up"]["modules"]
    assert (first["name"], first["imported_by"], first["new"]) == ("heavy", "service", True)
    assert first["seconds"] >= 0.3


def test_every_report_has_the_quantities(worse, shared_project):
    for text in (worse.out, *((shared_project.root / name).read_text("utf-8") for name in ("r.md", "r.html"))):
        assert all(words in text for words in ("its p99 went", "its peak memory went", "heavy is newly imported"))


@pytest.mark.parametrize(
    ("limits", "code", "standings"),
    [
        ("{p99: 10ms, peak_memory: 20GB}", 1, {"p99": "over", "peak_memory": "within"}),
        pytest.param(
            "{step: 1s, peak_memory: 1MB}", 1, {"step": "within", "peak_memory": "over"}, marks=pytest.mark.slow
        ),
        pytest.param("{step: 1s, p99: 1s}", 0, {"step": "within", "p99": "within"}, marks=pytest.mark.slow),
    ],
)
def test_a_limit_fails_a_run(project, limits, code, standings):
    result = project.write(service(stalls=True) | suite(f"limits: {limits}")).run("run", "s.yaml")
    found = {name: each["standing"] for name, each in result.rows[ROW]["quantities"].items() if each["limit"]}
    assert (result.code, found) == (code, standings), result


@pytest.mark.slow
def test_a_p99_that_has_too_few_steps_is_not_printed_and_does_not_pass(project):
    project.write(
        {"w.py": "import time\n\ndef serve():\n    return lambda: time.sleep(0.1)"} | suite("limits: {p99: 1s}")
    )
    result = project.run("run", "s.yaml", "--time", "25s")
    row = result.rows[ROW]
    assert (result.code, row["quantities"]["p99"]["head"], (row["tail"] or {}).get("p99")) == (4, None, None), result
    assert "a p99 takes 500 steps" in result.out


@pytest.mark.all_cores
@pytest.mark.slow
def test_a_case_names_its_threads(project):
    text = "import torch\n\ndef serve(threads):\n    assert torch.get_num_threads() == threads\n    return int"
    cases = [{"name": f"n{n}", "workload": "w.py:serve", "params": {"threads": n}, "threads": n} for n in (1, 2)]
    result = project.write({"w.py": text, "s.yaml": json.dumps({"cases": cases})}).run("run", "s.yaml")
    assert (result.code, list(result.column("threads").values())) == (0, [1, 2]), result


LINGERING = """
    import contextlib, torchtare, shop

    class Spans(torchtare.Feature):
        @contextlib.contextmanager
        def active(self):
            shop.listening = True
            yield
            shop.listening = shop.lingers

        def events(self):
            return shop.finished
"""


@pytest.mark.slow
def test_a_new_residue_fails_a_gate(project):
    project.write_shop().write({"features.py": LINGERING, "c.yaml": "fail_on: [residue]"})
    library = (project.root / "shop/__init__.py").read_text()
    project.write({"shop/__init__.py": library + "lingers = False"}).commit()
    project.write({"shop/__init__.py": library + "lingers = True"})
    result = project.run("gate", "suite.yaml", "--base", "HEAD", "--config", "c.yaml")
    row = result.rows["shop/score/spans/cpu/active"]
    assert (result.code, row["verdict"], verdicts(row)) == (1, "same", {"residue": "slower"}), result


MODELS = """
    import torch

    def eager():
        return torch.ones(9).sum

    def compiled():
        linear, x = torch.compile(torch.nn.Linear(2, 2), backend="eager"), torch.ones(2)
        return lambda: linear(x)
"""


@pytest.mark.slow
def test_a_new_graph_break_fails_a_gate(project):
    model = "import torch\n\ndef model(x):\n    x = x + 1\n    {}\n    return x * 2\n"
    workload = """
        import torch, service

        def serve():
            model, x = torch.compile(service.model, backend="eager"), torch.ones(2)
            return lambda: model(x)
    """
    project.write({"service.py": model.format("pass"), "w.py": workload} | suite("fail_on: [path], threshold: 900%"))
    project.commit()
    project.write({"service.py": model.format("torch._dynamo.graph_break()")})
    result = project.run("gate", "s.yaml", "--base", "HEAD")
    assert (result.code, verdicts(result.rows[ROW])) == (1, {"path": "slower"}), result
    assert "graph breaks: 1, against 0 on the base" in result.out


def gate_of_a_patch(project, keys, diff, *flags):
    project.write({"s.yaml": f"cases: [{{name: a, {keys}}}]", "w.py": MODELS})
    (project.root / "a.diff").write_text(diff)
    return project.run("gate", "s.yaml", "--head-patch", "a.diff", *flags)


@pytest.mark.slow
def test_a_profiler_that_is_slower_to_stop_fails_a_gate(project):
    stop = "def _run_on_profiler_stop():\n"
    diff = torch_patch("torch/autograd/profiler.py", stop, stop + "    __import__('time').sleep(0.15)\n")
    keys = "workload: 'w.py:eager', features: [profiler], threshold: 100%"
    result = gate_of_a_patch(project, keys, diff, "--horizon", "200", "-k", "active")
    assert (result.code, verdicts(result.rows["s/a/profiler/cpu/active"])["total"]) == (1, "slower"), result


@pytest.mark.slow
def test_a_heavy_module_that_torch_imports_fails_a_gate(project):
    line = "import functools\n"
    diff = torch_patch("torch/__init__.py", line, line + "import heavy\n")
    project.write({"heavy.py": "import time\ntime.sleep(2)"})
    keys, env = "workload: 'w.py:eager', fail_on: [start_up], threshold: 20%", f"PYTHONPATH={project.root}"
    result = gate_of_a_patch(project, keys, diff, "--head-env", env, "--base-env", env)
    start_up = result.rows[ROW]["quantities"]["start_up"]
    assert (result.code, start_up["verdict"]) == (1, "slower"), result
    assert (start_up["modules"][0]["name"], start_up["modules"][0]["imported_by"]) == ("heavy", "torch")


@pytest.mark.slow
def test_compiled_code_that_stays_eager_after_a_feature_fails_a_gate(project):
    stop = "def _run_on_profiler_stop():\n"
    diff = torch_patch("torch/autograd/profiler.py", stop, stop + "    torch.compiler.set_stance('force_eager')\n")
    keys = "workload: 'w.py:compiled', features: [profiler], fail_on: [path], threshold: 100%"
    result = gate_of_a_patch(project, keys, diff)
    assert (result.code, verdicts(result.rows["s/a/profiler/cpu/active"])) == (1, {"path": "slower"}), result
    assert "compiled code runs eagerly" in result.out


@pytest.mark.slow
def test_a_script_and_ranks_keep_to_limits_too(project):
    script = """
        import torch
        table = b"x" * 900_000_000
        optimizer = torch.optim.SGD([torch.ones(1, requires_grad=True)])
        for _ in range(20_000):
            optimizer.step()
    """
    text = "import torch\n\ndef serve():\n    x = torch.ones(1)\n    return lambda: torch.distributed.all_reduce(x)"
    cases = """
        cases:
          - {name: a, script: train.py, limits: {peak_memory: 900MB}}
          - {name: b, workload: 'w.py:serve', ranks: 2, limits: {peak_memory: 900MB, p99: 1s}}
    """
    result = project.write({"train.py": script, "w.py": text, "s.yaml": cases}).run("run", "s.yaml")
    standings = [row["quantities"]["peak_memory"]["standing"] for row in result.rows.values()]
    assert (result.code, standings) == (1, ["over", "within"]), result
