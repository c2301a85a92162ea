"""An unmodified script as the workload."""

import textwrap

import pytest

import torchtare

TRAIN = """
    import argparse, logging, os, pathlib, torch

    parser = argparse.ArgumentParser()
    parser.add_argument("--steps", type=int, default=10**7)
    parser.add_argument("--log", action="store_true")
    parser.add_argument("--out", default="runs")
    args = parser.parse_args()
    logging.basicConfig(level=logging.INFO)

    def main():
        model = torch.nn.Linear(8, 8)
        optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
        #before
        for step in range(args.steps):
            optimizer.zero_grad()
            model(torch.ones(8)).square().sum().backward()
            optimizer.step()
            if args.log:
                logging.getLogger("train").info("%s", sum(range(50000)))
            #in each step

    if __name__ == "__main__":
        main()
"""


def train(before="", in_each_step=""):
    script = textwrap.dedent(TRAIN).replace("#before", before)
    return {"train.py": script.replace("#in each step", in_each_step)}


@pytest.mark.slow
def test_a_gate_runs_each_sides_own_copy_and_names_the_loop_that_grew(project):
    project.runs_for_long = True
    project.write(train()).commit()
    project.write(train(in_each_step="[0 for _ in ()]; total = 0\n        for each in range(40000): total += each"))
    result = project.run("gate", "--script", "train.py", "--threshold", "50%", "--", "--steps", "100000")
    [row] = result.rows.values()
    assert (result.code, row["id"], row["verdict"]) == (1, "script/train/cpu/plain", "slower"), result
    assert (row["causes"][0]["name"], row["causes"][0]["file"]) == ("main", "train.py"), result


def test_identical_scripts_pass_and_what_they_write_reaches_nobody(project):
    elsewhere = project.root.parent / "elsewhere"
    elsewhere.mkdir()
    (elsewhere / "model.pt").write_text("mine")
    writes = (
        'assert open("data/rows.txt").read() == open("model.pt").read() == "mine"; os.mkdir("logs"); '
        'torch.save(model, "model.pt"); os.remove("data/rows.txt"); '
        '(pathlib.Path(__file__).parent / "beside.txt").write_text("litter")'
    )
    project.write(train(before=writes) | {".gitignore": "data\nmodel.pt\nresults\n"}).commit()
    project.write({"data/rows.txt": "mine", "model.pt": "mine", "notes.txt": "a change"})
    before = {path: path.is_file() and path.read_bytes() for path in project.root.glob("[!.]*/*")}
    result = project.run("gate", "--script=train.py", "--all", "--threshold=100%", "--results", elsewhere / "results")
    assert (result.code, [*result.column("verdict").values()]) == (0, ["same"]), result
    assert sorted(path.name for path in project.root.glob("[!.]*")) == ["data", "model.pt", "notes.txt", "train.py"]
    assert {path: path.read_bytes() for path in before} == before
    assert (project.root / "model.pt").read_text() == "mine"


@pytest.mark.slow
def test_states_differ_by_their_arguments_under_a_budget(project):
    suite = """
        features:
          log: {active: {argv: [--log]}, events: {log: train}}
        cases:
          - {name: train, script: train.py, argv: --steps 100000, features: [log], budget: {active: 20%}}
    """
    result = project.write(train() | {"suite.yaml": suite}).run("run", "suite.yaml")
    active = result.rows["suite/train/log/cpu/active"]
    assert (result.code, active["events"]) == (1, 1), result
    assert active["overhead"]["ratio"] > 2


def test_the_code_after_the_loop_counts_in_a_script_that_ends_within_the_horizon(project):
    script = "def step():\n    sum(range(20000))\nfor _ in range(1200):\n    step()\n"
    project.write({"train.py": script}).commit()
    project.write({"train.py": script + "sum(range(100_000_000))"})
    project.runs_for_long = True
    result = project.run("gate", "--script=train.py", "--step=step", "--threshold=40%")
    [row] = result.rows.values()
    assert result.code == 1, result
    assert row["change"]["ratio"] < 1.4, result
    assert [check["verdict"] for check in row["checks"] if check["name"] == "total"] == ["slower"]
    assert 1000 < row["horizon"]["steps"] < 1200
    assert not any("horizon" in warning for warning in row["warnings"])


@pytest.mark.slow
@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_data_loader_workers_work(project, start):
    script = f"""
        import torch
        from torch.utils.data import DataLoader, Dataset

        class Rows(Dataset):
            def __len__(self):
                return 10**6
            def __getitem__(self, index):
                return torch.ones(8)

        if __name__ == "__main__":
            model = torch.nn.Linear(8, 8)
            optimizer = torch.optim.SGD(model.parameters(), lr=0)
            for batch in DataLoader(Rows(), num_workers=1, multiprocessing_context="{start}"):
                model(batch).sum().backward()
                optimizer.step()
    """
    result = project.write({"train.py": script}).run("run", "--script", "train.py")
    assert (result.code, [*result.column("status").values()]) == (0, ["ok"]), result
    assert sorted(path.name for path in project.root.iterdir()) == ["results", "train.py"]


@pytest.mark.slow
def test_inference_steps_at_a_function_of_the_script_or_of_a_module_that_it_finds_late(project):
    files = {
        "serve.py": """
            import sys, torch
            sys.path.insert(0, "deep")
            from ranking import rank

            class Server:
                @staticmethod
                def answer():
                    return [rank(torch.ones(4)) for _ in range(3)]

            while True:
                Server.answer()
        """,
        "deep/ranking.py": "import logging\ndef rank(x):\n    logging.getLogger('rank').debug('x')\n    return x + 1",
        "suite.yaml": """
            features:
              log: {active: {log: {rank: DEBUG}}, events: {log: rank}}
            cases:
              - {name: own, script: serve.py, step: Server.answer, features: log}
              - {name: imported, script: serve.py, step: ranking.rank, features: log}
        """,
    }
    result = project.write(files).run("run", "suite.yaml", "-k", "active")
    events = result.column("events")
    assert (result.code, events["suite/own/log/cpu/active"], events["suite/imported/log/cpu/active"]) == (0, 3, 1)


@pytest.mark.slow
def test_a_script_that_cannot_be_stepped_is_told_the_fix(project):
    suite = """
        cases:
          - {name: none, script: train.py, argv: [--steps, 0]}
          - {name: refuses, script: train.py, argv: [--stpes, 3]}
          - {name: typo, script: train.py, step: mian}
          - {name: unknown, script: train.py, step: json.dump_all, argv: [--steps, 3]}
          - {name: uncalled, script: train.py, step: json.dumps, argv: [--steps, 0]}
          - {name: waits, script: waits.py, timeout: 3s}
    """
    result = project.write(train() | {"suite.yaml": suite, "waits.py": "import time\ntime.sleep(999)"}).run(
        "run", "suite.yaml"
    )
    reasons = {name.split("/")[1]: reason for name, reason in result.column("reason").items()}
    assert result.code == 3
    assert "made an optimizer and ended before it took a step" in reasons["none"]
    assert "unrecognized arguments: --stpes" in reasons["refuses"]
    assert "did you mean 'main'?" in reasons["typo"]
    assert "neither defines nor imports 'json.dump_all'" in reasons["unknown"]
    assert "without calling 'json.dumps'" in reasons["uncalled"]
    assert "name its step with --step" in reasons["waits"]


@pytest.mark.slow
def test_a_step_that_ends_inside_compiled_code_survives_restarts_of_the_profiler(project):
    script = """
        import torch
        weight = torch.ones(4, requires_grad=True)
        optimizer = torch.optim.SGD([weight], lr=0)

        @torch.compile(backend="eager")
        def train():
            weight.square().sum().backward()
            optimizer.step()

        while True:
            train()
    """
    project.write({"train.py": script})
    result = project.run("trace", "--script", "train.py", "--feature", "profiler", env={"MALLOC_PERTURB_": "165"})
    assert result.code == 0, result
    assert "aten::sum" in result.out


def test_python_passes_a_script_its_arguments(project):
    project.write(train())
    result = torchtare.run(script="train.py", argv=["--steps", "many"], quiet=True)
    assert "invalid int value: 'many'" in result.rows[0].reason


@pytest.mark.slow
def test_a_script_that_the_base_lacks_is_new(project):
    project.write({"notes.txt": ""}).commit()
    # Its steps end inside a label, which must not outlive the profiler that saw it begin.
    script = train()["train.py"].replace(
        "optimizer.step()", 'with torch.profiler.record_function("a"): optimizer.step()'
    )
    result = project.write({"train.py": script}).run(
        "gate", "--script=train.py", "--feature=profiler", "--threshold=100%"
    )
    assert (result.code, set(result.column("verdict").values())) == (0, {"new"}), result
    assert result.rows["script/train/profiler/cpu/active"]["events"] > 5


@pytest.mark.parametrize(
    ("ending", "cause"),
    [("raise SystemExit(1)", "exited with 1"), pytest.param("[][0]", "IndexError", marks=pytest.mark.slow)],
)
def test_a_head_that_fails_after_its_loop_is_named_with_the_cause_on_the_last_line(project, ending, cause):
    script = "def step():\n    sum(range(50000))\nfor _ in range(1500):\n    step()\n"
    project.write({"train.py": script}).commit()
    project.write({"train.py": script + ending}).prints_everything = False
    result = project.run("gate", "--script=train.py", "--step=step", "--threshold=100%", "--horizon=1h")
    last = result.out.splitlines()[-1]
    assert (result.code, "on the head: " in last, cause in last, "'horizon'" in result.out) == (3, True, True, False), (
        result
    )
